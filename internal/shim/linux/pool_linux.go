package linux

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// Starting a reaper costs more than a small command does, and keeping one costs its threads. So
	// one idle reaper is kept through an agent's usual pause, and any others only through a burst.
	firstLinger = time.Minute
	otherLinger = time.Second
	// warmLinger is for the reaper that is started with the session, before any command asks for one.
	warmLinger = 100 * time.Millisecond
	// maxJobs retires a reaper before its garbage, which it never collects, amounts to much.
	maxJobs = 200
	// readyWait bounds the start of a reaper.
	readyWait = 3 * time.Second
)

// processes starts reapers and clears up after them.
type processes struct {
	// mu is held while a child is started or reaped, so that sweep never takes a reaper for a stray.
	mu      sync.Mutex
	reapers map[int]bool
	idle    []*reaper

	// starting has a place for each CPU. Without it, a crowd of short commands would each start a
	// reaper, and spend on that the time in which a few reapers could have run them all.
	starting chan struct{}
	// parked wakes one command that waits for a place, since a reaper has come free.
	parked chan struct{}

	room    *room
	stayers stayers

	// adopts says that the kernel has subreapers, so that no process of a command can get out of sight.
	adopts bool

	// dir is the container's working directory. A command enters it by name, since it may have been
	// removed and made again while the shim stood in it.
	dir string
}

func newProcesses(adopts bool) *processes {
	dir, _ := unix.Getwd() // if that fails, commands inherit the shim's directory
	return &processes{
		reapers: map[int]bool{}, starting: make(chan struct{}, runtime.NumCPU()), parked: make(chan struct{}),
		room: newRoom(), adopts: adopts, dir: dir,
	}
}

// A reaper is the shim's handle on one. Its pid is safe to signal until bury has returned.
type reaper struct {
	*wire.Framer
	pid    int
	socket *os.File
	ready  bool // it has sent Ready
	jobs   int
	linger *time.Timer
}

// warm starts a reaper while the library is still being greeted, since most sessions are opened for
// a command. If it cannot, that command will say why.
func (ps *processes) warm() {
	if r, err := ps.spawn(); err == nil {
		ps.park(r, warmLinger)
	}
}

// take returns a reaper that has no children.
func (ps *processes) take(ctx context.Context) (*reaper, error) {
	for {
		if r := ps.takeIdle(); r != nil {
			return r, nil
		}
		select {
		case ps.starting <- struct{}{}:
			return ps.takeNew()
		case <-ps.parked:
		case <-ctx.Done():
			return nil, wire.Abandoned
		}
	}
}

func (ps *processes) takeIdle() *reaper {
	for {
		ps.mu.Lock()
		if len(ps.idle) == 0 {
			ps.mu.Unlock()
			return nil
		}
		r := ps.idle[len(ps.idle)-1]
		ps.idle = ps.idle[:len(ps.idle)-1]
		r.linger.Stop()
		ps.mu.Unlock()
		if r.well() && r.awaitReady() {
			return r
		}
		ps.bury(r)
	}
}

func (ps *processes) takeNew() (*reaper, error) {
	defer func() { <-ps.starting }()
	r, err := ps.spawn()
	if err == nil && !r.awaitReady() {
		ps.bury(r)
		return nil, wire.Refuse(wire.NoResources, "", "the command's supervisor could not start; wait, or raise the pids limit")
	}
	return r, err
}

func (r *reaper) awaitReady() bool {
	if !r.ready {
		_ = r.socket.SetReadDeadline(time.Now().Add(readyWait))
		_, _, err := r.Receive()
		_ = r.socket.SetReadDeadline(time.Time{})
		r.ready = err == nil
	}
	return r.ready
}

// well reports whether the reaper has been neither killed nor stopped.
func (r *reaper) well() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, r.pid, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == nil && info.Signo == 0
}

// giveBack takes a reaper that has confirmed that it has no children.
func (ps *processes) giveBack(r *reaper) {
	if r.jobs++; r.jobs == maxJobs {
		ps.bury(r)
		return
	}
	ps.park(r, firstLinger)
}

// park keeps a reaper for the next command: for linger, if it is the only one.
func (ps *processes) park(r *reaper, linger time.Duration) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.idle) > 0 {
		linger = otherLinger
	}
	ps.idle = append(ps.idle, r)
	r.linger = time.AfterFunc(linger, func() { ps.retire(func(idle *reaper) bool { return idle == r }) })
	select {
	case ps.parked <- struct{}{}:
	default:
	}
}

// retire buries the chosen idle reapers.
func (ps *processes) retire(chosen func(*reaper) bool) {
	for {
		ps.mu.Lock()
		i := slices.IndexFunc(ps.idle, chosen)
		if i < 0 {
			ps.mu.Unlock()
			return
		}
		r := ps.idle[i]
		ps.idle = slices.Delete(ps.idle, i, i+1)
		ps.mu.Unlock()
		ps.bury(r)
	}
}

func (ps *processes) spawn() (*reaper, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, refusal(err)
	}
	r := &reaper{socket: pollable(pair[0])}
	r.Framer = wire.NewFramer(r.socket, wire.MaxChunk)

	const closed = ^uintptr(0) // the runtime opens /dev/null in its place
	ps.mu.Lock()
	r.pid, err = syscall.ForkExec("/proc/self/exe", []string{"capdock-shim", ReaperArg}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1", "GOGC=off", "GOMEMLIMIT=32MiB"},
		Files: []uintptr{closed, closed, closed, uintptr(pair[1])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		ps.reapers[r.pid] = true
	}
	ps.mu.Unlock()
	_ = unix.Close(pair[1])
	if err != nil {
		_ = r.socket.Close()
		return nil, startFailure("/proc/self/exe", err)
	}
	return r, nil
}

// bury kills and reaps a reaper. Any children that it had are then the shim's.
func (ps *processes) bury(r *reaper) {
	_ = unix.Kill(r.pid, unix.SIGKILL)
	_ = r.socket.Close()
	until(killWait, time.Sleep, func() bool {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		pid, _ := unix.Wait4(r.pid, nil, unix.WNOHANG, nil)
		if pid == r.pid {
			delete(ps.reapers, pid)
		}
		return pid == r.pid
	})
}

// sweep kills the trees of reapers that died, and reports whether they are gone. A stray child
// stays in the process table until it is reaped here, so an empty list cannot have missed a tree.
func (ps *processes) sweep() bool {
	return until(killWait, time.Sleep, func() bool {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		strays, err := descendants(ps.reapers)
		kill(strays)
		for _, p := range strays {
			_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG|unix.WALL, nil)
		}
		return err == nil && len(strays) == 0
	})
}
