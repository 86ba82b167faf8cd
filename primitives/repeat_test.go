package primitives_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A repeater is a kit whose commands count their runs.
type repeater struct {
	*primitivestest.Kit
	runs atomic.Int32
}

func newRepeater(t *testing.T, config primitivestest.Config) *repeater {
	t.Helper()
	config.Nodes = primitivestest.Nodes{node: {{Name: "db"}}}
	config.CatalogYAML = `
commands:
  drop: {argv: [say], effect: destructive, idempotent: true}
  wipe: {argv: [say], effect: destructive}
  restore: {argv: [cat], effect: write, stdin_data: true}
  build: {argv: [hang], effect: write, idempotent: true}
  rush: {argv: [hang], effect: write, idempotent: true, timeout: 1s}
  tail: {argv: [say, "{n}"], effect: read, params: {n: {type: int, max: 10}}}
profiles:
  engine: {image: app, binds: [{source: /srv/engine, target: /e}]}
  project: {image: app, binds: [{source: /srv/project, target: /e}]}
roots:
  work: {path: /work}
`
	r := &repeater{Kit: primitivestest.New(t, config)}
	r.Node(node).Handle(nil, func(ctx context.Context, p primitivestest.Process) int {
		r.runs.Add(1)
		switch p.Argv[0] {
		case "cat":
			_, _ = io.Copy(p.Stdout, p.Stdin)
		case "hang":
			<-ctx.Done()
		default:
			fmt.Fprintln(p.Stdout, "said")
		}
		return 0
	})
	return r
}

func (r *repeater) token(spec capability.Spec) capability.Token {
	all := []string{"*"}
	spec.TTL = time.Hour
	spec.Grants = []capability.Grant{{Nodes: all, Containers: all, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all}}
	return r.Mint(spec)
}

func (r *repeater) client(spec capability.Spec) *primitives.Client {
	return r.Client(r.token(spec), node)
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, errors.New("broken") }

func TestAnOperationIDDoesNotMultiplyAUseOrAnApproval(t *testing.T) {
	id, broken := primitives.OperationID("x"), primitives.Stdout(brokenWriter{})
	for name, c := range map[string]struct {
		command string
		args    primitives.Args
		uses    int
		runs    int32
	}{
		"an approval": {"drop", nil, 0, 3},
		"a use":       {"tail", primitives.Args{"n": 1}, 1, 3},
		"neither":     {"tail", primitives.Args{"n": 1}, 0, 6},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepeater(t, primitivestest.Config{})
			client := r.client(capability.Spec{Uses: c.uses})
			var approval primitives.Option
			if _, err := client.Exec(t.Context(), "db", c.command, c.args, primitives.DryRun()); err != nil {
				approval = r.Approve(err)
			}
			var res primitives.ExecResult
			for range 6 {
				res, _ = client.Exec(t.Context(), "db", c.command, c.args, id, broken, approval)
				require.Equal(t, primitives.Unknown, res.Outcome)
				approval = primitives.Option{}
			}
			assert.Equal(t, c.runs, r.runs.Load())
			assert.Equal(t, c.runs == 6, res.RetrySafe)
		})
	}
}

func TestAFailedOperationDoesNotKeepItsApprovalForLater(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client := r.client(capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}}})
	must := func(_ primitives.Result, err error) { t.Helper(); require.NoError(t, err) }
	fail := func(call func(...primitives.Option) error) {
		t.Helper()
		require.Error(t, call(r.Approve(call())))
	}
	wipe := func(opts ...primitives.Option) error {
		_, err := client.Exec(t.Context(), "db", "wipe", nil, append(opts, primitives.OperationID("wipe"))...)
		return err
	}
	remove := func(opts ...primitives.Option) error {
		_, err := client.Remove(t.Context(), "db", append(opts, primitives.OperationID("remove"))...)
		return err
	}

	must(client.Stop(t.Context(), "db"))
	fail(wipe)
	must(client.Start(t.Context(), "db"))
	fail(remove) // it is running

	r.Advance(enforce.MaxApprovalTTL + time.Minute)
	require.ErrorContains(t, wipe(), "not running", "the record")
	assert.Zero(t, r.runs.Load())
	must(client.Stop(t.Context(), "db"))
	require.Error(t, remove())
	_, exists := r.Node(node).Container("db")
	require.True(t, exists)

	r.Advance(-enforce.MaxApprovalTTL)
	require.NoError(t, remove(), "while the approval would be fresh")
}

func TestUnknownStaysUnknownUntilAnAttemptSettlesIt(t *testing.T) {
	var auditDown atomic.Bool
	r := newRepeater(t, primitivestest.Config{Enforce: func(c *enforce.Config) {
		c.Audit = func(context.Context, enforce.Record) error {
			if auditDown.Load() {
				return errors.New("down")
			}
			return nil
		}
	}})
	client := r.client(capability.Spec{})
	remove := func() primitives.Outcome {
		res, _ := client.Remove(t.Context(), "db", primitives.Force(), primitives.OperationID("x"))
		return res.Outcome
	}
	r.Node(node).LoseReply(primitivestest.OpRemove)
	require.Equal(t, primitives.Unknown, remove())
	r.Node(node).SetReachable(false)
	assert.Equal(t, primitives.Unknown, remove())
	auditDown.Store(true)
	remove()
	auditDown.Store(false)
	undecided, err := client.Operations(t.Context(), primitives.OperationFilter{Outcome: primitives.Unknown})
	require.NoError(t, err)
	assert.Len(t, undecided, 1)

	r.Node(node).SetReachable(true)
	assert.Equal(t, primitives.Unchanged, remove())
}

func TestARetryIsSafeOnlyIfItsInputIsStillThere(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client := r.client(capability.Spec{})
	restore := func(input io.Reader) (primitives.ExecResult, error) {
		return client.Exec(t.Context(), "db", "restore", nil, primitives.Stdin(input), primitives.OperationID("x"))
	}
	r.Node(node).SetReachable(false)
	res, err := restore(io.MultiReader(strings.NewReader("dump")))
	require.ErrorIs(t, err, primitives.ErrUnreachable)
	assert.False(t, res.RetrySafe)

	seekable := strings.NewReader("dump")
	res, _ = restore(seekable)
	assert.True(t, res.RetrySafe)
	r.Node(node).SetReachable(true)
	res, err = restore(seekable)
	require.NoError(t, err)
	assert.Equal(t, "dump", string(res.Stdout))
}

func TestInputThatBreaksNeverPassesForComplete(t *testing.T) {
	for _, size := range []int{10, 2 << 20} {
		for _, config := range []primitivestest.Config{{}, {NoShim: true}} {
			for _, id := range []primitives.Option{{}, primitives.OperationID("x")} {
				input := io.MultiReader(strings.NewReader(strings.Repeat("x", size)), iotest.ErrReader(fmt.Errorf("download broke: %w", io.EOF)))
				res, err := newRepeater(t, config).client(capability.Spec{}).Exec(t.Context(), "db", "restore", nil, primitives.Stdin(input), id)
				require.ErrorContains(t, err, "download broke")
				assert.False(t, res.Outcome.OK())
			}
		}
	}
}

func TestInputThatHangsDoesNotOutlastTheContext(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	input, feed := io.Pipe()
	defer feed.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.client(capability.Spec{}).Exec(ctx, "db", "restore", nil, primitives.Stdin(input), primitives.OperationID("x"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Zero(t, r.runs.Load())
}

func TestAWaitingDuplicateDoesNotUndoACancellation(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client, id := r.client(capability.Spec{}), primitives.OperationID("x")
	_, err := client.Launch(t.Context(), "db", "build", nil, id)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return r.runs.Load() == 1 }, patience, tick)

	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	waited := make(chan primitives.ExecResult)
	go func() {
		res, _ := client.Exec(t.Context(), "db", "build", nil, id)
		waited <- res
	}()
	res, _ := client.Exec(impatient, "db", "build", nil, id)
	assert.Equal(t, primitives.Unknown, res.Outcome, "a caller who gives up waiting")

	_, err = client.Cancel(t.Context(), "x")
	require.NoError(t, err)
	assert.Equal(t, primitives.Cancelled, (<-waited).Outcome)
	assert.EqualValues(t, 1, r.runs.Load())
}

func TestACommandThatOutlivesItsTimeoutIsNotSafeToStartAgain(t *testing.T) {
	for _, noShim := range []bool{true, false} {
		res, err := newRepeater(t, primitivestest.Config{NoShim: noShim}).client(capability.Spec{}).Exec(t.Context(), "db", "rush", nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, !noShim, res.RetrySafe)
	}
}

func TestAHolderCannotTakeAnIssuersSubject(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	_, err := r.client(capability.Spec{Subject: "reaper"}).Stop(t.Context(), "db", primitives.OperationID("x"))
	require.NoError(t, err)

	_, err = r.Client(r.Attenuate(r.token(capability.Spec{}), capability.Spec{Subject: "reaper"}), node).Operation(t.Context(), "x")
	require.ErrorIs(t, err, enforce.ErrNoOperation)
	_, err = r.client(capability.Spec{Subject: "reaper"}).Operation(t.Context(), "x")
	require.NoError(t, err)
}

func TestADenialTellsNothingOfARecordedCall(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	token := r.token(capability.Spec{})
	_, _ = r.Client(token, node).WriteFile(t.Context(), "db", "work", "secrets/merger.txt", nil, primitives.OperationID("x"))
	narrow := r.Attenuate(token, capability.Spec{Caveats: []string{`!path.startsWith("secrets/")`}})
	_, err := r.Client(narrow, node).Operation(t.Context(), "x")
	require.ErrorIs(t, err, enforce.ErrDenied)
	assert.NotContains(t, err.Error(), "merger")
	assert.NotContains(t, err.Error(), "file-write")
}

func TestATokenThatLapsesDuringTheAuditWriteDoesNotAct(t *testing.T) {
	var r *repeater
	r = newRepeater(t, primitivestest.Config{Enforce: func(c *enforce.Config) {
		c.Audit = func(_ context.Context, record enforce.Record) error {
			if record.Verb == capability.Remove {
				r.Advance(2 * time.Hour)
			}
			return nil
		}
	}})
	client := r.client(capability.Spec{})
	_, err := client.Stop(t.Context(), "db")
	require.NoError(t, err)
	r.Denied(t, enforce.CodeExpired, func() error {
		_, err := client.Remove(t.Context(), "db")
		return err
	})
}

func TestAReadOnlyTokenIsToldWhichArgumentIsBad(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client := r.client(capability.Spec{Caveats: []string{`effect == "read"`}})
	exec := func(command string, n int) func() error {
		return func() error {
			_, err := client.Exec(t.Context(), "db", command, primitives.Args{"n": n})
			return err
		}
	}
	r.Denied(t, enforce.CodeArgument, exec("tail", 11))
	r.Denied(t, enforce.CodeCaveat, exec("wipe", 11))
	r.Allowed(t, exec("tail", 10))
}

func TestCreateSeesTheNodesOwnSocketWhereverItIs(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{Fleet: func(c *primitives.Config) {
		c.Nodes[node] = primitives.Node{Host: "unix:///srv/engine/d.sock", Dial: c.Nodes[node].Dial}
	}})
	create := func(profile string) func() error {
		return func() error {
			_, err := r.client(capability.Spec{}).Create(t.Context(), "new", profile, nil)
			return err
		}
	}
	r.Denied(t, enforce.CodeHazard, create("engine"))
	r.Allowed(t, create("project"))
}
