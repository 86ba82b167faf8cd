package gateway

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/network"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/names"
)

// networks returns those that the visible containers are on, by name. Only their names and IDs are known.
func (x *exchange) networks() ([]network.Network, error) {
	if err := x.query.End(); err != nil {
		return nil, err
	}
	visible, err := x.visible()
	ids := map[string]string{}
	for i := range visible {
		for name, n := range visible[i].Networks {
			if n.ID != "" && ids[name] == "" { // the newest container knows best
				ids[name] = n.ID
			}
		}
	}
	var found []network.Network
	for _, name := range slices.Sorted(maps.Keys(ids)) {
		found = append(found, network.Network{
			Name: name, ID: ids[name], Scope: "local", Labels: map[string]string{}, Options: map[string]string{},
			IPAM: network.IPAM{Config: []network.IPAMConfig{}},
		})
	}
	return found, err
}

func (x *exchange) networkList() error {
	filters := x.query.Filters("id", "name")
	found, err := x.networks()
	if err != nil {
		return err
	}
	listed := []network.Summary{}
	for _, n := range found {
		if anyOf(filters["id"], func(id string) bool { return strings.HasPrefix(n.ID, id) }) &&
			anyOf(filters["name"], func(name string) bool { return strings.Contains(n.Name, name) }) {
			listed = append(listed, network.Summary{Network: n})
		}
	}
	return reply(x, http.StatusOK, listed)
}

func (x *exchange) networkInspect() error {
	x.query.Ignore("verbose", "scope")
	found, err := x.networks()
	// A token that may not list sees no network. Compose asks before every command, and stops at a 403.
	if denial, ok := errors.AsType[*enforce.Denial](err); err != nil && (!ok || denial.Code != enforce.CodeVerb) {
		return err
	}
	name := x.endpoint.Name
	for _, n := range found {
		if n.Name == name || len(name) >= names.ShortIDLen && strings.HasPrefix(n.ID, name) {
			return reply(x, http.StatusOK, network.Inspect{Network: n, Containers: map[string]network.EndpointResource{}})
		}
	}
	return refusef(http.StatusNotFound, "network %.128s not found", name)
}

// No token can see a volume or a plugin.

func (x *exchange) volumeInspect() error {
	return refusef(http.StatusNotFound, "get %.128s: no such volume", x.endpoint.Name)
}

func (x *exchange) pluginInspect() error {
	return refusef(http.StatusNotFound, "plugin %.128q not found", x.endpoint.Name)
}
