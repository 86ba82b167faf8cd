package program

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// tree plays one role in a tree of six processes: the root, a plain child, one that ignores
// signals, one in its own group, one in its own session, and the orphan of a double fork. Killing
// the root's group leaves the last three.
func (p Process) tree(ctx context.Context, role string) error {
	switch role {
	case "root":
		for child, attr := range map[string]*syscall.SysProcAttr{
			"plain": nil, "deaf": nil, "group": {Setpgid: true}, "session": {Setsid: true}, "fork": {Setsid: true},
		} {
			if err := spawn(child, attr); err != nil {
				return err
			}
		}
	case "deaf":
		signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	case "fork":
		if err := spawn("orphan", nil); err != nil {
			return err
		}
		return p.println("ready")
	}
	return p.stay(ctx)
}

// spawn returns once the child is set up, and reaps it if it is the middle of the double fork.
func spawn(role string, attr *syscall.SysProcAttr) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "tree", role)
	cmd.SysProcAttr = attr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil || role != "fork" {
		return err
	}
	return cmd.Wait()
}
