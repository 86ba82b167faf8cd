package engine

import (
	"cmp"
	"maps"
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
	RestartCount         int
	State                *struct {
		Status, StartedAt, FinishedAt string
		ExitCode                      int
		OOMKilled                     bool
		Health                        *struct {
			Status        container.HealthStatus
			FailingStreak int
		}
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

// hostSettings holds what makes a hazard, what the daemon may discard, what affects the shim, and what callers are told.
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
	NanoCPUs, CPUQuota, CPUPeriod             int64

	LogConfig     struct{ Type string }
	RestartPolicy struct {
		Name              string
		MaximumRetryCount int
	}

	Mounts []struct {
		Source        string
		VolumeOptions struct{ Labels map[string]string }
	}
}

// container needs State, Config and HostConfig.
func (d *description) container() *Container {
	env := d.Config.Env
	c := &Container{
		ID: d.ID, Name: strings.TrimPrefix(d.Name, "/"), Image: d.Config.Image, ImageID: d.Image,
		Labels: known(d.Config.Labels), State: d.State.Status,
		Created: parseTime(d.Created), Started: parseTime(d.State.StartedAt), Finished: parseTime(d.State.FinishedAt),
		ExitCode: d.State.ExitCode, OOMKilled: d.State.OOMKilled, RestartCount: d.RestartCount, TTY: d.Config.Tty,
		Ports: readPorts(d.NetworkSettings.listed()), NetworkMode: networkKind(d.HostConfig.NetworkMode),
		RestartPolicy: cmp.Or(d.HostConfig.RestartPolicy.Name, "no"), MaxRestarts: d.HostConfig.RestartPolicy.MaximumRetryCount,
		LogDriver: d.HostConfig.LogConfig.Type, MemoryLimit: d.HostConfig.Memory, CPULimit: d.HostConfig.cpus(),
		manifest: d.ImageManifestDescriptor.Digest, user: d.Config.User, env: func() []string { return env },
		healthTest: d.Config.Healthcheck.Test,
		host:       d.HostConfig, mounts: d.Mounts, networks: slices.Collect(maps.Keys(d.NetworkSettings.Networks)),
	}
	d.NetworkSettings.fill(c)
	if seconds := d.Config.StopTimeout; seconds != nil {
		if c.stopTimeout = time.Duration(*seconds) * time.Second; *seconds < 0 || *seconds > int64(longestStopTimeout.Seconds()) {
			c.stopTimeout = longestStopTimeout
		}
	}
	if h := d.State.Health; h != nil && h.Status != container.NoHealthcheck {
		c.Health, c.FailedChecks = string(h.Status), h.FailingStreak
	}
	return c
}

// cpus returns the limit on CPU time, which can be set in two ways.
func (h *hostSettings) cpus() float64 {
	const defaultPeriod = 100_000 // microseconds
	if h.NanoCPUs == 0 && h.CPUQuota > 0 {
		return float64(h.CPUQuota) / float64(cmp.Or(h.CPUPeriod, defaultPeriod))
	}
	return float64(h.NanoCPUs) / 1e9
}

// parseTime gives the zero time, which stands for unknown, for anything that it cannot read.
func parseTime(s string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, s)
	return t
}
