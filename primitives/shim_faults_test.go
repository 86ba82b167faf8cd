package primitives_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// shimInterrupt requires that a fault under a running command makes its outcome unknown.
func shimInterrupt(r *shimRig, fault func()) {
	r.t.Helper()
	wait := r.begin(r.t.Context(), "tree")
	fault()
	out, err := wait()
	require.Error(r.t, err)
	require.Equal(r.t, primitives.Unknown, out.Outcome, err)
	assert.False(r.t, out.RetrySafe)
	assert.Equal(r.t, -1, out.ExitCode)
}

func shimRefusesWhileDown(r *shimRig) {
	r.t.Helper()
	out, err := r.run("here", nil)
	assert.ErrorIs(r.t, err, primitives.ErrNotRunning)
	assert.Equal(r.t, primitives.Failed, out.Outcome)
	assert.True(r.t, out.RetrySafe)
}

func TestShimThatIsKilledMeansUnknownAndTakesItsTreeWithIt(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	shimInterrupt(r, func() { require.Empty(t, r.probe("signal", "KILL", shimMounted)) })
	r.works("true", nil)
	r.awaitNone("tree")
}

func TestShimThatIsStoppedMeansUnknown(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	shimInterrupt(r, func() { require.Empty(t, r.probe("signal", "STOP", shimMounted)) })
	r.works("true", nil)
}

func TestShimThatIsLostBetweenCallsCostsNoCall(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	r.put("count", "x")
	for _, signal := range []string{"KILL", "STOP"} {
		require.Empty(t, r.probe("signal", signal, shimMounted))
		_, err := r.ChangeFiles(t.Context(), r.name, "work", []primitives.Change{primitives.EditAll("count", "x", "xx")})
		require.NoError(t, err, signal)
	}
	require.Empty(t, r.probe("signal", "CONT", shimMounted))
	for deadline := time.Now().Add(shimPatience); r.count(shimMounted) > 1; {
		require.True(t, time.Now().Before(deadline), "the shim that was given up stays")
	}
	assert.Equal(t, "xxxx", r.holds("count"), "the shim that woke up did not make the edit too")
}

func TestShimInAPausedContainerMeansUnknown(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	shimInterrupt(r, func() { r.docker.Must(t, "POST", "/containers/"+r.id+"/pause", "", nil) })
	shimRefusesWhileDown(r)
	r.docker.Must(t, "POST", "/containers/"+r.id+"/unpause", "", nil)
	r.works("true", nil)
	r.awaitNone("tree")
}

func TestShimInAStoppedContainerMeansUnknown(t *testing.T) {
	r := shimSandbox(t)
	shimInterrupt(r, func() { r.docker.Must(t, "POST", "/containers/"+r.id+"/stop", "", nil) })
	shimRefusesWhileDown(r)
	_, err := r.Start(t.Context(), r.name)
	require.NoError(t, err)
	r.works("true", nil)
}

func TestShimUnderARestartedDaemonMeansUnknown(t *testing.T) {
	shimSlow(t)
	t.Parallel()
	for _, flags := range [][]string{nil, {realtest.LiveRestore}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			t.Parallel()
			daemon := realtest.Private(t, flags...)
			r := newShimRig(t, daemon.Engine).from("sandbox")
			shimInterrupt(r, func() { daemon.Restart(t) })
			_, err := r.Start(t.Context(), r.name)
			require.NoError(t, err)
			r.works("true", nil)
			r.awaitNone("tree")
		})
	}
}

func TestShimAtAFullPidsLimitRefusesCommandsAndCanStillKill(t *testing.T) {
	t.Parallel()
	r := newShimRig(t, realtest.Local(t)).from("cramped")
	ctx, cancel := context.WithCancel(t.Context())
	wait := r.begin(ctx, "crowd")

	other := r.kit.Client(r.kit.Token(shimGrant()), shimNode) // the same token would wait for pids to come free
	out, err := other.Exec(t.Context(), r.name, "here", nil)
	assert.ErrorContains(t, err, "out of processes")
	assert.Equal(t, primitives.Failed, out.Outcome)
	assert.True(t, out.RetrySafe)
	assert.Empty(t, out.Stderr)

	out, err = r.run("id", primitives.Args{"user": "1001"}) // this one needs a session of its own
	require.Error(t, err)
	assert.Equal(t, primitives.Failed, out.Outcome)
	assert.ErrorContains(t, err, "pids limit")

	out, err = r.run("tree.timed", nil) // it waits for no longer than its timeout
	assert.ErrorContains(t, err, "have their share of the pids limit")
	assert.Equal(t, []any{primitives.Failed, true}, []any{out.Outcome, out.RetrySafe})

	cancel()
	out, _ = wait()
	assert.Equal(t, primitives.Cancelled, out.Outcome)
	r.works("true", nil)
	r.works("id", primitives.Args{"user": "1001"})
}

func TestShimKilledInTheMiddleOfABatchChangesNothing(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	const files = 4000
	writeAll := func(content string) (primitives.FileResult, error) {
		batch := make([]primitives.Change, files)
		for i := range batch {
			batch[i] = primitives.Write(fmt.Sprint("d/", i), []byte(content))
		}
		return r.ChangeFiles(t.Context(), r.name, "work", batch)
	}
	// The kill races with the batch, so try until it has come between the first file and the last.
	for attempt := 0; ; attempt++ {
		require.Less(t, attempt, 20, "the batch always finished first")
		_, err := writeAll("old")
		require.NoError(t, err)
		r.meddle("echo", "--then", "await", "/work/d/0", "new", "--then", "signal", "KILL", shimMounted)
		res, err := writeAll("new")
		if r.awaitNone("await"); r.holds(fmt.Sprint("d/", files-1)) == "old" {
			require.Error(t, err)
			require.Equal(t, primitives.Unknown, res.Outcome)
			require.Equal(t, "new", r.holds("d/0"))
			break
		}
	}

	found, err := r.Grep(t.Context(), r.name, "work", ".", primitives.Search{Pattern: "old"}, primitives.Limit(files))
	require.NoError(t, err)
	assert.Len(t, found.Items, files)
	assert.Equal(t, "old", r.holds("d/0"))
	assert.Contains(t, r.holds(".capdock~journal"), "no such file")
}
