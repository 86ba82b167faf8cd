package fakeengine

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
)

// historyLength is how many past events Docker can replay.
const historyLength = 256

// A subscriber is an open event stream, with the events that it has yet to send.
type subscriber struct {
	within  period
	filters filters
	queue   []events.Message
}

func (s *subscriber) offer(m events.Message) {
	f, attributes := s.filters, m.Actor.Attributes
	kind, _, _ := strings.Cut(string(m.Action), ":")
	if s.within.holds(time.Unix(0, m.TimeNano)) && f.admitLabels(attributes) &&
		f.admit("type", func(v string) bool { return v == string(m.Type) }) &&
		f.admit("event", func(v string) bool { return v == kind || v == string(m.Action) }) &&
		f.admit("image", func(v string) bool { return v == attributes["image"] }) &&
		f.admit("container", func(v string) bool {
			return strings.HasPrefix(m.Actor.ID, v) || strings.HasPrefix(attributes["name"], v)
		}) {
		s.queue = append(s.queue, m)
	}
}

// publish sends a container event. As in Docker, labels share one map with the event's own
// attributes, given as keys and values, and override all of them but name and image.
func (e *Engine) publish(c *instance, action string, pairs ...string) {
	attributes := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		attributes[pairs[i]] = pairs[i+1]
	}
	maps.Copy(attributes, c.config.Labels)
	attributes["name"], attributes["image"] = c.name, c.config.Image
	now := e.stamp()
	m := events.Message{
		Type: events.ContainerEventType, Action: events.Action(action), Scope: "local",
		Actor: events.Actor{ID: c.id, Attributes: attributes}, Time: now.Unix(), TimeNano: now.UnixNano(),
	}
	e.history = append(e.history[max(0, len(e.history)+1-historyLength):], m)
	for s := range e.subscribers {
		s.offer(m)
	}
	e.changed.Broadcast()
}

// streamEvents takes any until for one that has passed, since a test's clock may never reach it.
func (e *Engine) streamEvents(r Request) reply {
	within, err := r.period()
	if err != nil {
		return badRequest(err)
	}
	f, err := r.filters("type", "event", "label", "image", "container")
	if err != nil {
		return badRequest(err)
	}
	s := &subscriber{within: within, filters: f}
	if within != (period{}) {
		for _, m := range e.history {
			s.offer(m)
		}
	}
	e.subscribers[s] = true
	return reply{stream: func(ctx context.Context, w io.Writer) {
		live := within.until.IsZero()
		for more := true; more; {
			e.mu.Lock()
			more = live && e.await(ctx, func() bool { return len(s.queue) > 0 })
			batch := s.queue
			if s.queue = nil; !more {
				delete(e.subscribers, s)
			}
			e.mu.Unlock()
			for _, m := range batch {
				_ = json.NewEncoder(w).Encode(m) // the client has gone, which ends ctx
			}
		}
	}}
}
