package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/grants"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A specFile describes a new link, as --spec reads it. What may not be zero or empty is a pointer, since
// to pass over such a limit would make a token that allows more than was meant.
type specFile struct {
	Subject   *string          `yaml:"subject"`
	TTL       *time.Duration   `yaml:"ttl"`
	NotBefore *string          `yaml:"not_before"`
	Uses      *int             `yaml:"uses"`
	Holder    *string          `yaml:"holder"`
	Caveats   []string         `yaml:"caveats"`
	Approve   *specApproval    `yaml:"approve"`
	Grants    []grants.Written `yaml:"grants"`
}

type specApproval struct {
	Effects []capability.Effect `yaml:"effects"`
	Secrets bool                `yaml:"secrets"`
	Egress  bool                `yaml:"egress"`
	Quorum  *int                `yaml:"quorum"`
}

// A specChecker turns a file into a spec, and collects what is wrong with it.
type specChecker struct {
	strictyaml.Mistakes
	*app
	first bool // the link begins a token, so nothing may be left to an earlier one
}

// readSpec reads the file that --spec names. Its error lists every mistake, each with its line.
func (a *app) readSpec(ctx context.Context, path string, first bool) (capability.Spec, error) {
	data, err := a.readFile(ctx, path, "the spec", strictyaml.MaxSize)
	if err != nil {
		return capability.Spec{}, fmt.Errorf("--spec: %w", err)
	}
	var file specFile
	decoded := strictyaml.Decode(sourceName(path), data, &file)
	k := &specChecker{app: a, first: first}
	spec := k.link(&file)
	if holder := given(k, "holder", file.Holder); holder != "" {
		if !filepath.IsAbs(holder) {
			holder = filepath.Join(filepath.Dir(path), holder)
		}
		if spec.Holder, err = a.holderKey(ctx, holder); err != nil {
			k.Addf(strictyaml.Place{}.Key("holder"), "%v", errors.Unwrap(err))
		}
	}
	if len(k.Mistakes) > 0 {
		decoded.Add(k.Mistakes)
	}
	return spec, decoded.Err()
}

// given returns the value of a key at the top of the file, which must not be zero if it is there.
func given[T string | int | time.Duration](k *specChecker, key string, value *T) (zero T) {
	if value == nil {
		return zero
	}
	if *value <= zero {
		k.Addf(strictyaml.Place{}.Key(key), "is empty, zero or negative; give it a value, or leave it out")
	}
	return *value
}

func (k *specChecker) link(file *specFile) capability.Spec {
	var top strictyaml.Place
	spec := capability.Spec{Subject: given(k, "subject", file.Subject), TTL: given(k, "ttl", file.TTL), Uses: given(k, "uses", file.Uses), Caveats: file.Caveats}
	if start := given(k, "not_before", file.NotBefore); start != "" && spec.NotBefore.UnmarshalText([]byte(strings.Replace(start, " ", "T", 1))) != nil {
		k.Addf(top.Key("not_before"), "must be a time such as 2026-01-02T15:04:05Z")
	}
	grants.CheckCaveats(&k.Mistakes, top.Key("caveats"), file.Caveats)
	if file.Approve != nil {
		spec.Approve = k.approval(top.Key("approve"), file.Approve)
	}
	if len(file.Grants) == 0 && (k.first || file.Grants != nil) {
		k.Addf(top.Key("grants"), "list at least one, as in [{containers: [web-1], verbs: [logs]}]")
	}
	for i := range file.Grants {
		spec.Grants = append(spec.Grants, k.grant(top.Key("grants").Index(i), &file.Grants[i]))
	}
	return spec
}

func (k *specChecker) approval(at strictyaml.Place, a *specApproval) *capability.ApprovalRule {
	rule := &capability.ApprovalRule{Effects: a.Effects, Secrets: a.Secrets, Egress: a.Egress}
	grants.CheckWords(&k.Mistakes, at.Key("effects"), a.Effects, []capability.Effect{capability.Read, capability.Write, capability.Destructive})
	if a.Effects == nil && !a.Secrets && !a.Egress {
		k.Addf(at, "covers no call; name effects, secrets or egress")
	}
	if a.Quorum != nil {
		if rule.Quorum = *a.Quorum; rule.Quorum < 1 || rule.Quorum > capability.MaxQuorum {
			k.Addf(at.Key("quorum"), "must be from 1 to %d", capability.MaxQuorum)
		}
	}
	return rule
}

func (k *specChecker) grant(at strictyaml.Place, written *grants.Written) capability.Grant {
	g := written.Check(&k.Mistakes, at)
	if !k.first {
		return inheriting(g)
	}
	if g.Nodes == nil {
		node, err := k.defaultNode()
		if g.Nodes = []string{node}; err != nil {
			k.Addf(at.Key("nodes"), "is missing; it may be left out only where the config has one node")
		}
	}
	grants.CheckWhole(&k.Mistakes, at, g)
	return g
}

// specWithFile returns the link that --spec describes. Any other flag replaces the file's value, and caveats add up.
func (s *specFlags) specWithFile(cmd *cobra.Command, a *app, first bool) (capability.Spec, error) {
	if s.scoped() {
		return capability.Spec{}, errors.New("--spec holds the grants, so it goes with no flag of a grant, such as --container or --verb; move those into the file")
	}
	spec, fileErr := a.readSpec(cmd.Context(), s.file, first)
	flags, err := s.spec(cmd, a)
	if err := errors.Join(fileErr, err); err != nil {
		return spec, err
	}
	spec.Subject, spec.TTL, spec.Uses = cmp.Or(flags.Subject, spec.Subject), cmp.Or(flags.TTL, spec.TTL), cmp.Or(flags.Uses, spec.Uses)
	spec.NotBefore, spec.Approve = cmp.Or(flags.NotBefore, spec.NotBefore), cmp.Or(flags.Approve, spec.Approve)
	spec.Caveats = append(spec.Caveats, flags.Caveats...)
	if flags.Holder != nil {
		spec.Holder = flags.Holder
	}
	if first && spec.TTL == 0 {
		return spec, fmt.Errorf("%s: ttl is missing; say how long the token lasts there or with --ttl, such as 10m", sourceName(s.file))
	}
	return spec, nil
}
