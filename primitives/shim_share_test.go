package primitives_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// crowdIn makes n calls at once, each with its own child of one token. It returns how many had
// printed something when no more did, and leaves them running until the test ends.
func crowdIn(t *testing.T, kit *primitivestest.Kit, n int, call func(context.Context, *primitives.Client, int, primitives.Option)) int {
	ctx, cancel := context.WithCancel(context.Background())
	var calls sync.WaitGroup
	t.Cleanup(func() { cancel(); calls.Wait() })
	var started atomic.Int64
	family := kit.Token(shimGrant())
	for i := range n {
		client := kit.Client(kit.Attenuate(family, capability.Spec{Subject: fmt.Sprint("child-", i), TTL: 30 * time.Minute}), shimNode)
		calls.Go(func() { call(ctx, client, i, onOutput(func() { started.Add(1) })) })
	}
	require.Eventually(t, func() bool { return started.Load() > 0 }, shimPatience, tick)
	for last := int64(0); started.Load() != last; time.Sleep(2 * time.Second) {
		last = started.Load()
	}
	return int(started.Load())
}

func TestOneTokenCannotTakeEveryPlaceInAContainer(t *testing.T) {
	slow(t)
	kit := shimInMemory(t)
	kit.Node(shimNode).Handle([]string{"fetch"}, func(ctx context.Context, p primitivestest.Process) int {
		for range 3 { // each stays open, as a tunnel does
			conn, err := p.DialProxy(ctx)
			if err != nil {
				return 1
			}
			defer conn.Close()
			_, _ = fmt.Fprintln(p.Stdout, "connected")
		}
		<-ctx.Done()
		return 0
	})
	crowdIn(t, kit, 300, func(ctx context.Context, client *primitives.Client, _ int, spoke primitives.Option) {
		_, _ = client.Exec(ctx, shimBox, "fetch", nil, spoke)
	})
	assert.Len(t, kit.Node(shimNode).Changes(), 128, "commands that the one token runs")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	other := shimClient(kit, capability.Spec{})
	_, err := other.ReadFile(ctx, shimBox, "work", ".env")
	require.NoError(t, err)
	res, _ := other.Exec(ctx, shimBox, "fetch", nil, onOutput(cancel))
	assert.Contains(t, res.Lines(), "connected")
}

func TestOneTokenCannotTakeEveryPidOfAContainer(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	running := crowdIn(t, r.kit, 60, func(ctx context.Context, client *primitives.Client, _ int, spoke primitives.Option) {
		_, _ = client.Exec(ctx, r.name, "idle", nil, spoke)
	})
	t.Logf("%d commands run", running)
	assert.Greater(t, running, 16)
	r.works("true", nil)
	r.works("id", primitives.Args{"user": "1001"}) // this one needs a shim of its own

	var lean int
	for _, process := range regexp.MustCompile(`(\d+) capdock-shim --reaper`).FindAllStringSubmatch(r.probe("ps"), 8) {
		lean += strings.Count(r.probe("read", "/proc/"+process[1]+"/status"), "Threads:\t3\n")
	}
	t.Logf("%d of 8 supervisors have three threads", lean)
	assert.GreaterOrEqual(t, lean, 6, "the runtime adds a fourth only now and then")
}

func TestOneTokensUsersCannotTakeEveryPidOfAContainer(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	for user := range 30 {
		r.works("idle.as", primitives.Args{"user": 2000 + user, "for": "0s"})
	}
	crowdIn(t, r.kit, 30, func(ctx context.Context, client *primitives.Client, i int, spoke primitives.Option) {
		_, _ = client.Exec(ctx, r.name, "idle.as", primitives.Args{"user": 3000 + i, "for": "1h"}, spoke)
	})
	r.works("true", nil)
}

func TestOneTokensDetachedCommandsCannotTakeEveryPidOfAContainer(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	hog := r.kit.Client(r.kit.Token(shimGrant()), shimNode)
	var err error
	for err == nil {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		_, err = hog.Exec(ctx, r.name, "servers", nil)
		cancel()
	}
	r.works("id", primitives.Args{"user": "1001"})
	assert.Greater(t, r.count("stubborn"), 10)
}

func TestResultSaysWhatACommandLeftRunning(t *testing.T) {
	t.Parallel()
	r := newShimRig(t, realtest.Local(t)).from("sandbox")
	const killed = `"killed":{"count":2,"programs":["probe"]}`
	for _, command := range []string{"leave", "leave", "leave.checked"} { // the second is a replay
		res, err := r.Exec(t.Context(), r.name, command, nil, primitives.OperationID(command))
		require.NoError(t, err)
		assert.Contains(t, spelled(res), killed, command)
		assert.Zero(t, r.count("stubborn"))
	}
	res, err := r.run("true", nil)
	require.NoError(t, err)
	assert.False(t, strings.Contains(spelled(res), `"killed"`))
}
