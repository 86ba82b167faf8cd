package enforce_test

import (
	"crypto/ed25519"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/testing/forge"
)

// With approvers and no store, a call that needs an approval gets as far as the store.
const needsApproval = enforce.CodeNoStore

func withApprover(c *enforce.Config) {
	c.Approvers = []ed25519.PublicKey{forge.Public(forge.Key("approver"))}
}

func TestAnEmptyListPassesOnlyAsTheDefaultOrWithAnApproval(t *testing.T) {
	silent := grant(capability.Exec)
	empty := enforce.Arg{Name: "site", Type: enforce.ListArg}
	for name, token := range map[string]capability.Token{
		"signed":           chainOf(grants{signing("mine")}),
		"silent":           chainOf(grants{silent}),
		"both":             chainOf(grants{silent, signing("mine")}),
		"bound by a child": chainOf(grants{signing("mine", "theirs")}, grants{signing("mine")}),
	} {
		expect(t, enforce.CodeArgument, newGate(t).Check(t.Context(), token, exec(empty)), name)
		expect(t, needsApproval, newGate(t, withApprover).Check(t.Context(), token, exec(empty)), name)
		byDefault := with(empty, func(a *enforce.Arg) { a.Declared = true })
		expect(t, allowed, newGate(t).Check(t.Context(), token, exec(byDefault)), name)
	}
}

func TestADemandForApprovalCoversGraverEffects(t *testing.T) {
	g, effects := newGate(t, withApprover), []capability.Effect{capability.Read, capability.Write, capability.Destructive}
	calls := [][]enforce.Request{
		{request(capability.Logs), with(exec(), func(r *enforce.Request) { r.Effect = capability.Read })},
		{stop(), exec(), request(capability.FileWrite)},
		{
			with(request(capability.Remove), func(r *enforce.Request) { r.Force = true }), request(capability.FileDelete),
			with(exec(), func(r *enforce.Request) { r.Effect = capability.Destructive }),
			with(request(capability.FileWrite), func(r *enforce.Request) { r.Deletes = []string{"old"} }),
		},
	}
	for demanded, effect := range effects {
		token := parse(forge.Root(issuer, epoch).Set("grants", forge.JSON(grants{grant(capability.Verbs()...)})).
			Set("approve", `{"effects":["`+string(effect)+`"]}`).String())
		for gravity, requests := range calls {
			want := allowed
			if gravity >= demanded {
				want = needsApproval
			}
			for _, r := range requests {
				expect(t, want, g.Check(t.Context(), token, r), "%s of %s, under a demand for %s", effects[gravity], r.Verb, effect)
			}
		}
	}
}

func TestADeclaredValueThatPicksSomethingSharedMustBeSigned(t *testing.T) {
	number := exec(enforce.Arg{Name: "site", Type: enforce.IntArg, Values: []string{"2"}, Declared: true, Shared: true})
	g := newGate(t)
	expect(t, enforce.CodeArgument, g.Check(t.Context(), chainOf(grants{grant(capability.Exec)}), number))
	expect(t, enforce.CodeArgument, g.Check(t.Context(), chainOf(grants{grant(capability.Exec)}, grants{signing("2")}), number))
	expect(t, enforce.CodeArgument, g.Check(t.Context(), chainOf(grants{signing("1")}), number))
	expect(t, allowed, g.Check(t.Context(), chainOf(grants{signing("2")}), number))
}

func TestThatAValueIsSharedChangesNoDigest(t *testing.T) {
	g := newGate(t, withApprover, func(c *enforce.Config) { c.Store = fakestore.New() })
	token := chainOf(grants{grant(capability.Exec)})
	digest := func(shared bool) string {
		r := exec(enforce.Arg{Name: "n", Type: enforce.IntArg, Values: []string{"2"}, Declared: true, Shared: shared})
		r.Entry.Confirm = true
		sum, err := denied(t, enforce.CodeApproval, g.Check(t.Context(), token, r)).Approval.Digest()
		require.NoError(t, err)
		return sum
	}
	require.Equal(t, digest(false), digest(true))
}
