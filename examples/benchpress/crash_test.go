//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	removeUnrecorded  checkpoint = 6
	dropUnrecorded    checkpoint = 10
	releaseIntended   checkpoint = 13
	releaseUnrecorded checkpoint = 14
	checkpointCount              = 16

	// latency makes each request and command last long enough to be killed in.
	latency = 4 * time.Millisecond
)

// A mishap comes between the crash and the second run.
type mishap string

const (
	nothing      mishap = "nothing"
	failedRemove mishap = "a failed remove"
	successor    mishap = "a new container of the name"
)

var mishaps = []mishap{nothing, failedRemove, successor}

type trial struct {
	kill moment
	then mishap
}

func trials() (all []trial) {
	if testing.Short() {
		return []trial{{moment{At: 4}, failedRemove}, {moment{At: removeUnrecorded}, successor}, {moment{At: releaseUnrecorded}, nothing}}
	}
	for at := range checkpoint(checkpointCount) {
		all = append(all, trial{moment{At: at}, nothing}, trial{moment{At: at}, successor})
		if at < removeUnrecorded {
			all = append(all, trial{moment{At: at}, failedRemove})
		}
	}
	random := rand.New(rand.NewPCG(5, 4))
	for range 50 {
		kill := moment{checkpoint(random.IntN(checkpointCount - 1)), 1 + time.Duration(random.Int64N(int64(5*latency)))}
		all = append(all, trial{kill, mishaps[random.IntN(len(mishaps))]})
	}
	return all
}

// The process, its death and the database are real. The engine is in memory, which makes room for
// so many trials.
func TestATeardownSurvivesSIGKILL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		s := newService(t, db)
		var undecided atomic.Int32
		var running errgroup.Group
		running.SetLimit(8) // they mostly wait for a lease to run out
		for _, trial := range trials() {
			running.Go(func() error {
				t.Run(fmt.Sprintf("%v+%v then %s", trial.kill.At, trial.kill.After, trial.then), func(t *testing.T) {
					if trial.run(t, s) != nil {
						undecided.Add(1)
					}
				})
				return nil
			})
		}
		require.NoError(t, running.Wait())
		t.Logf("%d trials: %d left to a person, the rest torn down", len(trials()), undecided.Load())
	})
}

// run returns how the teardown ended, which is nil or ErrUndecided.
func (trial trial) run(t *testing.T, s *service) error {
	b := newBench("node-a", "bench:1")
	route := "/routes/" + b.routeFile()
	engine := primitivestest.NewEngine(t, primitivestest.EngineConfig{
		Containers: []primitivestest.Container{
			{Name: databaseServer}, {Name: "benchpress-cache"}, {Name: gateway, Files: map[string]string{route: "{}"}},
		},
	})
	node := Node{Name: b.Node, Docker: primitives.Node{Host: serve(t, engine)}, RootPassword: "root-password"}
	w := s.worker(t, node)
	s.create(t, w, &b, true)
	id := b.ID
	exists := func(id string) bool { _, ok := engine.Container(id); return ok }

	var drops, releases atomic.Int32
	engine.BeforeEach(func(primitivestest.Request) { time.Sleep(latency) })
	engine.Handle([]string{"mariadb"}, slowly(func(p primitivestest.Process) {
		if sql, _ := io.ReadAll(p.Stdin); strings.Contains(string(sql), "DROP DATABASE IF EXISTS `"+b.Database+"`") {
			assert.False(t, exists(id), "the data was dropped under the container")
			drops.Add(1)
		}
	}))
	engine.Handle([]string{"release-peer"}, slowly(func(primitivestest.Process) { releases.Add(1) }))

	s.crash(t, node, b, trial.kill)

	again := func() error {
		token, err := s.issuer.Teardown(b)
		require.NoError(t, err)
		return w.Teardown(t.Context(), token, b)
	}
	next := b
	switch {
	case trial.then == successor:
		require.NoError(t, errorOf(client(t, w, s.operator, b).Remove(t.Context(), id, primitives.Force())))
		s.create(t, w, &next, true)
	case trial.then == failedRemove && exists(id):
		engine.Fail(primitivestest.OpRemove, http.StatusInternalServerError, "device or resource busy")
		// A remove that the child had sent may land all the same.
		if err := again(); exists(id) {
			require.ErrorContains(t, err, "busy")
			require.Zero(t, drops.Load())
		}
	}
	err := again()
	if err != nil && trial.kill.After > 0 && trial.then == failedRemove && !errors.Is(err, ErrUndecided) {
		err = again() // that remove spared the failure for this run
	}

	assert.False(t, exists(id))
	assert.Positive(t, drops.Load())
	assert.ErrorIs(t, errorOf(engine.Files(gateway).ReadFile(route)), fs.ErrNotExist)
	if trial.then == successor {
		c, _ := engine.Container(next.ID)
		assert.EqualValues(t, "running", c.State)
		assert.Contains(t, engine.Volumes(), b.Name+"-sites")
	} else {
		assert.Empty(t, engine.Volumes())
	}
	if trial.kill.After == 0 {
		assert.Equal(t, trial.kill.At == releaseIntended || trial.kill.At == releaseUnrecorded, err != nil, "ended with: %v", err)
	}
	if err == nil {
		assert.NoError(t, again())
		assert.EqualValues(t, 1, releases.Load())
		return nil
	}
	require.ErrorIs(t, err, ErrUndecided)
	assert.ErrorIs(t, again(), ErrUndecided)
	assert.LessOrEqual(t, releases.Load(), int32(1))
	unknown, failure := client(t, w, s.issuer.Teardown, b).Operations(t.Context(), primitives.OperationFilter{Outcome: primitives.Unknown})
	require.NoError(t, failure)
	require.Len(t, unknown, 1)
	assert.Equal(t, "release-"+id, unknown[0].ID)
	return err
}

// slowly plays a command that can be killed before or after it has its effect.
func slowly(effect func(primitivestest.Process)) primitivestest.Script {
	return func(ctx context.Context, p primitivestest.Process) int {
		if time.Sleep(latency); ctx.Err() != nil {
			return 1
		}
		effect(p)
		time.Sleep(latency)
		return 0
	}
}

// serve lets another process reach an engine in memory, and returns its address.
func serve(t *testing.T, engine *primitivestest.Engine) string {
	dir, err := os.MkdirTemp("", "engine") //nolint:usetesting // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(listener.Close(), os.RemoveAll(dir))) })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the child is killed in mid-sentence
		to.Close()
	}
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			inner, err := engine.Dial(t.Context(), "", "")
			if err != nil {
				outer.Close()
				continue
			}
			go relay(inner, outer)
			go relay(outer, inner)
		}
	}()
	return "unix://" + listener.Addr().String()
}

func TestATeardownSurvivesSIGKILLOnARealEngine(t *testing.T) {
	if testing.Short() {
		t.Skip("each trial starts a container and waits out a lease")
	}
	t.Parallel()
	n := newRealNode(t, "node-a")
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		s := newService(t, db)
		w := s.worker(t, n.node)
		for _, at := range []checkpoint{removeUnrecorded, dropUnrecorded, releaseUnrecorded} {
			b := newBench("node-a", n.machine.Image)
			s.create(t, w, &b, true)
			_, err := client(t, w, s.issuer.Deploy, b).Exec(t.Context(), databaseServer, "db.create-user",
				primitives.Args{"db": b.Database}, secret("PASSWORD", NewPasswords().Database))
			require.NoError(t, err)
			s.crash(t, n.node, b, moment{At: at})
			require.Equal(t, at == removeUnrecorded, n.hasDatabase(t, b), at)
			next := b
			s.create(t, w, &next, false)

			token, err := s.issuer.Teardown(b)
			require.NoError(t, err)
			if err = w.Teardown(t.Context(), token, b); at == releaseUnrecorded {
				assert.ErrorIs(t, err, ErrUndecided)
			} else {
				assert.NoError(t, err, at)
			}
			assert.Equal(t, []string{realengine.Gone, "created"}, []string{n.State(t, b.ID), n.State(t, next.ID)}, at)
			assert.False(t, n.hasDatabase(t, b), at)
			assert.Equal(t, 1, strings.Count(n.text(t, gateway, "/etc/wireguard/free"), fmt.Sprintln(b.Owner.Address)), at)
		}
	})
}
