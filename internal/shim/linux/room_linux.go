package linux

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// keptFraction of the pids limit is left for holders who run nothing yet.
	keptFraction = 8
	// startingPids is set aside for a command until the kernel's count can be expected to include it: its
	// reaper, and a small program with a few threads.
	startingPids = 8
	// settleTime is how long a program takes to start its threads.
	settleTime = 300 * time.Millisecond
	// recountEvery is how often a waiting command looks again, since processes also end without the shim hearing of it.
	recountEvery = 100 * time.Millisecond
)

// pidsGroups are where a container sees its own limit, under cgroup v2 and v1.
var pidsGroups = []string{"/sys/fs/cgroup", "/sys/fs/cgroup/pids"}

// A room shares out the container's pids. It goes by the kernel's count, since only that knows what
// the commands really use.
type room struct {
	mu      sync.Mutex
	running map[int64]int                 // by holder
	began   map[*server.Process]time.Time // zero until it has a reaper
	left    chan struct{}                 // wakes one command that waits
}

func newRoom() *room {
	return &room{running: map[int64]int{}, began: map[*server.Process]time.Time{}, left: make(chan struct{})}
}

// admit waits until p may start. A holder's first command always may.
func (r *room) admit(ctx context.Context, p *server.Process) (leave func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	for !r.enter(p) {
		select {
		case <-r.left:
		case <-time.After(recountEvery):
		case <-ctx.Done():
			return nil, wire.Refuse(wire.NoResources, "", "this token's commands have their share of the pids limit; wait for one to end, or raise the limit")
		}
	}
	return func() { r.leave(p) }, nil
}

func (r *room) enter(p *server.Process) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if running := r.running[p.Holder]; running > 0 && !r.hasSpare(running) {
		return false
	}
	r.running[p.Holder]++
	r.began[p] = time.Time{}
	return true
}

// hasSpare asks for more free pids the more commands a holder runs, so that one who runs fewer can
// still start some.
func (r *room) hasSpare(running int) bool {
	used, limit, limited := countPids()
	for _, began := range r.began {
		if began.IsZero() || time.Since(began) < settleTime {
			used += startingPids
		}
	}
	return !limited || limit-used > limit/keptFraction+running
}

func (r *room) begin(p *server.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.began[p] = time.Now()
}

// stay counts what a detached command has left running against its holder, until leave is called.
func (r *room) stay(p *server.Process) (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tree := &server.Process{Command: wire.Command{Holder: p.Holder}}
	r.running[p.Holder]++
	r.began[tree] = time.Now()
	return func() { r.leave(tree) }
}

func (r *room) leave(p *server.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.began, p)
	if r.running[p.Holder]--; r.running[p.Holder] == 0 {
		delete(r.running, p.Holder)
	}
	select {
	case r.left <- struct{}{}:
	default:
	}
}

func countPids() (used, limit int, limited bool) {
	for _, group := range pidsGroups {
		if limit, limited = readNumber(group + "/pids.max"); limited { // with no limit it says "max"
			used, limited = readNumber(group + "/pids.current")
			return used, limit, limited
		}
	}
	return 0, 0, false
}

func readNumber(file string) (int, bool) {
	text, err := os.ReadFile(file)
	if err != nil {
		return 0, false
	}
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return n, err == nil
}
