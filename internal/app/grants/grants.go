// Package grants reads grants as people write them in YAML: in a token's spec, and in a gateway's entry.
package grants

import (
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/internal/verbs"
)

// Written is a grant as it is written. A map is a pointer, since to pass over an empty one would allow more than was meant.
type Written struct {
	Nodes      []string             `yaml:"nodes"`
	Containers []string             `yaml:"containers"`
	Labels     *map[string]string   `yaml:"labels"`
	Verbs      []capability.Verb    `yaml:"verbs"`
	Commands   []string             `yaml:"commands"`
	Profiles   []string             `yaml:"profiles"`
	Roots      []string             `yaml:"roots"`
	Values     *map[string][]string `yaml:"values"`
	Hazards    []capability.Hazard  `yaml:"hazards"`
}

// Check returns the grant, and notes what is wrong with the keys that it has.
func (w *Written) Check(k *strictyaml.Mistakes, at strictyaml.Place) capability.Grant {
	g := capability.Grant{Nodes: w.Nodes, Containers: w.Containers, Verbs: w.Verbs, Commands: w.Commands, Profiles: w.Profiles, Roots: w.Roots, Hazards: w.Hazards}
	g.Labels, g.Values = filled(k, at.Key("labels"), w.Labels), filled(k, at.Key("values"), w.Values)
	CheckWords(k, at.Key("verbs"), g.Verbs, capability.Verbs())
	CheckWords(k, at.Key("hazards"), g.Hazards, capability.Hazards())
	checkPatterns(k, at.Key("nodes"), g.Nodes)
	checkPatterns(k, at.Key("containers"), g.Containers)
	checkPatterns(k, at.Key("commands"), g.Commands)
	checkPatterns(k, at.Key("profiles"), g.Profiles)
	checkPatterns(k, at.Key("roots"), g.Roots)
	for param, values := range g.Values {
		notEmpty(k, at.Key("values").Key(param), values != nil, len(values))
	}
	return g
}

// CheckWhole notes what a grant lacks to stand in a first link, apart from its nodes.
func CheckWhole(k *strictyaml.Mistakes, at strictyaml.Place, g capability.Grant) {
	if g.Containers == nil {
		k.Addf(at.Key("containers"), `is missing; list names, or patterns such as "web-*"`)
	}
	if g.Verbs == nil {
		k.Addf(at.Key("verbs"), "is missing; list some, as in [logs, exec]")
	}
	for _, verb := range g.Verbs {
		if kind, list := Entries(&g, verb); list != nil && *list == nil {
			k.Addf(at.Key(kind+"s"), "is missing; the verb %s needs names or patterns here", verb)
			*list = []string{} // so that it is said once
		}
	}
}

// Entries returns the list of a grant that a verb needs, if it needs one, and what the list's entries are called.
func Entries(g *capability.Grant, verb capability.Verb) (kind string, list *[]string) {
	switch verbs.Of(verb).Entry {
	case verbs.Command:
		return "command", &g.Commands
	case verbs.Profile:
		return "profile", &g.Profiles
	case verbs.Root:
		return "root", &g.Roots
	}
	return "", nil
}

// CheckCaveats notes each caveat that does not compile.
func CheckCaveats(k *strictyaml.Mistakes, at strictyaml.Place, caveats []string) {
	if len(caveats) == 0 {
		return
	}
	compiled := caveat.NewCache()
	for i, text := range caveats {
		if _, err := compiled.Compile(text); err != nil {
			k.Addf(at.Index(i), "%v", err)
		}
	}
}

// CheckWords notes each word that is not a known one.
func CheckWords[T ~string](k *strictyaml.Mistakes, at strictyaml.Place, words, known []T) {
	notEmpty(k, at, words != nil, len(words))
	texts := make([]string, len(known))
	for i, word := range known {
		texts[i] = string(word)
	}
	for i, word := range words {
		if !slices.Contains(known, word) {
			k.Addf(at.Index(i), "%s is unknown; %s", strictyaml.Quote(string(word)), strictyaml.Hint(string(word), texts))
		}
	}
}

func notEmpty(k *strictyaml.Mistakes, at strictyaml.Place, present bool, length int) {
	if present && length == 0 {
		k.Addf(at, "is empty, which never means everything; fill it, or leave it out")
	}
}

func filled[V any](k *strictyaml.Mistakes, at strictyaml.Place, written *map[string]V) map[string]V {
	if written == nil {
		return nil
	}
	notEmpty(k, at, true, len(*written))
	return *written
}

func checkPatterns(k *strictyaml.Mistakes, at strictyaml.Place, patterns []string) {
	notEmpty(k, at, patterns != nil, len(patterns))
	for i, pattern := range patterns {
		if !names.ValidPattern(pattern) {
			k.Addf(at.Index(i), "%s is no name or pattern; use %s, and *", strictyaml.Quote(pattern), names.Rule)
		}
	}
}
