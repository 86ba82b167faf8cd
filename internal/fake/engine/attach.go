package fakeengine

import (
	"io"
	"slices"
)

// attachContainer sends what the program prints from now until its next exit. It takes no input.
func (e *Engine) attachContainer(c *instance, _ Request) reply {
	next, exits, tty := len(c.logs), c.exits, c.config.Tty
	ended := func() bool { return c.removed || c.exits > exits }
	return reply{hijack: func(_ io.Reader, to *conn) {
		for more := true; more; {
			e.mu.Lock()
			more = e.await(to.open, func() bool { return ended() || next < len(c.logs) }) && !ended()
			lines := slices.Clip(c.logs[next:])
			e.mu.Unlock()
			next += len(lines)
			for _, line := range lines {
				_, _ = to.Write(frame([]byte(line.Text+"\n"), line.Stderr, tty)) // the client has gone, which ends the stream
			}
		}
	}}
}
