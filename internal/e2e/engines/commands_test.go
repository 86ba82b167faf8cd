package engines_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

const keeping = `
commands:
  serve: {argv: [/probe, background, sleep, 1h, --then, echo, started], effect: write, keep_children: true}
  fail: {argv: [/probe, background, sleep, 2h, --then, exit, "1"], effect: write, keep_children: true}
  hang: {argv: [/probe, background, sleep, 3h, --then, sleep], effect: write, keep_children: true, timeout: 3s}
  unverified: {argv: [/probe, background, sleep, 4h], effect: write, keep_children: true, verify: refute}
  refute: {argv: [/probe, exit, "1"], effect: read}
  chatter: {argv: [sh, -c, "(while echo tick; do echo tock >>/tmp/log; sleep 0.05; done) &"], effect: write, keep_children: true}
  ticks: {argv: [sh, -c, "cat /tmp/log | wc -l"], effect: read}
  ps: {argv: [/probe, ps], effect: read}
`

func (contract) KeepChildrenWithTheShim(t *testing.T, w *world) {
	client, c := w.client(setup{catalog: keeping, shim: true}), w.run("a", "")
	res, err := client.Exec(t.Context(), c.Name, "serve", nil)
	require.NoError(t, err)
	assert.Equal(t, []any{"started\n", primitives.Leftovers{Count: 1, Programs: []string{"probe"}}, 0}, []any{string(res.Stdout), res.Kept, res.Killed.Count})

	for command, want := range map[string]primitives.Outcome{"fail": primitives.Failed, "hang": primitives.TimedOut, "unverified": primitives.Failed} {
		res, err := client.Exec(t.Context(), c.Name, command, nil)
		require.Error(t, err, command)
		assert.Equal(t, []any{want, 0}, []any{res.Outcome, res.Kept.Count}, "%s: %v", command, err)
		assert.NotRegexp(t, "sleep [234]h", w.output(client, c.Name, "ps"), command)
	}
	assert.Contains(t, w.output(client, c.Name, "ps"), "sleep 1h")
}

func (contract) KeptChildrenOutliveTheSession(t *testing.T, w *world) {
	c := w.run("a", fmt.Sprintf(`{"Image": %q}`, w.daemon.ShellImage(t)))
	// The subtest's end closes its fleet, and so the session.
	t.Run("start", func(t *testing.T) {
		brief := &world{t: t, daemon: w.daemon, prefix: w.prefix}
		brief.output(brief.client(setup{catalog: keeping, shim: true}), c.Name, "chatter")
	})
	plain := w.client(setup{catalog: keeping})
	await := func(what string, holds func() bool) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for !holds() {
			require.NoError(t, ctx.Err(), what)
			time.Sleep(5 * poll)
		}
	}
	await("the shim's end", func() bool { return !strings.Contains(w.output(plain, c.Name, "ps"), "/.capdock") })
	for range 2 {
		before := w.output(plain, c.Name, "ticks")
		await("more output", func() bool { return w.output(plain, c.Name, "ticks") != before })
	}
}

func (contract) KeepChildrenWithoutTheShim(t *testing.T, w *world) {
	client, c := w.client(setup{catalog: keeping}), w.run("a", "")
	assert.Equal(t, "started\n", w.output(client, c.Name, "serve"))
	assert.Contains(t, w.output(client, c.Name, "ps"), "sleep 1h")
	res, err := client.Exec(t.Context(), c.Name, "fail", nil)
	require.ErrorContains(t, err, "what it started may still be running")
	assert.Equal(t, []any{primitives.Failed, false}, []any{res.Outcome, res.RetrySafe})
}

func (contract) AKillForMemory(t *testing.T, w *world) {
	const text = `
commands:
  hog: {argv: [/probe, hog], effect: write}
  hog-in-shell: {argv: [sh, -c, "/probe hog; exit $?"], effect: write}
  hog-in-build: {argv: [sh, -c, "/probe hog; exit 2"], effect: write}
  quit: {argv: [/probe, exit, "137"], effect: write}
  suicide: {argv: [/probe, signal, KILL, self], effect: write}`
	c := w.run("a", fmt.Sprintf(`{"Image": %q, "HostConfig": {"Memory": 100663296, "MemorySwap": 100663296}}`, w.daemon.ShellImage(t)))
	// Podman has no event for it, so there only the shim can know.
	hasEvent := !w.exists("/v4.0.0/libpod/_ping")
	for _, shim := range []bool{true, false} {
		client := w.client(setup{catalog: text, shim: shim})
		for _, row := range []struct {
			command         string
			killed, mention bool
		}{
			{"hog", shim || hasEvent, shim || hasEvent},
			{"quit", false, false},
			{"suicide", false, false},
			{"hog-in-shell", shim || hasEvent, shim || hasEvent},
			{"hog-in-build", false, shim},
		} {
			res, err := client.Exec(t.Context(), c.Name, row.command, nil)
			require.Error(t, err)
			assert.Equal(t, []any{primitives.Failed, row.killed, row.mention},
				[]any{res.Outcome, res.OOMKilled, strings.Contains(err.Error(), "out of memory")}, "%s, shim %t: %v", row.command, shim, err)
		}
	}
}
