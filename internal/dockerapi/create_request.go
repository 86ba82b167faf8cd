package dockerapi

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/blkiodev"
	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/primitives"
)

// ErrTerminal refuses a create or an exec that asks for a terminal.
var ErrTerminal error = &BadRequest{http.StatusForbidden, "Tty: there are no terminals; leave out -t, or give Compose -T"}

func orZero[T any](p *T) T { return *cmp.Or(p, new(T)) }

// ReadCreate takes from the body of [Create] each setting that a profile can have, and refuses any other.
func ReadCreate(request *http.Request) (primitives.ContainerRequest, error) {
	c, err := readCreation(request)
	if err != nil {
		return primitives.ContainerRequest{}, err
	}
	h := &c.HostConfig
	restart := take(&h.RestartPolicy)
	r := primitives.ContainerRequest{
		Image: take(&c.Image), Entrypoint: take(&c.Entrypoint), Cmd: take(&c.Cmd), Env: take(&c.Env), Labels: take(&c.Labels),
		User: take(&c.User), Dir: take(&c.WorkingDir), Hostname: take(&c.Hostname), Runtime: take(&h.Runtime),
		Memory: take(&h.Memory), MemorySwap: take(&h.MemorySwap), NanoCPUs: take(&h.NanoCPUs), Pids: orZero(take(&h.PidsLimit)),
		ShmSize: take(&h.ShmSize), ExtraHosts: take(&h.ExtraHosts), AutoRemove: take(&h.AutoRemove), Init: orZero(take(&h.Init)),
		Restart: string(restart.Name), Retries: restart.MaximumRetryCount, LogDriver: take(&h.LogConfig.Type),
		StopSignal: take(&c.StopSignal), StopGrace: time.Duration(orZero(take(&c.StopTimeout))) * time.Second,
		Privileged: take(&h.Privileged), ReadOnlyRoot: take(&h.ReadonlyRootfs), CapAdd: take(&h.CapAdd), CapDrop: take(&h.CapDrop),
		PIDMode: string(take(&h.PidMode)), IPCMode: string(take(&h.IpcMode)),
	}
	switch {
	case c.Tty:
		return r, ErrTerminal
	case c.OpenStdin || c.AttachStdin:
		return r, &BadRequest{http.StatusForbidden, "OpenStdin: a container's program gets no input; leave out -i, or exec a command that declares stdin_data"}
	case r.Image == "":
		return r, Badf("Image is empty")
	}
	takeLimits(c, &r)
	return r, cmp.Or(takeHealth(c, &r), takePrivileges(c, &r), takeMounts(c, &r), takeNetworks(c, &r), takePorts(c, &r), untaken("", c))
}

func takeLimits(c *creation, r *primitives.ContainerRequest) {
	h := &c.HostConfig
	for _, given := range take(&h.Ulimits) {
		u := orZero(given)
		r.Ulimits = append(r.Ulimits, primitives.UlimitRequest{Name: u.Name, Soft: u.Soft, Hard: u.Hard})
	}
	rates := func(list *[]*blkiodev.ThrottleDevice) map[string]int64 {
		byDevice := map[string]int64{}
		for _, given := range take(list) {
			byDevice[orZero(given).Path] = int64(orZero(given).Rate)
		}
		return byDevice
	}
	read, write, reads, writes := rates(&h.BlkioDeviceReadBps), rates(&h.BlkioDeviceWriteBps), rates(&h.BlkioDeviceReadIOps), rates(&h.BlkioDeviceWriteIOps)
	var devices []string
	for _, byDevice := range []map[string]int64{read, write, reads, writes} {
		devices = slices.AppendSeq(devices, maps.Keys(byDevice))
	}
	slices.Sort(devices)
	for _, d := range slices.Compact(devices) {
		r.DiskIO = append(r.DiskIO, primitives.RateRequest{Device: d, ReadBPS: read[d], WriteBPS: write[d], ReadIOPS: reads[d], WriteIOPS: writes[d]})
	}
}

func takeHealth(c *creation, r *primitives.ContainerRequest) error {
	h := c.Healthcheck
	if h == nil {
		return nil
	}
	r.HealthInterval, r.HealthTimeout, r.HealthStartPeriod, r.HealthRetries = take(&h.Interval), take(&h.Timeout), take(&h.StartPeriod), take(&h.Retries)
	switch test := take(&h.Test); {
	case len(test) == 0:
	case len(test) > 1 && test[0] == "CMD":
		r.HealthArgv = test[1:]
	case len(test) == 2 && test[0] == "CMD-SHELL":
		r.HealthArgv = []string{"/bin/sh", "-c", test[1]}
	default:
		return unsupported("Healthcheck.Test, other than a command,")
	}
	return nil
}

func takePrivileges(c *creation, r *primitives.ContainerRequest) error {
	for _, option := range take(&c.HostConfig.SecurityOpt) {
		// Docker takes a colon for the equals sign, and a bare flag for true.
		r.SecurityOpt = append(r.SecurityOpt, strings.TrimSuffix(strings.Replace(option, ":", "=", 1), "=true"))
	}
	for _, d := range take(&c.HostConfig.Devices) {
		if cmp.Or(d.PathInContainer, d.PathOnHost) != d.PathOnHost || !slices.Contains([]string{"", "rw", "rwm"}, d.CgroupPermissions) {
			return unsupported("HostConfig.Devices, with another path or other permissions,")
		}
		r.Devices = append(r.Devices, d.PathOnHost)
	}
	return nil
}

func takeMounts(c *creation, r *primitives.ContainerRequest) error {
	h, mounted := &c.HostConfig, map[string]bool{}
	add := func(kind mount.Type, source, target, options string) {
		mounted[target] = true
		r.Mounts = append(r.Mounts, primitives.MountRequest{
			Kind: string(kind), Source: source, Target: target, Options: strings.FieldsFunc(options, func(r rune) bool { return r == ',' }),
		})
	}
	for _, bind := range take(&h.Binds) {
		source, rest, sourced := strings.Cut(bind, ":")
		switch target, options, _ := strings.Cut(rest, ":"); {
		case !sourced:
			add(mount.TypeVolume, "", bind, "")
		case path.IsAbs(source):
			add(mount.TypeBind, source, target, options)
		default:
			add(mount.TypeVolume, source, target, options)
		}
	}
	for _, m := range take(&h.Mounts) {
		add(take(&m.Type), take(&m.Source), take(&m.Target), map[bool]string{true: "ro"}[take(&m.ReadOnly)])
		if err := untaken("HostConfig.Mounts", &m); err != nil {
			return err
		}
	}
	for target, options := range take(&h.Tmpfs) {
		add(mount.TypeTmpfs, "", target, options)
	}
	for target := range take(&c.Volumes) {
		if !mounted[target] { // docker-py lists each bind here too
			add(mount.TypeVolume, "", target, "")
		}
	}
	return nil
}

func takeNetworks(c *creation, r *primitives.ContainerRequest) error {
	r.Networks = map[string][]string{}
	if mode := take(&c.HostConfig.NetworkMode); mode != "" {
		r.Networks[string(mode)] = nil
	}
	if take(&c.NetworkDisabled) {
		r.Networks["none"] = nil
	}
	for name, given := range take(&c.NetworkingConfig.EndpointsConfig) {
		endpoint := orZero(given)
		r.Networks[name] = take(&endpoint.Aliases)
		if err := untaken("NetworkingConfig.EndpointsConfig", &endpoint); err != nil {
			return err
		}
	}
	return nil
}

func takePorts(c *creation, r *primitives.ContainerRequest) error {
	published := take(&c.HostConfig.PortBindings)
	for port, bindings := range published {
		for _, b := range bindings {
			host, err := strconv.ParseUint(cmp.Or(b.HostPort, "0"), 10, 16)
			if err != nil {
				return unsupported("HostConfig.PortBindings, with a HostPort that is not one number up to 65535,")
			}
			r.Ports = append(r.Ports, primitives.PortRequest{Address: b.HostIP, Host: uint16(host), Container: port.Num(), Protocol: string(port.Proto())})
		}
	}
	for port := range take(&c.ExposedPorts) {
		if len(published[port]) == 0 {
			r.Ports = append(r.Ports, primitives.PortRequest{Container: port.Num(), Protocol: string(port.Proto())})
		}
	}
	return nil
}
