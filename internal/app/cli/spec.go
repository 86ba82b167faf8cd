package cli

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/strictyaml"
)

const readOnlyCaveat = `effect == "read"`

// mayRead reports whether a verb has calls that [readOnlyCaveat] allows.
func mayRead(verb capability.Verb) bool {
	return verb == capability.Exec || verb.Effect() == capability.Read
}

// specFlags are the flags that describe a new link.
type specFlags struct {
	nodes, containers, verbs, commands, profiles, roots, hazards []string
	labels, values, caveats, approve                             []string

	file, subject, holder, notBefore string
	ttl                              time.Duration
	uses, quorum                     int
	readOnly                         bool
}

func texts[T ~string](values []T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

func approvable() []string {
	return []string{string(capability.Read), string(capability.Write), string(capability.Destructive), "secrets", "egress"}
}

func (s *specFlags) register(cmd *cobra.Command, a *app) {
	if !a.mentions(cmd.Name()) {
		return
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&s.nodes, "node", nil, "a `node`, or a pattern with *")
	f.StringSliceVar(&s.containers, "container", nil, "a container's `name`, a pattern with *, or a full ID")
	f.StringSliceVar(&s.verbs, "verb", nil, "a `verb`: "+strings.Join(texts(capability.Verbs()), ", "))
	f.DurationVar(&s.ttl, "ttl", 0, "how long it lasts, such as 10m")
	f.StringArrayVar(&s.labels, "label", nil, "only containers that carry this label, as `KEY=VALUE`")
	f.StringSliceVar(&s.commands, "command", nil, "a declared command's `name` or a pattern, for exec")
	f.StringSliceVar(&s.profiles, "profile", nil, "a declared profile's `name` or a pattern, for create")
	f.StringSliceVar(&s.roots, "root", nil, "a declared root's `name` or a pattern, for the file verbs")
	f.StringArrayVar(&s.values, "value", nil, "a value that the caller may pass, as `PARAM=VALUE`")
	f.StringSliceVar(&s.hazards, "hazard", nil, "accept containers with this `hazard`")
	f.StringArrayVar(&s.caveats, "caveat", nil, "a `CEL` expression that must be true of each call")
	f.BoolVar(&s.readOnly, "read-only", false, "allow only calls whose effect is read")
	f.StringVar(&s.subject, "subject", "", "the `name` of whoever it is for; tokens with equal subjects share operation records")
	f.IntVar(&s.uses, "uses", 0, "the most calls that it and its descendants may make")
	f.StringSliceVar(&s.approve, "approve", nil, "demand an approval of this `kind` of call: "+strings.Join(approvable(), ", "))
	f.IntVar(&s.quorum, "quorum", 0, "how many approvers must sign; by default 1")
	f.StringVar(&s.holder, "holder", "", "bind it to the public key in this `file`")
	f.StringVar(&s.notBefore, "not-before", "", "the `time` at which the TTL starts (RFC 3339); by default now")
	f.StringVar(&s.file, "spec", "", "read the grants and the rest from this YAML `file`, or - for stdin")
	complete(cmd, "verb", texts(capability.Verbs()))
	complete(cmd, "hazard", texts(capability.Hazards()))
	complete(cmd, "approve", approvable())
}

func complete(cmd *cobra.Command, flag string, choices []string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func choices[T ~string](flag string, given []string, known []T) (chosen []T, err error) {
	for _, name := range given {
		if !slices.Contains(known, T(name)) {
			return nil, fmt.Errorf("--%s %s is unknown; %s", flag, strictyaml.Quote(name), strictyaml.Hint(name, texts(known)))
		}
		if !slices.Contains(chosen, T(name)) {
			chosen = append(chosen, T(name))
		}
	}
	return chosen, nil
}

// scoped reports whether any flag of a grant was given.
func (s *specFlags) scoped() bool {
	return len(slices.Concat(s.nodes, s.containers, s.verbs, s.commands, s.profiles, s.roots, s.hazards, s.labels, s.values)) > 0
}

func (s *specFlags) grant() (g capability.Grant, err error) {
	g = capability.Grant{Nodes: s.nodes, Containers: s.containers, Commands: s.commands, Profiles: s.profiles, Roots: s.roots}
	var errs [4]error
	g.Verbs, errs[0] = choices("verb", s.verbs, capability.Verbs())
	g.Hazards, errs[1] = choices("hazard", s.hazards, capability.Hazards())
	g.Labels, errs[2] = labelPairs(s.labels)
	g.Values, errs[3] = pairs("--value", s.values)
	return g, errors.Join(errs[:]...)
}

// spec returns all of the link but its grants.
func (s *specFlags) spec(cmd *cobra.Command, a *app) (spec capability.Spec, err error) {
	// To pass over a limit of zero would make a token that allows more than was meant.
	for _, name := range []string{"ttl", "uses", "quorum"} {
		if f := cmd.Flags().Lookup(name); f.Changed && f.Value.String() == f.DefValue {
			return spec, fmt.Errorf("--%s is zero; give it a value, or leave it out", name)
		}
	}
	spec = capability.Spec{Subject: s.subject, TTL: s.ttl, Uses: s.uses, Caveats: s.caveats}
	if s.readOnly {
		spec.Caveats = append(spec.Caveats, readOnlyCaveat)
	}
	if s.notBefore != "" {
		if spec.NotBefore, err = time.Parse(time.RFC3339, s.notBefore); err != nil {
			return spec, errors.New("--not-before must be a time such as 2026-01-02T15:04:05Z")
		}
	}
	if s.holder != "" {
		if spec.Holder, err = a.holderKey(cmd.Context(), s.holder); err != nil {
			return spec, err
		}
	}
	spec.Approve, err = s.approval()
	return spec, err
}

func (a *app) holderKey(ctx context.Context, path string) (ed25519.PublicKey, error) {
	return readKeys(ctx, a, "holder", path, func(data []byte) (ed25519.PublicKey, error) {
		keys, err := capability.ParsePublicKeys(data)
		if err != nil {
			return nil, err
		}
		if len(keys) != 1 {
			return nil, fmt.Errorf("it has %d keys; give exactly one", len(keys))
		}
		return keys[0], nil
	})
}

func (s *specFlags) approval() (*capability.ApprovalRule, error) {
	kinds, err := choices("approve", s.approve, approvable())
	if err == nil && kinds == nil && s.quorum != 0 {
		err = errors.New("--quorum needs --approve, which says what calls it is for")
	}
	if kinds == nil {
		return nil, err
	}
	rule := &capability.ApprovalRule{Quorum: s.quorum, Secrets: slices.Contains(kinds, "secrets"), Egress: slices.Contains(kinds, "egress")}
	for _, kind := range kinds {
		if effect := capability.Effect(kind); effect.Valid() {
			rule.Effects = append(rule.Effects, effect)
		}
	}
	return rule, nil
}
