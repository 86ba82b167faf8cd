package soak_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// A caller plays one scene after another, each on one node.
type caller struct {
	*world
	*rand.Rand
	node    *node
	clients [2]*primitives.Client // one from each replica
	ctx     context.Context
}

func (c *caller) play() {
	time.Sleep(upTo(c.Rand, 200*time.Millisecond)) // or an outage would fill the run with quick refusals
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*patience)
	defer cancel()
	c.ctx, c.node = ctx, pick(c, c.nodes...)
	if c.admit(c.node.token) {
		pick(c, c.observe, c.observe, c.lifecycle, c.files, c.files, c.exec, c.exec, c.exec, c.background, c.singleUse, c.trespass, c.trespass,
			c.unchangedClient, c.tenants)()
	}
	assert.NoError(c.t, ctx.Err(), "a call hangs")
}

func pick[T any](c *caller, from ...T) T { return from[c.IntN(len(from))] }

func (c *caller) client() *primitives.Client { return pick(c, c.clients[:]...) }

func (c *caller) unique(prefix string) string { return fmt.Sprint(prefix, "-", c.serial.Add(1)) }

// spec allows every verb on some containers of the node.
func (n *node) spec(containers string) capability.Spec {
	all := []string{"*"}
	var hazards []capability.Hazard
	if n.daemon == nil { // Podman hides settings of the containers that no profile made, and those count as hazards
		hazards = capability.Hazards()
	}
	return capability.Spec{Subject: "soak", TTL: *length + time.Hour, Grants: []capability.Grant{{
		Nodes: []string{n.name}, Containers: []string{containers}, Commands: all, Profiles: all, Roots: all, Hazards: hazards,
		Verbs: []capability.Verb{
			capability.List, capability.Inspect, capability.Logs, capability.Events, capability.Create, capability.Start, capability.Stop,
			capability.Restart, capability.Remove, capability.Exec, capability.FileRead, capability.FileWrite, capability.FileDelete,
			capability.Kill, capability.Pause,
		},
	}}}
}

func (w *world) mint(spec capability.Spec) capability.Token {
	w.minted.Add(1)
	token, err := capability.Mint(w.issuer, spec)
	assert.NoError(w.t, err)
	return token
}

// admit gets the clients for a good token, which only a database that is down may prevent.
func (c *caller) admit(token capability.Token) bool {
	for i, r := range c.replicas {
		var err error
		if c.clients[i], err = r.Client(c.ctx, token, c.node.name); err != nil {
			assert.Equal(c.t, enforce.CodeStore, code(err), "%v", err)
			c.note("admission", primitives.Failed, err)
			return false
		}
	}
	return true
}

func code(err error) enforce.Code {
	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		return denial.Code
	}
	return ""
}

// note counts a call under its outcome, or if that is a denial, under its code.
func (w *world) note(kind string, outcome primitives.Outcome, err error) {
	w.checkSecret("an error", fmt.Sprintf("%+v", err))
	end := string(outcome)
	if outcome == primitives.Failed && code(err) != "" {
		end = "denied-" + string(code(err))
	}
	w.tally.add(kind, end)
}

// noteRead is note for a call that has no outcome, and reports whether it succeeded.
func (w *world) noteRead(kind string, err error) bool {
	if err != nil {
		w.note(kind, primitives.Failed, err)
		return false
	}
	w.note(kind, primitives.Done, nil)
	return true
}

// A change is a changing call, with the evidence for it.
type change struct {
	kind string
	call func(context.Context, *primitives.Client, primitives.Option) (primitives.Result, error)

	// happened looks behind the library's back. Sure is false if a restart has the same effect.
	happened func() (yes, sure bool)
}

// perform makes a change. Half of the time that is under an operation ID, which it then repeats on either
// replica, whatever the answer. It reports whether the change is made with no attempt left in flight,
// and whether the library says that nothing came of it.
func (c *caller) perform(ch change) (made, nothing bool) {
	var id string
	var operation primitives.Option
	attempts := 1
	if c.IntN(2) == 0 {
		id, attempts = c.unique("op"), 2+c.IntN(2)
		operation = primitives.OperationID(id)
	}
	var story string
	var doubt bool
	nothing = true
	for range attempts {
		limit := patience
		if c.IntN(8) == 0 {
			limit = upTo(c.Rand, 300*time.Millisecond) // the caller gives up half way
		}
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		res, err := ch.call(ctx, c.client(), operation)
		cancel()
		story += fmt.Sprintf("\n\t%s, replayed %t: %v", res.Outcome, res.Replayed, err)
		if res.Replayed {
			c.note("replay", res.Outcome, err)
		} else {
			c.note(ch.kind, res.Outcome, err)
		}
		// A failed attempt speaks only for itself, and not for those before it.
		if nothing = nothing && didNothing(res); nothing || !didNothing(res) {
			c.judge(ch, res, story)
		}
		made, doubt = made || res.Outcome.OK(), doubt || res.Outcome == primitives.Unknown
		if err != nil {
			time.Sleep(upTo(c.Rand, time.Second))
		}
	}
	// The record speaks for them all.
	if id != "" {
		if op, err := c.client().Operation(c.ctx, id); c.noteRead("record", err) {
			c.judge(ch, op.Result.Result, fmt.Sprintf("%s\n\tthe record says %s: %s", story, op.Result.Outcome, op.Error))
		}
	}
	return made && !doubt, nothing
}

func didNothing(res primitives.Result) bool { return res.Outcome == primitives.Failed && res.RetrySafe }

func (c *caller) judge(ch change, res primitives.Result, story string) {
	if !res.Outcome.OK() && !didNothing(res) {
		return
	}
	if happened, sure := ch.happened(); sure && happened != res.Outcome.OK() {
		c.t.Errorf("false outcome: %s on %s, happened %t:%s", ch.kind, c.node.name, happened, story)
	}
}
