package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// The exit codes of a command that has none of its own. Docker's clients take a missing code for 0.
const (
	exitTimedOut   = 124
	exitFailed     = 125
	exitNotStarted = 126
	exitSignalled  = 128 // plus the signal's number
)

// maxApprovedInput bounds the input that is kept while its command waits for an approval.
const maxApprovedInput = 16 << 20

var errNoInput = errors.New("the command was sent input, and takes none; it would have to declare stdin_data")

// execCreate makes every check, since clients show the message of a refusal only here. It spends nothing.
func (x *exchange) execCreate() error {
	var body dockerapi.Exec
	if err := errors.Join(x.query.End(), dockerapi.ReadBody(x.r, &body)); err != nil {
		return err
	}
	switch {
	case body.Tty:
		return dockerapi.ErrTerminal
	case body.Privileged:
		return refusef(http.StatusForbidden, "Privileged: no declared command has more privileges than its container")
	case len(body.Cmd) == 0:
		return dockerapi.Badf("Cmd is empty")
	}
	name, err := x.container()
	if err != nil {
		return err
	}
	p := &plan{stdin: body.AttachStdin, stdout: body.AttachStdout, stderr: body.AttachStderr}
	line := primitives.CommandLine{Argv: body.Cmd, User: body.User, Dir: body.WorkingDir, Env: body.Env}
	match := func(approvals []enforce.Approval) (err error) {
		p.approvals = approvals
		p.Selection, err = x.Client.MatchCommand(x.ctx, name, line, primitives.Approvals(approvals...))
		return err
	}
	err = match(nil)
	if denial := approvable(err); denial != nil && x.Approve != nil {
		if err = nil; p.stdin && p.TakesInput {
			p.approveInput = true
		} else {
			err = x.Approve(x.ctx, denial, match)
		}
	}
	if err != nil {
		return err
	}
	if state := p.Container.State; state != primitives.Running {
		return fmt.Errorf("%w: it is %s", primitives.ErrNotRunning, state)
	}
	id, err := x.server.execs.add(&x.Caller, p)
	if err != nil {
		return err
	}
	return reply(x, http.StatusCreated, container.ExecCreateResponse{ID: id})
}

func (x *exchange) execInspect() error {
	state, err := x.server.execs.inspect(&x.Caller, x.endpoint.Name)
	if err = errors.Join(x.query.End(), err); err != nil {
		return err
	}
	return reply(x, http.StatusOK, state)
}

// execStart runs the command on the container that was checked. Clients lose the message of a refusal here, and some
// ignore its status, so what goes wrong from now on is told in the stream and the exit code.
func (x *exchange) execStart() error {
	var body container.ExecStartRequest
	if err := errors.Join(x.query.End(), dockerapi.ReadBody(x.r, &body)); err != nil {
		return err
	}
	if body.Tty {
		return dockerapi.ErrTerminal
	}
	p, end, err := x.server.execs.start(&x.Caller, x.endpoint.Name)
	if err != nil {
		return err
	}
	if body.Detach {
		x.r.Header.Del("Upgrade")
	}
	stream, err := x.hijack()
	if err != nil {
		end(exitFailed)
		return err
	}
	var out io.Writer = stream
	hangUp := sync.OnceFunc(stream.close)
	if body.Detach {
		hangUp()
		p.stdin, out = false, io.Discard
	}
	defer hangUp()
	code := exitFailed
	defer func() { end(code) }() // before the client sees the end of the output, and asks

	res, err := x.run(p, stream.in, out)
	code, told := exitCode(res, err, p.OKExit)
	switch {
	case errors.Is(err, enforce.ErrDenied):
		_, _ = io.WriteString(frames{out, stdcopy.Systemerr}, x.message(err)+"\n")
	case !told:
		_, _ = io.WriteString(frames{out, stdcopy.Stderr}, x.message(err)+"\n")
	}
	return nil
}

func (x *exchange) run(p *plan, in io.Reader, out io.Writer) (res primitives.ExecResult, err error) {
	ctx, cancel := context.WithCancelCause(x.ctx)
	defer cancel(nil)
	output := func(attached bool, stream stdcopy.StdType) io.Writer {
		if !attached {
			return io.Discard
		}
		return frames{out, stream}
	}
	var stdin primitives.Option
	try := func(approvals primitives.Option) (err error) {
		res, err = x.Client.Exec(ctx, p.Container.ID, p.Name, p.Args, p.Secrets, approvals, stdin,
			primitives.Stdout(output(p.stdout, stdcopy.Stdout)), primitives.Stderr(output(p.stderr, stdcopy.Stderr)))
		return err
	}
	switch {
	case p.approveInput:
		data, err := io.ReadAll(io.LimitReader(in, maxApprovedInput+1))
		if err == nil && len(data) > maxApprovedInput {
			err = fmt.Errorf("the command needs an approval, and for that its input must be at most %d MiB", maxApprovedInput>>20)
		}
		if err != nil {
			return primitives.ExecResult{ExitCode: -1}, err
		}
		stdin = primitives.Stdin(bytes.NewReader(data))
		err = x.call(try)
		return res, err
	case p.stdin && p.TakesInput:
		stdin = primitives.Stdin(in)
	case p.stdin: // Compose attaches it always
		go func() {
			if n, _ := io.ReadFull(in, make([]byte, 1)); n > 0 {
				cancel(errNoInput)
			}
		}()
	}
	err = try(primitives.Approvals(p.approvals...))
	if errors.Is(context.Cause(ctx), errNoInput) {
		err = errNoInput
	}
	return res, err
}

// exitCode returns the code to report, and whether it tells all that there is to tell. It is 0 or another of the
// good ones only if the command's was, and the call is done.
func exitCode(res primitives.ExecResult, err error, good []int) (code int, told bool) {
	switch {
	case err == nil && res.Detached:
		return 0, true
	case err == nil:
		return res.ExitCode, true
	case res.Outcome == primitives.TimedOut:
		return exitTimedOut, false
	case slices.Contains(good, res.ExitCode): // it ran, and the fault came after; err may be its verify's
		return exitFailed, false
	case res.Outcome == primitives.Failed && res.ExitCode > 0 && !errors.Is(err, errNoInput):
		return res.ExitCode, true
	case res.Outcome == primitives.Failed && res.Signal != 0:
		return exitSignalled + res.Signal, true
	case errors.Is(err, primitives.ErrNotStarted):
		return exitNotStarted, false
	}
	return exitFailed, false
}
