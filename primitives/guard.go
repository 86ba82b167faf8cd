package primitives

import (
	"context"
	"errors"
	"maps"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/gate"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/verbs"
)

// A target is a call that the gate has allowed, with all that its action needs: the options, the permit,
// the engine and the checked container. An action must touch no other container.
type target struct {
	*draft
	permit    *enforce.Permit
	engine    *engine.Engine
	container *engine.Container
	images    gate.ImageNeeds

	result   *Result
	recorder *recorder // of a command under an operation ID

	dropKept func(context.Context) error // kills what a command has kept running, if it has
}

// An action does a primitive's work. [settle] turns what it returns into the call's outcome.
type action func(ctx context.Context, t *target) (Outcome, error)

// guard takes a call through the gate, and acts if it is allowed. Every primitive is one call of it.
func (c *Client) guard(ctx context.Context, call call, act action) error {
	if call.into == nil {
		call.into = new(Result)
	}
	res := call.into.result()
	*res = Result{Outcome: Failed, RetrySafe: true}
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()

	d := &draft{fleet: c.fleet, token: held.token}
	code, err := d.prepare(c.node, call)
	if res.Operation = d.request.Operation; err != nil {
		return inner.Of(c.fleet.enforcer).Refuse(ctx, held.token, d.request, code, err)
	}
	check := gate.Call{Token: held.token, Next: held.next, Request: d.request, Proposed: d.proposed}
	if d.rehearsed != nil {
		checked, err := c.gate.Rehearse(ctx, check)
		*d.rehearsed = Container{ID: checked.ID, Name: checked.Name, State: State(checked.State)}
		return d.notRun(res, err)
	}
	if d.dryRun {
		res.Outcome, err = c.gate.DryRun(ctx, check)
		return d.notRun(res, err)
	}
	pass, outcome, err := c.gate.Open(ctx, check)
	if err != nil {
		res.Outcome = outcome
		return d.notRun(res, err)
	}
	record := pass.Permit.Recorded()
	if call.launched != nil {
		call.launched(d.operation, record != nil)
	}
	// A repeated operation may be answered from its record, and then nothing runs.
	if record != nil {
		err := replay(record, call.into)
		res.SecretsNotApplied = d.secretNames()
		return errors.Join(err, pass.Permit.Finish(enforce.Report{}))
	}
	t := &target{draft: d, permit: pass.Permit, engine: pass.Engine, container: pass.Container, images: pass.Images, result: res}
	return t.run(act, call.into)
}

// enter refuses a Client that no fleet made, ties the call to the fleet's life, and picks its token.
func (c *Client) enter(ctx context.Context) (joined context.Context, held credential, leave func(), err error) {
	if c == nil || c.fleet == nil {
		return nil, held, nil, &enforce.Denial{Code: enforce.CodeMalformed, Reason: "the client has no token; get one from Fleet.Client"}
	}
	if joined, leave, err = c.fleet.join(ctx); err != nil {
		return nil, held, nil, err
	}
	if held, err = c.credential(joined); err != nil {
		leave()
		return nil, held, nil, err
	}
	return joined, held, leave, nil
}

// notRun returns the error for a call that ended in the gate, given the outcome in res. A stop or remove
// that found no container is a success, and has none.
func (d *draft) notRun(res *Result, err error) error {
	switch {
	case res.Outcome == Unchanged:
		res.Container = Container{ID: d.request.Container.ID, Name: d.request.Container.Name, State: Gone}
		return nil
	case err == nil || errors.Is(err, enforce.ErrDenied):
		return err
	}
	return d.failure(res.Outcome, err)
}

// run acts, and records what became of it.
func (t *target) run(act action, into outcomeHolder) (err error) {
	// Deferred, so that a panic in a caller's writer still gives up the operation.
	report := enforce.Report{Outcome: Unknown, Error: "the call panicked"}
	defer func() {
		if unrecorded := t.permit.Finish(report); unrecorded != nil {
			err = errors.Join(err, unrecorded)
		}
	}()
	permit := inner.Of(t.permit)
	before := callTraits{reads: t.request.Verb.Effect() == capability.Read, repeatable: permit.Repeatable(), inDoubt: permit.InDoubt()}
	outcome, err := t.act(act)
	v := settle(before, outcome, err)

	// The action may have changed the state that the gate saw.
	if v.outcome == Unknown && outcome != Unknown {
		t.result.Container = t.result.Container.in("")
	}
	t.result.Outcome, t.result.RetrySafe = v.outcome, v.retrySafe
	report = enforce.Report{Outcome: v.outcome, RetrySafe: v.retrySafe, NothingSent: v.nothingSent}
	if err = v.err; err != nil {
		// A revocation can end an action half way. ErrDenied promises that nothing changed, so only the error's
		// text is kept.
		if denial, late := errors.AsType[lateDenial](err); late && v.outcome == Failed {
			err = denial.error
		} else if errors.Is(err, enforce.ErrDenied) && !before.reads {
			err = t.failure(v.outcome, errors.New(err.Error()))
		} else {
			err = t.failure(v.outcome, err)
		}
		report.Error = err.Error()
	}
	if t.operation != "" {
		report.Result = encodeResult(into, t.recorder.end(), err)
	}
	return err
}

// act puts the checked container in the result, and calls the action under the permit's context.
func (t *target) act(act action) (Outcome, error) {
	if t.container != nil {
		// The gate lets a repeated operation through even if its container is gone.
		if State(t.container.State) == Gone && !verbs.Of(t.request.Verb).Ends {
			return Failed, unsent.mark(ErrNotFound)
		}
		t.result.Container = describe(t.container)
		t.result.Container.Labels = maps.Clone(t.container.Labels)
	}
	return act(t.permit.Context(), t)
}
