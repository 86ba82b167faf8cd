package gateway

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/events"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// An event also has the fields that older clients read.
type event struct {
	Status events.Action `json:"status"`
	ID     string        `json:"id"`
	From   string        `json:"from"`
	events.Message
}

// errEventsMissing ends the stream. Docker's clients know no marker for a gap; they list anew when a stream breaks.
var errEventsMissing = errors.New("events may be missing")

func (x *exchange) events() error {
	since, until := x.query.Time("since"), x.query.Time("until")
	filters := x.query.Filters("container", "event", "image", "label", "scope", "type")
	if err := x.query.End(); err != nil {
		return err
	}
	return x.call(func(approvals primitives.Option) error {
		return x.Client.Events(x.ctx, func(e primitives.Event) error {
			if e.Action == primitives.ActionReconnected {
				return errEventsMissing
			}
			if told := eventOf(&e); wantsEvent(filters, &e, string(told.Action)) {
				return send(x, told)
			}
			return nil
		}, when(!since.IsZero(), primitives.Since(since)), when(!until.IsZero(), primitives.Until(until)),
			primitives.OnWaiting(func() { x.begin(jsonType) }), approvals)
	})
}

func eventOf(e *primitives.Event) event {
	c, action := &e.Container, events.Action(e.Action)
	attributes := maps.Clone(labelsOf(c))
	attributes["name"], attributes["image"] = c.Name, c.Image
	switch e.Action {
	case primitives.ActionDie:
		attributes["exitCode"] = strconv.Itoa(c.ExitCode)
	case primitives.ActionHealth:
		action += events.Action(": " + c.Health)
	}
	return event{action, c.ID, c.Image, events.Message{
		Type: events.ContainerEventType, Action: action, Actor: events.Actor{ID: c.ID, Attributes: attributes},
		Scope: "local", Time: e.Time.Unix(), TimeNano: e.Time.UnixNano(),
	}}
}

func wantsEvent(filters dockerapi.Filters, e *primitives.Event, action string) bool {
	c := &e.Container
	return hasLabels(c, filters["label"]) &&
		anyOf(filters["type"], func(kind string) bool { return kind == string(events.ContainerEventType) }) &&
		anyOf(filters["scope"], func(scope string) bool { return scope == "local" }) &&
		anyOf(filters["event"], func(want string) bool { return want == action || want == string(e.Action) }) &&
		anyOf(filters["image"], func(image string) bool { return hasImage(c, image) || strings.HasPrefix(c.Image, image+":") }) &&
		// Docker takes the start of a name too.
		anyOf(filters["container"], func(start string) bool { return strings.HasPrefix(c.Name, start) || strings.HasPrefix(c.ID, start) })
}
