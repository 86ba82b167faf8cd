package primitives

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/names"
	shim "github.com/capdock/capdock/internal/shim/client"
)

// A call is what a primitive tells the gate.
type call struct {
	verb      capability.Verb
	container string
	entry     string // the command, profile or root
	given     []Option
	accepts   optionKind

	// bind adds to the request what the catalog makes of the caller's arguments.
	bind func(*target) error

	// launched, in a background call, is given the operation ID once the gate has let it through.
	launched func(id string)

	// into receives the outcome. It is what an operation's record keeps.
	into outcomeHolder
}

// An outcomeHolder is a [Result], or a struct that embeds one.
type outcomeHolder interface{ result() *Result }

// A target is a call on its way through the gate. A primitive acts only on target.container.
type target struct {
	*Client
	options
	request enforce.Request
	result  *Result

	proposed  *enforce.Container // for a create, in place of an inspect
	container *engine.Container
	permit    *enforce.Permit
	recorder  *recorder // of a command under an operation ID

	// started says that the action may have had an effect, even if it has failed.
	started bool

	// doubted says that an earlier attempt may have had an effect, and nothing has shown otherwise.
	doubted bool

	// unrepeatable says that, the way it went, a call that can usually be repeated cannot.
	unrepeatable bool
}

// An action does a primitive's work. With an error it may leave the outcome to the gate, which then
// says unknown if the error leaves any doubt.
type action func(ctx context.Context, t *target) (Outcome, error)

// guard is the one gate. Every primitive passes it, and reaches the daemon only from inside act.
func (c *Client) guard(ctx context.Context, call call, act action) (err error) {
	if call.into == nil {
		call.into = new(Result)
	}
	t := &target{Client: c, result: call.into.result()}
	*t.result = Result{Outcome: Failed, RetrySafe: true}
	ctx, leave, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()

	if code, err := t.prepare(call); err != nil {
		return c.fleet.enforcer.Refuse(ctx, c.token, t.request, code, err)
	}
	if t.dryRun {
		return t.withheld(c.fleet.enforcer.Rehearse(ctx, c.token, t.request, t.resolver()))
	}
	if t.permit, err = inner.Of(c.fleet.enforcer).Begin(ctx, c.token, t.request, t.resolver(), t.inspect); err != nil {
		return t.withheld(err)
	}
	if call.launched != nil {
		call.launched(t.operation)
	}
	if record := t.permit.Recorded(); record != nil {
		return errors.Join(replay(record, call.into), t.permit.Finish(enforce.Report{}))
	}

	// Deferred, so that a panic in a caller's writer still gives up the operation.
	report := enforce.Report{Outcome: Unknown, Error: "the call panicked"}
	defer func() {
		if unrecorded := t.permit.Finish(report); unrecorded != nil {
			err = errors.Join(err, unrecorded)
		}
	}()
	report, err = t.report(call.into, t.run(act))
	return err
}

// enter refuses a Client that no fleet made, and ties the call to the fleet's life.
func (c *Client) enter(ctx context.Context) (context.Context, func(), error) {
	if c == nil || c.fleet == nil {
		return nil, nil, &enforce.Denial{Code: enforce.CodeMalformed, Reason: "the client has no token; get one from Fleet.Client"}
	}
	return c.fleet.join(ctx)
}

// prepare turns the caller's input into a request, or says what is wrong with it.
func (t *target) prepare(call call) (code enforce.Code, err error) {
	r := &t.request
	*r = newRequest(t.node, call.verb, call.entry)
	if !call.verb.Lists() {
		if names.IsID(call.container) {
			r.Container.ID = call.container
		} else if r.Container.Name = call.container; !names.Valid(call.container) {
			return enforce.CodeRequest, fmt.Errorf("a container's name or ID has %s", names.Rule)
		}
	}
	if t.options, err = readOptions(call.given, call.accepts); err != nil {
		return enforce.CodeRequest, err
	}
	r.Force, r.Options, r.Approvals, r.Operation = t.force, t.values, t.approvals, t.operation
	r.Background, t.result.Operation = call.launched != nil, t.operation
	if call.bind == nil {
		return "", nil
	}
	err = call.bind(t)
	if unknown, ok := errors.AsType[*bound.UnknownError](err); ok {
		return enforce.Code(unknown.Kind), err
	}
	if _, ok := errors.AsType[*bound.ArgError](err); ok {
		return enforce.CodeArgument, err
	}
	return enforce.CodeRequest, err
}

// declare puts what the catalog made of the caller's arguments in the request.
func (t *target) declare(entry bound.Call) { t.request.Args, t.request.Entry = entry.Args, entry.Entry }

func newRequest(node string, verb capability.Verb, entry string) enforce.Request {
	r := enforce.Request{Node: node, Verb: verb}
	switch {
	case verb == capability.Exec:
		r.Command = entry
	case verb == capability.Create:
		r.Profile = entry
	case verb.OnFiles():
		r.Root = entry
	}
	return r
}

// withheld fills in the result of a call that the gate did not let act.
func (t *target) withheld(err error) error {
	denial, denied := errors.AsType[*enforce.Denial](err)
	switch {
	case err == nil:
		t.result.Outcome = ""
		return nil
	case denied && denial.Code == enforce.CodeCancelled && t.operation != "":
		t.result.Outcome = Unknown // another executor may be at it
		return err
	case denied:
		return err
	case errors.Is(err, enforce.ErrNoContainer) && t.request.Verb.Ends():
		t.result.Outcome, t.result.Container = Unchanged, Container{ID: t.request.Container.ID, Name: t.request.Container.Name, State: Gone}
		return nil
	case errors.Is(err, enforce.ErrNoContainer):
		err = ErrNotFound
	case errors.Is(err, ledger.ErrInDoubt):
		t.result.Outcome = Unknown
	case errors.Is(err, engine.ErrUncertain):
		err = fmt.Errorf("%w: %w", ErrUnreachable, engine.Settled(err)) // only the inspect is in doubt
	}
	return t.failure(err)
}

// run acts on the container that was checked, and settles the outcome.
func (t *target) run(act action) error {
	ctx := t.permit.Context()
	t.doubted = t.permit.InDoubt()
	err := t.checkedContainer()
	outcome := Failed
	if err == nil {
		if t.container != nil {
			t.result.Container = describe(t.container)
			t.result.Container.Labels = maps.Clone(t.container.Labels)
		}
		outcome, err = act(ctx, t)
	}
	switch {
	case err == nil:
	case outcome != "" && !outcome.OK():
	case t.request.Verb.Effect() != capability.Read && inDoubt(err):
		outcome, t.result.Container = Unknown, t.result.Container.in("")
	default:
		outcome, err = Failed, engine.Settled(err)
	}
	safe := !t.unrepeatable && (t.permit.Repeatable() || outcome == Failed && !t.started)
	if outcome == Failed && !t.started && t.doubted {
		outcome, err = Unknown, fmt.Errorf("%w: %w", ledger.ErrInDoubt, err)
	}
	t.result.Outcome, t.result.RetrySafe = outcome, safe
	return err
}

// report describes the outcome for the record, and for the caller.
func (t *target) report(result outcomeHolder, err error) (enforce.Report, error) {
	report := enforce.Report{Outcome: t.result.Outcome, RetrySafe: t.result.RetrySafe}
	report.NothingSent = !t.started && (errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNotRunning) || errors.Is(err, ErrNeedsShim))
	if err != nil {
		// A denial promises that nothing changed, which a revocation half way cannot.
		if errors.Is(err, enforce.ErrDenied) && t.request.Verb.Effect() != capability.Read {
			err = errors.New(err.Error())
		}
		err = t.failure(err)
		report.Error = err.Error()
	}
	if t.operation != "" {
		report.Result = encode(result, t.recorder.end())
	}
	return report, err
}

func (t *target) failure(cause error) error {
	where := t.node
	if !t.request.Verb.Lists() {
		where += "/" + t.reference()
	}
	return fmt.Errorf("%s: %s %s: %w", t.result.Outcome, t.request.Verb, where, cause)
}

// inDoubt reports whether what failed with err may have happened all the same.
func inDoubt(err error) bool {
	return errors.Is(err, engine.ErrUncertain) || errors.Is(err, shim.ErrUnknown)
}
