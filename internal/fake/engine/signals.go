package fakeengine

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/capdock/capdock/internal/names"
)

// killContainer plays a program that exits cleanly on TERM, INT and QUIT, and handles every other signal.
func (e *Engine) killContainer(c *instance, r Request) reply {
	given := cmp.Or(r.Query.Get("signal"), "KILL")
	signal := names.Signal(given)
	switch {
	case signal == "":
		return refusal(http.StatusBadRequest, "Invalid signal: %s", given)
	case !c.running():
		return notRunning(c)
	}
	c.state = Running // Docker thaws a paused container for a signal
	e.publish(c, "kill", "signal", strconv.Itoa(names.SignalNumber(signal)))
	switch signal {
	case "KILL":
		e.exit(c, exitKilled)
	case "TERM", "INT", "QUIT":
		e.exit(c, 0)
	}
	e.autoRemove(c)
	return noContent()
}

// pauseContainer changes only the state. Scripts that have begun go on.
func (e *Engine) pauseContainer(c *instance, _ Request) reply {
	switch {
	case c.state == Paused:
		return refusal(http.StatusConflict, "Container %s is already paused", c.id)
	case !c.running():
		return notRunning(c)
	}
	c.state = Paused
	e.publish(c, "pause")
	return noContent()
}

func (e *Engine) unpauseContainer(c *instance, _ Request) reply {
	if c.state != Paused {
		return refusal(http.StatusInternalServerError, "Container %s is not paused", c.id)
	}
	c.state = Running
	e.publish(c, "unpause")
	return noContent()
}
