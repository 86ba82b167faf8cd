package primitives

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
)

// Args are the arguments of a command, profile or root, by parameter. The catalog declares each
// one's type, and takes a string, an integer, a bool, a [net/netip.Addr] or a slice of strings.
// Numbers and bools may also come as text.
type Args map[string]any

// An ExecResult says what became of a command. Its secrets, and its container's, are redacted from the output.
type ExecResult struct {
	Result
	Output

	// ExitCode is -1 if the command has none: it did not start, was killed, or was not seen to end.
	// Without the shim, death by a signal shows as 128 plus its number.
	ExitCode int `json:"exit_code"`
	Signal   int `json:"signal,omitzero"`

	// OOMKilled says that it ended by SIGKILL, or with code 137, just as the kernel killed a process of the
	// container for lack of memory. It stays false where that cannot be known.
	OOMKilled bool `json:"oom_killed,omitzero"`

	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`

	// Supervised says that the shim ran the command, so that a timeout or a cancellation kills it.
	Supervised bool `json:"supervised"`

	// Detached says that the command was left running, as it declares.
	Detached bool `json:"detached,omitzero"`

	// Killed is what the command left running when it exited. Only the shim looks for that.
	Killed Leftovers `json:"killed,omitzero"`

	// Kept is what it left running and was not killed, since it declares keep_children.
	Kept Leftovers `json:"kept,omitzero"`

	starved bool // some process of the container was killed for memory while it ran
}

// Exec runs a command that the catalog declares, and waits for it. An exit code that the command
// does not list as good is [Failed]. See [Stdin], [Stdout], [Stderr] and [Secret].
//
// Docker cannot kill a command, so without the shim a timeout or a cancellation is [Unknown].
func (c *Client) Exec(ctx context.Context, container, command string, args Args, opts ...Option) (ExecResult, error) {
	return c.exec(ctx, call{container: container, entry: command, given: opts, accepts: changing | input | output | secretive}, args)
}

// exec is Exec and Launch. Its bind step runs before the gate, and fetches no secret.
func (c *Client) exec(ctx context.Context, exec call, args Args) (ExecResult, error) {
	res := ExecResult{ExitCode: -1}
	var command *bound.Command
	var data spool
	defer data.close()
	exec.verb, exec.into = capability.Exec, &res
	exec.bind = func(d *draft) (err error) {
		if command, err = d.fleet.catalog.Command(exec.entry, args); err != nil {
			// Without an effect the request would count as destructive. A read-only token would then be denied for
			// that, and never hear what is wrong with its arguments.
			d.request.Effect = d.fleet.declaredEffect(exec.entry)
			return err
		}
		if d.stdin != nil {
			data.open(d.stdin)
			d.request.Details = data.preview
			d.stdin, d.request.Data = &data, func() (string, error) { return data.digest(ctx) }
		}
		return d.bindCommand(command)
	}
	err := c.guard(ctx, exec, func(ctx context.Context, t *target) (Outcome, error) {
		outcome, err := t.execute(ctx, command, streams{stdin: t.stdin, stdout: t.stdout, stderr: t.stderr}, &res)
		if err == nil && command.Verify != nil {
			outcome, err = t.verify(ctx, command.Verify, &res.Killed)
			return t.keepOrDrop(ctx, command, &res, outcome, err)
		}
		// A command that timed out unseen may still be running, so even an idempotent one is not offered for a
		// retry.
		if outcome == Unknown && errors.Is(err, context.DeadlineExceeded) && command.Effect != capability.Read {
			err = final.mark(err)
		}
		return t.keepOrDrop(ctx, command, &res, outcome, err)
	})
	if !res.Outcome.OK() && !data.rewind() {
		res.RetrySafe = false
	}
	return res, err
}

func (f *Fleet) declaredEffect(command string) capability.Effect {
	for _, entry := range f.catalog.Entries(capability.Exec) {
		if entry.Name == command {
			return entry.Effect
		}
	}
	return capability.Read // it does not exist, and does nothing
}

func (d *draft) bindCommand(command *bound.Command) error {
	d.declare(command.Call)
	d.request.Effect = command.Effect
	for _, p := range command.Paths {
		d.request.Paths = append(d.request.Paths, p.Relative)
	}
	switch {
	case d.stdin != nil && !command.StdinData:
		return errors.New("the command takes no input; it would have to declare stdin_data")
	case d.operation != "" && command.Output == bound.Raw:
		return errors.New("the command's output is raw and is not kept, so under an operation ID a repeat would pass for an empty success")
	case d.stdout == nil && command.Output == bound.Raw && !d.dryRun:
		return errors.New("the command's output is raw and is not kept, so it needs a writer for its stdout")
	}
	return d.checkSecrets(command.CheckSecrets)
}

// streams are a command's input and outputs. Any may be nil.
type streams struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	unshared       bool // the output is no part of the operation's record
}

// execute runs one command, and fills in all of res but its Result.
func (t *target) execute(ctx context.Context, command *bound.Command, live streams, res *ExecResult) (Outcome, error) {
	if err := t.running(); err != nil {
		return Failed, err
	}
	if err := t.engine.CheckPin(ctx, t.container, command.PinnedImage); err != nil {
		return Failed, err
	}
	run, err := t.runner(command, res)
	if err != nil {
		return Failed, err
	}
	if err := t.findSelected(ctx, command); err != nil {
		return Failed, err
	}
	process, err := command.Render(ctx, t.fleet.secrets, t.secrets...)
	if err != nil {
		return Failed, unsent.mark(err)
	}

	// Redaction comes before the cap, so that the cap cannot cut a secret in two.
	kept, secrets := newCapture(command.MaxOutput), t.secretsOf(process)
	stdout := t.redactor(tee(&kept.stdout, live.stdout), process)
	stderr := t.redactor(tee(&kept.stderr, live.stderr), process)
	wired := streams{stdin: live.stdin, stdout: stdout, stderr: stderr}
	if declared := process.Private().Stdin; len(declared) > 0 {
		wired.stdin = bytes.NewReader(declared)
	}
	if command.Output == bound.Raw {
		wired.stdout = live.stdout
	}
	res.Started = time.Now()
	if !live.unshared {
		t.share(*res, kept)
	}

	outcome, err := run(ctx, command, process, wired, res)
	unwritten := errors.Join(stdout.Close(), stderr.Close())
	res.Finished, res.Output = time.Now(), kept.output()
	if err == nil && unwritten != nil {
		outcome, err = Unknown, fmt.Errorf("writing the output: %w", unwritten)
	}
	if err == nil {
		outcome, err = assess(command, res)
		return outcome, tookEffect.mark(redactError(err, secrets))
	}
	return outcome, redactError(err, secrets)
}

// assess judges a command that has ended by the exit codes and the kind of output that it declares.
func assess(command *bound.Command, res *ExecResult) (Outcome, error) {
	switch {
	case res.Detached:
		return Done, nil
	case res.Signal != 0:
		return Failed, fmt.Errorf("the command was killed by signal %d%s", res.Signal, res.memoryNote())
	case !slices.Contains(command.OKExit, res.ExitCode):
		return Failed, fmt.Errorf("the command exited with code %d%s", res.ExitCode, res.memoryNote())
	case command.Output == bound.JSON && res.StdoutGap.Dropped > 0:
		return Failed, errors.New("the command's JSON is longer than its max_output")
	case command.Output == bound.JSON && !json.Valid(res.Stdout):
		return Failed, errors.New("the command's output is not the JSON that it declares")
	}
	return Done, nil
}

// memoryNote ends the error of a command that failed.
func (r *ExecResult) memoryNote() string {
	const remedy = "; use less, or raise the container's limit"
	switch {
	case r.OOMKilled:
		return ": the kernel killed it because the container ran out of memory" + remedy
	case r.starved:
		return "; while it ran, the kernel killed a process because the container ran out of memory" + remedy
	}
	return ""
}

// verify runs the postcondition of a command that has succeeded.
func (t *target) verify(ctx context.Context, check *bound.Command, killed *Leftovers) (Outcome, error) {
	res := ExecResult{ExitCode: -1}
	outcome, err := t.execute(ctx, check, streams{stdout: io.Discard, unshared: true}, &res)
	killed.add(res.Killed)
	switch {
	case err == nil:
		return Done, nil
	case outcome == Failed && res.ExitCode >= 0:
		return Failed, tookEffect.mark(fmt.Errorf("the command ran, but %s says that it did not work: %w", check.Name, err))
	}
	return Unknown, fmt.Errorf("the command ran, but %s could not confirm it: %w", check.Name, err)
}

// share has the output stored as it comes, for those who look the operation up.
func (t *target) share(res ExecResult, kept *capture) {
	if t.operation == "" {
		return
	}
	res.Result = Result{Container: t.result.Container}
	t.recorder = &recorder{kept: kept, window: min(kept.stdout.limit, maxRecorded)}
	t.recorder.summary = encodeResult(&res, t.recorder.window, nil)
	inner.Of(t.permit).Share(t.recorder.unsaved)
}
