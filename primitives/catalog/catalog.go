// Package catalog holds what an operator declares: the commands that exec may run, the profiles
// that create may make, and the roots under which files may be reached. A caller selects among
// them, and never supplies.
//
// Use takes two steps. Binding checks a caller's arguments, and gives all that a decision needs.
// Rendering comes after the decision, and is the only step that fetches secrets.
//
// A catalog does not make a program safe: a declared command does whatever that program does with
// the values that its parameters admit.
package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A Catalog is a checked and frozen [Spec]. It is safe for concurrent use, and a nil *Catalog
// declares nothing.
type Catalog struct {
	commands map[string]*command
	profiles map[string]*profile
	roots    map[string]*root
}

// Parse reads a catalog from YAML. Its error lists every mistake, each with its line.
func Parse(data []byte) (*Catalog, error) { return parse("catalog", data) }

// Load is [Parse] for a file, whose path begins each line of the error.
func Load(path string) (*Catalog, error) {
	data, err := strictyaml.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read catalog: %w", err)
	}
	return parse(path, data)
}

func parse(file string, data []byte) (*Catalog, error) {
	var spec Spec
	doc := strictyaml.Decode(file, data, &spec)
	c, err := New(spec)
	doc.Add(err)
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// New checks spec, and keeps no reference to it. Its error lists every mistake.
func New(spec Spec) (*Catalog, error) {
	c := &Catalog{map[string]*command{}, map[string]*profile{}, map[string]*root{}}
	var mistakes strictyaml.Mistakes
	patterns := map[string]*regexp.Regexp{}
	begin := func(kind, name string) *compiler {
		k := &compiler{
			Mistakes: &mistakes, catalog: c, patterns: patterns, entry: &entry{kind: kind, name: name},
			at: place{}.Key(kind+"s").Entry(kind, name), used: map[string]bool{},
		}
		if !names.Valid(name) {
			k.Addf(k.at, "a name is %s", names.Rule)
		}
		return k
	}
	for _, name := range sortedKeys(spec.Roots) {
		c.roots[name] = begin("root", name).root(spec.Roots[name])
	}
	// Commands without a verify come first, since the others refer to them.
	commands := sortedKeys(spec.Commands)
	for _, verified := range []bool{false, true} {
		for _, name := range commands {
			if s := spec.Commands[name]; (s.Verify != "") == verified {
				c.commands[name] = begin("command", name).command(s, commands)
			}
		}
	}
	for _, name := range sortedKeys(spec.Profiles) {
		c.profiles[name] = begin("profile", name).profile(spec.Profiles[name])
	}
	if len(mistakes) > 0 {
		return nil, mistakes
	}
	return c, nil
}

func (c *Catalog) orEmpty() *Catalog {
	if c == nil {
		return &Catalog{}
	}
	return c
}

// An entry is what commands, profiles and roots have in common.
type entry struct {
	kind, name, description string
	params                  []*param // sorted by name
	digest                  string
}

func (e *entry) param(name string) *param {
	i, ok := slices.BinarySearchFunc(e.params, name, (*param).compare)
	if !ok {
		return nil
	}
	return e.params[i]
}

func (e *entry) paramNames() []string {
	list := make([]string, len(e.params))
	for i, p := range e.params {
		list[i] = p.name
	}
	return list
}

type place = strictyaml.Place

// A compiler checks one entry and builds its frozen form. It carries on after a mistake, so that
// all are reported, and what it has built is then thrown away.
type compiler struct {
	*strictyaml.Mistakes
	*entry
	catalog *Catalog
	at      place
	secrets map[string]Secret
	used    map[string]bool // parameters that fill a slot
	inStdin map[string]bool // secrets that fill a slot
	before  int             // the number of mistakes when the entry began

	patterns map[string]*regexp.Regexp // of the whole catalog, whose entries often repeat them
}

// start compiles what the entry's slots refer to.
func (k *compiler) start(description string, params map[string]Param, secrets map[string]Secret) {
	k.description, k.secrets, k.before, k.inStdin = description, secrets, len(*k.Mistakes), map[string]bool{}
	if len(params) > maxParams {
		k.Addf(k.at.Key("params"), "more than %d parameters; split the %s", maxParams, k.kind)
	}
	for i, name := range sortedKeys(params)[:min(len(params), maxParams)] {
		k.params = append(k.params, k.compileParam(i, name, params[name]))
	}
}

// sound reports whether the entry has no mistake so far.
func (k *compiler) sound() bool { return len(*k.Mistakes) == k.before }

// finish refuses parameters that nothing uses, and sets the digest over parts: the entry's spec
// without its parameters, and whatever else decides what it does.
func (k *compiler) finish(parts ...any) {
	sound := k.sound()
	parts = append(parts, "capdock catalog entry", k.kind, k.name)
	for _, p := range k.params {
		// After another mistake, the slot may be in the part that was wrong.
		if sound && !k.used[p.name] {
			k.Addf(k.at.Key("params").Key(p.name), "no slot uses it; write {%s} where it belongs, or remove it", p.name)
		}
		parts = append(parts, p.name, p.Param)
		if p.root != nil {
			parts = append(parts, p.root.digest)
		}
	}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(parts); err != nil {
		k.Addf(k.at, "cannot be digested: %v", err)
	}
	k.digest = hex.EncodeToString(hash.Sum(nil))
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func quote(s string) string { return strictyaml.Quote(s) }
