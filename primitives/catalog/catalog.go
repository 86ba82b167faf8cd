package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/pattern"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A Catalog is a checked and frozen [Spec]. It is safe for concurrent use, and a nil *Catalog
// declares nothing.
type Catalog struct{ entriesPart }

type entriesPart = inner.Part[*bound.Catalog]

// Parse reads a catalog from YAML. Its error lists up to 200 mistakes, each with its line.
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

// New checks spec, and keeps no reference to it. Its error lists up to 200 mistakes.
func New(spec Spec) (*Catalog, error) {
	var mistakes strictyaml.Mistakes
	all := &compiled{
		commands: map[string]*command{}, roots: map[string]*root{}, patterns: map[string]*regexp.Regexp{}, budget: pattern.Budget{Limit: patternLimit},
	}
	begin := func(kind, name string) *compiler {
		k := &compiler{
			Mistakes: &mistakes, catalog: all, entry: &entry{kind: kind, name: name},
			at: place{}.Key(kind+"s").Entry(kind, name), used: map[string]bool{},
		}
		if !names.Valid(name) {
			k.Addf(k.at, "a name is %s", names.Rule)
		}
		return k
	}
	var roots []bound.Declared[bound.Root]
	for _, name := range sortedKeys(spec.Roots) {
		r := begin("root", name).root(spec.Roots[name])
		entry := r.describe("")
		entry.MatchPath = r.match
		all.roots[name], roots = r, append(roots, bound.Declared[bound.Root]{Entry: entry, Bind: r.bind})
	}
	known := sortedKeys(spec.Commands)
	commands := make([]bound.Declared[bound.Command], len(known))
	for now := refersToNone; now <= hasVerify; now++ {
		for i, name := range known {
			if s := spec.Commands[name]; stageOf(s) == now {
				c := begin("command", name).command(s, known)
				all.commands[name], commands[i] = c, bound.Declared[bound.Command]{Entry: c.describe(), Bind: c.bind}
			}
		}
	}
	var profiles []bound.Declared[bound.Profile]
	for _, name := range sortedKeys(spec.Profiles) {
		k := begin("profile", name)
		p := k.profile(spec.Profiles[name])
		entry := p.describe(capability.Create.Effect())
		entry.SecretVariables = sortedKeys(spec.Profiles[name].Secrets)
		entry.Needs, entry.Secrets, entry.Pulls = k.needs(p), p.usesSecrets(), p.puller != nil
		entry.MatchRequest, entry.HasImage = p.match, p.hasImage
		profiles = append(profiles, bound.Declared[bound.Profile]{Entry: entry, Bind: p.bind})
	}
	if len(mistakes) > 0 {
		return nil, mistakes
	}
	return &Catalog{inner.New(bound.NewCatalog(commands, profiles, roots))}, nil
}

// compiled holds what a later entry may refer to, or repeat.
type compiled struct {
	commands map[string]*command
	roots    map[string]*root
	patterns map[string]*regexp.Regexp
	budget   pattern.Budget
	owned    []template // the names of owned volumes
}

// An entry is what commands, profiles and roots have in common.
type entry struct {
	kind, name, description string
	params                  []*param // sorted by name
	fromCaller              []string // the names of the secrets that its caller passes, sorted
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
	catalog *compiled
	at      place
	secrets map[string]Secret
	used    map[string]bool // parameters that fill a slot
	inStdin map[string]bool // secrets that fill a slot
	before  int             // the number of mistakes when the entry began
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

// digestForm leaves out what is unset. Approvals and stored operations hold digests, so a key that a
// later release adds must not change those of the entries that do not use it.
var digestForm = json.JoinOptions(
	json.Deterministic(true), json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true), jsonv1.FormatDurationAsNano(true))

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
	if err := json.MarshalWrite(hash, parts, digestForm); err != nil {
		k.Addf(k.at, "cannot be digested: %v", err)
	}
	k.digest = hex.EncodeToString(hash.Sum(nil))
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func quote(s string) string { return strictyaml.Quote(s) }
