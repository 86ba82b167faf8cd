package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/moby/moby/api/types/blkiodev"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/bound"
)

// ErrNameTaken means that another container has the name.
var ErrNameTaken = errors.New("a container of that name exists")

// Create makes a container and its missing volumes and networks, and does not start it. If it fails
// and the error does not match [ErrUncertain], there is no new container, and no new volume that it
// would have owned. shim may be nil.
func (e *Engine) Create(ctx context.Context, name string, spec *bound.Container, shim *Shim) (*Container, error) {
	missing, err := e.checkVolumes(ctx, spec.Volumes, name)
	if err == nil {
		err = e.prepare(ctx, spec, shim)
	}
	if err != nil {
		return nil, Settled(err)
	}
	host := hostConfig(name, spec)
	if shim != nil {
		host.Mounts = append(host.Mounts, shim.mount(true))
	}
	id, err := e.create(ctx, name, containerConfig(spec), host)
	switch {
	case hasStatus(err, http.StatusConflict):
		return nil, ErrNameTaken
	case errors.Is(err, ErrUncertain):
		return nil, err
	case err == nil:
		var c *Container
		if c, err = e.Complete(ctx, id, spec, shim); err == nil {
			return c, nil
		}
	}
	return nil, e.undo(context.WithoutCancel(ctx), &Container{ID: id, Name: name}, missing, err)
}

func (e *Engine) prepare(ctx context.Context, spec *bound.Container, shim *Shim) error {
	if shim != nil {
		if err := e.checkArchitecture(ctx, shim); err != nil {
			return err
		}
	}
	for _, n := range spec.Networks {
		if err := e.ensureNetwork(ctx, n); err != nil {
			return fmt.Errorf("network %s: %w", n.Name, err)
		}
	}
	return nil
}

// Complete does what Create does once the container exists. It is safe to repeat.
func (e *Engine) Complete(ctx context.Context, id string, spec *bound.Container, shim *Shim) (*Container, error) {
	c, err := e.Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	// Another caller may have made one since the first check. Now that they are in use, they cannot change.
	if _, err := e.checkVolumes(ctx, spec.Volumes, c.Name); err != nil {
		return nil, err
	}
	for _, n := range spec.Networks[min(1, len(spec.Networks)):] {
		if err := e.connect(ctx, n.Name, c); err != nil {
			return nil, fmt.Errorf("network %s: %w", n.Name, err)
		}
	}
	if shim != nil {
		if err := e.fillShimVolume(ctx, c, shim); err != nil {
			return nil, fmt.Errorf("installing the shim: %w", err)
		}
	}
	return c, nil
}

// undo removes what a failed create made, and returns the error to report. Half a container would
// block the name, and pass for a whole one.
func (e *Engine) undo(ctx context.Context, c *Container, newVolumes []string, cause error) error {
	if c.ID != "" {
		if _, err := e.Remove(ctx, c, true, true); err != nil {
			return uncertain(fmt.Errorf("%w; removing the unfinished container: %w", cause, err))
		}
	}
	for _, name := range newVolumes {
		if _, err := e.RemoveOwnedVolume(ctx, name, c.Name); err != nil {
			cause = fmt.Errorf("%w; the new volume %s may be left: %s", cause, name, err.Error())
		}
	}
	return Settled(cause)
}

func (e *Engine) create(ctx context.Context, name string, config *container.Config, host *container.HostConfig) (string, error) {
	var result client.ContainerCreateResult
	_, err := e.call(ctx, 0, func(ctx context.Context) (err error) {
		result, err = e.docker.ContainerCreate(ctx, client.ContainerCreateOptions{Name: name, Config: config, HostConfig: host})
		return err
	})
	return result.ID, err
}

func containerConfig(spec *bound.Container) *container.Config {
	config := &container.Config{
		Image: spec.Image, Hostname: spec.Hostname, Labels: spec.Labels,
		Env: spec.Private().Env, User: spec.User, WorkingDir: spec.Dir,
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

func hostConfig(name string, spec *bound.Container) *container.HostConfig {
	host := &container.HostConfig{
		NetworkMode: "none", IpcMode: container.IPCModePrivate, Runtime: spec.Runtime, Init: &spec.Init,
		ReadonlyRootfs: !spec.WritableRoot, Tmpfs: spec.Tmpfs, Privileged: spec.Privileged,
		CapDrop: []string{"ALL"}, CapAdd: spec.Capabilities, SecurityOpt: spec.SecurityOpt,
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
	for _, v := range spec.Volumes {
		host.Mounts = append(host.Mounts, volumeMount(v, name))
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
