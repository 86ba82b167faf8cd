package linux

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// controlFD is the reaper's socket to the shim.
	controlFD = 3
	// reapEvery is how long an orphan that has exited may go on counting against the pids limit.
	reapEvery = 100 * time.Millisecond
	// pollEvery stands in for a pidfd on kernels that have none.
	pollEvery = 2 * time.Millisecond
	// defaultPath is Docker's.
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// The descriptors that come with a job: the command's three, then the read ends of its output.
const (
	commandFDs = 3
	jobFDs     = commandFDs + 2
)

// Reap is the main function of a reaper. It says Ready, then runs one command at a time, and answers
// each with Done, Refused or Doubt. Anything on its socket while a command runs, or the socket's
// end, stops the command.
//
// It has one goroutine and no timers or signal handlers, so it never needs another thread. Its own
// standard streams lead nowhere, so if it does crash, no command's output shows it.
func Reap() error {
	if err := prepare(reaperThreads); err != nil {
		return err
	}
	adopts, memory := becomeSubreaper(), newMemoryWatch()
	unix.CloseOnExec(controlFD)
	control := wire.NewFramer(os.NewFile(controlFD, "control"), wire.MaxRequest)
	err := control.Send(wire.Ready, nil)
	for err == nil {
		var j *job
		if j, err = receiveJob(control); err != nil {
			break
		}
		j.adopts, j.memory = adopts, memory
		exit, failure := j.run()
		switch {
		case errors.Is(failure, wire.ErrDoubt):
			return control.Send(wire.Doubt, nil)
		case failure != nil:
			err = control.Send(wire.Refused, wire.At("", failure))
		default:
			err = control.Send(wire.Done, &exit)
		}
		if j.Detach || exit.Kept.Count > 0 {
			_, _, _ = control.Receive() // wait until the shim has stopped reading the output, or is gone
			j.discardOutput(control)
			break
		}
		closeAll(j.fds[commandFDs:])
	}
	return err
}

type job struct {
	wire.Command
	fds    []int
	pid    int
	exited bool
	status unix.WaitStatus
	memory *memoryWatch

	adopts bool           // the reaper is a subreaper
	seen   map[int]string // if it is not: the start time of each process that was found, by pid
}

func receiveJob(control *wire.Framer) (*job, error) {
	const fdSize = 4
	rights := make([]byte, unix.CmsgSpace(jobFDs*fdSize))
	n, err := retry(func() (int, error) {
		_, n, _, _, err := unix.Recvmsg(controlFD, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		return n, err
	})
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) != 1 {
		return nil, wire.ErrProtocol
	}
	j := new(job)
	if j.fds, err = unix.ParseUnixRights(&messages[0]); err != nil || len(j.fds) != jobFDs {
		return nil, wire.ErrProtocol
	}
	_, payload, err := control.Receive()
	if err != nil {
		return nil, err
	}
	return j, wire.Decode(payload, &j.Command)
}

func (j *job) run() (wire.Exit, error) {
	j.memory.reset()
	pidfd, err := j.start()
	closeAll(j.fds[:commandFDs])
	if err != nil {
		return wire.Exit{}, err
	}
	defer closeAll([]int{pidfd})

	end := j.await(pidfd)
	if end == wire.Cancelled {
		for _, p := range j.processes() {
			p.signal(unix.SIGTERM, unix.SIGCONT)
		}
		until(j.Grace, nap, j.gone)
	}
	var left wire.Leftovers
	if end == wire.Exited && !j.Detach && !j.gone() {
		left = j.leftovers()
	}
	keeps := left.Count > 0 && j.status.Exited() && slices.Contains(j.KeepAfter, j.status.ExitStatus())
	if (end == wire.Cancelled || !j.Detach) && !keeps && !j.gone() && !until(killWait, nap, j.kill) {
		return wire.Exit{}, wire.ErrDoubt
	}

	exit := j.exit(end)
	if keeps {
		exit.Kept = left
	} else {
		exit.Killed = left
	}
	if end == wire.Exited {
		j.memory.explain(&exit)
	}
	return exit, nil
}

func (j *job) exit(end wire.End) wire.Exit {
	exit := wire.Exit{End: end, Code: -1}
	switch {
	case !j.exited:
	case j.status.Signaled():
		if exit.Signal = int(j.status.Signal()); end == wire.Exited {
			exit.End = wire.Signaled
		}
	default:
		exit.Code = j.status.ExitStatus()
	}
	return exit
}

func (j *job) start() (pidfd int, err error) {
	// Exec's error would not tell a missing directory from a missing program.
	if j.Dir != "" {
		if err := unix.Access(j.Dir+"/.", unix.X_OK); err != nil {
			return -1, wire.Refuse(wire.CannotStart, j.Dir, "as the working directory: %v", err)
		}
	}
	program, err := lookPath(j.Argv[0], j.Env)
	if err != nil {
		return -1, err
	}
	pidfd = -1
	j.pid, err = syscall.ForkExec(program, j.Argv, &syscall.ProcAttr{
		Dir: j.Dir, Env: j.Env,
		Files: []uintptr{uintptr(j.fds[0]), uintptr(j.fds[1]), uintptr(j.fds[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return -1, startFailure(program, err)
	}
	if fd, err := unix.PidfdOpen(j.pid, 0); err == nil {
		pidfd = fd
	}
	return pidfd, nil
}

// lookPath passes over relative entries of PATH, which would let the working directory supply the
// program.
func lookPath(program string, env []string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	search := defaultPath
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		candidate := filepath.Join(dir, program)
		if !filepath.IsAbs(candidate) || unix.Access(candidate, unix.X_OK) != nil {
			continue
		}
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
			return candidate, nil
		}
	}
	return "", wire.Refuse(wire.CannotStart, program, "no such program in the container's PATH")
}

// await returns when the first process has exited, the shim says stop, or it is time to detach.
func (j *job) await(pidfd int) wire.End {
	every := reapEvery
	if pidfd < 0 {
		every = pollEvery
	}
	start := time.Now()
	for {
		watch := []unix.PollFd{{Fd: controlFD, Events: unix.POLLIN}, {Fd: int32(pidfd), Events: unix.POLLIN}}
		_, _ = unix.Poll(watch, int(every.Milliseconds())) // after an interruption the loop just goes round again
		j.reap()
		j.memory.look()
		switch {
		case j.exited:
			return wire.Exited
		case watch[0].Revents != 0:
			return wire.Cancelled
		case j.Detach && j.DetachAfter > 0 && time.Since(start) >= j.DetachAfter:
			return wire.Detached
		}
	}
}

// reap collects the dead, and reports whether the kernel says that no child is left.
func (j *job) reap() (none bool) {
	for {
		var status unix.WaitStatus
		pid, err := retry(func() (int, error) { return unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil) })
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
		if pid == j.pid && !j.exited {
			j.exited, j.status = true, status
		}
	}
}

func (j *job) kill() (none bool) {
	kill(j.processes())
	return j.gone()
}

// nap sleeps without a runtime timer, which would want a thread to watch it.
func nap(d time.Duration) {
	duration := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&duration, nil)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
