package fakeengine

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// logTimeFormat keeps the trailing zeros that time.RFC3339Nano drops.
const logTimeFormat = "2006-01-02T15:04:05.000000000Z07:00"

// A LogLine is one line of a container's log.
type LogLine struct {
	Text   string // without its newline
	Stderr bool
	Time   time.Time // the engine's now by default
}

func (e *Engine) log(c *instance, line LogLine) {
	if line.Time.IsZero() {
		line.Time = e.stamp()
	}
	c.logs = append(c.logs, line)
	e.changed.Broadcast()
}

// frame returns output as Docker sends it: behind a header that names its stream, or as a terminal
// shows it.
func frame(data []byte, stderr, tty bool) []byte {
	if tty {
		return []byte(strings.ReplaceAll(string(data), "\n", "\r\n"))
	}
	header := append(make([]byte, 0, 8+len(data)), 1, 0, 0, 0)
	if stderr {
		header[0] = 2
	}
	return append(binary.BigEndian.AppendUint32(header, uint32(len(data))), data...)
}

func (e *Engine) containerLogs(c *instance, r Request) reply {
	stdout, stderr, tty := r.flag("stdout"), r.flag("stderr"), c.config.Tty
	if !stdout && !stderr {
		return refusal(http.StatusBadRequest, "Bad parameters: you must choose at least one stream")
	}
	within, err := r.period()
	if err != nil {
		return badRequest(err)
	}
	send := func(w io.Writer, line LogLine) {
		wanted := stdout
		if line.Stderr && !tty {
			wanted = stderr
		}
		if !wanted || !within.holds(line.Time) {
			return
		}
		text := line.Text + "\n"
		if r.flag("timestamps") {
			text = line.Time.UTC().Format(logTimeFormat) + " " + text
		}
		_, _ = w.Write(frame([]byte(text), line.Stderr, tty)) // the client has gone, which ends the stream
	}

	// Docker takes the tail first, and filters it afterwards.
	next := 0
	if tail, err := strconv.Atoi(r.Query.Get("tail")); err == nil && tail >= 0 {
		next = max(0, len(c.logs)-tail)
	}
	exits, follow := c.exits, r.flag("follow") && c.running()
	return reply{stream: func(ctx context.Context, w io.Writer) {
		for more := true; more; {
			e.mu.Lock()
			ended := func() bool { return !follow || c.exits > exits }
			more = e.await(ctx, func() bool { return ended() || next < len(c.logs) }) && !ended()
			lines := slices.Clip(c.logs[next:])
			e.mu.Unlock()
			next += len(lines)
			for _, line := range lines {
				send(w, line)
			}
		}
	}}
}

// A logWriter turns one stream of a container's program into lines. The engine's lock guards it.
type logWriter struct {
	engine  *Engine
	to      *instance
	life    context.Context
	stderr  bool
	partial string
}

func (w *logWriter) Write(b []byte) (int, error) {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	if w.life.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	for piece := range strings.Lines(string(b)) {
		text, whole := strings.CutSuffix(piece, "\n")
		if w.partial += text; whole {
			w.emit()
		}
	}
	return len(b), nil
}

func (w *logWriter) emit() {
	w.engine.log(w.to, LogLine{Text: w.partial, Stderr: w.stderr})
	w.partial = ""
}
