package enforce_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestDenialsExplainThemselves(t *testing.T) {
	root := forge.Root(issuer, epoch)
	child := forge.Child(root.String(), epoch)
	holder := forge.Key("holder")
	bound := root.BoundTo(forge.Public(holder)).String()
	all := chain(link(grant(capability.Verbs()...)))

	for _, test := range []struct {
		code        enforce.Code
		token       capability.Token
		request     enforce.Request
		link, grant int
		retryable   bool
		says        string
	}{
		{enforce.CodeMalformed, capability.Token{}, stop(), 0, 0, false, "malformed token"},
		{enforce.CodeMalformed, parse(child.Set("admin", "true").String()), stop(), 2, 0, false, "admin"},
		{enforce.CodeMalformed, parse(child.Set("caveats", `["verb =="]`).String()), stop(), 2, 0, false, "has the bad caveat `verb ==`: 1:"},
		{enforce.CodeIssuer, parse(forge.Root(holder, epoch).String()), stop(), 1, 0, false, "not signed by a trusted issuer"},
		{enforce.CodeSignature, parse(child.SignedBy(holder).String()), stop(), 2, 0, false, "bad signature"},
		{enforce.CodeHolder, parse(bound), stop(), 1, 0, false, "must present or delegate it"},
		{enforce.CodeExpired, parse(forge.Child(root.String(), epoch.Add(-2*time.Hour)).String()), stop(), 2, 0, false,
			"link 2 expired at 2030-01-01T11:00:00Z, and it is 2030-01-01T12:00:00Z; get a new token"},
		{enforce.CodeEarly, parse(forge.Root(issuer, epoch.Add(31*time.Second)).String()), stop(), 1, 0, true,
			"link 1 is not valid before 2030-01-01T12:00:31Z, and it is 2030-01-01T12:00:00Z; check both clocks"},
		{enforce.CodeLifetime, parse(root.Set("exp", forge.Date(epoch.Add(25*time.Hour))).String()), stop(), 1, 0, false,
			"link 1 lasts 25h0m0s, and this enforcer allows at most 24h0m0s"},

		{enforce.CodeNode, all, with(stop(), func(r *enforce.Request) { r.Node = "node-b" }), 1, 1, false,
			"denied (node): stop node-b/bench-7: link 1 grant 1 covers only the nodes node-a"},
		{enforce.CodeNode, parse(forge.Presentation(bound, holder, "node-b", epoch).String()), stop(), 2, 0, false,
			"link 2 is a presentation for node node-b"},
		{enforce.CodeVerb, chain(link(grant(capability.Verbs()...)), link(grant(capability.Verbs()[:8]...))), stop(), 2, 1, false,
			"link 2 grant 1 allows only the verbs list, inspect, logs, stats, events, file-read, and 2 more"},
		{enforce.CodeCommand, all, with(exec(), func(r *enforce.Request) { r.Command = "db.drop" }), 1, 1, false, "allows only the commands site.*"},
		{enforce.CodeProfile, all, with(request(capability.Create), func(r *enforce.Request) { r.Profile = "root" }), 1, 1, false, "allows only the profiles sandbox"},
		{enforce.CodeRoot, all, with(request(capability.FileRead), func(r *enforce.Request) { r.Root = "etc" }), 1, 1, false, "allows only the roots work"},
		{enforce.CodeContainer, chain(capability.Spec{Grants: grants{grant(capability.Start), grant(capability.Stop), grant(capability.Logs)}}),
			with(stop(), func(r *enforce.Request) { r.Container.Name = "db" }), 1, 2, false, "link 1 grant 2 covers only the containers bench-*"},
		{enforce.CodeLabel, chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Labels = labels{"team": "red", "a b": ""} }))),
			stop(), 1, 1, false, `requires the labels "a b"="", team=red`},
		{enforce.CodeArgument, all, exec(arg("site", "crm")), 1, 1, false, "signs no value of site; list it in the grant's values"},
		{enforce.CodeArgument, chain(link(signing("crm"))), exec(arg("site", "erp")), 1, 1, false, "grant 1 does not list this value of site"},
		{enforce.CodeArgument, chain(capability.Spec{Grants: grants{grant(capability.Exec), signing("crm")}}), exec(arg("site", "erp")), 1, 1, false,
			"grant 1 is bound by another grant, which does not list this value of site"},
		{enforce.CodeHazard, all, hazardous(exec(), capability.Privileged), 1, 1, false, "does not accept the container's hazard privileged"},
		{enforce.CodeCaveat, chain(link(grant(capability.Stop)), only(`container.labels["team"] == "red"`)), stop(), 2, 0, false,
			"denied (caveat): stop node-a/bench-7: link 2 requires `container.labels[\"team\"] == \"red\"`"},
		{enforce.CodeCaveat, chain(link(grant(capability.Stop), `now - container.created > duration("2h")`)), stop(), 1, 0, true, "link 1 requires"},
		{enforce.CodeCaveat, chain(link(grant(capability.Stop), `container.state == "exited"`)), stop(), 1, 0, true, "link 1 requires"},
		{enforce.CodeApproval, parse(child.Set("approve", `{"effects":["write"]}`).String()), stop(), 2, 0, false, "link 2 demands an approval"},

		{enforce.CodeRequest, all, with(stop(), func(r *enforce.Request) { r.Verb = "commit" }), 0, 0, false, "the verb is none of"},
		{enforce.CodeNoStore, parse(child.Set("uses", "1").String()), stop(), 2, 0, false, "a limit on uses needs a store"},
		{enforce.CodeNoStore, all, with(stop(), func(r *enforce.Request) { r.Operation = "op-1" }), 0, 0, false, "an operation ID needs a store"},
		{enforce.CodeNoStore, all, with(stop(), func(r *enforce.Request) { r.Approvals = []enforce.Approval{"x"} }), 0, 0, false, "an approval needs a store"},
	} {
		t.Run(string(test.code), func(t *testing.T) {
			g := newGate(t)
			dry := g.Check(t.Context(), test.token, test.request)
			assert.Empty(t, g.records)

			denial := denied(t, test.code, g.Authorize(t.Context(), test.token, test.request))
			assert.Equal(t, test.link, denial.Link)
			assert.Equal(t, test.grant, denial.Grant)
			assert.Equal(t, test.retryable, denial.Retryable)
			assert.ErrorContains(t, denial, test.says)
			assert.EqualError(t, dry, denial.Error())
			assert.Equal(t, test.code == enforce.CodeCaveat, denial.Caveat != "")

			require.Equal(t, []enforce.Event{enforce.EventDenied}, g.events())
			assert.Equal(t, test.code, g.records[0].Code)
			assert.Equal(t, denial.Reason, g.records[0].Reason)
			assert.NoError(t, g.Authorize(t.Context(), all, stop()))
		})
	}
}

func TestACancelledCallIsDenied(t *testing.T) {
	g, token := newGate(t), chain(link(grant(capability.Stop)))
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, g.Authorize(ctx, token, stop()))
	cancel()
	denial := denied(t, enforce.CodeCancelled, g.Authorize(ctx, token, stop()))
	assert.True(t, denial.Retryable)
	assert.ErrorIs(t, denial, context.Canceled)
}

// hiders are tokens that may exec, but not in bench-7.
func hiders() map[string]capability.Spec {
	return map[string]capability.Spec{
		"name":   link(with(grant(capability.Exec), func(g *capability.Grant) { g.Containers = []string{"web-*"} })),
		"label":  link(with(grant(capability.Exec), func(g *capability.Grant) { g.Labels = labels{"team": "red"} })),
		"caveat": link(grant(capability.Exec), `container.labels["team"] == "red"`),
		"error":  link(grant(capability.Exec), `int(container.labels["vault"]) > 0`),
	}
}

func TestDenialsTellNothingOfAnUnseenContainer(t *testing.T) {
	for name, spec := range hiders() {
		t.Run(name, func(t *testing.T) {
			d := &daemon{container: hazardous(exec(), capability.EngineSocket).Container}
			_, err := newGate(t).Begin(t.Context(), chain(spec), byID(exec()), d.resolve)
			require.ErrorIs(t, err, enforce.ErrDenied)
			require.Equal(t, 1, d.asked)
			encoded, _ := json.Marshal(err)
			shown := fmt.Sprintf("%v %+v %#v %v %s", err, err, err, errors.Unwrap(err), encoded)
			assert.Contains(t, shown, benchID)
			for _, fact := range []string{"bench-7", "blue", "hunter2", "app:1", "running", "engine-socket"} {
				assert.NotContains(t, shown, fact)
			}
		})
	}
}

func TestAppendedLinksCannotProbeAnUnseenContainer(t *testing.T) {
	probes := map[string]func(guess string) capability.Spec{
		"label": func(guess string) capability.Spec {
			return link(with(grant(capability.Exec), func(g *capability.Grant) { g.Labels = labels{"vault": guess} }))
		},
		"caveat": func(guess string) capability.Spec { return only(`container.labels["vault"] == "` + guess + `"`) },
	}
	for hider, spec := range hiders() {
		for name, probe := range probes {
			answer := func(parent capability.Spec, guess string) error {
				d := &daemon{container: bench7()}
				return dryRun(t.Context(), newGate(t).Enforcer, chain(parent, probe(guess)), byID(exec()), d.resolve)
			}
			require.NoError(t, answer(link(grant(capability.Exec)), "hunter2"))
			require.Error(t, answer(spec, "hunter2"))
			assert.Equal(t, answer(spec, "hunter2"), answer(spec, "wrong"), "hidden by %s, probed by %s", hider, name)
		}
	}
}

func TestADenialStaysOneShortLineOfText(t *testing.T) {
	const hostile = "x\n\x1b[2J\u009b\u202e\xff"
	g, token := newGate(t), chain(link(grant(capability.Verbs()...), "path == 'a\u202e\u009b'\t"))
	long := strings.Repeat(hostile, 1<<12)
	for name, err := range map[string]error{
		"node":      g.Check(t.Context(), token, with(stop(), func(r *enforce.Request) { r.Node = long })),
		"verb":      g.Check(t.Context(), token, with(stop(), func(r *enforce.Request) { r.Verb = capability.Verb(long) })),
		"container": g.Check(t.Context(), token, with(stop(), func(r *enforce.Request) { r.Container.Name = long })),
		"argument":  g.Check(t.Context(), token, exec(arg(long, long))),
		"path":      g.Check(t.Context(), token, files(capability.FileRead, strings.ToValidUTF8(long, ""))),
		"caveat":    g.Check(t.Context(), token, stop()),
		"cause":     inner.Of(g).Refuse(t.Context(), token, stop(), enforce.CodeArgument, errors.New(hostile)),
	} {
		require.ErrorIs(t, err, enforce.ErrDenied, name)
		assert.False(t, strings.ContainsFunc(err.Error(), func(r rune) bool { return !strconv.IsPrint(r) }), "%s: %q", name, err)
		encoded, _ := json.Marshal(err)
		assert.Less(t, len(encoded), 2048, name)
	}
}
