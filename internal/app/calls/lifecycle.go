package calls

import (
	"cmp"
	"context"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// Wait is the call that waits for a container's exit. A server has to bound it.
const Wait = "wait"

var (
	signal  = Field{Name: "signal", Type: Text, Short: "s", Help: "such as HUP or TERM; by default KILL"}
	patient = toggle("wait_through_unhealthy", "wait for health even after the check has failed", primitives.WaitThroughUnhealthy)
)

// An Exit is the result of wait.
type Exit struct {
	ExitCode int `json:"exit_code"`
}

// Pong is the result of ping.
type Pong struct{}

func pingCall() Call {
	return Call{
		Name: "ping", Verb: capability.List, Summary: "Check that the node's daemon answers",
		run: func(ctx context.Context, in *invocation) (any, error) { return Pong{}, in.Ping(ctx, in.options...) },
	}
}

func waitCall() Call {
	return Call{
		Name: Wait, Verb: capability.Inspect, Summary: "Wait for a container to exit, and give its exit code",
		Fields: []Field{
			container, toggle("next_exit", "if it has stopped, wait for its next run", primitives.NextExit),
			toggle("wait_removed", "also wait for its removal", primitives.WaitRemoved),
		},
		run: func(ctx context.Context, in *invocation) (any, error) {
			code, err := in.WaitExit(ctx, in.container(), in.options...)
			return Exit{code}, err
		},
	}
}

func kill(ctx context.Context, in *invocation) (any, error) {
	parsed, err := primitives.ParseSignal(cmp.Or(in.values.text(signal.Name), string(primitives.SIGKILL)))
	if err != nil {
		return nil, &InputError{Field: signal.Name, Reason: "cannot be sent: " + err.Error()}
	}
	return in.Kill(ctx, in.container(), parsed, in.options...)
}

// stats returns an empty list if they were streamed.
func stats(ctx context.Context, in *invocation) (any, error) {
	if !get[bool](in.values, "follow") {
		return in.Stats(ctx, in.container(), in.options...)
	}
	return listOf[primitives.Stats](nil), in.WatchStats(ctx, in.container(), in.Sample, in.options...)
}
