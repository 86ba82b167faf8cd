package fakeengine

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
)

// Volumes returns the names of the engine's volumes, in order.
func (e *Engine) Volumes() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.volumes))
}

// ensureVolume keeps a trap: asking for a volume that exists gives that one, whatever its options.
func (e *Engine) ensureVolume(asked volume.CreateRequest) volume.Volume {
	name := cmp.Or(asked.Name, newID())
	if _, ok := e.volumes[name]; !ok {
		e.volumes[name] = volume.Volume{
			Name: name, Driver: cmp.Or(asked.Driver, "local"), Labels: asked.Labels, Options: asked.DriverOpts,
			Scope: "local", Mountpoint: "/var/lib/docker/volumes/" + name + "/_data", CreatedAt: formatTime(e.config.Now()),
		}
	}
	return e.volumes[name]
}

func (e *Engine) createVolume(r Request) reply {
	var asked volume.CreateRequest
	if err := json.Unmarshal(r.Body, &asked); err != nil {
		return badRequest(err)
	}
	return jsonReply(http.StatusCreated, e.ensureVolume(asked))
}

func (e *Engine) listVolumes(r Request) reply {
	wanted, err := r.filters("label")
	if err != nil {
		return badRequest(err)
	}
	var listed volume.ListResponse
	for _, name := range slices.Sorted(maps.Keys(e.volumes)) {
		if v := e.volumes[name]; wanted.admitLabels(v.Labels) {
			listed.Volumes = append(listed.Volumes, v)
		}
	}
	return jsonReply(http.StatusOK, listed)
}

func noVolume(name string) reply { return refusal(http.StatusNotFound, "get %s: no such volume", name) }

func (e *Engine) inspectVolume(r Request) reply {
	if v, ok := e.volumes[r.Ref]; ok {
		return jsonReply(http.StatusOK, v)
	}
	return noVolume(r.Ref)
}

func (e *Engine) removeVolume(r Request) reply {
	if _, ok := e.volumes[r.Ref]; !ok && !r.flag("force") {
		return noVolume(r.Ref)
	}
	if users := e.usersOf(r.Ref); len(users) > 0 {
		return refusal(http.StatusConflict, "remove %s: volume is in use - %v", r.Ref, users)
	}
	delete(e.volumes, r.Ref)
	return noContent()
}

func (e *Engine) usersOf(volume string) (ids []string) {
	for id, c := range e.byID {
		if slices.ContainsFunc(c.mounts, func(m container.MountPoint) bool { return m.Name == volume }) {
			ids = append(ids, id)
		}
	}
	return ids
}

// mountAll works out a new container's mounts, from the four places where they can be asked for.
func (e *Engine) mountAll(c *instance) {
	for _, from := range c.host.VolumesFrom {
		ref, mode, _ := strings.Cut(from, ":")
		source, _ := e.lookUp(ref)
		for _, m := range source.mounts {
			m.RW = m.RW && mode != "ro"
			c.mounts = append(c.mounts, m)
		}
	}
	for _, bind := range c.host.Binds {
		source, rest, _ := strings.Cut(bind, ":")
		target, mode, _ := strings.Cut(rest, ":")
		m := mount.Mount{Type: mount.TypeVolume, Source: source, Target: target, ReadOnly: slices.Contains(strings.Split(mode, ","), "ro")}
		if target == "" {
			m.Source, m.Target = "", source
		} else if path.IsAbs(source) {
			m.Type = mount.TypeBind
		}
		e.mount(c, m)
	}
	for _, m := range c.host.Mounts {
		e.mount(c, m)
	}
	for target := range c.config.Volumes {
		if !slices.ContainsFunc(c.mounts, func(m container.MountPoint) bool { return m.Destination == target }) {
			e.mount(c, mount.Mount{Type: mount.TypeVolume, Target: target})
		}
	}
}

func (e *Engine) mount(c *instance, m mount.Mount) {
	point := container.MountPoint{Type: m.Type, Destination: path.Clean(m.Target), RW: !m.ReadOnly}
	switch m.Type {
	case mount.TypeBind:
		point.Source = path.Clean(m.Source)
	case mount.TypeVolume:
		asked := volume.CreateRequest{Name: m.Source}
		if options := m.VolumeOptions; options != nil {
			asked.Labels = options.Labels
			if driver := options.DriverConfig; driver != nil {
				asked.Driver, asked.DriverOpts = driver.Name, driver.Options
			}
		}
		v := e.ensureVolume(asked)
		point.Name, point.Driver, point.Source = v.Name, v.Driver, v.Mountpoint
		if m.Source == "" {
			c.unnamed = append(c.unnamed, v.Name)
		}
	}
	c.mounts = append(c.mounts, point)
}
