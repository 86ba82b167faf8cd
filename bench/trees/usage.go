package trees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/bench/site"
)

// A cost is CPU time. That of the machine includes the daemon's, the shim's and the kernel's writing to disk.
type cost struct{ machine, command time.Duration }

func (c cost) String() string {
	return fmt.Sprintf("%.2f s, %.2f s", c.machine.Seconds(), c.command.Seconds())
}

func medianCost(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.machine, b.machine) })
	return costs[len(costs)/2]
}

func costOf(cmd *exec.Cmd) (cost, error) {
	before, err := machineTime()
	if err != nil {
		return cost{}, err
	}
	if printed, err := cmd.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("%s: %w: %.1000s", cmd, err, printed)
	}
	after, err := machineTime()
	return cost{after - before, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, err
}

// machineTime needs Linux.
func machineTime() (time.Duration, error) {
	const tick = 10 * time.Millisecond
	text, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	var user, nice, system, idle, wait, hard, soft int64
	_, err = fmt.Sscanf(string(text), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &wait, &hard, &soft)
	return time.Duration(user+nice+system+hard+soft) * tick, err
}

// peaks runs the command, and returns the most memory that it and its shim have held, in bytes. A process's
// count ends with it, so both are watched while they run.
func (r *rig) peaks(ctx context.Context, cmd *exec.Cmd) (command, shim int64, err error) {
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for shimPID := 0; ; {
		select {
		case err := <-ended:
			if err == nil && min(command, shim) == 0 {
				err = errors.New("the memory of the command or of its shim could not be read")
			}
			return command, shim, err
		case <-time.After(2 * time.Millisecond):
		}
		if shimPID == 0 {
			shimPID = r.findShim(ctx)
		}
		// Each fails before its process is known, and after it has ended.
		ours, _ := site.PeakResident(cmd.Process.Pid)
		theirs, _ := site.PeakResident(shimPID)
		command, shim = max(command, ours), max(shim, theirs)
	}
}

// findShim returns 0 until the shim runs.
func (r *rig) findShim(ctx context.Context) int {
	var top struct {
		Titles    []string
		Processes [][]string
	}
	if r.Docker.Call(ctx, "GET", "/containers/"+r.id+"/top", "", &top) == nil {
		for _, process := range top.Processes {
			if argv := process[len(process)-1]; strings.HasPrefix(argv, "/.capdock") && !strings.Contains(argv, " ") {
				pid, _ := strconv.Atoi(process[slices.Index(top.Titles, "PID")])
				return pid
			}
		}
	}
	return 0
}
