package calls

import (
	"cmp"
	"context"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// maxOperations is the most that the library lists at once.
const maxOperations = 1000

// An Operation is [primitives.Operation] with readable output. The reply's status is about the
// look-up; what became of the operation is here.
type Operation struct {
	ID       string          `json:"id"`
	Status   Status          `json:"status"`
	Verb     capability.Verb `json:"verb"`
	Command  string          `json:"command,omitzero"`
	Attempts int             `json:"attempts"`
	Started  time.Time       `json:"started"`
	Updated  time.Time       `json:"updated"`
	Error    string          `json:"error,omitzero"`
	Result   Execution       `json:"result"`
}

// Progress is the result of op-output.
type Progress struct {
	Streams
	Next    primitives.Cursor `json:"next"`
	Running bool              `json:"running"`

	// Truncated says that more has been written already, from Next on.
	Truncated bool `json:"truncated,omitzero"`
}

func operations() []Call {
	id := positional("id", Text, "the operation's ID")
	lookUp := func(name, summary string, fetch func(*primitives.Client, context.Context, string) (primitives.Operation, error)) Call {
		return Call{Name: name, Summary: summary, Fields: []Field{id}, run: func(ctx context.Context, in *invocation) (any, error) {
			op, err := fetch(in.Client, ctx, in.values.text(id.Name))
			return in.operation(op), err
		}}
	}
	outcomes := []string{string(Done), string(Unchanged), string(Failed), string(TimedOut), string(Cancelled), string(Unknown)}
	return []Call{
		{
			Name: "op-ls", Summary: "List the operations that the token may see", run: listOperations,
			Fields: []Field{
				{Name: "outcome", Type: Text, Choices: outcomes, Help: "only those with this outcome; unknown finds what a crash left undecided"},
				{Name: "after", Type: Text, Help: "the last ID of the page before"},
				{Name: "limit", Type: Int, Help: "the most results; by default, and at most, 1000"},
			},
		},
		lookUp("op-status", "Show an operation's record", (*primitives.Client).Operation),
		lookUp(OpWait, "Wait for an operation to end, and show its record", (*primitives.Client).Wait),
		lookUp(OpCancel, "End a running operation, and show its record", (*primitives.Client).Cancel),
		{
			Name: OpOutput, Summary: "Read what an operation's command has written", run: readOutput,
			Fields: []Field{
				id,
				{Name: "stdout_from", Type: Int, Help: "where to go on in the standard output: next.stdout of the call before"},
				{Name: "stderr_from", Type: Int, Help: "where to go on in the standard error: next.stderr of the call before"},
				{Name: "retry", Type: Int, Help: "the attempt that those are in: next.retry of the call before, if it had one"},
			},
		},
	}
}

func (in *invocation) operation(op primitives.Operation) Operation {
	status := Status(op.Result.Outcome)
	if op.Running {
		status = Running
	}
	return Operation{op.ID, status, op.Verb, op.Command, op.Attempts, op.Started, op.Updated, op.Error, in.execution(op.Result)}
}

func listOperations(ctx context.Context, in *invocation) (any, error) {
	v := in.values
	limit := min(cmp.Or(get[int](v, "limit"), maxOperations), maxOperations)
	found, err := in.Operations(ctx, primitives.OperationFilter{Outcome: primitives.Outcome(v.text("outcome")), After: v.text("after"), Limit: limit})
	return List[Operation]{Items: convert(found, in.operation), Truncated: len(found) == limit}, err
}

func readOutput(ctx context.Context, in *invocation) (any, error) {
	from := primitives.Cursor{Stdout: int64(get[int](in.values, "stdout_from")), Stderr: int64(get[int](in.values, "stderr_from"))}
	from.Retry = get[int](in.values, "retry")
	p, err := in.ReadOutput(ctx, in.values.text("id"), from)
	result := Progress{Next: p.Next, Running: p.Running}
	result.Stdout = result.part(p.Stdout, p.StdoutGap, &result.Next.Stdout, in.MaxOutput)
	result.Stderr = result.part(p.Stderr, p.StderrGap, &result.Next.Stderr, in.MaxOutput)
	return result, err
}

// part returns the start of data, and moves next back to its end, so that a reader who goes on from
// there misses nothing. It leaves a character that is cut or half written for the next read.
func (p *Progress) part(data []byte, gap primitives.Gap, next *int64, limit int) Stream {
	kept := data
	if limit > 0 && len(data) > limit {
		kept, p.Truncated = wholeRunes(data[:limit]), true
	} else if p.Running {
		kept = wholeRunes(data)
	}
	*next -= int64(len(data) - len(kept))
	if len(kept) < len(data) && len(kept) <= gap.At {
		*next, gap = *next-gap.Dropped, primitives.Gap{}
	}
	return newStream(kept, gap, 0)
}
