package linux

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/server"
)

// ReaperArg is the argument with which the shim runs its own program as a reaper.
const ReaperArg = "--reaper"

// The threads that may be in system calls at once. The shim has its file calls, and its pipes. A
// reaper has one goroutine, and so with the runtime's own two it costs three pids.
const (
	shimThreads   = fileThreads + 3
	reaperThreads = 1
)

// Serve answers the library on standard input and output, until it goes away.
func Serve() error {
	// One running thread can fill Docker's pipes, and each thread counts against the pids limit.
	runtime.GOMAXPROCS(1)
	if err := prepare(shimThreads); err != nil {
		return err
	}
	adopts := becomeSubreaper()
	for fd := range 2 {
		if err := unix.SetNonblock(fd, true); err != nil { // so that Close interrupts Read and Write
			return fmt.Errorf("standard input and output must be open: %w", err)
		}
	}
	widen(unix.Stdout)
	// Docker passes on no other descriptors, so it does not matter that old kernels lack this.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	processes := newProcesses(adopts)
	processes.warm()
	defer processes.retire(func(*reaper) bool { return true })
	return server.Serve(stdio{os.NewFile(0, "stdin"), os.NewFile(1, "stdout")}, server.System{
		Processes: processes,
		FS:        newFS(),
		Admit:     processes.room.admit,
		Drop:      processes.drop,
		Idle:      debug.FreeOSMemory,
	})
}

func prepare(threads int) error {
	// This keeps other processes of the same user out of our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("PR_SET_DUMPABLE: %w", err)
	}
	return reserveThreads(threads)
}

// becomeSubreaper reports whether this process will adopt the orphans among its descendants.
func becomeSubreaper() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// reserveThreads makes the runtime start its threads now, by blocking n of them at once. Go crashes
// when it cannot start one, as it could not once a command had used up the pids limit.
func reserveThreads(n int) error {
	var gate [2]int
	if err := unix.Pipe2(gate[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(gate[0])
	var started, done sync.WaitGroup
	started.Add(n)
	for range n {
		done.Go(func() {
			started.Done()
			_, _ = retry(func() (int, error) { return unix.Read(gate[0], make([]byte, 1)) })
		})
	}
	started.Wait()
	err := unix.Close(gate[1])
	done.Wait()
	return err
}

type stdio struct{ in, out *os.File }

func (s stdio) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s stdio) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s stdio) Close() error {
	_ = s.in.Close()
	return s.out.Close()
}
