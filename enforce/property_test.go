package enforce_test

import (
	"crypto/ed25519"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/seeded"
)

// The generators draw from a small world, so that calls are often allowed and often just miss.

func oneOf[T any](t *rapid.T, options ...T) T { return rapid.SampledFrom(options).Draw(t, "one") }

func someVerbs() verbs {
	return verbs{capability.Exec, capability.Stop, capability.FileWrite, capability.FileDelete}
}

func drawLink(t *rapid.T) (spec capability.Spec) {
	type names = []string
	for range oneOf(t, 1, 2, 3) {
		spec.Grants = append(spec.Grants, capability.Grant{
			Nodes:      oneOf(t, names{"*"}, names{"node-a"}),
			Containers: oneOf(t, names{"*"}, names{"bench-*"}, names{benchID}, names{"db", benchID}, names{"bench-7", otherID}),
			Labels:     oneOf(t, nil, nil, labels{"team": "blue"}, labels{"team": "red"}),
			Verbs:      oneOf(t, someVerbs(), someVerbs(), someVerbs()[:1], someVerbs()[1:3]),
			Commands:   oneOf(t, names{"*"}, names{"site.migrate"}),
			Roots:      names{"work"},
			Values:     oneOf(t, nil, values{"site": {"crm"}}, values{"site": {"erp"}}, values{"site": {"crm", "erp"}}),
			Hazards:    oneOf(t, nil, capability.Hazards(), []capability.Hazard{capability.Devices}),
		})
	}
	for range oneOf(t, 0, 1, 2) {
		spec.Caveats = append(spec.Caveats, oneOf(t,
			`true || true`, `!force`, `effect != "destructive"`, `container.state == "running"`,
			`container.name == "db" || verb == "exec"`, `!has(container.labels.keep)`,
			`!has(args.site) || args.site == "crm"`, `verb != "file-write" || path.startsWith("src/")`, `path != ".env"`))
	}
	return spec
}

func drawLinks(t *rapid.T, most int) []capability.Spec {
	return rapid.SliceOfN(rapid.Custom(drawLink), 1, most).Draw(t, "links")
}

func drawRequest(t *rapid.T) enforce.Request {
	r := request(oneOf(t, someVerbs()...))
	r.Node, r.Force = oneOf(t, "node-a", "node-a", "node-b"), oneOf(t, false, false, true)
	c := &r.Container
	c.ID, c.Name, c.State = oneOf(t, benchID, otherID), oneOf(t, "bench-7", "db"), oneOf(t, "running", "exited", "")
	c.Labels = oneOf(t, labels{"team": "blue"}, labels{"team": "red", "keep": ""}, nil)
	c.Hazards = oneOf(t, nil, nil, []capability.Hazard{capability.Devices}, []capability.Hazard{capability.Privileged})
	switch r.Verb {
	case capability.Exec:
		r.Command = oneOf(t, "site.migrate", "db.drop")
		r.Args = []enforce.Arg{{Name: "site", Values: []string{oneOf(t, "crm", "erp")}, Declared: oneOf(t, false, true)}}
	case capability.FileWrite:
		r.Paths, r.Deletes = oneOf(t, []string{"src/a"}, []string{"src/a", ".env"}, nil), oneOf(t, nil, []string{"src/b"}, []string{".env"})
	}
	return r
}

// forRandomCalls checks a property on many calls of many tokens. The property returns whether the
// call was allowed, to show that both answers were common.
func forRandomCalls(t *testing.T, property func(t *rapid.T, g *gate, parent, child capability.Token, r enforce.Request) bool) {
	gates := []*gate{
		newGate(t, auditTo(nil)),
		newGate(t, auditTo(nil), func(c *enforce.Config) { c.Approvers = []ed25519.PublicKey{forge.Public(forge.Key("approver"))} }),
	}
	answers := map[bool]int{}
	seeded.Check(t, func(t *rapid.T) {
		links := drawLinks(t, 2)
		g, parent, child := oneOf(t, gates...), chain(links...), chain(append(links, drawLinks(t, 2)...)...)
		for range 50 {
			answers[property(t, g, parent, child, drawRequest(t))]++
		}
	})
	assert.Greater(t, min(answers[true], answers[false]), 100, answers)
}

func TestAChildNeverAllowsWhatItsParentDenies(t *testing.T) {
	// Without a store, no-store is the answer to a call that only lacks an approval.
	hopeful := func(err error) bool { return err == nil || errors.Is(err, enforce.ErrNoStore) }
	forRandomCalls(t, func(t *rapid.T, g *gate, parent, child capability.Token, r enforce.Request) bool {
		before, after := g.Authorize(t.Context(), parent, r), g.Authorize(t.Context(), child, r)
		if after == nil {
			require.NoError(t, before)
		}
		if hopeful(after) {
			require.True(t, hopeful(before), before)
		}
		return after == nil
	})
}

func TestBeginAgreesWithAuthorize(t *testing.T) {
	forRandomCalls(t, func(t *rapid.T, g *gate, token, _ capability.Token, r enforce.Request) bool {
		whole := g.Authorize(t.Context(), token, r)
		require.Equal(t, whole, g.Check(t.Context(), token, r))
		for _, named := range []enforce.Request{byName(r), byID(r)} {
			d := &daemon{container: r.Container}
			permit, err := g.Begin(t.Context(), token, named, d.resolve)
			require.Equal(t, whole == nil, err == nil, "Authorize: %v\nBegin, after %d look-ups: %v", whole, d.asked, err)
			require.Equal(t, err, dryRun(t.Context(), g.Enforcer, token, named, d.resolve))
			if err == nil {
				require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
			}
		}
		return whole == nil
	})
}

func TestNoEarlyStageRefusesWhatTheFullCheckAllows(t *testing.T) {
	forRandomCalls(t, func(t *rapid.T, g *gate, token, _ capability.Token, r enforce.Request) bool {
		if g.Check(t.Context(), token, r) != nil {
			return false
		}
		require.NoError(t, inner.Of(g).Admit(t.Context(), token, r.Node))
		_, err := inner.Of(g).Offers(t.Context(), token, enforce.Request{Node: r.Node, Verb: r.Verb, Command: r.Command, Root: r.Root, Effect: r.Effect})
		require.NoError(t, err)
		for _, named := range []enforce.Request{byName(r), byID(r)} {
			d := &daemon{err: errors.New("reached the daemon")}
			require.Equal(t, d.err, dryRun(t.Context(), g.Enforcer, token, named, d.resolve))
		}
		return true
	})
}
