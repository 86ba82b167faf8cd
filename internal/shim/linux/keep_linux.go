package linux

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A stayer is what a command has left running. Its reaper stays with it, and outlives the shim.
type stayer struct {
	reaper *reaper
	ended  chan struct{}
	swept  bool // once ended is closed: none of its processes is left
}

// stayers holds them by number, until they end.
type stayers struct {
	last atomic.Int64
	byID sync.Map
}

// leaveRunning hands a command's output over to its reaper, and returns a number for [processes.drop].
func (ps *processes) leaveRunning(r *reaper, p *server.Process) int64 {
	_ = r.Send(wire.Go, nil)
	leave := ps.room.stay(p)
	id, s := ps.stayers.last.Add(1), &stayer{reaper: r, ended: make(chan struct{})}
	ps.stayers.byID.Store(id, s)
	go func() {
		defer leave()
		_, _ = io.Copy(io.Discard, r.socket) // until the reaper ends, if that is before the shim does
		ps.bury(r)
		if s.swept = ps.sweep(); s.swept {
			ps.stayers.byID.Delete(id)
		}
		close(s.ended)
	}()
	return id
}

// drop kills what a command left running, unless that has ended by itself.
func (ps *processes) drop(id int64) error {
	found, _ := ps.stayers.byID.Load(id)
	s, ok := found.(*stayer)
	if !ok {
		return nil
	}
	_ = s.reaper.Send(wire.Drop, nil) // if it is gone, ended is about to close
	select {
	case <-s.ended:
	case <-time.After(reaperWait):
		_ = s.reaper.socket.Close()
		<-s.ended
	}
	if !s.swept {
		return errSurvivors
	}
	return nil
}

// discardOutput runs in the reaper. It keeps a tree's output flowing for as long as the tree lives, or until the
// shim says Drop.
func (j *job) discardOutput(control *wire.Framer) {
	watch := []unix.PollFd{{Fd: controlFD, Events: unix.POLLIN}}
	for _, fd := range j.fds[commandFDs:] {
		watch = append(watch, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	shim, pipes, buf := &watch[0], watch[1:], make([]byte, 64<<10)
	// Without a subreaper, an open pipe is the only sign that an orphan may still write.
	isOpen := func(pipe unix.PollFd) bool { return pipe.Fd >= 0 }
	for !j.reap() || !j.adopts && (slices.ContainsFunc(pipes, isOpen) || j.KeepAfter != nil && shim.Fd >= 0 && !j.gone()) {
		_, _ = unix.Poll(watch, int(reapEvery.Milliseconds()))
		if shim.Revents != 0 {
			switch tag, _, err := control.Receive(); {
			case err != nil:
				shim.Fd = -1
			case tag == wire.Drop:
				until(killWait, nap, j.kill) // the shim sweeps up after us, and so finds any survivor
				return
			}
		}
		for i := range pipes {
			if pipes[i].Revents == 0 {
				continue
			}
			if n, _ := unix.Read(int(pipes[i].Fd), buf); n == 0 {
				pipes[i].Fd = -1
			}
		}
	}
}
