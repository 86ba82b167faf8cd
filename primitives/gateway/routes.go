package gateway

import (
	"net/http"

	"github.com/capdock/capdock/internal/dockerapi"
)

// translations holds the function that answers each route. Each reads the whole request before it calls the client.
var translations = map[dockerapi.Route]func(*exchange) error{
	dockerapi.Ping:     (*exchange).ping,
	dockerapi.PingHead: (*exchange).ping,
	dockerapi.Version:  (*exchange).version,
	dockerapi.Info:     (*exchange).info,

	dockerapi.List:           (*exchange).list,
	dockerapi.Inspect:        (*exchange).inspect,
	dockerapi.Events:         (*exchange).events,
	dockerapi.Logs:           (*exchange).logs,
	dockerapi.Stats:          (*exchange).stats,
	dockerapi.NetworkList:    (*exchange).networkList,
	dockerapi.NetworkInspect: (*exchange).networkInspect,
	dockerapi.VolumeInspect:  (*exchange).volumeInspect,
	dockerapi.PluginInspect:  (*exchange).pluginInspect,

	dockerapi.Start:   (*exchange).start,
	dockerapi.Stop:    (*exchange).stop,
	dockerapi.Restart: (*exchange).restart,
	dockerapi.Kill:    (*exchange).kill,
	dockerapi.Pause:   (*exchange).pause,
	dockerapi.Unpause: (*exchange).unpause,
	dockerapi.Wait:    (*exchange).wait,
	dockerapi.Remove:  (*exchange).remove,

	dockerapi.Create:       (*exchange).create,
	dockerapi.Attach:       (*exchange).attach,
	dockerapi.ImageInspect: (*exchange).imageInspect,
	dockerapi.ImagePull:    (*exchange).imagePull,

	dockerapi.ArchiveStat: (*exchange).archiveStat,
	dockerapi.ArchiveGet:  (*exchange).archiveGet,
	dockerapi.ArchivePut:  (*exchange).archivePut,

	dockerapi.ExecCreate:  (*exchange).execCreate,
	dockerapi.ExecStart:   (*exchange).execStart,
	dockerapi.ExecInspect: (*exchange).execInspect,
}

func (x *exchange) translate() error {
	var known bool
	x.endpoint, known = dockerapi.Find(x.r)
	route := x.endpoint.Route
	switch translation := translations[route]; {
	case !known:
		// Docker answers 404, which programs take for "it is gone already".
		return refusef(http.StatusForbidden, "%.10q %.80q is not a call that the gateway knows", x.r.Method, x.r.URL.Path)
	case translation == nil:
		return refusef(http.StatusForbidden, "%s is not supported: %s", route, x.endpoint.Unsupported)
	case x.Client == nil && route != dockerapi.Ping && route != dockerapi.PingHead:
		return refusef(http.StatusUnauthorized, "the request has no token")
	default:
		return translation(x)
	}
}
