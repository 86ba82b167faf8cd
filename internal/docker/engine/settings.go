package engine

import (
	"github.com/moby/moby/api/types/blkiodev"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/internal/bound"
)

func containerConfig(spec *bound.Container) *container.Config {
	config := &container.Config{
		Image: spec.Image, Hostname: spec.Hostname, Labels: spec.Labels,
		Env: spec.Private().Env, User: spec.User, WorkingDir: spec.Dir, Cmd: spec.Args,
	}
	if len(spec.Argv) > 0 {
		// As a command alone, it would become arguments to the image's entrypoint.
		config.Entrypoint, config.Cmd = spec.Argv[:1], spec.Argv[1:]
	}
	if h := spec.Healthcheck; h != nil {
		config.Healthcheck = &container.HealthConfig{
			Test:     append([]string{"CMD"}, h.Argv...),
			Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries,
		}
	}
	return config
}

func hostConfig(spec *bound.Container, volumes []mount.Mount) *container.HostConfig {
	host := &container.HostConfig{
		NetworkMode: "none", IpcMode: container.IPCModePrivate, Runtime: spec.Runtime, Init: &spec.Init,
		ReadonlyRootfs: !spec.WritableRoot, Tmpfs: spec.Tmpfs, Privileged: spec.Privileged,
		CapDrop: []string{"ALL"}, CapAdd: spec.Capabilities, SecurityOpt: spec.SecurityOpt, Mounts: volumes,
		// Swap counts with memory, so an equal limit allows none.
		Resources: container.Resources{Memory: spec.Memory, MemorySwap: spec.Memory, NanoCPUs: spec.NanoCPUs, PidsLimit: &spec.Pids},
	}
	if len(spec.Networks) > 0 {
		host.NetworkMode = container.NetworkMode(spec.Networks[0].Name)
	}
	if spec.HostNetwork {
		host.NetworkMode = "host"
	}
	if spec.HostPID {
		host.PidMode = "host"
	}
	if spec.HostIPC {
		host.IpcMode = container.IPCModeHost
	}
	for _, path := range spec.Devices {
		host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: path, PathInContainer: path, CgroupPermissions: "rw"})
	}
	for _, b := range spec.Binds {
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: b.Source, Target: b.Target, ReadOnly: !b.Writable})
	}
	for _, disk := range spec.DiskIO {
		throttle := func(list *[]*blkiodev.ThrottleDevice, rate int64) {
			if rate > 0 {
				*list = append(*list, &blkiodev.ThrottleDevice{Path: disk.Device, Rate: uint64(rate)})
			}
		}
		throttle(&host.BlkioDeviceReadBps, disk.ReadBPS)
		throttle(&host.BlkioDeviceWriteBps, disk.WriteBPS)
		throttle(&host.BlkioDeviceReadIOps, disk.ReadIOPS)
		throttle(&host.BlkioDeviceWriteIOps, disk.WriteIOPS)
	}
	return host
}
