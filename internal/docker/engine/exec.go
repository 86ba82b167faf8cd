package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

const (
	// brokenAttachCode is what the daemon gives as the exit code of a process whose connection broke,
	// though it runs on. A process can exit with it too.
	brokenAttachCode = 126

	// exitEventLag is how long the event of an exit may follow the end of the output.
	exitEventLag = 2 * time.Second
)

// ErrNotStarted means that the program, directory or user does not exist in the container.
var ErrNotStarted = errors.New("the command could not be started")

var errMayBeRunning = fmt.Errorf("%w: the connection ended, and the command may still be running", ErrUncertain)

// An execExit is what the daemon says of a process that has ended.
type execExit struct {
	id        string
	code, pid int
	foreseen  bool // it was known beforehand that it could not start
}

// A Process is a command for Docker to run in a container.
type Process struct {
	Argv, Env []string
	User, Dir string
}

// An attachment is the standard input and output of a running process. Closing it unblocks both, and
// leaves the process running: Docker cannot kill one.
type attachment struct {
	io.Reader
	id   string
	conn client.HijackedResponse
}

func (a *attachment) Write(p []byte) (int, error) { return a.conn.Conn.Write(p) }

// Close disconnects from the process.
func (a *attachment) Close() error { return a.conn.Conn.Close() }

// attach starts a process. Its standard error goes to stderr while the attachment is read. Only an
// error that matches [ErrUncertain] can have started anything.
func (e *Engine) attach(ctx context.Context, c *Container, p Process, withStdin bool, stderr io.Writer) (*attachment, error) {
	created, err := ask(ctx, e, (*client.Client).ExecCreate, c.ID, client.ExecCreateOptions{
		Cmd: p.Argv, Env: c.environment(p), User: p.User, WorkingDir: p.Dir,
		AttachStdin: withStdin, AttachStdout: true, AttachStderr: true,
	})
	if isUnknownUser(err) {
		return nil, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	if err != nil {
		return nil, Settled(err) // an exec that is created and never started does nothing
	}
	attached, err := ask(ctx, e, (*client.Client).ExecAttach, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return nil, e.dialect().attachError(ctx, created.ID, err)
	}
	return &attachment{Reader: &frames{source: attached.Reader, stderr: stderr}, id: created.ID, conn: attached.HijackedResponse}, nil
}

// isUnknownUser recognises how Docker 28 refuses to create an exec. Docker 20.10 creates it, and fails to start it.
func isUnknownUser(err error) bool {
	return hasStatus(err, http.StatusBadRequest) &&
		(strings.Contains(err.Error(), "unable to find user") || strings.Contains(err.Error(), "unable to find group"))
}

// Exec runs a process to its end, and returns its exit code only if that and all of its output have
// arrived. When ctx ends it disconnects, and the error matches [ErrUncertain]. It does not wait for
// a read of stdin that is in progress.
func (e *Engine) Exec(ctx context.Context, c *Container, p Process, stdin io.Reader, stdout, stderr io.Writer) (exitCode int, err error) {
	if stdin != nil && e.dialer.noHalfClose.Load() {
		return 0, errors.New("the node's dialer gives connections with no CloseWrite method, so a command would never see its input end")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	out, doomed := newRelay(ctx), e.dialect().cannotStart(ctx, c, p)
	stream, err := e.attach(ctx, c, p, stdin != nil, out.to(stderr))
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	if stdin != nil {
		go stream.feed(stdin, cancel)
	}
	out.running = func(ctx context.Context) bool {
		state, err := e.execState(ctx, stream.id)
		return err == nil && state.Running
	}
	err = out.run(cancel, func() error {
		_, err := io.Copy(out.to(stdout), stream)
		return err
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %w; the command may still be running", ErrUncertain, err)
	}
	return e.exitCode(ctx, c, stream.id, doomed)
}

// feed copies stdin to the process. A process that stops reading is no error, but input that fails
// is: the process cannot tell it from input that has ended.
func (a *attachment) feed(stdin io.Reader, fail context.CancelCauseFunc) {
	buffer := make([]byte, 128<<10)
	for {
		n, err := stdin.Read(buffer)
		if n > 0 {
			if _, err := a.Write(buffer[:n]); err != nil {
				return
			}
		}
		switch {
		case err == io.EOF:
			_ = a.conn.CloseWrite() // if the connection has ended, the reader of the output will see that
			return
		case err != nil:
			fail(fmt.Errorf("reading the input: %w", err))
			return
		}
	}
}

// exitCode asks how a process ended. The end of its output proves nothing: a dropped connection and
// a restarted daemon look the same. The daemon notes an exit before it ends the stream, so a process
// that outlives its stream has lost output, and there is no point in waiting for it.
func (e *Engine) exitCode(ctx context.Context, c *Container, id string, cannotStart bool) (int, error) {
	state, err := e.execState(ctx, id)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%w: the daemon cannot say how the command ended: %s", ErrUncertain, err.Error())
	case state.Running || state.ExitCode == nil:
		return 0, errMayBeRunning
	}
	err = e.dialect().exitError(ctx, c, execExit{id: id, code: *state.ExitCode, pid: state.Pid, foreseen: cannotStart})
	if errors.Is(err, ErrUncertain) {
		return 0, err
	}
	return *state.ExitCode, err
}

// exitedWith looks for the event that the daemon sends only when a process has really ended.
func (e *Engine) exitedWith(ctx context.Context, containerID, id string, code int) bool {
	ctx, cancel := context.WithTimeout(ctx, exitEventLag)
	stream := e.docker().Events(ctx, client.EventsListOptions{
		Since: "1", Filters: client.Filters{}.Add("container", containerID).Add("event", "exec_die"),
	})
	defer hangUp(stream, cancel)
	for message, err := range messages(stream, new(<-chan time.Time), new(error)) {
		if err != nil {
			return false
		}
		if attributes := message.Actor.Attributes; attributes["execID"] == id {
			return attributes["exitCode"] == strconv.Itoa(code)
		}
	}
	return false
}

// execState reads the daemon's own reply, because the client turns a missing exit code into 0.
func (e *Engine) execState(ctx context.Context, id string) (state container.ExecInspectResponse, err error) {
	err = e.direct(ctx, http.MethodGet, "/exec/"+url.PathEscape(id)+"/json", nil, &state)
	return state, err
}
