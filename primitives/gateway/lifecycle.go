package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// longestGrace stands for Docker's "wait for ever".
const longestGrace = 24 * time.Hour

// change answers a call that has no body and no result.
func (x *exchange) change(unchanged error, try func(string, primitives.Option) (primitives.Result, error)) error {
	// Old clients send settings with a start, and others send an empty object.
	if err := dockerapi.ReadBody(x.r, &struct{}{}); err != nil {
		return err
	}
	res, err := x.act(try)
	switch {
	case err != nil:
		return err
	case res.Outcome == primitives.Done:
		x.w.WriteHeader(http.StatusNoContent)
	case res.Container.State == primitives.Gone:
		return x.absent()
	case unchanged != nil:
		return unchanged
	default:
		x.w.WriteHeader(http.StatusNotModified)
	}
	return nil
}

func (x *exchange) start() error {
	x.query.Ignore("detachKeys")
	return x.change(nil, func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Start(x.ctx, c, approvals)
	})
}

func (x *exchange) grace() primitives.Option {
	switch seconds, given := x.query.Int("t"); {
	case !given:
		return primitives.Option{}
	case seconds < 0:
		return primitives.Grace(longestGrace)
	default:
		return primitives.Grace(time.Duration(seconds) * time.Second)
	}
}

func (x *exchange) stop() error {
	grace := x.grace()
	return x.change(nil, func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Stop(x.ctx, c, grace, approvals)
	})
}

func (x *exchange) restart() error {
	grace := x.grace()
	return x.change(nil, func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Restart(x.ctx, c, grace, approvals)
	})
}

func (x *exchange) kill() error {
	signal, err := primitives.ParseSignal(cmp.Or(x.query.String("signal"), string(primitives.SIGKILL)))
	if err != nil {
		return dockerapi.Badf("%v", err)
	}
	return x.change(nil, func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Kill(x.ctx, c, signal, approvals)
	})
}

func (x *exchange) pause() error {
	return x.change(refusef(http.StatusConflict, "the container is already paused"), func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Pause(x.ctx, c, approvals)
	})
}

func (x *exchange) unpause() error {
	return x.change(refusef(http.StatusConflict, "the container is not paused"), func(c string, approvals primitives.Option) (primitives.Result, error) {
		return x.Client.Unpause(x.ctx, c, approvals)
	})
}

func (x *exchange) remove() error {
	force, volumes := x.query.Bool("force"), x.query.Bool("v")
	if x.query.Bool("link") {
		return refusef(http.StatusForbidden, "link: there are no links between containers; use a network")
	}
	return x.change(nil, func(c string, approvals primitives.Option) (primitives.Result, error) {
		res, err := x.Client.Remove(x.ctx, c, when(force, primitives.Force()), when(volumes, primitives.Volumes()), approvals)
		up := res.Container.State == primitives.Running || res.Container.State == primitives.Paused
		if errors.Is(err, primitives.ErrEngineRefused) && up && !force {
			err = refusef(http.StatusConflict, "cannot remove a container that is %s; stop it first, or force the removal", res.Container.State)
		}
		return res, err
	})
}

// when returns option, or none.
func when(wanted bool, option primitives.Option) primitives.Option {
	if wanted {
		return option
	}
	return primitives.Option{}
}

// wait sends its header once no exit can be missed, since the docker command starts the container only then.
func (x *exchange) wait() error {
	condition := container.WaitCondition(cmp.Or(x.query.String("condition"), string(container.WaitConditionNotRunning)))
	next, removed := condition == container.WaitConditionNextExit, condition == container.WaitConditionRemoved
	if !next && !removed && condition != container.WaitConditionNotRunning {
		return dockerapi.Badf("the parameter condition must be not-running, next-exit or removed")
	}
	name, err := x.target()
	if err != nil {
		return err
	}
	var code int
	err = x.call(func(approvals primitives.Option) (err error) {
		code, err = x.Client.WaitExit(x.ctx, name, when(next, primitives.NextExit()), when(removed, primitives.WaitRemoved()),
			primitives.OnWaiting(func() { x.begin(jsonType) }), approvals)
		return err
	})
	answer := container.WaitResponse{StatusCode: int64(code)}
	if err != nil && !x.begun {
		return err
	} else if err != nil {
		answer = container.WaitResponse{StatusCode: exitFailed, Error: &container.WaitExitError{Message: x.message(err)}}
	}
	return send(x, answer)
}
