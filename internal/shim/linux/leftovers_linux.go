package linux

import (
	"os"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// execWait is how long a process that was just forked has to become its program. Until then it has
// its parent's name, and "server &" would be reported as the shell.
const execWait = 100 * time.Millisecond

// processes lists the job's processes. If /proc cannot be read it lists none, and [job.gone] then
// does not confirm their end.
func (j *job) processes() []process {
	if j.adopts {
		found, _ := descendants(nil)
		return found
	}
	// An orphan goes to the container's init. It is still known by the session that the command
	// began, or from an earlier look. One that has left the session unseen is missed.
	self := os.Getpid()
	found, _ := trees(nil, func(p process) bool {
		return p.parent == self || p.session == j.pid || j.seen[p.pid] == p.started
	})
	j.seen = map[int]string{}
	for _, p := range found {
		j.seen[p.pid] = p.started
	}
	return slices.DeleteFunc(found, func(p process) bool { return p.dead }) // init may never reap them
}

// gone reports whether the job has no process left that can be found.
func (j *job) gone() bool { return j.reap() && (j.adopts || len(j.processes()) == 0) }

// leftovers describes the live processes of a command that has exited.
func (j *job) leftovers() (left wire.Leftovers) {
	var alive []process
	until(execWait, nap, func() bool {
		alive = slices.DeleteFunc(j.processes(), func(p process) bool { return p.dead })
		return !slices.ContainsFunc(alive, func(p process) bool { return p.forked })
	})
	for _, p := range alive {
		left.Programs = append(left.Programs, p.name[:min(len(p.name), wire.MaxProgramName)])
	}
	slices.Sort(left.Programs)
	left.Count, left.Programs = len(alive), slices.Compact(left.Programs)
	left.Programs = left.Programs[:min(len(left.Programs), wire.MaxPrograms)]
	return left
}
