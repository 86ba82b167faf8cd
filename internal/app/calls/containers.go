package calls

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

const (
	// Events that are collected and not streamed must end: after this long, or this many.
	defaultEventWait = 2 * time.Second
	maxEvents        = 1000
)

// Fields that several calls share.
var (
	container = positional("container", Text, "the container's exact name, or its full ID")
	labels    = option("labels", Labels, "only containers that carry all of these labels", primitives.Labels)
	since     = option("since", Time, "begin at this time (RFC 3339), or this long ago (10m)", moment(primitives.Since, primitives.SinceAgo))
	until     = option("until", Time, "end at this time, or this long ago", moment(primitives.Until, primitives.UntilAgo))
	grace     = option("grace", Duration, "how long to wait before killing; by default the container's own setting", primitives.Grace).short("t")
	healthy   = toggle("wait_healthy", "wait for the health check to pass", primitives.WaitHealthy)
	addressed = toggle("wait_address", "wait for an address on a network", primitives.WaitAddress)
	operation = option("operation", Text, "an ID of your choosing that makes the call safe to repeat", primitives.OperationID)
	arguments = Field{Name: "args", Type: Arguments, Positional: true, Help: "the arguments that the catalog declares"}
)

// An Execution is [primitives.ExecResult] with readable output.
type Execution struct {
	primitives.Result
	Streams
	ExitCode   int       `json:"exit_code"` // -1 if there is none
	Signal     int       `json:"signal,omitzero"`
	OOMKilled  bool      `json:"oom_killed,omitzero"`
	Started    time.Time `json:"started,omitzero"`
	Finished   time.Time `json:"finished,omitzero"`
	Supervised bool      `json:"supervised"`
	Detached   bool      `json:"detached,omitzero"`

	Kept primitives.Leftovers `json:"kept,omitzero"`

	// Killed is what the command left running. Note says so in words.
	Killed primitives.Leftovers `json:"killed,omitzero"`
	Note   string               `json:"note,omitzero"`
}

// Launched is the result of an exec in the background.
type Launched struct {
	Operation string `json:"operation"`

	// SecretsNotApplied is as in [primitives.Result]: the operation was running already.
	SecretsNotApplied []string `json:"secrets_not_applied,omitempty"`
}

// A method of the client takes only a container and options.
type method[T any] func(*primitives.Client, context.Context, string, ...primitives.Option) (T, error)

func direct[T any](do method[T]) runner {
	return func(ctx context.Context, in *invocation) (any, error) {
		return do(in.Client, ctx, in.container(), in.options...)
	}
}

func observing() []Call {
	return []Call{{
		Name: "ps", Verb: capability.List, Summary: "List the containers that the token may see, stopped ones included",
		Fields: []Field{labels},
		run: func(ctx context.Context, in *invocation) (any, error) {
			found, err := in.List(ctx, in.options...)
			return listOf(found), err
		},
	}, {
		Name: "inspect", Verb: capability.Inspect, Summary: "Describe a container",
		Fields: []Field{container}, run: direct((*primitives.Client).Inspect),
	}, {
		Name: "logs", Verb: capability.Logs, Summary: "Read a container's logs",
		Fields: []Field{
			container, option("tail", Int, "begin this many lines before the end", primitives.Tail).short("n"), since, until,
			toggle("timestamps", "begin each line with its time", primitives.Timestamps).short("t"),
			toggle("follow", "go on until the container stops", primitives.Follow).short("f"),
		},
		run: func(ctx context.Context, in *invocation) (any, error) {
			output, err := in.Logs(ctx, in.container(), in.streaming()...)
			return in.streams(output), err
		},
	}, {
		Name: "stats", Verb: capability.Stats, Summary: "Measure a container's use of CPU, memory and network",
		Fields: []Field{container, {Name: "follow", Type: Bool, Short: "f", Help: "go on, about once a second, until the container stops"}}, run: stats,
	}, {
		Name: "events", Verb: capability.Events, Summary: "Watch containers start, stop and change",
		Fields: []Field{
			labels, since, {Name: "wait", Type: Duration, Help: "stop after this long"}, {Name: "limit", Type: Int, Help: "stop after this many events"},
		},
		run: events,
	}, {
		Name: "hazards", Verb: capability.Inspect, Summary: "Report the ways in which a container can reach its host",
		Fields: []Field{container},
		run: func(ctx context.Context, in *invocation) (any, error) {
			found, err := in.Hazards(ctx, in.container(), in.options...)
			return listOf(found), err
		},
	}, waitCall(), pingCall()}
}

func changing() []Call {
	lifecycle := func(name string, verb capability.Verb, do method[primitives.Result], summary string, fields ...Field) Call {
		return Call{Name: name, Verb: verb, Summary: summary, Fields: append([]Field{container, operation}, fields...), run: direct(do)}
	}
	return []Call{
		{
			Name: "create", Verb: capability.Create, Summary: "Make a container from a declared profile, without starting it",
			Fields: []Field{positional(container.Name, Text, "the new container's name"), positional("profile", Entry, "the profile"), arguments, secrets, operation},
			run: func(ctx context.Context, in *invocation) (any, error) {
				return in.Create(ctx, in.container(), in.values.text("profile"), get[primitives.Args](in.values, arguments.Name), in.pulling()...)
			},
		},
		lifecycle("start", capability.Start, (*primitives.Client).Start, "Start a container", healthy, patient, addressed),
		lifecycle("stop", capability.Stop, (*primitives.Client).Stop, "Stop a container", grace),
		lifecycle("restart", capability.Restart, (*primitives.Client).Restart, "Stop a container and start it again", grace, healthy, patient, addressed),
		lifecycle("pause", capability.Pause, (*primitives.Client).Pause, "Freeze a container's processes"),
		lifecycle("unpause", capability.Pause, (*primitives.Client).Unpause, "Let a paused container go on", healthy, patient, addressed),
		{Name: "kill", Verb: capability.Kill, Summary: "Send a signal to a container", Fields: []Field{container, operation, signal}, run: kill},
		lifecycle("rm", capability.Remove, (*primitives.Client).Remove, "Remove a container",
			toggle("force", "kill it if it is running", primitives.Force).short("f"),
			toggle("volumes", "also delete its anonymous volumes, and those that its profile owns", primitives.Volumes).short("v")),
		{
			Name: "exec", Verb: capability.Exec, Summary: "Run a declared command in a container",
			Fields: []Field{
				container, positional("command", Entry, "the command"), arguments, secrets, operation,
				option("stdin", Stdin, "input, for a command that declares stdin_data", primitives.Stdin).short("i"),
			},
			run: exec,
		},
	}
}

func exec(ctx context.Context, in *invocation) (any, error) {
	command, args := in.values.text("command"), get[primitives.Args](in.values, arguments.Name)
	if in.Background {
		return in.launch(ctx, command, args)
	}
	result, err := in.Exec(ctx, in.container(), command, args, in.streaming()...)
	return in.execution(result), err
}

// launch answers as exec does if the caller's ID is that of an operation which has ended.
func (in *invocation) launch(ctx context.Context, command string, args primitives.Args) (any, error) {
	var result primitives.ExecResult
	ended := make(chan error, 1)
	in.options = append(in.options, primitives.OnEnd(func(r primitives.ExecResult, err error) {
		result = r
		if ended <- err; in.Ended != nil {
			in.Ended(r.Result, err)
		}
	}))
	id, err := in.Launch(ctx, in.container(), command, args, in.options...)
	launched := Launched{Operation: id}
	if errors.Is(err, primitives.ErrSecretsNotApplied) {
		launched.SecretsNotApplied, err = in.secretNames(), nil
	}
	if err == nil && in.values.text(operation.Name) != "" && in.hasEnded(ctx, id) {
		select {
		case err := <-ended:
			if result.Outcome != "" {
				return in.execution(result), err
			}
		case <-ctx.Done():
		}
	}
	in.status = Running
	return launched, err
}

func (in *invocation) hasEnded(ctx context.Context, id string) bool {
	op, err := in.Operation(ctx, id)
	return err == nil && !op.Running
}

func (in *invocation) execution(r primitives.ExecResult) Execution {
	return Execution{
		Result: r.Result, Streams: in.streams(r.Output), ExitCode: r.ExitCode, Signal: r.Signal, OOMKilled: r.OOMKilled,
		Started: r.Started, Finished: r.Finished, Supervised: r.Supervised, Detached: r.Detached,
		Kept: r.Kept, Killed: r.Killed, Note: killedNote(r.Killed),
	}
}

// events returns an empty list if they were streamed.
func events(ctx context.Context, in *invocation) (any, error) {
	result := listOf[primitives.Event](nil)
	wait, limit := get[time.Duration](in.values, "wait"), get[int](in.values, "limit")
	if in.Event == nil {
		wait, limit = cmp.Or(wait, defaultEventWait), min(cmp.Or(limit, maxEvents), maxEvents)
	}
	enough := errors.New("the wait is over")
	if wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, wait, enough)
		defer cancel()
	}
	err := in.Events(ctx, func(e primitives.Event) error {
		if in.Event == nil {
			result.Items = append(result.Items, e)
		} else if err := in.Event(e); err != nil {
			return err
		}
		if limit--; limit == 0 {
			result.Truncated = in.Event == nil
			return enough
		}
		return nil
	}, in.options...)
	if errors.Is(err, enough) && !errors.Is(err, primitives.ErrUnreachable) && !errors.Is(err, enforce.ErrDenied) {
		err = nil
	}
	return result, err
}
