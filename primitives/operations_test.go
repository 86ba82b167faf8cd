package primitives_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const opsCatalog = `
commands:
  once: {argv: [quick], effect: write}
  again: {argv: [quick], effect: write, idempotent: true}
  load: {argv: [quick], effect: write, stdin_data: true}
  job: {argv: [job], effect: write, max_output: 1k, secrets: {TOKEN: token}}
  job.again: {argv: [job], effect: write, idempotent: true}
profiles:
  plain: {image: "app:1"}
roots:
  work: {path: /work}
`

const opsSecret = "marker-of-a-secret"

// opsWorld is one engine and one database, with two fleets that share nothing else.
type opsWorld struct {
	*primitivestest.Kit
	engine      *primitivestest.Engine
	token       capability.Token
	here, there *primitives.Client
	stored      *opsStore

	runs atomic.Int32
	says chan string // what the job is to print; "fail" and "succeed" end it
}

// opsStore can put a result of the test's choosing in each record that is read.
type opsStore struct {
	ledger.Store
	result atomic.Pointer[[]byte]
	last   atomic.Pointer[ledger.Report]
}

func (s *opsStore) Operation(ctx context.Context, key ledger.Key, from *ledger.Position) (ledger.Operation, error) {
	op, err := s.Store.Operation(ctx, key, from)
	if result := s.result.Load(); result != nil {
		op.Result, op.Output = *result, nil
	}
	return op, err
}

func (s *opsStore) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	s.last.Store(&report)
	return s.Store.Finish(ctx, executor, report, rest)
}

func opsGrant(containers ...string) capability.Grant {
	all := []string{"*"}
	return capability.Grant{Nodes: all, Containers: containers, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all}
}

// opsEach runs a test in a new world on each database.
func opsEach(t *testing.T, test func(*testing.T, *opsWorld)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db testdb.DB) { test(t, opsNewWorld(t, db)) })
}

func opsNewWorld(t *testing.T, db testdb.DB) *opsWorld {
	open := func() enforce.Store {
		store, err := sqlstore.New(t.Context(), db.Open(t))
		require.NoError(t, err)
		return store
	}
	w := &opsWorld{stored: &opsStore{Store: inner.Of(open())}, says: make(chan string)}
	config := primitivestest.Config{
		CatalogYAML: opsCatalog, Secrets: map[string]string{"token": opsSecret},
		Nodes:   primitivestest.Nodes{"node-a": {{Name: "app", Files: map[string]string{"/work/old": "old"}}, {Name: "idle", State: "exited"}}},
		Enforce: func(c *enforce.Config) { c.Store = inner.New[ledger.Store](w.stored) },
	}
	w.Kit = primitivestest.New(t, config)
	w.engine, w.token = w.Node("node-a"), w.Mint(capability.Spec{Subject: "worker", Grants: []capability.Grant{opsGrant("*")}})
	w.here = w.Client(w.token, "node-a")

	config.Nodes = nil
	config.Enforce = func(c *enforce.Config) {
		c.Store, c.Keys = open(), append(c.Keys, w.Issuer.Public().(ed25519.PublicKey))
	}
	config.Fleet = func(c *primitives.Config) { c.Nodes = map[string]primitives.Node{"node-a": {Dial: w.engine.Dial}} }
	w.there = primitivestest.New(t, config).Client(w.Mint(capability.Spec{Subject: "worker", Grants: []capability.Grant{opsGrant("*")}}), "node-a")

	w.engine.Handle([]string{"quick"}, func(_ context.Context, p primitivestest.Process) int {
		fmt.Fprintln(p.Stdout, "run", w.runs.Add(1))
		return 0
	})
	w.engine.Handle([]string{"job"}, w.job)
	return w
}

func (w *opsWorld) job(ctx context.Context, p primitivestest.Process) int {
	w.runs.Add(1)
	for {
		select {
		case <-ctx.Done():
			return 143
		case text := <-w.says:
			if code, ends := map[string]int{"succeed": 0, "fail": 3}[text]; ends {
				fmt.Fprint(p.Stderr, "the end")
				return code
			}
			fmt.Fprint(p.Stdout, text)
		}
	}
}

// launch returns once the job is running.
func (w *opsWorld) launch(t *testing.T, command string, opts ...primitives.Option) string {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // which must not end it
	id, err := w.here.Launch(ctx, "app", command, nil, opts...)
	require.NoError(t, err)
	w.says <- ""
	return id
}

// output waits until the other fleet sees stdout reach a position.
func (w *opsWorld) output(t *testing.T, id string, from primitives.Cursor, end int64) primitives.Progress {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		p, err := w.there.ReadOutput(t.Context(), id, from)
		require.NoError(t, err)
		if p.Next.Stdout == end {
			return p
		}
		require.True(t, time.Now().Before(deadline), "the output stays at %d", p.Next.Stdout)
	}
}

// opsCall is a changing call, with the request that does its work.
type opsCall struct {
	name       string
	op         primitivestest.Op
	repeatable bool
	make       func(ctx context.Context, c *primitives.Client, id primitives.Option) (primitives.Result, error)
}

func opsCalls() []opsCall {
	type (
		client = *primitives.Client
		option = primitives.Option
		result = primitives.Result
	)
	exec := func(command string) func(context.Context, client, option) (result, error) {
		return func(ctx context.Context, c client, id option) (result, error) {
			res, err := c.Exec(ctx, "app", command, nil, id)
			return res.Result, err
		}
	}
	files := func(res primitives.FileResult, err error) (result, error) { return res.Result, err }
	return []opsCall{
		{"exec", primitivestest.OpExecStart, false, exec("once")},
		{"exec-idempotent", primitivestest.OpExecStart, true, exec("again")},
		{"file-write", primitivestest.OpWriteFile, false, func(ctx context.Context, c client, id option) (result, error) {
			return files(c.WriteFile(ctx, "app", "work", "new", []byte("new"), id))
		}},
		{"file-delete", primitivestest.OpDeleteFile, false, func(ctx context.Context, c client, id option) (result, error) {
			return files(c.DeleteFile(ctx, "app", "work", "old", id))
		}},
		{"create", primitivestest.OpCreate, true, func(ctx context.Context, c client, id option) (result, error) {
			return c.Create(ctx, "made", "plain", nil, id)
		}},
		{"start", primitivestest.OpStart, true, func(ctx context.Context, c client, id option) (result, error) { return c.Start(ctx, "idle", id) }},
		{"restart", primitivestest.OpRestart, false, func(ctx context.Context, c client, id option) (result, error) { return c.Restart(ctx, "app", id) }},
		{"stop", primitivestest.OpStop, true, func(ctx context.Context, c client, id option) (result, error) { return c.Stop(ctx, "app", id) }},
		{"remove", primitivestest.OpRemove, true, func(ctx context.Context, c client, id option) (result, error) { return c.Remove(ctx, "app", id) }},
	}
}

func TestOperationIsAnsweredFromItsRecord(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		for _, call := range opsCalls() {
			id := primitives.OperationID(call.name)
			first, err := call.make(t.Context(), w.here, id)
			require.NoError(t, err, call.name)
			require.Equal(t, primitives.Done, first.Outcome, call.name)
			assert.False(t, first.Replayed, call.name)

			requests := len(w.engine.Requests())
			second, err := call.make(t.Context(), w.there, id)
			require.NoError(t, err, call.name)
			first.Replayed = true
			assert.JSONEq(t, opsJSON(t, first), opsJSON(t, second), call.name)
			assert.Len(t, w.engine.Requests(), requests, call.name)

			op, err := w.there.Operation(t.Context(), call.name)
			require.NoError(t, err)
			assert.True(t, strings.HasPrefix(call.name, string(op.Verb)), op.Verb)
			assert.Equal(t, []any{call.name, primitives.Done, 1, first.Container.ID}, []any{op.ID, op.Result.Outcome, op.Attempts, op.Result.Container.ID})
		}
	})
}

func opsJSON(t *testing.T, v any) string {
	encoded, err := json.Marshal(v)
	require.NoError(t, err)
	return string(encoded)
}

func TestOperationWithALostReplyIsFinishedOnlyIfThatIsSafe(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		for _, call := range opsCalls() {
			id := primitives.OperationID(call.name)
			w.engine.LoseReply(call.op)
			first, err := call.make(t.Context(), w.here, id)
			require.Error(t, err, call.name)
			require.Equal(t, primitives.Unknown, first.Outcome, call.name)
			assert.Equal(t, call.repeatable, first.RetrySafe, call.name)

			changes := len(w.engine.Changes())
			second, err := call.make(t.Context(), w.there, id)
			if call.repeatable {
				require.NoError(t, err, call.name)
				assert.True(t, second.Outcome.OK() && !second.Replayed, call.name)
				continue
			}
			require.Error(t, err, call.name)
			assert.True(t, second.Outcome == primitives.Unknown && second.Replayed && !second.RetrySafe, call.name)
			assert.Len(t, w.engine.Changes(), changes, call.name)
		}
		var unknown []string
		for filter := (primitives.OperationFilter{Outcome: primitives.Unknown, Limit: 3}); ; filter.After = unknown[len(unknown)-1] {
			page, err := w.there.Operations(t.Context(), filter)
			require.NoError(t, err)
			for _, op := range page {
				unknown = append(unknown, op.ID)
			}
			if len(page) < filter.Limit {
				break
			}
		}
		assert.Equal(t, []string{"exec", "file-delete", "file-write", "restart"}, unknown)
	})
}

func TestOperationLeavesANewContainerOfTheNameAlone(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		remove := func(id string) (primitives.Result, error) {
			return w.here.Remove(t.Context(), "app", primitives.Force(), primitives.OperationID(id))
		}
		w.engine.Fail(primitivestest.OpExecStart, http.StatusInternalServerError, "no")
		_, err := w.here.Exec(t.Context(), "app", "again", nil, primitives.OperationID("exec"))
		require.Error(t, err)
		w.engine.LoseReply(primitivestest.OpRemove)
		_, err = remove("lost")
		require.Error(t, err)
		_, err = remove("absent")
		require.NoError(t, err)

		w.engine.Add(primitivestest.Container{Name: "app"})
		for _, id := range []string{"lost", "absent"} {
			res, err := remove(id)
			require.NoError(t, err)
			assert.Equal(t, primitives.Unchanged, res.Outcome, id)
		}
		_, err = w.here.Exec(t.Context(), "app", "again", nil, primitives.OperationID("exec"))
		require.ErrorIs(t, err, primitives.ErrNotFound)
		assert.Zero(t, w.runs.Load())
		res, err := remove("new")
		require.NoError(t, err)
		assert.Equal(t, primitives.Done, res.Outcome, "the new container was still there")
	})
}

func TestOperationIDBelongsToOneCall(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		exec := func(container, command, data string) func() error {
			return func() error {
				out, err := w.here.Exec(t.Context(), container, command, nil, primitives.Stdin(strings.NewReader(data)), primitives.OperationID("op"))
				if err == nil {
					assert.Equal(t, "run 1\n", string(out.Stdout))
				}
				return err
			}
		}
		w.Allowed(t, exec("app", "load", "data"))
		_ = w.Denied(t, enforce.CodeConflict, exec("app", "load", "other data"))
		_ = w.Denied(t, enforce.CodeConflict, exec("idle", "load", "data"))
		for _, call := range opsCalls() {
			_ = w.Denied(t, enforce.CodeConflict, func() error { _, err := call.make(t.Context(), w.here, primitives.OperationID("op")); return err })
		}
		_ = w.Denied(t, enforce.CodeConflict, func() error {
			_, err := w.here.Launch(t.Context(), "app", "once", nil, primitives.OperationID("op"))
			return err
		})
		w.Allowed(t, exec("app", "load", "data"))
	})
}

func TestOperationRunsOnceForRacingCallers(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		var callers errgroup.Group
		for i := range 8 {
			callers.Go(func() error {
				out, err := []*primitives.Client{w.here, w.there}[i%2].Exec(t.Context(), "app", "once", nil, primitives.OperationID("op"))
				assert.Equal(t, "run 1\n", string(out.Stdout))
				return err
			})
		}
		require.NoError(t, callers.Wait())
		assert.EqualValues(t, 1, w.runs.Load())
	})
}

func TestOperationOutputIsReadFromACursor(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		id := w.launch(t, "job")
		w.says <- "first\n"
		p := w.output(t, id, primitives.Cursor{}, 6)
		assert.Equal(t, primitives.Progress{Output: primitives.Output{Stdout: []byte("first\n")}, Next: primitives.Cursor{Stdout: 6}, Running: true}, p)

		var flood strings.Builder
		for i := range 1000 {
			fmt.Fprintf(&flood, "%04d\n", i)
		}
		w.says <- flood.String()
		whole := "first\n" + flood.String()
		end := int64(len(whole))
		w.output(t, id, p.Next, end)
		w.says <- "fail"
		op, err := w.there.Wait(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, []any{false, "job", primitives.Failed, 3}, []any{op.Running, op.Command, op.Result.Outcome, op.Result.ExitCode})
		assert.Contains(t, op.Error, "exited with code 3")

		// From anywhere, what is given and what is said to be missing add up to the rest of the stream.
		for _, from := range []int64{0, 6, 511, 512, 513, end - 513, end - 512, end - 511, end, end + 9} {
			p := w.output(t, id, primitives.Cursor{Stdout: from, Stderr: 4}, end)
			rest, gap := whole[min(from, end):], p.StdoutGap
			assert.Equal(t, rest[:gap.At]+rest[int64(gap.At)+gap.Dropped:], string(p.Stdout), from)
			assert.Equal(t, from < end-512, gap.Dropped > 0, from)
			assert.Equal(t, []any{"end", int64(7), false}, []any{string(p.Stderr), p.Next.Stderr, p.Running})
		}
		_, err = w.there.ReadOutput(t.Context(), id, primitives.Cursor{Stderr: -1})
		assert.ErrorContains(t, err, "negative")
	})
}

func TestOperationCursorStartsOverWithANewAttempt(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		var cursor primitives.Cursor
		for _, text := range []string{"one", "attempt two"} {
			id := w.launch(t, "job.again", primitives.OperationID("op"))
			w.says <- text
			w.says <- "fail"
			_, err := w.there.Wait(t.Context(), id)
			require.NoError(t, err)
			p := w.output(t, id, cursor, int64(len(text)))
			assert.Equal(t, text, string(p.Stdout))
			cursor = p.Next
		}
		assert.Empty(t, w.output(t, "op", cursor, cursor.Stdout).Stdout)
	})
}

func TestOperationLaunchedTwiceStartsOnce(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		id := w.launch(t, "job")
		relaunch := func() {
			for _, client := range []*primitives.Client{w.here, w.there} {
				same, err := client.Launch(t.Context(), "app", "job", nil, primitives.OperationID(id))
				require.NoError(t, err)
				assert.Equal(t, id, same)
			}
		}
		relaunch()
		impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := w.there.Wait(impatient, id)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		w.says <- "succeed"
		op, err := w.there.Wait(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, primitives.Done, op.Result.Outcome)
		relaunch()
		op, err = w.here.Cancel(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, primitives.Done, op.Result.Outcome, "it is too late to cancel")
		assert.EqualValues(t, 1, w.runs.Load())
	})
}

func TestOperationIsEnded(t *testing.T) {
	for why, end := range map[string]func(context.Context, *opsWorld, string) error{
		"cancelled": func(ctx context.Context, w *opsWorld, id string) error { _, err := w.there.Cancel(ctx, id); return err },
		"revoked":   func(ctx context.Context, w *opsWorld, _ string) error { return w.Enforcer.Revoke(ctx, w.token.ID()) },
		"closed":    func(_ context.Context, w *opsWorld, _ string) error { return w.Fleet.Close() },
	} {
		t.Run(why, func(t *testing.T) {
			opsEach(t, func(t *testing.T, w *opsWorld) {
				id := w.launch(t, "job")
				w.says <- "so far"
				w.output(t, id, primitives.Cursor{}, 6)
				require.NoError(t, end(t.Context(), w, id))
				op, err := w.there.Wait(t.Context(), id)
				require.NoError(t, err)
				assert.Equal(t, []any{primitives.Cancelled, false, "so far"}, []any{op.Result.Outcome, op.Result.RetrySafe, string(op.Result.Stdout)})
				assert.Contains(t, op.Error, why)
			})
		})
	}
}

func TestOperationNeedsATokenThatWouldAllowIt(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		id := w.launch(t, "job")
		client := func(subject, container string) *primitives.Client {
			return w.Client(w.Mint(capability.Spec{Subject: subject, Grants: []capability.Grant{opsGrant(container)}}), "node-a")
		}
		for c, want := range map[*primitives.Client]error{client("worker", "idle"): enforce.ErrDenied, client("stranger", "*"): enforce.ErrNoOperation} {
			for _, method := range []func(context.Context, string) (primitives.Operation, error){c.Operation, c.Wait, c.Cancel} {
				op, err := method(t.Context(), id)
				assert.ErrorIs(t, err, want)
				assert.Zero(t, op)
			}
			_, err := c.ReadOutput(t.Context(), id, primitives.Cursor{})
			assert.ErrorIs(t, err, want)
			listed, err := c.Operations(t.Context(), primitives.OperationFilter{})
			require.NoError(t, err)
			assert.Empty(t, listed)
		}
		_ = w.Denied(t, enforce.CodeContainer, func() error { _, err := client("worker", "idle").Launch(t.Context(), "app", "job", nil); return err })

		w.says <- "succeed"
		_, err := w.here.Wait(t.Context(), id)
		require.NoError(t, err)
		listed, err := client("worker", "app").Operations(t.Context(), primitives.OperationFilter{})
		require.NoError(t, err)
		require.Len(t, listed, 1)
		assert.Equal(t, []any{id, primitives.Done, "app"}, []any{listed[0].ID, listed[0].Result.Outcome, listed[0].Result.Container.Name})
		assert.Zero(t, listed[0].Result.Output)
	})
}

func TestOperationLaunchStartsNothingThatItCannotTrack(t *testing.T) {
	w := opsNewWorld(t, testdb.SQLite(t))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := w.here.Launch(ended, "app", "once", nil)
	require.Error(t, err)
	_, err = w.here.Launch(t.Context(), "missing", "once", nil)
	require.ErrorIs(t, err, primitives.ErrNotFound)
	_ = w.Denied(t, enforce.CodeRequest, func() error {
		_, err := w.here.Launch(t.Context(), "app", "once", nil, primitives.Stdout(io.Discard))
		return err
	})
	id, err := w.here.Launch(t.Context(), "app", "once", nil, primitives.DryRun())
	require.NoError(t, err)
	assert.Empty(t, id)
	assert.Empty(t, w.engine.Changes())

	storeless := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: opsCatalog, Nodes: primitivestest.Nodes{"node-a": {{Name: "app"}}}, Enforce: func(c *enforce.Config) { c.Store = nil },
	})
	_ = storeless.Denied(t, enforce.CodeNoStore, func() error {
		_, err := storeless.Client(storeless.Token(opsGrant("*")), "node-a").Launch(t.Context(), "app", "once", nil)
		return err
	})
}

func TestOperationRecordIsCappedAndRedacted(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		id := w.launch(t, "job")
		w.says <- "is " + opsSecret[:9]
		assert.Equal(t, "is ", string(w.output(t, id, primitives.Cursor{}, 3).Stdout), "what may be a secret waits")
		for _, text := range []string{opsSecret[9:], strings.Repeat(opsSecret+" ", 50_000), "fail"} {
			w.says <- text
		}
		op, err := w.there.Wait(t.Context(), id)
		require.NoError(t, err)
		assert.Len(t, op.Result.Stdout, 1024)
		assert.True(t, bytes.HasPrefix(op.Result.Stdout, []byte("is [redacted]")))
		assert.NotContains(t, fmt.Sprintf("%s %v", op.Result.Stdout, w.Audit()), "marker")
		assert.Less(t, len(w.stored.last.Load().Result), 4096)
	})
}

// Records outlive a release, so the file in testdata never changes.
func TestOperationResultsOfEarlierReleasesDecode(t *testing.T) {
	w := opsNewWorld(t, testdb.SQLite(t))
	replay := func(stored []byte) (primitives.ExecResult, error) {
		w.stored.result.Store(&stored)
		return w.here.Exec(t.Context(), "app", "once", nil, primitives.OperationID("op"))
	}
	_, err := replay(nil)
	require.NoError(t, err)
	frozen, err := os.ReadFile("testdata/stored-result-v1.json")
	require.NoError(t, err)
	res, err := replay(frozen)
	require.NoError(t, err)
	assert.Equal(t, primitives.Output{
		Stdout: []byte("head\xfftail"), Stderr: []byte("warning"), StdoutGap: primitives.Gap{At: 5, Dropped: 70}, StderrGap: primitives.Gap{At: 3, Dropped: 1},
	}, res.Output)
	res.Replayed = false
	assert.JSONEq(t, string(frozen), opsJSON(t, res), "every field is still read")

	for _, damaged := range []string{`{"stdout": `, `{"stdout": "YQ==", "stdout_gap": {"at": 2, "dropped": 1}}`} {
		res, err = replay([]byte(damaged))
		require.ErrorContains(t, err, "cannot be read")
		assert.Equal(t, primitives.Unknown, res.Outcome)
		_, err = w.here.ReadOutput(t.Context(), "op", primitives.Cursor{})
		require.ErrorContains(t, err, "cannot be read")
	}
	assert.EqualValues(t, 1, w.runs.Load())
}
