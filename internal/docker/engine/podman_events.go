package engine

import (
	"context"
	"slices"

	"github.com/moby/moby/api/types/events"
)

// eventNames adds Podman's own words, by which it filters even where it reports Docker's.
func (podman) eventNames() []string { return slices.Concat(lifecycle, []string{"died", "remove"}) }

func (p podman) eventReader(labels map[string]string) func(context.Context, events.Message) (Event, bool) {
	verdicts := map[string]string{} // by ID
	return func(ctx context.Context, message events.Message) (Event, bool) {
		if message.Action == events.ActionRemove {
			message.Action = events.ActionDestroy
		}
		event, ok := readEvent(message)
		c := &event.Container
		for _, own := range []string{"podId", "containerExitCode", originLabel} {
			delete(c.Labels, own)
		}
		// Podman sends an event that has any of the labels, and Docker one that has all.
		for key, value := range labels {
			got, has := message.Actor.Attributes[key]
			ok = ok && has && got == value
		}
		if !ok {
			return Event{}, false
		}
		switch event.Action {
		case "die", "destroy":
			delete(verdicts, c.ID)
		case "health_status":
			// Podman sends one for each check, with no verdict where Docker's client looks for it.
			now, err := p.e.Inspect(ctx, c.ID)
			if err != nil || now.Health == verdicts[c.ID] || now.Health != "healthy" && now.Health != "unhealthy" {
				return Event{}, false
			}
			verdicts[c.ID], c.Health = now.Health, now.Health
		}
		return event, true
	}
}
