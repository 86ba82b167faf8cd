package enforce_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

func TestAGrantBoundsAnotherOnlyOnceItsLabelsAreKnownToMatch(t *testing.T) {
	silent := grant(capability.Exec)
	r := exec(enforce.Arg{Name: "site", Values: []string{"erp"}, Declared: true})
	for team, code := range map[string]enforce.Code{"red": allowed, "blue": enforce.CodeArgument} {
		bounding := with(signing("crm"), func(g *capability.Grant) { g.Labels = labels{"team": team} })
		d := &daemon{container: bench7()}
		expect(t, code, dryRun(t.Context(), newGate(t).Enforcer, chainOf(grants{silent, bounding}), byName(r), d.resolve), team)
	}
}

func TestEgressNeedsNoAuditLog(t *testing.T) {
	d := &daemon{container: bench7()}
	require.NoError(t, inner.Of(begin(t, newGate(t, auditTo(nil)), anyVerb(), byName(exec()), d.resolve)).Egress("example.com:443", nil))
}

func TestALaterLinkCannotGuessAtAContainerThatAnEarlierOneHides(t *testing.T) {
	red := link(with(grant(capability.Stop), func(g *capability.Grant) { g.Labels = labels{"team": "red"} }))
	guessing := func(vault string) error {
		return newGate(t).Check(t.Context(), chain(red, only(`container.labels["vault"] == "`+vault+`"`)), stop())
	}
	require.Equal(t, denied(t, enforce.CodeLabel, guessing("hunter2")), denied(t, enforce.CodeLabel, guessing("wrong")))
}

func TestHazardsThatWereNotLookedUpDenyEachVerbThatEntersAContainer(t *testing.T) {
	entering := []capability.Verb{capability.Exec, capability.Create, capability.FileRead, capability.FileWrite, capability.FileDelete}
	for _, verb := range capability.Verbs() {
		r, want := request(verb), allowed
		expect(t, allowed, newGate(t).Check(t.Context(), anyVerb(), r), verb)
		if r.Container.Hazards = nil; slices.Contains(entering, verb) {
			want = enforce.CodeHazard
		}
		expect(t, want, newGate(t).Check(t.Context(), anyVerb(), r), verb)
	}
}
