package primitives_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func scripted(t *testing.T, text string, noShim bool) (*primitivestest.Engine, *primitives.Client) {
	kit := primitivestest.New(t, primitivestest.Config{CatalogYAML: text, NoShim: noShim, Nodes: primitivestest.Nodes{node: {{Name: "a-1"}}}})
	return kit.Node(node), kit.Client(kit.Token((&world{prefix: "a"}).grant(capability.Exec)), node)
}

func TestOnlyACallThatSucceedsKeepsItsChildren(t *testing.T) {
	t.Parallel()
	engine, client := scripted(t, `commands:
  good: {argv: [start], effect: write, keep_children: true, ok_exit: [3]}
  undeclared: {argv: [start], effect: write, ok_exit: [3]}
  bad-exit: {argv: [start], effect: write, keep_children: true}
  bad-json: {argv: [start], effect: write, keep_children: true, ok_exit: [3], output: json}
  bad-check: {argv: [start], effect: write, keep_children: true, ok_exit: [3], verify: check}
  check: {argv: [check], effect: read}`, false)
	children := make(chan context.Context, 1)
	engine.Handle([]string{"start"}, func(ctx context.Context, _ primitivestest.Process) int { children <- ctx; return 3 })
	engine.Handle([]string{"check"}, primitivestest.Reply("", "", 1))
	run := func(command string) (primitives.Outcome, context.Context) {
		res, _ := client.Exec(t.Context(), "a-1", command, nil)
		return res.Outcome, receive(t, children)
	}
	outcome, kept := run("good")
	require.Equal(t, primitives.Done, outcome)
	for command, want := range map[string]primitives.Outcome{"undeclared": "done", "bad-exit": "failed", "bad-json": "failed", "bad-check": "failed"} {
		outcome, child := run(command)
		assert.Equal(t, want, outcome, command)
		receive(t, child.Done())
	}
	assert.NoError(t, kept.Err())
}

func TestWithoutTheShimAFailedCallSaysThatItsChildrenMayRemain(t *testing.T) {
	t.Parallel()
	engine, client := scripted(t, `commands:
  good: {argv: [start], effect: write, keep_children: true, ok_exit: [3]}
  bad-exit: {argv: [start], effect: write, keep_children: true}
  missing: {argv: [nowhere], effect: write, keep_children: true}`, true)
	engine.Handle([]string{"start"}, primitivestest.Reply("", "", 3))
	run := func(command string) error { return failureOf(client.Exec(t.Context(), "a-1", command, nil)) }
	require.NoError(t, run("good"))
	require.ErrorContains(t, run("bad-exit"), "without the shim, what it started may still be running")
	err := run("missing")
	require.ErrorIs(t, err, primitives.ErrNotStarted)
	assert.NotContains(t, err.Error(), "may still be running")
}

func TestAKillForMemoryIsToldFromExit137(t *testing.T) {
	t.Parallel()
	for _, noShim := range []bool{false, true} {
		engine, client := scripted(t, "commands: {hog: {argv: [hog], effect: write}, quit: {argv: [quit], effect: write}}", noShim)
		engine.Handle([]string{"hog"}, primitivestest.Reply("", "", primitivestest.OOMKilled))
		engine.Handle([]string{"quit"}, primitivestest.Reply("", "", 137))
		for _, replayed := range []bool{false, true} {
			res, err := client.Exec(t.Context(), "a-1", "hog", nil, primitives.OperationID("hog"))
			require.ErrorContains(t, err, "ran out of memory")
			assert.Equal(t, []any{primitives.Failed, true, replayed}, []any{res.Outcome, res.OOMKilled, res.Replayed})
		}
		res, err := client.Exec(t.Context(), "a-1", "quit", nil)
		require.ErrorContains(t, err, "code 137")
		assert.NotContains(t, err.Error(), "memory")
		assert.False(t, res.OOMKilled)
	}
}

func TestChildrenThatCannotBeKilledLeaveTheOutcomeUnknown(t *testing.T) {
	t.Parallel()
	engine, client := scripted(t, `commands:
  start: {argv: [start], effect: write, keep_children: true, idempotent: true, verify: check}
  check: {argv: [check], effect: read}`, false)
	engine.Handle([]string{"check"}, primitivestest.Reply("", "", 1))
	engine.Handle([]string{"start"}, func(context.Context, primitivestest.Process) int {
		engine.LoseReply(primitivestest.OpExecStart) // the session ends with the check
		return 0
	})
	res, err := client.Exec(t.Context(), "a-1", "start", nil)
	require.ErrorContains(t, err, "what it started may still be running")
	assert.Equal(t, []any{primitives.Unknown, false}, []any{res.Outcome, res.RetrySafe})
}
