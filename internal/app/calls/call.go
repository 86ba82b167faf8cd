// Package calls describes each primitive as data, so that the command line and the server offer the
// same calls and give the same answers. It decides nothing: every check is the library's.
package calls

import (
	"context"
	"io"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// A Call is one primitive.
type Call struct {
	// Name is Docker's where it has one. The calls on files begin "file-", those on operations "op-".
	Name string

	// Verb is empty for the calls on operations, which need whatever the recorded call needed.
	Verb    capability.Verb
	Summary string
	Fields  []Field

	run runner
}

// A runner makes a call, and returns its result even beside an error.
type runner func(context.Context, *invocation) (any, error)

// The calls on operations that the command line and MCP give special treatment.
const (
	OpWait   = "op-wait"
	OpCancel = "op-cancel"
	OpOutput = "op-output"
)

// All returns every call.
func All() []Call {
	return slices.Concat(observing(), changing(), files(), operations())
}

// Named returns the call of a name.
func Named(name string) (Call, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(c Call) bool { return c.Name == name }); i >= 0 {
		return all[i], true
	}
	return Call{}, false
}

// Extras are what the command line or a server adds to a caller's input.
type Extras struct {
	Approvals []enforce.Approval
	DryRun    bool

	// Stdout and Stderr get the output of exec and logs as it comes. Without a Stdout, a command with
	// raw output is refused.
	Stdout, Stderr io.Writer

	// Event gets each event as it comes. Without it, events are collected into the result.
	Event func(primitives.Event) error

	// Pull gets a line now and then, while create pulls an image.
	Pull func(line string)

	// Sample gets each measurement of stats that are followed. Without it, they cannot be.
	Sample func(primitives.Stats) error

	// Moved is told how far a put or a get has come.
	Moved func(primitives.TreeProgress)

	// Background makes exec answer [Running] with an operation's ID, as soon as it is allowed. The
	// command lasts no longer than the fleet, and takes neither stdin nor writers.
	Background bool

	// Ended is called once a command that answered [Running] no longer runs in this process, which may
	// be before that answer. It is called at most once, with what Exec would have returned.
	Ended func(primitives.Result, error)

	// MaxOutput, unless it is zero, cuts each stream of a result down to its head and tail, and is the
	// most that one file-read or op-output returns of one. It is in bytes.
	MaxOutput int
}

// An invocation is a call with its checked input.
type invocation struct {
	*primitives.Client
	Extras
	values  values
	options []primitives.Option

	// status is set by a call whose result has an outcome of its own.
	status Status
}

// Run makes the call.
func (c Call) Run(ctx context.Context, client *primitives.Client, input Input, extras Extras) Reply {
	v, err := readInput(c.Fields, input)
	if err != nil {
		return Classify(err)
	}
	in := &invocation{Client: client, Extras: extras, values: v}
	for _, f := range c.Fields {
		if value, given := v[f.Name]; given && f.option != nil {
			in.options = append(in.options, f.option(value))
		}
	}
	in.addSecrets()
	if len(extras.Approvals) > 0 {
		in.options = append(in.options, primitives.Approvals(extras.Approvals...))
	}
	if extras.DryRun {
		if c.Verb == "" {
			return Classify(&InputError{Reason: "a call on operations has no dry run"})
		}
		in.options = append(in.options, primitives.DryRun())
	}
	result, err := c.run(ctx, in)
	reply := in.reply(result, err)
	reply.Warning = notApplied(result)
	return reply
}

func (in *invocation) container() string { return in.values.text(container.Name) }

// streaming returns the options of a call that has output.
func (in *invocation) streaming() []primitives.Option {
	if in.Stdout != nil {
		in.options = append(in.options, primitives.Stdout(in.Stdout))
	}
	if in.Stderr != nil {
		in.options = append(in.options, primitives.Stderr(in.Stderr))
	}
	return in.options
}
