package capability

import (
	"errors"
	"fmt"
	"slices"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// A Grant allows each of its verbs, on each of its containers, on each of its nodes.
//
// Nodes, Containers, Commands, Profiles and Roots hold exact names, or patterns in which * stands
// for any run of characters. Empty never means everything: a list that is present but empty is an
// error.
type Grant struct {
	Nodes []string `json:"nodes,omitzero"`

	// Containers may also hold full container IDs. An entry of 64 hex digits is never a name.
	Containers []string `json:"containers,omitzero"`

	// Labels narrows Containers to those that carry all of these labels.
	Labels map[string]string `json:"labels,omitzero"`

	Verbs    []Verb   `json:"verbs,omitzero"`
	Commands []string `json:"commands,omitzero"` // needed for Exec
	Profiles []string `json:"profiles,omitzero"` // needed for Create
	Roots    []string `json:"roots,omitzero"`    // needed for the file verbs

	// Values lists, by parameter, the literal values that the caller may pass. In the first link it
	// signs them. In a later link it can only narrow them, and leaving it out inherits them.
	Values map[string][]string `json:"values,omitzero"`

	// Hazards accepts containers that can reach their host in these ways. Like Values, it adds
	// authority only in the first link.
	Hazards []Hazard `json:"hazards,omitzero"`
}

func (g *Grant) check() error {
	for _, list := range [...]struct {
		name     string
		patterns []string
		needed   bool
	}{
		{"nodes", g.Nodes, true},
		{"containers", g.Containers, true},
		{"commands", g.Commands, g.needs(verbs.Command)},
		{"profiles", g.Profiles, g.needs(verbs.Profile)},
		{"roots", g.Roots, g.needs(verbs.Root)},
	} {
		if len(list.patterns) == 0 && (list.needed || list.patterns != nil) {
			return fmt.Errorf(`lists no %s; name some, or "*" for all`, list.name)
		}
		for _, pattern := range list.patterns {
			if !names.ValidPattern(pattern) {
				return fmt.Errorf("%s: %.80q is no name or pattern; use %s, and *", list.name, pattern, names.Rule)
			}
		}
	}
	if len(g.Verbs) == 0 {
		return errors.New("lists no verbs")
	}
	if err := checkWords("verbs", g.Verbs, Verbs); err != nil {
		return err
	}
	if err := checkWords("hazards", g.Hazards, Hazards); err != nil {
		return err
	}
	if _, unnamed := g.Labels[""]; unnamed || g.Labels != nil && len(g.Labels) == 0 {
		return errors.New("labels is empty or has an empty key; name a label, or leave it out")
	}
	if g.Values != nil && len(g.Values) == 0 {
		return errPresentButEmpty("values")
	}
	for parameter, values := range g.Values {
		if parameter == "" || len(values) == 0 {
			return fmt.Errorf("values: %.80q needs a name and at least one value", parameter)
		}
	}
	return nil
}

func (g *Grant) needs(entry verbs.Entry) bool {
	return slices.ContainsFunc(g.Verbs, func(v Verb) bool { return verbs.Of(v).Entry == entry })
}

type word interface {
	~string
	Valid() bool
}

func checkWords[W word](list string, words []W, known func() []W) error {
	if words != nil && len(words) == 0 {
		return errPresentButEmpty(list)
	}
	for _, w := range words {
		if !w.Valid() {
			return fmt.Errorf("%s: %.80q is none of %v", list, string(w), known())
		}
	}
	return nil
}

func errPresentButEmpty(list string) error {
	return fmt.Errorf("%s is present but empty; fill it, or leave it out", list)
}

// MaxQuorum is the most approvers that one call can need.
const MaxQuorum = 16

// An ApprovalRule says which calls need an approval besides the token.
type ApprovalRule struct {
	Effects []Effect `json:"effects,omitzero"` // calls with one of these effects, or a graver one
	Secrets bool     `json:"secrets,omitzero"` // calls that use a secret
	Egress  bool     `json:"egress,omitzero"`  // commands that reach the network, and creates that may pull

	// Quorum is how many different approvers must sign. Zero means one.
	Quorum int `json:"quorum,omitzero"`
}

func (a *ApprovalRule) check() error {
	if a.Quorum < 0 || a.Quorum > MaxQuorum {
		return fmt.Errorf("quorum must be from 1 to %d", MaxQuorum)
	}
	if a.Effects == nil && !a.Secrets && !a.Egress {
		return errors.New("covers no call; name effects, secrets or egress")
	}
	return checkWords("effects", a.Effects, func() []Effect { return []Effect{Read, Write, Destructive} })
}
