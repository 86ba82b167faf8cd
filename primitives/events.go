package primitives

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/gate"
)

// An Action is what happened to a container.
type Action string

// The actions. Docker's other events are left out; those of exec would show command lines.
const (
	ActionCreate  Action = "create"
	ActionStart   Action = "start"
	ActionRestart Action = "restart"
	ActionStop    Action = "stop"
	ActionKill    Action = "kill"
	ActionDie     Action = "die"
	ActionOOM     Action = "oom"
	ActionPause   Action = "pause"
	ActionUnpause Action = "unpause"
	ActionRename  Action = "rename"
	ActionDestroy Action = "destroy"
	ActionHealth  Action = "health_status"

	// ActionReconnected names no container. It marks where events may be missing, as when the
	// connection broke. What the daemon remembers follows, but a daemon that restarted remembers
	// nothing, so list to be sure.
	ActionReconnected Action = engine.Reconnected
)

// An Event is a change in the life of a container.
type Event struct {
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`

	// Container holds the ID, name, image and labels, with the exit code of a die and the verdict of
	// a health_status.
	Container Container `json:"container,omitzero"`
}

// Events calls handle with each event of the containers that the token may see, and reconnects if
// the connection breaks. It returns only with an error: that of handle, that of ctx, or a denial
// once the token has expired or been revoked. With [Until] it returns nil at that time, and does not reconnect.
func (c *Client) Events(ctx context.Context, handle func(Event) error, opts ...Option) error {
	watch := call{verb: capability.Events, given: opts, accepts: selecting | historic}
	watch.bind = func(d *draft) error {
		if handle == nil {
			return errors.New("there is no function to handle the events")
		}
		return d.checkPeriod()
	}
	return c.guard(ctx, watch, func(ctx context.Context, t *target) (Outcome, error) {
		w := watcher{target: t}
		tell := func(e engine.Event) error {
			visible := e.Action == engine.Reconnected
			if visible || e.Action == engine.Connected {
				w.survey(ctx)
				t.armed()
			} else {
				e, visible = w.shown(ctx, e)
			}
			if err := live(t.permit); err != nil || !visible {
				return err
			}
			return handle(Event{Time: e.Time, Action: Action(e.Action), Container: describe(&e.Container)})
		}
		if t.until.IsZero() {
			return Failed, t.engine.Events(ctx, t.since, t.labels, tell)
		}
		return Done, t.engine.EventsUntil(ctx, t.since, t.until, t.labels, tell)
	})
}

// A watcher decides which events a token may see. An event lacks some facts of its container, and
// by the last event the container cannot be inspected, so the watcher remembers them.
type watcher struct {
	*target
	known, earlier map[string]enforce.Container // by ID
}

// survey learns the facts of the containers that exist. If it fails, an event whose container is gone is
// judged by the event's own facts.
func (w *watcher) survey(ctx context.Context) {
	all, _ := w.engine.List(ctx, w.labels)
	// The last survey is kept too, since events may still come for containers that were removed while the
	// connection was down.
	w.earlier, w.known = w.known, make(map[string]enforce.Container, len(all))
	images := w.images.Remembering()
	for i := range all {
		if facts, err := images.Facts(ctx, w.engine, &all[i]); err == nil {
			w.known[all[i].ID] = facts
		}
	}
}

// shown returns the event as the token is to see it, and whether it may.
func (w *watcher) shown(ctx context.Context, e engine.Event) (engine.Event, bool) {
	id := e.Container.ID
	c, remembered := w.known[id]
	if !remembered {
		c, remembered = w.earlier[id]
	}
	current, err := w.engine.Inspect(ctx, id)
	var fresh enforce.Container
	if err == nil {
		fresh, err = w.images.Facts(ctx, w.engine, current)
	}
	switch {
	case err == nil:
		c = fresh
		w.known[id] = c
	case remembered:
		c.State = ""
	default:
		c = gate.Facts(&e.Container)
	}
	if Action(e.Action) == ActionDestroy {
		delete(w.known, id)
	}
	c.Name = e.Container.Name // the one that the event shows
	// An event's labels are mixed with the daemon's own attributes, which may have the same names.
	e.Container.Labels = maps.Clone(c.Labels)
	allowed := w.permit.Allows(c)
	if !allowed && !remembered && err != nil && !errors.Is(err, ErrNotFound) && ctx.Err() == nil {
		return engine.Event{Time: e.Time, Action: engine.Reconnected}, true // with all of its facts, it might have passed
	}
	return e, allowed
}
