package fakeengine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/moby/api/types/container"
)

// maxFrame is the size of Docker's copy buffer.
const maxFrame = 32 << 10

// An execution is the engine's record of an exec. The engine's lock guards it.
type execution struct {
	id    string
	in    *instance
	asked container.ExecCreateRequest

	started, alive bool
	pid            int
	exitCode       *int // what inspect says, which may be wrong while it is alive
}

// commandLine is what Docker publishes of an exec.
func (x *execution) commandLine() string {
	return x.asked.Cmd[0] + " " + strings.Join(x.asked.Cmd[1:], " ")
}

func refuseExec(c *instance) reply {
	switch c.state {
	case Running:
		return reply{}
	case Paused:
		return refusal(http.StatusConflict, "Container %s is paused, unpause the container before exec", c.id)
	}
	return notRunning(c)
}

func (e *Engine) findExec(id string) (*execution, reply) {
	if x := e.execs[id]; x != nil {
		return x, reply{}
	}
	return nil, refusal(http.StatusNotFound, "No such exec instance: %s", id)
}

func (e *Engine) createExec(c *instance, r Request) reply {
	x := &execution{id: newID(), in: c}
	if err := json.Unmarshal(r.Body, &x.asked); err != nil {
		return badRequest(err)
	}
	if len(x.asked.Cmd) == 0 {
		return refusal(http.StatusBadRequest, "No exec command specified")
	}
	if out := refuseExec(c); out.refused() {
		return out
	}
	e.execs[x.id], c.execs = x, append(c.execs, x)
	e.publish(c, "exec_create: "+x.commandLine(), "execID", x.id)
	return jsonReply(http.StatusCreated, container.ExecCreateResponse{ID: x.id})
}

func inspectExec(x *execution, _ Request) reply {
	return jsonReply(http.StatusOK, container.ExecInspectResponse{
		ID: x.id, ContainerID: x.in.id, Running: x.started && x.exitCode == nil, ExitCode: x.exitCode, Pid: x.pid,
		OpenStdin: x.asked.AttachStdin, OpenStdout: x.asked.AttachStdout, OpenStderr: x.asked.AttachStderr,
		ProcessConfig: &container.ExecProcessConfig{
			Tty: x.asked.Tty, Entrypoint: x.asked.Cmd[0], Arguments: x.asked.Cmd[1:], User: x.asked.User,
		},
	})
}

func (e *Engine) startExec(x *execution, r Request) reply {
	var asked container.ExecStartRequest
	if err := json.Unmarshal(r.Body, &asked); err != nil {
		return badRequest(err)
	}
	if out := refuseExec(x.in); out.refused() {
		return out
	}
	if x.started {
		return complaint("Error: Exec command " + x.id + " has already run")
	}
	x.started = true
	e.publish(x.in, "exec_start: "+x.commandLine(), "execID", x.id)

	life, run, p := x.in.life, e.scriptFor(x.asked.Cmd).run, x.in.exec(x.asked.Cmd, x.asked.Env, x.asked.User, x.asked.WorkingDir)
	if e.isShim(x.asked.Cmd) {
		run = e.playShim(x)
	}
	if why := cannotRun(p, x.in.image, run != nil); why != "" {
		x.exitCode = new(exitCannotRun)
		if asked.Detach {
			return refusal(http.StatusInternalServerError, "%s", why)
		}
		return complaint(why)
	}
	x.alive, x.pid = true, livePID
	p.Stdout, p.Stderr = io.Discard, io.Discard
	play := func() {
		code := run(life, p)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.finish(x, code)
	}
	if asked.Detach {
		e.tasks.Go(play)
		return reply{status: http.StatusOK}
	}
	return reply{hijack: func(stdin io.Reader, c *conn) {
		p.hangUp = func() { c.Close() }
		defer context.AfterFunc(life, p.hangUp)()
		attached := &attachment{engine: e, exec: x, life: life, conn: c}
		if x.asked.AttachStdin {
			p.Stdin = stdin
		}
		if x.asked.AttachStdout {
			p.Stdout = attached.open(false)
		}
		if x.asked.AttachStderr {
			p.Stderr = attached.open(true)
		}
		play()
	}}
}

// complaint is how Docker says that an attached exec did not start: on its standard output.
func complaint(text string) reply {
	return reply{hijack: func(_ io.Reader, c *conn) {
		_, _ = c.Write(frame([]byte(text+"\r\n"), false, false)) // the client has gone
	}}
}

// cannotRun returns the runtime's complaint about a process, if it has one.
func cannotRun(p Process, image Image, scripted bool) string {
	const failed = "OCI runtime exec failed: exec failed: "
	user, _, _ := strings.Cut(p.User, ":")
	_, notNumeric := strconv.Atoi(cmp.Or(user, "0"))
	withNUL := slices.IndexFunc(p.Env, func(entry string) bool { return strings.Contains(entry, "\x00") })
	switch {
	case notNumeric != nil && image.Users != nil && !slices.Contains(image.Users, user):
		return "unable to find user " + user + ": no matching entries in passwd file"
	case !path.IsAbs(p.Dir):
		return failed + "Cwd must be an absolute path: unknown"
	case withNUL >= 0:
		return failed + fmt.Sprintf("invalid environment variable: contains null(\\x00): %q: unknown", p.Env[withNUL])
	case scripted:
		return ""
	case strings.Contains(p.Argv[0], "/"):
		return failed + fmt.Sprintf("unable to start container process: exec: %q: stat %[1]s: no such file or directory: unknown", p.Argv[0])
	}
	return failed + fmt.Sprintf("unable to start container process: exec: %q: executable file not found in $PATH: unknown", p.Argv[0])
}

func (e *Engine) finish(x *execution, code int) {
	if x.alive {
		if code == OOMKilled {
			code &= exitCodeMask
			e.publish(x.in, "oom")
		}
		x.alive, x.exitCode = false, &code
		e.publish(x.in, "exec_die", "execID", x.id, "exitCode", strconv.Itoa(code))
	}
}

// An attachment carries an exec's output to the client.
type attachment struct {
	engine  *Engine
	exec    *execution
	life    context.Context
	conn    *conn
	sending sync.Mutex // keeps the frames of the two streams apart
	streams int        // how many have yet to fail
}

func (a *attachment) open(stderr bool) io.Writer {
	a.streams++
	return &execWriter{attachment: a, stderr: stderr}
}

type execWriter struct {
	*attachment
	stderr, failed bool
}

// Write discards what the client is no longer there to read, and fails only once the container stops.
func (w *execWriter) Write(b []byte) (int, error) {
	w.sending.Lock()
	defer w.sending.Unlock()
	for piece := range slices.Chunk(b, maxFrame) {
		if w.failed {
			break
		}
		if _, err := w.conn.Write(frame(piece, w.stderr, w.exec.asked.Tty)); err != nil {
			w.failed = true
			w.disown()
		}
	}
	if w.life.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	return len(b), nil
}

// disown keeps a trap: once Docker has failed to deliver on every stream, it says that the process
// could not run.
func (a *attachment) disown() {
	a.engine.mu.Lock()
	defer a.engine.mu.Unlock()
	if a.streams--; a.streams == 0 && a.exec.alive {
		a.exec.exitCode = new(exitCannotRun)
	}
}
