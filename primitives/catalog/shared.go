package catalog

import (
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
)

// share notes that t picks something that other callers use too, so that its slots need signed
// values, whatever their type.
func (t template) share() {
	for _, part := range t {
		if part.param != nil {
			part.param.shared = true
		}
	}
}

// share marks the slots that pick a volume, a host's path or port, a network, or a name or addresses on one.
func (p *profile) share() {
	for _, m := range p.mounts {
		m.source.share()
	}
	for _, n := range p.networks {
		n.name.share()
		n.subnet.share()
		p.hostname.share() // the engine makes it an alias on the network
		for _, alias := range n.aliases {
			alias.share()
		}
	}
	for _, port := range p.ports {
		port.host.share()
	}
	for _, h := range p.extraHosts {
		h.name.share()
		h.address.share()
	}
}

// ownedNames returns the templates of the profile's owned volumes.
func (p *profile) ownedNames() (list []template) {
	for _, m := range p.mounts {
		if m.owned {
			list = append(list, m.source.template)
		}
	}
	return list
}

// keepOffOwned refuses arguments that give a shared volume a name that some profile would own.
// Made ahead of its owner, such a volume would keep the owner from being created.
func (p *profile) keepOffOwned(f *filler, c *bound.Container) {
	for _, m := range p.mounts {
		if m.kind != volumeMount || m.owned || m.source.constant() {
			continue
		}
		name := m.source.render(f.values)
		own := slices.ContainsFunc(c.Volumes, func(v bound.Volume) bool { return v.Owned && v.Name == name })
		if !own && slices.ContainsFunc(p.catalog.owned, func(t template) bool { return t.admits(name) && !m.source.carvedFrom(t) }) {
			f.refuse(m.source.template, "is refused: it gives a shared volume a name that is kept for a container's own")
		}
	}
}

// carvedFrom reports whether t sets a part of wider's names aside, as {team}-shared-data does of
// {bench}-data. The operator has then said which of them are shared.
func (t template) carvedFrom(wider template) bool {
	var example strings.Builder
	for _, part := range t {
		if part.param == nil {
			example.WriteString(part.text)
		} else {
			example.WriteString(part.param.samples()[0])
		}
	}
	return t.fixedLength() > wider.fixedLength() && wider.admits(example.String())
}

func (t template) fixedLength() (n int) {
	for _, part := range t {
		if !part.slot {
			n += len(part.text)
		}
	}
	return n
}

// admits reports whether some arguments render t as name.
func (t template) admits(name string) bool {
	reached := map[int]bool{0: true} // where in name the parts so far can end
	for _, part := range t {
		next := map[int]bool{}
		for start := range reached {
			for end := start; end <= len(name); end++ {
				if !next[end] && part.admits(name[start:end]) {
					next[end] = true
				}
			}
		}
		reached = next
	}
	return reached[len(name)]
}

func (part part) admits(text string) bool {
	switch p := part.param; {
	case p == nil:
		return text == part.text
	case p.Type == Choice:
		return p.choices[text]
	default:
		passed, rule := p.bindOne(text)
		return rule == "" && passed == text
	}
}
