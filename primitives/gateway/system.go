package gateway

import (
	"net/http"

	"github.com/moby/moby/api/types/swarm"
	"github.com/moby/moby/api/types/system"
)

// These replies are made up, and say nothing of the host. The engine's version is one that has apiVersion, since
// programs compare it to choose their features.
const (
	engineVersion = "25.0.0+capdock"
	minAPIVersion = "1.24"
)

func (x *exchange) version() error {
	if err := x.query.End(); err != nil {
		return err
	}
	return reply(x, http.StatusOK, system.VersionResponse{
		Platform: system.PlatformInfo{Name: "capdock gateway"}, Version: engineVersion,
		APIVersion: apiVersion, MinAPIVersion: minAPIVersion, Os: "linux",
	})
}

func (x *exchange) info() error {
	if err := x.query.End(); err != nil {
		return err
	}
	return reply(x, http.StatusOK, system.Info{
		ID: "capdock", Name: "capdock", ServerVersion: engineVersion, OSType: "linux", OperatingSystem: "capdock gateway",
		MemoryLimit: true, SwapLimit: true, CPUCfsPeriod: true, CPUCfsQuota: true, CPUShares: true, CPUSet: true, PidsLimit: true,
		IPv4Forwarding: true, OomKillDisable: true, // or the docker command warns of each
		Swarm: swarm.Info{LocalNodeState: swarm.LocalNodeStateInactive},
	})
}
