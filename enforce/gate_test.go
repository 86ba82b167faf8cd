package enforce_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

func begin(t *testing.T, g *gate, token capability.Token, r enforce.Request, resolve enforce.Resolver) *enforce.Permit {
	t.Helper()
	permit, err := g.Begin(t.Context(), token, r, resolve)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done})) })
	return permit
}

func TestBeginLooksUpOnceAndRecordsBeforeItAllows(t *testing.T) {
	g, d := newGate(t), &daemon{container: bench7()}
	permit, err := g.Begin(t.Context(), anyVerb(`container.state == "running"`), byName(stop()), d.resolve)
	require.NoError(t, err)
	assert.Equal(t, 1, d.asked)
	assert.Equal(t, bench7(), permit.Container())
	assert.Equal(t, []enforce.Event{enforce.EventAllowed}, g.events())
	assert.NoError(t, permit.Context().Err())

	require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Unknown, Error: "connection lost"}))
	assert.Error(t, permit.Context().Err())
	require.Equal(t, []enforce.Event{enforce.EventAllowed, enforce.EventOutcome}, g.events())
	assert.Equal(t, with(g.records[0], func(r *enforce.Record) {
		r.Event, r.Outcome, r.Reason = enforce.EventOutcome, enforce.Unknown, "connection lost"
	}), g.records[1])
}

func TestOnlyACallThatMayPassIsLookedUp(t *testing.T) {
	r := hazardous(exec(arg("site", "crm")), capability.Devices)
	good := accepting(signing("crm"), capability.Devices)
	changed := func(change func(*capability.Grant)) capability.Token {
		return chain(link(good), link(with(good, change)))
	}
	for name, test := range map[string]struct {
		token   capability.Token
		code    enforce.Code
		lookUps int
	}{
		"allowed":          {chain(link(good)), allowed, 1},
		"no token":         {capability.Token{}, enforce.CodeMalformed, 0},
		"node":             {changed(func(g *capability.Grant) { g.Nodes = []string{"node-b"} }), enforce.CodeNode, 0},
		"verb":             {changed(func(g *capability.Grant) { g.Verbs = verbs{capability.Stop} }), enforce.CodeVerb, 0},
		"command":          {changed(func(g *capability.Grant) { g.Commands = []string{"ls"} }), enforce.CodeCommand, 0},
		"name":             {changed(func(g *capability.Grant) { g.Containers = []string{"db"} }), enforce.CodeContainer, 0},
		"value":            {changed(func(g *capability.Grant) { g.Values = values{"site": {"erp"}} }), enforce.CodeArgument, 0},
		"unsigned value":   {chain(link(grant(capability.Exec))), enforce.CodeArgument, 0},
		"caveat on call":   {chain(link(good, `container.state == "running"`), only(`args.site == "erp"`)), enforce.CodeCaveat, 0},
		"bad caveat":       {chain(link(good, `container.state ==`)), enforce.CodeMalformed, 0},
		"its own ID":       {changed(func(g *capability.Grant) { g.Containers = []string{benchID} }), allowed, 1},
		"another ID":       {changed(func(g *capability.Grant) { g.Containers = []string{otherID} }), enforce.CodeContainer, 1},
		"label":            {changed(func(g *capability.Grant) { g.Labels = labels{"team": "red"} }), enforce.CodeLabel, 1},
		"hazard":           {chain(link(signing("crm"))), enforce.CodeHazard, 1},
		"caveat on a fact": {chain(link(good, `container.state == "exited"`)), enforce.CodeCaveat, 1},
	} {
		t.Run(name, func(t *testing.T) {
			g, d := newGate(t), &daemon{container: r.Container}
			expect(t, test.code, dryRun(t.Context(), g.Enforcer, test.token, byName(r), d.resolve))
			assert.Equal(t, test.lookUps, d.asked)
			assert.Empty(t, g.records)

			permit, err := g.Begin(t.Context(), test.token, byName(r), d.resolve)
			expect(t, test.code, err)
			assert.Equal(t, 2*test.lookUps, d.asked)
			assert.Len(t, g.records, 1)
			if assert.Equal(t, err == nil, permit != nil) && permit != nil {
				assert.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
			}
		})
	}
}

func TestTheContainerThatAnswersIsTheOneChecked(t *testing.T) {
	token := chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Containers = []string{"db"} })))
	r := enforce.Request{Node: "node-a", Verb: capability.Stop, Container: enforce.Container{Name: "db"}}
	d := &daemon{container: enforce.Container{ID: benchID, Name: "db"}}
	require.NoError(t, dryRun(t.Context(), newGate(t).Enforcer, token, r, d.resolve))
	d.container = enforce.Container{ID: otherID, Name: "payroll"}
	denial := denied(t, enforce.CodeContainer, dryRun(t.Context(), newGate(t).Enforcer, token, r, d.resolve))
	assert.Equal(t, "db", denial.Container)
}

func TestATokenThatExpiresDuringTheLookUpIsDenied(t *testing.T) {
	g := newGate(t)
	_, err := g.Begin(t.Context(), anyVerb(), byName(stop()), func(context.Context) (enforce.Container, error) {
		g.now = epoch.Add(time.Hour)
		return bench7(), nil
	})
	expect(t, enforce.CodeExpired, err)
}

func TestAFailedLookUpIsNoDenial(t *testing.T) {
	g, d := newGate(t), &daemon{err: errors.New("daemon down")}
	_, err := g.Begin(t.Context(), anyVerb(), byName(stop()), d.resolve)
	assert.Equal(t, d.err, err)
	require.Len(t, g.records, 1)
	assert.Equal(t, enforce.Failed, g.records[0].Outcome)
}

func TestAbsenceIsToldOnlyToATokenThatCoversTheReference(t *testing.T) {
	narrow := chain(link(with(grant(capability.Verbs()...), func(g *capability.Grant) { g.Labels = labels{"team": "red"} }),
		`container.state == "exited"`, `!force`))
	oneID := chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Containers = []string{benchID} })))
	for name, test := range map[string]struct {
		token   capability.Token
		request enforce.Request
		code    enforce.Code
		outcome enforce.Outcome
	}{
		"stop":                 {narrow, byName(stop()), allowed, enforce.Unchanged},
		"remove":               {narrow, byName(request(capability.Remove)), allowed, enforce.Unchanged},
		"start":                {narrow, byName(request(capability.Start)), allowed, enforce.Failed},
		"a granted ID":         {oneID, byID(stop()), allowed, enforce.Unchanged},
		"a caveat on the call": {narrow, with(byName(stop()), func(r *enforce.Request) { r.Force = true }), enforce.CodeCaveat, ""},
		"an ID, for a pattern": {narrow, byID(stop()), enforce.CodeContainer, ""},
		"a name, for an ID":    {oneID, byName(stop()), enforce.CodeContainer, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, d := newGate(t), &daemon{err: enforce.ErrNoContainer}
			permit, err := g.Begin(t.Context(), test.token, test.request, d.resolve)
			assert.Nil(t, permit)
			assert.Equal(t, test.code == allowed, errors.Is(err, enforce.ErrNoContainer))
			assert.Equal(t, test.code != allowed, errors.Is(err, enforce.ErrDenied))
			require.Len(t, g.records, 1)
			assert.Equal(t, test.code, g.records[0].Code)
			assert.Equal(t, test.outcome, g.records[0].Outcome)
		})
	}
}

func TestResolvingOnAnotherNodeBlamesTheNode(t *testing.T) {
	g, d := newGate(t), &daemon{container: bench7()}
	sight := func(node string) error {
		calls := []enforce.Request{with(byName(stop()), func(r *enforce.Request) { r.Node = node })}
		return inner.Of(g.Enforcer).Sight(t.Context(), anyVerb(), calls, false,
			func(ctx context.Context, _ []enforce.Request) (enforce.Container, error) { return d.resolve(ctx) })
	}
	expect(t, enforce.CodeNode, sight("node-b"))
	assert.Zero(t, d.asked)
	expect(t, allowed, sight("node-a"))
}

func TestAbsentAndOutOfScopeLookAlike(t *testing.T) {
	g, r := newGate(t), byID(stop())
	absent, other := &daemon{err: enforce.ErrNoContainer}, &daemon{container: enforce.Container{ID: benchID, Name: "payroll"}}
	denial := denied(t, enforce.CodeContainer, dryRun(t.Context(), g.Enforcer, anyVerb(), r, absent.resolve))
	assert.Equal(t, denial, dryRun(t.Context(), g.Enforcer, anyVerb(), r, other.resolve))
}

func TestAListShowsOnlyWhatPassesTheSameCheck(t *testing.T) {
	g, list := newGate(t), enforce.Request{Node: "node-a", Verb: capability.List}
	token := chain(
		link(with(grant(capability.List, capability.Stop), func(g *capability.Grant) { g.Labels = labels{"team": "blue"} })),
		only(`container.state == "running"`))
	permit := begin(t, g, token, list, nil)
	assert.True(t, permit.Allows(bench7()))
	for name, change := range map[string]func(*enforce.Container){
		"name":   func(c *enforce.Container) { c.Name = "db" },
		"label":  func(c *enforce.Container) { c.Labels["team"] = "red" },
		"caveat": func(c *enforce.Container) { c.State = "exited" },
		"zero":   func(c *enforce.Container) { *c = enforce.Container{} },
	} {
		assert.False(t, permit.Allows(with(bench7(), change)), name)
	}
	assert.Len(t, g.records, 1)

	expect(t, enforce.CodeVerb, dryRun(t.Context(), g.Enforcer, chain(link(grant(capability.Stop))), list, nil))
	expect(t, enforce.CodeRequest, dryRun(t.Context(), g.Enforcer, token, byName(stop()), nil))
}

func TestASearchLeavesOutRefusedPaths(t *testing.T) {
	g, d, token := newGate(t), &daemon{container: bench7()}, anyVerb(`path.startsWith("src/")`)
	permit := begin(t, g, token, byName(files(capability.FileRead)), d.resolve)
	for path, shown := range map[string]bool{"src/a": true, ".env": false, "src/../.env": false, "": false} {
		assert.Equal(t, shown, permit.AllowsPath(path), path)
	}
	expect(t, enforce.CodeRequest, dryRun(t.Context(), g.Enforcer, token, byName(files(capability.FileWrite)), d.resolve))
}

func TestExpiryEndsStreamsAndNothingElse(t *testing.T) {
	for verb, ends := range map[capability.Verb]bool{capability.Logs: true, capability.Events: true, capability.Exec: false} {
		synctest.Test(t, func(t *testing.T) {
			start, d := time.Now(), &daemon{container: bench7()}
			g := newGate(t, func(c *enforce.Config) {
				c.Now = func() time.Time { return epoch.Add(time.Hour - time.Minute + time.Since(start)) }
			})
			permit, err := g.Begin(t.Context(), anyVerb(), byName(request(verb)), d.resolve)
			require.NoError(t, err)
			time.Sleep(59 * time.Second)
			assert.NoError(t, permit.Live())
			assert.NoError(t, permit.Context().Err())

			time.Sleep(2 * time.Second)
			if ends {
				expect(t, enforce.CodeExpired, context.Cause(permit.Context()), verb)
			} else {
				assert.NoError(t, permit.Context().Err())
			}
			assert.ErrorIs(t, permit.Live(), enforce.ErrDenied)
			assert.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
		})
	}
}
