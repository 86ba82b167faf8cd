package fakeengine

import (
	"fmt"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/capability"
)

// hazardous returns settings that make these hazards, each chosen so that it implies no other.
func hazardous(hazards []capability.Hazard) (container.HostConfig, error) {
	const socket = "/var/run/docker.sock"
	var host container.HostConfig
	for _, hazard := range hazards {
		switch hazard {
		case capability.Privileged:
			host.Privileged = true
		case capability.EngineSocket:
			host.Binds = []string{socket + ":" + socket}
		case capability.HostNetwork:
			host.NetworkMode = "host"
		case capability.HostNamespace:
			host.PidMode = "host"
		case capability.HostMount:
			host.Mounts = []mount.Mount{{Type: mount.TypeBind, Source: "/etc", Target: "/host/etc"}}
		case capability.Capabilities:
			host.CapAdd = []string{"SYS_ADMIN"}
		case capability.Devices:
			host.Devices = []container.DeviceMapping{{PathOnHost: "/dev/sda", PathInContainer: "/dev/sda", CgroupPermissions: "rwm"}}
		case capability.Unconfined:
			host.SecurityOpt = []string{"seccomp=unconfined"}
		default:
			return host, fmt.Errorf("hazard %q is none of %v", hazard, capability.Hazards())
		}
	}
	return host, nil
}
