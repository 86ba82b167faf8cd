package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
)

// longestStopTimeout stands for a container's own timeout where the daemon would wait for ever.
const longestStopTimeout = 24 * time.Hour

// A description is the part of an inspected container that is used.
type description struct {
	ID                   string `json:"Id"`
	Name, Image, Created string
	State                *struct {
		Status, StartedAt, FinishedAt string
		ExitCode                      int
		OOMKilled                     bool
		Health                        *struct{ Status container.HealthStatus }
	}
	Config *struct {
		Image, User string
		Env         []string
		Labels      map[string]string
		Tty         bool
		StopTimeout *int64
		Healthcheck struct{ Test []string }
	}
	HostConfig      *hostSettings
	Mounts          []container.MountPoint
	NetworkSettings networkSettings

	ImageManifestDescriptor struct{ Digest string }
}

// hostSettings holds what makes a hazard, what the daemon may discard, and what affects the shim.
type hostSettings struct {
	Privileged, ReadonlyRootfs, AutoRemove                           bool
	NetworkMode, PidMode, IpcMode, UTSMode, UsernsMode, CgroupnsMode string
	Runtime                                                          string
	CapAdd, SecurityOpt, DeviceCgroupRules                           []string
	MaskedPaths, ReadonlyPaths                                       []string
	Devices                                                          []struct{ PathOnHost string }
	DeviceRequests                                                   []struct{ Driver string }

	Memory                                    int64
	PidsLimit                                 *int64
	BlkioDeviceReadBps, BlkioDeviceWriteBps   []struct{}
	BlkioDeviceReadIOps, BlkioDeviceWriteIOps []struct{}

	Mounts []struct {
		Source        string
		VolumeOptions struct{ Labels map[string]string }
	}
}

// networkSettings holds addresses as text, since a daemon may put a word where it has none.
type networkSettings struct {
	Networks map[string]struct{ IPAddress, GlobalIPv6Address string }
}

// container needs State, Config and HostConfig.
func (d *description) container() *Container {
	env := d.Config.Env
	c := &Container{
		ID: d.ID, Name: strings.TrimPrefix(d.Name, "/"), Image: d.Config.Image, ImageID: d.Image,
		Labels: known(d.Config.Labels), State: d.State.Status,
		Created: parseTime(d.Created), Started: parseTime(d.State.StartedAt), Finished: parseTime(d.State.FinishedAt),
		ExitCode: d.State.ExitCode, OOMKilled: d.State.OOMKilled, Addresses: d.NetworkSettings.addresses(),
		manifest: d.ImageManifestDescriptor.Digest, tty: d.Config.Tty, user: d.Config.User, env: func() []string { return env },
		healthTest: d.Config.Healthcheck.Test,
		host:       d.HostConfig, mounts: d.Mounts, networks: slices.Collect(maps.Keys(d.NetworkSettings.Networks)),
	}
	if seconds := d.Config.StopTimeout; seconds != nil {
		if c.stopTimeout = time.Duration(*seconds) * time.Second; *seconds < 0 || *seconds > int64(longestStopTimeout.Seconds()) {
			c.stopTimeout = longestStopTimeout
		}
	}
	if h := d.State.Health; h != nil && h.Status != container.NoHealthcheck {
		c.Health = string(h.Status)
	}
	return c
}

func (s networkSettings) addresses() (byNetwork map[string]netip.Addr) {
	for name, endpoint := range s.Networks {
		v4, _ := netip.ParseAddr(endpoint.IPAddress)
		v6, _ := netip.ParseAddr(endpoint.GlobalIPv6Address)
		if addr := cmp.Or(v4, v6); addr.IsValid() {
			if byNetwork == nil {
				byNetwork = map[string]netip.Addr{}
			}
			byNetwork[name] = addr
		}
	}
	return byNetwork
}

// parseTime gives the zero time, which stands for unknown, for anything that it cannot read.
func parseTime(s string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, s)
	return t
}
