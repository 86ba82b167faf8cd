package linux

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/server"
)

// widePipe is the size of a pipe that carries bulk data: the most that an ordinary user may ask.
const widePipe = 1 << 20

// pipes are a command's standard streams.
type pipes struct {
	theirs         []int // the descriptors of a job, until they are handed to a reaper
	stdin          *os.File
	stdout, stderr *os.File
}

// pollable wraps a descriptor so that waiting on it takes no thread.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	return os.NewFile(uintptr(fd), "pipe")
}

// withFD calls f unless the file is closed.
func withFD(file *os.File, f func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}

// widen enlarges a pipe. A failure costs only speed.
func widen(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, widePipe) }

func newPipes(input bool) (*pipes, error) {
	in, out, errs := []int{-1, -1}, []int{-1, -1}, []int{-1, -1}
	var err error
	if input {
		err = unix.Pipe2(in, unix.O_CLOEXEC)
	} else { // some programs take even an empty pipe for their input
		in[0], err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	for _, pipe := range [][]int{out, errs} {
		if err == nil {
			err = unix.Pipe2(pipe, unix.O_CLOEXEC)
		}
	}
	if err != nil {
		closeAll(in)
		closeAll(out)
		return nil, err
	}
	p := &pipes{theirs: []int{in[0], out[1], errs[1], out[0], errs[0]}, stdout: pollable(out[0]), stderr: pollable(errs[0])}
	if input {
		p.stdin = pollable(in[1])
	}
	return p, nil
}

func (p *pipes) handTo(socket *os.File) error {
	defer p.closeTheirs()
	err := os.ErrClosed
	withFD(socket, func(fd int) { err = unix.Sendmsg(fd, []byte{0}, unix.UnixRights(p.theirs...), nil, unix.MSG_NOSIGNAL) })
	return err
}

func (p *pipes) closeTheirs() {
	if p.theirs != nil {
		closeAll(p.theirs[:commandFDs])
		p.theirs = nil
	}
}

func (p *pipes) close() {
	p.closeTheirs()
	_ = p.stdin.Close() // a nil file only returns an error
	_ = p.stdout.Close()
	_ = p.stderr.Close()
}

// pump copies the streams. The function that it returns sends what has been written so far and
// then stops, so no process that still holds a pipe can delay the result.
func (p *pipes) pump(process *server.Process) (drain func()) {
	if p.stdin != nil {
		go func() {
			// On a failure the pipe stays open, so that cut input does not look whole.
			if _, err := io.Copy(p.stdin, process.Input); err == nil {
				_ = p.stdin.Close()
			}
		}()
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { _, _ = io.Copy(process.Stdout, &outlet{pipe: p.stdout}) })
	pumps.Go(func() { _, _ = io.Copy(process.Stderr, &outlet{pipe: p.stderr}) })
	return func() {
		_ = p.stdout.SetReadDeadline(time.Now())
		_ = p.stderr.SetReadDeadline(time.Now())
		pumps.Wait()
	}
}

// An outlet reads a pipe until its deadline passes, and then only what the pipe holds already.
type outlet struct {
	pipe     *os.File
	total    int
	draining bool
	left     int
}

func (o *outlet) Read(p []byte) (n int, err error) {
	if !o.draining {
		n, err = o.pipe.Read(p)
		if o.total < widePipe && o.total+n >= widePipe { // Linux limits a user's pipe memory, so only a busy pipe is widened
			withFD(o.pipe, widen)
		}
		o.total += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		o.draining = true
		withFD(o.pipe, func(fd int) { o.left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	}
	if o.left > 0 {
		withFD(o.pipe, func(fd int) { n, _ = unix.Read(fd, p[:min(len(p), o.left)]) })
	}
	if n <= 0 {
		return 0, io.EOF
	}
	o.left -= n
	return n, nil
}
