package engine

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/shim/wire"
)

// oomEventLag is how long the event of a kill for memory may follow that of its victim's exit.
const oomEventLag = 250 * time.Millisecond

// ErrOOMKilled comes with the true exit code of a process that was killed for lack of memory.
var ErrOOMKilled = errors.New("the command was killed for lack of memory")

// killedForMemory reports whether the container's events show a kill for memory just as an exec ended. Its
// exit code cannot tell that from any other SIGKILL, or from exit 137.
func (e *Engine) killedForMemory(ctx context.Context, containerID, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, exitEventLag)
	stream := e.docker().Events(ctx, client.EventsListOptions{
		Since: "1", Filters: client.Filters{}.Add("container", containerID).Add("event", "exec_start", "exec_die", "oom"),
	})
	defer hangUp(stream, cancel)
	var lastKill, died time.Time
	var due <-chan time.Time
	for message, err := range messages(stream, &due, new(error)) {
		at, ours := time.Unix(0, message.TimeNano), message.Actor.Attributes["execID"] == id
		switch {
		case err != nil:
			return false
		case message.Action == events.ActionOOM:
			lastKill = at
		case ours && strings.HasPrefix(string(message.Action), string(events.ActionExecStart)):
			lastKill = time.Time{}
		case ours:
			died, due = at, time.After(oomEventLag)
		}
		if !died.IsZero() && lastKill.After(died.Add(-wire.OOMLag)) && lastKill.Before(died.Add(oomEventLag)) {
			return true
		}
	}
	return false
}
