package enforce_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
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

func auditTo(audit enforce.Audit) func(*enforce.Config) {
	return func(c *enforce.Config) { c.Audit = audit }
}

func TestARecordNamesTheCallAndEveryLink(t *testing.T) {
	g := newGate(t)
	token := chain(capability.Spec{Subject: "worker", Grants: grants{signing("crm")}}, only("true"), capability.Spec{Subject: "job-7"})
	r := with(exec(arg("site", "crm")), func(r *enforce.Request) { r.Force, r.Options = true, map[string]string{"timeout": "1m"} })
	require.NoError(t, g.Authorize(t.Context(), token, r))
	require.NoError(t, g.Authorize(t.Context(), token, r))
	r.Args[0].Values[0], r.Options["timeout"] = "changed", "changed"

	links, _ := forge.Split(token.Encode())
	id := func(i int) capability.ID { return capability.ID(forge.ID(links[i])) }
	assert.Equal(t, enforce.Record{
		Time: epoch, Event: enforce.EventAllowed, Call: g.records[0].Call, Via: enforce.ViaGo, Issuer: forge.Thumbprint(forge.Public(issuer)),
		Links: []enforce.RecordLink{{ID: id(0), Subject: "worker"}, {ID: id(1)}, {ID: id(2), Subject: "job-7"}},
		Node:  "node-a", Verb: capability.Exec, ContainerID: benchID, ContainerName: "bench-7", Command: "site.migrate",
		Args: []enforce.Arg{arg("site", "crm")}, Force: true, Options: map[string]string{"timeout": "1m"},
	}, g.records[0])
	assert.NotEqual(t, g.records[0].Call, g.records[1].Call)
}

func TestOnlyVerifiedLinksAreRecorded(t *testing.T) {
	g := newGate(t)
	forged := forge.Root(issuer, epoch).Set("sub", `"admin"`).SignedBy(forge.Key("stranger"))
	expect(t, enforce.CodeSignature, g.Authorize(t.Context(), parse(forged.String()), exec(arg("site", "crm"))))
	assert.Empty(t, g.records[0].Issuer)
	assert.Empty(t, g.records[0].Links)
	assert.Empty(t, g.records[0].Args)

	g.now = epoch.Add(time.Hour)
	expect(t, enforce.CodeExpired, g.Authorize(t.Context(), anyVerb(), stop()))
	assert.Len(t, g.records[1].Links, 1)
}

func TestNoRecordNoAction(t *testing.T) {
	g, d := newGate(t), &daemon{container: bench7()}
	running, err := g.Begin(t.Context(), anyVerb(), byName(stop()), d.resolve)
	require.NoError(t, err)
	g.auditErr = errors.New("disk full")

	denial := denied(t, enforce.CodeAudit, g.Authorize(t.Context(), anyVerb(), stop()))
	assert.EqualError(t, denial, "denied (audit): stop node-a/bench-7: the audit record cannot be written: disk full")
	assert.ErrorIs(t, denial, g.auditErr)
	assert.True(t, denial.Retryable)

	permit, err := g.Begin(t.Context(), anyVerb(), byName(stop()), d.resolve)
	expect(t, enforce.CodeAudit, err)
	assert.Nil(t, permit)
	expect(t, enforce.CodeCaveat, g.Authorize(t.Context(), anyVerb("false"), stop()))
	assert.Error(t, inner.Of(running).Egress("example.com:443", nil))

	err = running.Finish(enforce.Report{Outcome: enforce.Done})
	assert.ErrorIs(t, err, g.auditErr)
	assert.NotErrorIs(t, err, enforce.ErrDenied, "the call was made")
}

func TestABrokenWriterStopsTheCall(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	expect(t, enforce.CodeAudit, newGate(t, auditTo(enforce.JSONAudit(writer))).Authorize(t.Context(), anyVerb(), stop()))
}

func TestACancelledCallIsStillRecorded(t *testing.T) {
	var sinkSaw []error
	g := newGate(t, auditTo(func(ctx context.Context, _ enforce.Record) error {
		sinkSaw = append(sinkSaw, ctx.Err())
		return nil
	}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, enforce.CodeCancelled, g.Authorize(ctx, anyVerb(), stop()))
	assert.Equal(t, []error{nil}, sinkSaw)
}

func TestNoSecretIsShown(t *testing.T) {
	var shown bytes.Buffer
	g, token := newGate(t, auditTo(enforce.JSONAudit(&shown))), anyVerb()
	d, pasted := &daemon{container: bench7()}, token.Encode()
	permit := begin(t, g, token, byName(stop()), d.resolve)
	things := []any{g.Enforcer, permit, struct{ token capability.Token }{token}}
	for _, r := range []enforce.Request{
		with(stop(), func(r *enforce.Request) { r.Node = pasted }),
		with(stop(), func(r *enforce.Request) { r.Container.Name = pasted }),
		with(exec(), func(r *enforce.Request) { r.Command = pasted }),
		exec(arg("site", pasted)),
		files(capability.FileRead, "/"+pasted),
	} {
		err := g.Authorize(t.Context(), token, r)
		require.Error(t, err)
		things = append(things, err)
	}
	assert.NotContains(t, shown.String(), "hunter2", "labels stay out of the log")
	for _, thing := range things {
		encoded, _ := json.Marshal(thing)
		fmt.Fprintf(&shown, "%v %+v %#v %s\n", thing, thing, thing, encoded)
	}
	_, secret := forge.Split(pasted)
	assert.Contains(t, shown.String(), token.ID())
	assert.NotContains(t, shown.String(), secret)
}

func TestADeniedCallCannotFillTheLog(t *testing.T) {
	long := strings.Repeat("é", 1000)
	r := files(capability.FileWrite, slices.Repeat([]string{long}, 100)...)
	r.Deletes = r.Paths
	g := newGate(t)
	require.NoError(t, g.Authorize(t.Context(), anyVerb(), r))
	assert.Equal(t, r.Paths, g.records[0].Paths, "an allowed call is recorded whole")

	r.Args, r.Options = []enforce.Arg{{Name: long, Values: r.Paths}}, map[string]string{"x": long}
	expect(t, enforce.CodeRequest, g.Authorize(t.Context(), anyVerb(), r))
	encoded, err := json.Marshal(g.records[1])
	require.NoError(t, err)
	assert.Less(t, len(encoded), 64<<10)
	assert.NotContains(t, string(encoded), long)
	assert.Equal(t, long, r.Args[0].Values[0], "the request is left alone")
}

func TestSinksWriteOneLineOfTextForEachRecord(t *testing.T) {
	const hostile = "a\n{\"event\":\"allowed\"}\r\x1b[2J\u2028"
	var asJSON, asText bytes.Buffer
	quiet := slog.NewTextHandler(&asText, &slog.HandlerOptions{Level: slog.LevelError})
	for out, audit := range map[*bytes.Buffer]enforce.Audit{&asJSON: enforce.JSONAudit(&asJSON), &asText: enforce.SlogAudit(quiet)} {
		g := newGate(t, auditTo(audit))
		require.NoError(t, g.Authorize(t.Context(), anyVerb(), files(capability.FileRead, hostile)))
		require.Error(t, g.Authorize(t.Context(), anyVerb(), with(stop(), func(r *enforce.Request) { r.Node = hostile })))

		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		require.Len(t, lines, 2)
		assert.False(t, strings.ContainsFunc(lines[0]+lines[1], func(r rune) bool { return !strconv.IsPrint(r) }))
		assert.Contains(t, lines[0], "INFO")
		assert.Contains(t, lines[1], "WARN")
	}

	var line struct{ Audit enforce.Record }
	require.NoError(t, json.NewDecoder(&asJSON).Decode(&line))
	assert.Equal(t, []string{hostile}, line.Audit.Paths)
}

func TestOnlyDoneAndUnchangedAreOK(t *testing.T) {
	outcomes := []enforce.Outcome{"", enforce.Done, enforce.Unchanged, enforce.Failed, enforce.TimedOut, enforce.Cancelled, enforce.Unknown}
	ok := slices.DeleteFunc(outcomes, func(o enforce.Outcome) bool { return !o.OK() })
	assert.Equal(t, []enforce.Outcome{enforce.Done, enforce.Unchanged}, ok)
}
