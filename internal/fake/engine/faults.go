package fakeengine

import (
	"context"
	"slices"
)

// A fault waits for the next request of one kind. It has a hook, a status or a lost reply.
type fault struct {
	op        Op
	hook      func(Request)
	status    int
	message   string
	loseReply bool
}

func (e *Engine) plan(f fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults = append(e.faults, f)
}

// takeFaults spends every hook that waits for op, and the first of its failures.
func (e *Engine) takeFaults(op Op) (hooks []func(Request), failure fault) {
	hooks = slices.Clip(e.hooks)
	e.faults = slices.DeleteFunc(e.faults, func(f fault) bool {
		switch {
		case f.op == op && f.hook != nil:
			hooks = append(hooks, f.hook)
		case f.op == op && failure.op == "":
			failure = f
		default:
			return false
		}
		return true
	})
	return hooks, failure
}

// Before calls hook once, when the next request of this kind has arrived and before the engine
// acts on it. A hook before [OpStop] that renames containers moves a name between inspect and act.
func (e *Engine) Before(op Op, hook func(Request)) { e.plan(fault{op: op, hook: hook}) }

// BeforeEach is [Engine.Before] for every request from now on.
func (e *Engine) BeforeEach(hook func(Request)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hooks = append(e.hooks, hook)
}

// Fail answers the next request of this kind with an error status, and does not act on it. Calls
// of Fail and [Engine.LoseReply] queue up, one for each request.
func (e *Engine) Fail(op Op, status int, message string) {
	e.plan(fault{op: op, status: status, message: message})
}

// LoseReply acts on the next request of this kind, and drops the connection with no reply. Go's
// HTTP client repeats a GET that fails so on a connection that it has used before.
func (e *Engine) LoseReply(op Op) { e.plan(fault{op: op, loseReply: true}) }

// SetReachable cuts the engine off or brings it back. While it is cut off, connections are dropped
// and refused, and its containers and scripts run on.
func (e *Engine) SetReachable(reachable bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unreachable = !reachable; e.unreachable {
		for c := range e.conns {
			c.Close()
		}
	}
}

// Restart restarts the daemon in no time. Open streams see a clean EOF, and execs and past events
// are forgotten. Containers stop, unless their policy restarts them.
func (e *Engine) Restart() {
	e.mu.Lock()
	defer e.mu.Unlock()
	// Idle connections stay. Whether the client noticed their end in time would be a race.
	e.endUptime()
	e.uptime, e.endUptime = context.WithCancel(context.Background())
	clear(e.subscribers)
	for _, c := range e.byID {
		if c.running() {
			e.terminate(c)
			if policy := c.host.RestartPolicy; policy.IsAlways() || policy.IsUnlessStopped() {
				e.start(c)
			}
			e.autoRemove(c)
		}
	}
	clear(e.execs)
	e.history = nil
}
