package engine

import (
	"slices"
	"time"
)

// dieLag is how long a stop waits for the die of the same container. They are milliseconds apart.
const dieLag = time.Second

// An eventOrder puts a container's die before its stop. Docker 20.10 sends them so, and Docker 28
// mostly the other way round.
type eventOrder struct {
	handle func(Event) error
	dead   map[string]bool // by ID: the containers whose die has come, and no stop yet
	held   []Event         // stops that wait for their die
	due    <-chan time.Time
}

func (o *eventOrder) add(event Event) error {
	id := event.Container.ID
	wasDead := o.dead[id]
	if slices.Contains([]string{"kill", "oom", "health_status"}, event.Action) {
		return o.handle(event) // the daemon logs these on either side of a die
	}
	delete(o.dead, id)
	if i := slices.IndexFunc(o.held, func(stop Event) bool { return stop.Container.ID == id }); i >= 0 {
		pair := []Event{o.held[i], event}
		if o.held = slices.Delete(o.held, i, i+1); event.Action == "die" {
			slices.Reverse(pair)
		}
		return o.handleAll(pair)
	}
	switch {
	case event.Action == "die":
		o.dead[id] = true
	case event.Action == "stop" && !wasDead:
		if o.held = append(o.held, event); len(o.held) == 1 {
			o.due = time.After(dieLag)
		}
		return nil
	}
	return o.handle(event)
}

// flush stops waiting. The die may have come before the stream began.
func (o *eventOrder) flush() error {
	held := o.held
	o.held, o.due = nil, nil
	return o.handleAll(held)
}

func (o *eventOrder) handleAll(events []Event) error {
	for _, event := range events {
		if err := o.handle(event); err != nil {
			return err
		}
	}
	return nil
}
