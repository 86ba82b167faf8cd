package linux

import (
	"bytes"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/wire"
)

// memoryFiles are where a container sees its own count of kills for memory, under cgroup v2 and v1.
var memoryFiles = []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}

// A memoryWatch follows that count. Where a runtime hides it, it sees no kill.
type memoryWatch struct {
	fd    int
	kills int
	rose  time.Time // when the count was last seen to rise during the current command
}

func newMemoryWatch() *memoryWatch {
	for _, file := range memoryFiles {
		if fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return &memoryWatch{fd: fd}
		}
	}
	return &memoryWatch{fd: -1}
}

// reset forgets the kills so far.
func (w *memoryWatch) reset() {
	w.kills, w.rose = w.count(), time.Time{}
}

func (w *memoryWatch) look() {
	if kills := w.count(); w.kills >= 0 && kills > w.kills {
		w.kills, w.rose = kills, time.Now()
	}
}

// count is -1 if it cannot be read.
func (w *memoryWatch) count() int {
	var buf [512]byte
	n, err := unix.Pread(w.fd, buf[:], 0)
	if err != nil {
		return -1
	}
	_, rest, _ := bytes.Cut(buf[:n], []byte("\noom_kill "))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	kills, err := strconv.Atoi(string(number))
	if err != nil {
		return -1
	}
	return kills
}

// explain notes what is known of a command that has just ended by itself. The kernel counts a kill before its
// victim dies, and does not say who that was.
func (w *memoryWatch) explain(exit *wire.Exit) {
	exit.Starved = !w.rose.IsZero()
	killed := exit.Signal == int(unix.SIGKILL) || exit.Code == wire.KilledCode
	exit.OOMKilled = exit.Starved && killed && time.Since(w.rose) < wire.OOMLag
}
