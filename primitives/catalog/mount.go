package catalog

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
)

type mountKind int

const (
	tmpfsMount mountKind = iota
	volumeMount
	bindMount
)

type mount struct {
	kind           mountKind
	at             place
	source, target setting[string]
	writable       bool
	owned          bool
}

func (k *compiler) mounts(s Profile) (list []mount) {
	for i, target := range s.Tmpfs {
		at := k.at.Key("tmpfs").Index(i)
		list = append(list, mount{kind: tmpfsMount, at: at, target: compileSetting(k, at, "tmpfs", cmp.Or(target, " "), inSetting, mountTarget)})
	}
	for i, v := range s.Volumes {
		at := k.at.Key("volumes").Index(i)
		list = append(list, mount{volumeMount, at,
			required(k, at, "name", v.Name, inSetting, objectName), required(k, at, "target", v.Target, inSetting, mountTarget), !v.ReadOnly, v.Owned})
	}
	for i, b := range s.Binds {
		at := k.at.Key("binds").Index(i)
		list = append(list, mount{bindMount, at,
			required(k, at, "source", b.Source, inSetting, mountPath), required(k, at, "target", b.Target, inSetting, mountTarget), b.Writable, false})
	}
	taken := map[string]bool{}
	for _, m := range list {
		if target, err := mountTarget(m.target.head()); err == nil && m.target.constant() {
			if taken[target] {
				k.Addf(m.at, "%s is mounted twice; keep one", quote(target))
			}
			taken[target] = true
		}
	}
	return list
}

// mountPath refuses the colon, which the engine takes for the start of mount options.
func mountPath(s string) (string, error) {
	if strings.Contains(s, ":") {
		return "", errors.New("must be one absolute path, with no colon")
	}
	return absolutePath(s)
}

func mountTarget(s string) (string, error) {
	target, err := mountPath(s)
	if target == "/" {
		return "", errors.New("must be a path below /")
	}
	return target, err
}

// fillMounts adds the profile's mounts to c.
func (p *profile) fillMounts(f *filler, c *bound.Container) {
	var targets []string
	for _, m := range p.mounts {
		source, target := m.source.fill(f), m.target.fill(f)
		if i := slices.Index(targets, target); i >= 0 {
			f.refuse(slices.Concat(m.target.template, p.mounts[i].target.template), "is refused: two mounts would share one target")
		}
		switch targets = append(targets, target); m.kind {
		case tmpfsMount:
			c.Tmpfs[target] = tmpfsOptions(c.User)
		case volumeMount:
			c.Volumes = append(c.Volumes, bound.Volume{Name: source, Target: target, ReadOnly: !m.writable, Owned: m.owned})
		case bindMount:
			c.Binds = append(c.Binds, bound.Bind{Source: source, Target: target, Writable: m.writable})
			for _, found := range p.unnamed(&bound.Container{Binds: c.Binds[len(c.Binds)-1:]}) {
				f.refuse(m.source.template, "is refused: it makes the hazard "+string(found.Hazard)+", which the profile does not name")
			}
		}
	}
	// Few programs run without a /tmp to write in.
	if !c.WritableRoot && !slices.Contains(targets, "/tmp") {
		c.Tmpfs["/tmp"] = tmpfsOptions(c.User)
	}
}

// tmpfsOptions lets the user write and run programs. Only the image knows a named user's ID, so
// the mode is that of /tmp.
func tmpfsOptions(user string) string {
	options := "rw,exec,nosuid,nodev,mode=1777"
	uid, gid, _ := strings.Cut(user, ":")
	for _, id := range []struct{ key, value string }{{",uid=", uid}, {",gid=", gid}} {
		if isNumber(id.value) { // the kernel reads a leading zero as octal
			options += id.key + cmp.Or(strings.TrimLeft(id.value, "0"), "0")
		}
	}
	return options
}
