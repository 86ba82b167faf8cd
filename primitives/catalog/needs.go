package catalog

import (
	"slices"

	"github.com/capdock/capdock/internal/bound"
)

func (k *compiler) needs(p *profile) bound.Needs {
	needs := bound.Needs{Runtimes: declaredValues(k, p.runtime), NanoCPUs: declaredValues(k, p.cpus), DiskIO: len(p.disks) > 0}
	if p.puller == nil {
		needs.Images = declaredValues(k, p.image)
	}
	return needs
}

// declaredValues lists the values of a setting that is constant or has one choice in it, and otherwise none.
func declaredValues[T comparable](k *compiler, s setting[T]) (values []T) {
	open := func(p part) bool { return p.slot && (p.param == nil || p.param != s.first() || p.param.Type != Choice) }
	if s.parse == nil || slices.ContainsFunc(s.template, open) {
		return nil
	}
	k.sample(s.template, func(text string) bool {
		if value, err := s.parse(text); err == nil {
			values = append(values, value)
		}
		return true
	})
	return values
}
