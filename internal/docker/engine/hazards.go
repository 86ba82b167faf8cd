package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/hazard"
)

// Hazards returns the ways in which a container can reach its host. It makes a request for each
// container whose namespace it shares, and once for each of its volumes.
func (e *Engine) Hazards(ctx context.Context, c *Container) ([]hazard.Finding, error) {
	return e.hazards(ctx, c, map[string]bool{c.ID: true})
}

// Sockets returns the paths at which this daemon is known to listen.
func (e *Engine) Sockets() []string { return e.dialer.sockets() }

func (e *Engine) hazards(ctx context.Context, c *Container, seen map[string]bool) ([]hazard.Finding, error) {
	settings, err := e.settings(ctx, c)
	if err != nil {
		return nil, err
	}
	found := hazard.Find(settings)
	for _, mode := range []string{settings.PIDMode, settings.IPCMode, settings.NetworkMode, settings.UTSMode} {
		reference, shared := strings.CutPrefix(mode, "container:")
		if !shared {
			continue
		}
		peer, err := e.inspect(ctx, strings.TrimPrefix(reference, "/"))
		switch {
		case errors.Is(err, ErrNoContainer):
			found = append(found, hazard.Finding{
				Hazard: capability.HostNamespace, What: "a namespace of a container that is gone",
				Why: "it may have been the host's, and nothing says otherwise", Alternative: "recreate the container",
			})
			continue
		case err != nil:
			return nil, err
		case seen[peer.ID]:
			continue
		}
		seen[peer.ID] = true
		inherited, err := e.hazards(ctx, peer, seen)
		if err != nil {
			return nil, err
		}
		for _, f := range inherited {
			f.What = "through a container whose namespace it shares: " + f.What
			found = append(found, f)
		}
	}
	return found, nil
}

func (e *Engine) settings(ctx context.Context, c *Container) (hazard.Settings, error) {
	h := c.host
	s := hazard.Settings{
		Privileged: h.Privileged, CapAdd: h.CapAdd, SecurityOpt: h.SecurityOpt, DeviceCgroupRules: h.DeviceCgroupRules,
		NetworkMode: h.NetworkMode, PIDMode: h.PidMode, IPCMode: h.IpcMode,
		UTSMode: h.UTSMode, UsernsMode: h.UsernsMode, CgroupnsMode: h.CgroupnsMode,
		PathsUnmasked: hazard.Unmasks(h.MaskedPaths, h.ReadonlyPaths),
		EngineSockets: e.Sockets(),
	}
	if slices.Contains(c.networks, "host") {
		s.NetworkMode = "host" // it may have named that network by its ID
	}
	for _, device := range h.Devices {
		s.Devices = append(s.Devices, device.PathOnHost)
	}
	for _, request := range h.DeviceRequests {
		s.DeviceRequests = append(s.DeviceRequests, request.Driver)
	}
	// These include what came by volumes-from.
	for _, m := range c.mounts {
		switch {
		case m.Type == mount.TypeBind:
			s.Binds = append(s.Binds, hazard.Bind{Source: m.Source, ReadOnly: !m.RW})
		case m.Type == mount.TypeVolume && (m.Driver == "local" || m.Driver == ""):
			options, err := e.volumeOptions(ctx, c, m.Name)
			if err != nil {
				return s, fmt.Errorf("looking at a volume of the container: %w", err)
			}
			s.Volumes = append(s.Volumes, hazard.Volume{Name: m.Name, Options: options, ReadOnly: !m.RW})
		case m.Type != mount.TypeTmpfs && m.Type != mount.TypeImage:
			s.OpaqueMounts = append(s.OpaqueMounts, cmp.Or(m.Driver, string(m.Type)))
		}
	}
	err := e.dialect().completeSettings(ctx, c, &s)
	return s, err
}

// volumeOptions can be remembered, since a volume cannot change or go while its container exists.
func (e *Engine) volumeOptions(ctx context.Context, c *Container, name string) (map[string]string, error) {
	key := c.ID + name
	if options, ok := e.volumes().Get(key); ok {
		return options, nil
	}
	v, err := e.volume(ctx, name)
	if err == nil {
		e.volumes().Put(key, v.Options)
	}
	return v.Options, err
}
