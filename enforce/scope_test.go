package enforce_test

import (
	"crypto/ed25519"
	"testing"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
)

// signing allows exec with these values of site.
func signing(sites ...string) capability.Grant {
	return with(grant(capability.Exec), func(g *capability.Grant) { g.Values = values{"site": sites} })
}

func accepting(g capability.Grant, hazards ...capability.Hazard) capability.Grant {
	g.Hazards = hazards
	return g
}

func hazardous(r enforce.Request, hazards ...capability.Hazard) enforce.Request {
	r.Container.Hazards = hazards
	return r
}

// chainOf makes a token from each link's grants.
func chainOf(links ...grants) capability.Token {
	var specs []capability.Spec
	for _, g := range links {
		specs = append(specs, capability.Spec{Grants: g})
	}
	return chain(specs...)
}

func TestNoVerbOpensAnother(t *testing.T) {
	g := newGate(t)
	for _, granted := range capability.Verbs() {
		token := chain(link(grant(granted)))
		for _, asked := range capability.Verbs() {
			want := enforce.CodeVerb
			if asked == granted {
				want = allowed
			}
			expect(t, want, g.Check(t.Context(), token, request(asked)), "%s asks for %s", granted, asked)
		}
	}
}

func TestContainersMatchByWholeNameOrWholeID(t *testing.T) {
	g := newGate(t)
	for _, test := range []struct {
		entry, name, id string
		matches         bool
	}{
		{"db", "db", benchID, true},
		{"db", "db2", benchID, false},
		{"db", "DB", benchID, false},
		{"d.", "db", benchID, false},
		{"bench-*", "bench-", benchID, true},
		{"bench-*", "a-bench-7", benchID, false},
		{"*-db-*", "a-db-b", benchID, true},
		{"a*a", "a", benchID, false},
		{"db", "web", otherID, false},
		{"db*", "web", otherID, false},
		{"db*", "", otherID, false},
		{otherID[:12], "web", otherID, false},
		{otherID, "web", otherID, true},
		{otherID, "", otherID, true},
		{otherID, otherID, benchID, false},
		{otherID, otherID, "", false},
		{"*", "", otherID, true},
	} {
		token := chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Containers = []string{test.entry} })))
		r, want := stop(), enforce.CodeContainer
		if r.Container.Name, r.Container.ID = test.name, test.id; test.matches {
			want = allowed
		}
		expect(t, want, g.Check(t.Context(), token, r), test)
	}
}

func TestAContainerNeedsEveryLabel(t *testing.T) {
	g := newGate(t)
	token := chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Labels = labels{"team": "b*", "managed": ""} })))
	for name, test := range map[string]struct {
		has  labels
		code enforce.Code
	}{
		"all and more":         {labels{"team": "b*", "managed": "", "x": "y"}, allowed},
		"no pattern":           {labels{"team": "blue", "managed": ""}, enforce.CodeLabel},
		"missing is not empty": {labels{"team": "b*"}, enforce.CodeLabel},
		"unknown":              {nil, enforce.CodeLabel},
	} {
		expect(t, test.code, g.Check(t.Context(), token, with(stop(), func(r *enforce.Request) { r.Container.Labels = test.has })), name)
	}
}

func TestGrantsDoNotMix(t *testing.T) {
	g := newGate(t)
	token := chainOf(grants{grant(capability.Stop), {Nodes: []string{"node-b"}, Containers: []string{"db"}, Verbs: verbs{capability.Remove}}})
	for _, test := range []struct {
		node, container string
		verb            capability.Verb
		code            enforce.Code
	}{
		{"node-a", "bench-7", capability.Stop, allowed},
		{"node-b", "db", capability.Remove, allowed},
		{"node-a", "db", capability.Stop, enforce.CodeContainer},
		{"node-a", "bench-7", capability.Remove, enforce.CodeVerb},
		{"node-b", "bench-7", capability.Remove, enforce.CodeContainer},
	} {
		r := enforce.Request{Node: test.node, Verb: test.verb, Container: enforce.Container{Name: test.container}}
		expect(t, test.code, g.Check(t.Context(), token, r), test)
	}
}

func TestValuesAreSignedByTheFirstLinkAndBoundByAny(t *testing.T) {
	silent := grant(capability.Exec)
	onRed := with(signing("erp"), func(g *capability.Grant) { g.Labels = labels{"team": "red"} })
	crm, erp := arg("site", "crm"), arg("site", "erp")
	declared := with(erp, func(a *enforce.Arg) { a.Declared = true })
	sites := func(given ...string) enforce.Arg {
		return enforce.Arg{Name: "site", Type: enforce.ListArg, Values: given}
	}

	// With approvers and no store, a call that an approval could vouch for gets as far as the store.
	const unsigned, refused = enforce.CodeNoStore, enforce.CodeArgument
	plain := newGate(t)
	approving := newGate(t, func(c *enforce.Config) { c.Approvers = []ed25519.PublicKey{forge.Public(forge.Key("approver"))} })

	for name, test := range map[string]struct {
		token capability.Token
		arg   enforce.Arg
		code  enforce.Code
	}{
		"listed":                           {chainOf(grants{signing("crm")}), crm, allowed},
		"not listed":                       {chainOf(grants{signing("crm")}), erp, refused},
		"no pattern":                       {chainOf(grants{signing("*")}), crm, refused},
		"listed for another parameter":     {chainOf(grants{signing("crm")}), arg("db", "crm"), unsigned},
		"silent":                           {chainOf(grants{silent}), crm, unsigned},
		"declared needs no signature":      {chainOf(grants{silent}), declared, allowed},
		"declared is still bound":          {chainOf(grants{signing("crm")}), declared, refused},
		"a whole list":                     {chainOf(grants{signing("crm", "erp")}), sites("erp", "crm"), allowed},
		"part of a list":                   {chainOf(grants{signing("crm")}), sites("crm", "erp"), refused},
		"a list across grants":             {chainOf(grants{signing("crm"), signing("erp")}), sites("crm", "erp"), refused},
		"an empty list":                    {chainOf(grants{silent}), sites(), unsigned},
		"either matching grant":            {chainOf(grants{signing("crm"), signing("erp")}), erp, allowed},
		"another grant does not sign":      {chainOf(grants{silent, onRed}), erp, unsigned},
		"nor does it bound":                {chainOf(grants{signing("crm")}, grants{silent, onRed}), crm, allowed},
		"silence lifts no bound":           {chainOf(grants{silent, signing("crm")}), declared, refused},
		"nor in a child":                   {chainOf(grants{signing("crm", "erp")}, grants{silent, signing("crm")}), erp, refused},
		"a child inherits":                 {chainOf(grants{signing("crm")}, grants{silent}, nil), crm, allowed},
		"a child narrows":                  {chainOf(grants{signing("crm", "erp")}, grants{signing("crm")}), erp, refused},
		"a child cannot add":               {chainOf(grants{signing("crm")}, grants{signing("crm", "erp")}), erp, refused},
		"a child cannot sign":              {chainOf(grants{silent}, grants{signing("crm")}), crm, unsigned},
		"a child bounds what is approved":  {chainOf(grants{silent}, grants{signing("crm")}), erp, refused},
		"a grandchild cannot restore them": {chainOf(grants{signing("crm", "erp")}, grants{signing("crm")}, grants{signing("erp")}), erp, refused},
	} {
		expect(t, test.code, approving.Check(t.Context(), test.token, exec(test.arg)), name)
		if test.code == unsigned {
			test.code = refused
		}
		expect(t, test.code, plain.Check(t.Context(), test.token, exec(test.arg)), name)
	}
}

func TestHazardsAreAcceptedByTheFirstLinkAndNarrowedByAny(t *testing.T) {
	g, silent := newGate(t), signing("crm")
	one, both := accepting(silent, capability.Privileged), accepting(silent, capability.Privileged, capability.Devices)
	r := hazardous(exec(arg("site", "crm")), capability.Privileged, capability.Devices)
	for name, test := range map[string]struct {
		token capability.Token
		code  enforce.Code
	}{
		"each is named":          {chainOf(grants{both}), allowed},
		"one is not":             {chainOf(grants{one}), enforce.CodeHazard},
		"across grants":          {chainOf(grants{one, accepting(silent, capability.Devices)}), enforce.CodeHazard},
		"for another verb":       {chainOf(grants{silent, with(both, func(g *capability.Grant) { g.Verbs = verbs{capability.Stop} })}), enforce.CodeHazard},
		"apart from the value":   {chainOf(grants{silent, with(both, func(g *capability.Grant) { g.Values = nil })}), enforce.CodeArgument},
		"a child inherits":       {chainOf(grants{both}, grants{silent}), allowed},
		"a child narrows":        {chainOf(grants{both}, grants{one}), enforce.CodeHazard},
		"a child cannot add":     {chainOf(grants{silent}, grants{both}), enforce.CodeHazard},
		"unseen, so never named": {chain(link(silent), only(`container.name == "db"`)), enforce.CodeCaveat},
	} {
		expect(t, test.code, g.Check(t.Context(), test.token, r), name)
	}
}

func TestHazardsStopOnlyVerbsThatEnterAContainer(t *testing.T) {
	g, token := newGate(t), chain(link(grant(capability.Verbs()...)))
	want := map[capability.Verb]enforce.Code{}
	for _, verb := range (verbs{capability.Exec, capability.Create, capability.FileRead, capability.FileWrite, capability.FileDelete}) {
		want[verb] = enforce.CodeHazard
	}
	for _, verb := range capability.Verbs() {
		for _, hazard := range append(capability.Hazards(), "not-yet-invented") {
			expect(t, want[verb], g.Check(t.Context(), token, hazardous(request(verb), hazard)), "%s with %s", verb, hazard)
		}
	}
}
