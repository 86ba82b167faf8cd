package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

// reaperWait is how long past the grace period a reaper has to answer, before the shim takes over.
const reaperWait = killWait + time.Second

func (ps *processes) Listen() (net.Listener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

func (ps *processes) Run(ctx context.Context, p *server.Process) (wire.Exit, error) {
	pipes, err := newPipes(p.Input != nil)
	if err != nil {
		return wire.Exit{}, refusal(err)
	}
	defer pipes.close()
	r, err := ps.take(ctx)
	if err != nil {
		return wire.Exit{}, err
	}
	if ctx.Err() != nil {
		ps.giveBack(r)
		return wire.Exit{}, wire.Abandoned
	}
	if err := pipes.handTo(r.socket); err != nil {
		ps.bury(r)
		return wire.Exit{}, startFailure("", err)
	}

	ps.room.begin(p)
	drain := pipes.pump(p)
	p.Dir = cmp.Or(p.Dir, ps.dir)
	exit, reusable, err := r.supervise(ctx, p.Command)
	switch {
	case errors.Is(err, errReaperLost) || errors.Is(err, errSurvivors):
		if ps.bury(r); !ps.sweep() {
			err = errSurvivors
		}
		drain()
	case p.Detach:
		drain()
		ps.leaveRunning(r, p)
	case exit.Kept.Count > 0:
		drain()
		exit.Stayer.ID = ps.leaveRunning(r, p)
	case reusable:
		ps.giveBack(r)
		drain()
	default:
		ps.bury(r)
		drain()
	}
	if !ps.adopts && (errors.Is(err, errReaperLost) || err == nil && exit.End == wire.Cancelled) {
		err = errNoSubreaper
	}
	return exit, err
}

var (
	errReaperLost = fmt.Errorf("%w: the command's supervisor was killed or stopped, so its exit status is lost; "+
		"all of its processes have been killed", wire.ErrDoubt)
	errSurvivors = fmt.Errorf("%w: some of the command's processes outlasted SIGKILL, and may still be running", wire.ErrDoubt)

	errNoSubreaper = fmt.Errorf("%w: the command was cut short, and some of its processes may still be running: "+
		"the container's runtime has no PR_SET_CHILD_SUBREAPER, without which the shim cannot find them all", wire.ErrDoubt)
)

// supervise gives the reaper its command, and waits for the answer.
func (r *reaper) supervise(ctx context.Context, cmd wire.Command) (exit wire.Exit, reusable bool, err error) {
	cmd.Env = mergeEnv(os.Environ(), cmd.Env)
	sent, stopped := make(chan struct{}), make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(stopped)
		_ = r.socket.SetDeadline(time.Now().Add(cmd.Grace + reaperWait))
		_ = unix.Kill(r.pid, unix.SIGCONT) // the command may have stopped its parent
		<-sent
		_ = r.Send(wire.Cancel, nil)
	})
	_ = r.Send(wire.Run, &cmd) // if the reaper is gone, Receive says so
	close(sent)
	tag, payload, err := r.Receive()
	if reusable = unwatch(); !reusable {
		<-stopped
		_ = r.socket.SetDeadline(time.Time{})
	}

	refused := new(wire.Refusal)
	switch {
	case err != nil:
	case tag == wire.Done && wire.Decode(payload, &exit) == nil:
		return exit, reusable, nil
	case tag == wire.Refused && wire.Decode(payload, refused) == nil:
		return exit, reusable, refused
	case tag == wire.Doubt:
		return exit, false, errSurvivors
	}
	return exit, false, errReaperLost
}

// mergeEnv keeps the last value of each name. Programs differ on which of two they would take.
func mergeEnv(base, added []string) (merged []string) {
	seen := map[string]bool{}
	for _, variable := range slices.Backward(slices.Concat(base, added)) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name] = true
			merged = append(merged, variable)
		}
	}
	slices.Reverse(merged)
	return merged
}
