package linux

import (
	"slices"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// execWait is how long a process that was just forked has to become its program. Until then it has
// its parent's name, and "server &" would be reported as the shell.
const execWait = 100 * time.Millisecond

// leftovers describes the live descendants of a reaper whose command has exited.
func leftovers() (left wire.Leftovers) {
	var alive []process
	until(execWait, nap, func() bool {
		alive, _ = descendants(nil) // if they cannot be listed, the wait for their end says so
		alive = slices.DeleteFunc(alive, func(p process) bool { return p.dead })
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
