package cli

import (
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/grants"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A review finds what in a token's new link cannot work. It only warns, since the token may be meant
// for a server with another config.
type review struct {
	token    capability.Contents
	link     capability.Link // the last
	warnings []string
}

func (a *app) review(token capability.Contents) []string {
	r := &review{token: token, link: token.Links[len(token.Links)-1]}
	r.expiry()
	r.wildcards()
	if len(token.Links) > 1 {
		r.againstParent()
	}
	if c, err := a.loadConfig(); err == nil {
		r.againstConfig(c)
	} else if !errors.Is(err, fs.ErrNotExist) || cmp.Or(a.configPath, os.Getenv(config.PathVariable)) != "" {
		r.warn("it was not checked against the config, which does not load; see `capdock validate`")
	}
	return r.warnings
}

func (r *review) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.warnings, text) {
		r.warnings = append(r.warnings, text)
	}
}

func (r *review) expiry() {
	if !time.Now().Before(r.token.Expires()) {
		r.warn("it has expired already, at %s", cell(r.token.Expires()))
	}
}

func (r *review) wildcards() {
	for _, g := range r.link.Grants {
		for _, param := range slices.Sorted(maps.Keys(g.Values)) {
			if slices.Contains(g.Values[param], "*") {
				r.warn(`the value "*" of %s is no pattern, and allows only that very text; list each value`, strictyaml.Quote(param))
			}
		}
		for _, label := range slices.Sorted(maps.Keys(g.Labels)) {
			if g.Labels[label] == "*" {
				r.warn(`the value "*" of the label %s is no pattern, and matches only that very text; use a caveat`, strictyaml.Quote(label))
			}
		}
	}
}

func (r *review) againstParent() {
	parent, partial := overlap(r.token.Links[:len(r.token.Links)-1])
	if partial {
		return
	}
	for _, g := range r.link.Grants {
		if slices.Equal(g.Verbs, capability.Verbs()) { // it names none, and inherits them
			g.Verbs = nil
		}
		for _, verb := range g.Verbs {
			if !slices.ContainsFunc(parent, func(p capability.Grant) bool { return slices.Contains(p.Verbs, verb) }) {
				r.warn("the parent token lacks the verb %s, and a copy cannot gain it", verb)
			}
		}
		for _, hazard := range g.Hazards {
			if !slices.ContainsFunc(parent, func(p capability.Grant) bool { return slices.Contains(p.Hazards, hazard) }) {
				r.warn("the parent token does not accept the hazard %s, and a copy cannot gain it", hazard)
			}
		}
		for _, param := range slices.Sorted(maps.Keys(g.Values)) {
			for _, value := range g.Values[param] {
				if len(parent) > 0 && !slices.ContainsFunc(parent, func(p capability.Grant) bool {
					return p.Values[param] == nil || slices.Contains(p.Values[param], value)
				}) {
					r.warn("the parent token does not list the value %s of %s, and a copy cannot gain it", strictyaml.Quote(value), strictyaml.Quote(param))
				}
			}
		}
	}
	if left, partial := overlap(r.token.Links); len(left) == 0 && !partial {
		r.warn("it allows nothing, since it has no call in common with the parent token; see `capdock inspect`")
	}
}

func (r *review) againstConfig(c *config.Config) {
	if !slices.ContainsFunc(c.Keys, func(key ed25519.PublicKey) bool { id, _ := capability.Thumbprint(key); return id == r.token.Issuer }) {
		r.warn("the config does not trust the key that issued it; add its public half to keys")
	}
	first, most := r.token.Links[0], cmp.Or(c.MaxLifetime, enforce.DefaultMaxLifetime)
	if lifetime := first.Expires.Sub(first.NotBefore); lifetime > most {
		r.warn("its first link lasts %v, and the config's max_lifetime is %v, so every call will be denied; mint it with a shorter TTL", lifetime, most)
	}
	if r.link.Uses > 0 && c.Store == (config.Store{}) {
		r.warn("a limit on uses needs a store, and the config has none, so every call will be denied")
	}
	if rule := r.link.Approve; rule != nil && max(rule.Quorum, 1) > len(c.Approvers) {
		r.warn("it demands %d approver(s), and the config has %d", max(rule.Quorum, 1), len(c.Approvers))
	}
	nodes := slices.Sorted(maps.Keys(c.Nodes))
	for _, g := range r.link.Grants {
		// A grant for another site's nodes is for its catalog too.
		if len(r.matching("node", g.Nodes, nodes)) > 0 {
			r.againstCatalog(c, g)
		}
	}
}

// matching returns the known names that the patterns match, and warns of each pattern that matches none.
func (r *review) matching(kind string, patterns, known []string) (matched []string) {
	for _, pattern := range patterns {
		found := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !names.Match(pattern, name) })
		if matched = append(matched, found...); len(found) == 0 && pattern != "*" {
			r.warn("the config has no %s %s; %s", kind, strictyaml.Quote(pattern), strictyaml.Hint(pattern, known))
		}
	}
	return matched
}

func (r *review) againstCatalog(c *config.Config, g capability.Grant) {
	var granted []bound.Entry
	for _, verb := range []capability.Verb{capability.Exec, capability.Create, capability.FileRead} {
		kind, patterns := grants.Entries(&g, verb)
		all, known := declared(c, verb), []string{}
		for _, entry := range all {
			known = append(known, entry.Name)
		}
		matched := r.matching(kind, *patterns, known)
		granted = append(granted, slices.DeleteFunc(all, func(e bound.Entry) bool { return !slices.Contains(matched, e.Name) })...)
	}
	takers := map[string][]bound.Entry{}
	for _, entry := range granted {
		for _, param := range entry.Params {
			takers[param.Name] = append(takers[param.Name], entry)
		}
	}
	for _, param := range slices.Sorted(maps.Keys(g.Values)) {
		if takers[param] == nil {
			r.warn("nothing in the grant has a parameter %s; %s", strictyaml.Quote(param), strictyaml.Hint(param, slices.Sorted(maps.Keys(takers))))
			continue
		}
		for _, value := range g.Values[param] {
			if value != "*" && !slices.ContainsFunc(takers[param], func(e bound.Entry) bool { return admits(e, param, value) }) {
				r.warn("the parameter %s does not take the value %s; values are literal, and must fit its type", strictyaml.Quote(param), strictyaml.Quote(value))
			}
		}
	}
}

// admits reports whether an entry's parameter can have the value, which its schema then offers.
func admits(entry bound.Entry, param, value string) bool {
	type choice struct{ Enum []json.RawMessage }
	var schema struct {
		Properties map[string]struct {
			choice
			Items choice
		}
	}
	err := json.Unmarshal(entry.Schema(map[string][]string{param: {value}}), &schema)
	return err != nil || len(schema.Properties[param].Enum)+len(schema.Properties[param].Items.Enum) > 0
}
