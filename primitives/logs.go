package primitives

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/redact"
)

const (
	// maxLogOutput is what Logs keeps of each stream: some thousands of lines.
	maxLogOutput = 1 << 20

	// maxLogLine bounds the memory of a line that never ends. A longer one is given in parts.
	maxLogLine = 1 << 20

	// stampLayout is Docker's. It keeps trailing zeros, so that times sort as text.
	stampLayout = "2006-01-02T15:04:05.000000000Z "
)

// Logs returns the container's logs, keeping the head and tail of 1 MiB for each stream. See [Tail], [Since],
// [Until], [Follow], [Timestamps], [OnLine] and [Stdout]. The secrets that its profile gave it are redacted.
func (c *Client) Logs(ctx context.Context, container string, opts ...Option) (out Output, err error) {
	logs := call{verb: capability.Logs, container: container, given: opts, accepts: logging | historic | output, bind: (*draft).checkPeriod}
	err = c.guard(ctx, logs, func(ctx context.Context, t *target) (Outcome, error) {
		t.armed()
		kept := newCapture(maxLogOutput)
		err := t.copyLogs(ctx, tee(&kept.stdout, t.stdout), tee(&kept.stderr, t.stderr))
		out = kept.output()
		return Done, err
	})
	return out, err
}

func (d *draft) checkPeriod() error {
	switch {
	case d.until.IsZero():
		return nil
	case d.follow:
		return errors.New("logs cannot be followed until a time, since engines do not end them then; give the call a deadline instead")
	case d.until.Before(d.since):
		return errors.New("until is before since; swap them")
	}
	return nil
}

func (t *target) copyLogs(ctx context.Context, stdout, stderr io.Writer) error {
	query, secrets := engine.LogQuery{Tail: t.tail, Since: t.since, Until: t.until, Follow: t.follow}, t.containerSecrets()
	outLines, errLines := &lineWriter{t: t, to: stdout}, &lineWriter{t: t, to: stderr, line: LogLine{Stderr: true}}
	if t.timestamps || t.onLine != nil {
		if t.container.TTY && len(secrets) > 0 {
			return unsent.mark(errors.New("the container has a TTY and secrets, and a time in the middle of one would keep it from being redacted; " +
				"read its logs without times"))
		}
		query.At = func(at time.Time) { outLines.now, errLines.now = at, at }
		stdout, stderr = outLines, errLines
	}
	cleanOut := redact.NewWriter(whileLive{t.permit, stdout}, secrets)
	cleanErr := redact.NewWriter(whileLive{t.permit, stderr}, secrets)
	err := t.engine.Logs(ctx, t.container, query, cleanOut, cleanErr)
	return cmp.Or(err, cleanOut.Close(), cleanErr.Close(), outLines.finish(), errLines.finish())
}

// A LogLine is one line of a container's logs.
type LogLine struct {
	Time   time.Time // when the engine got it
	Stderr bool      // never under a TTY

	// Text ends with a newline, unless the logs end without one, or the line is longer than 1 MiB and goes on
	// in the next LogLine of its stream.
	Text string
}

// A lineWriter gathers one redacted stream into lines, and gives each its time.
type lineWriter struct {
	t    *target
	to   io.Writer
	now  time.Time // of what the daemon sent last
	line LogLine
	text []byte // of the line so far
	rest bool   // the start of the line has been given out
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for left := p; len(left) > 0; {
		if len(w.text) == 0 && !w.rest {
			w.line.Time = w.now
		}
		n := min(len(left), maxLogLine-len(w.text))
		end := bytes.IndexByte(left[:n], '\n')
		if end >= 0 {
			n = end + 1
		}
		if w.text, left = append(w.text, left[:n]...), left[n:]; end >= 0 || len(w.text) == maxLogLine {
			if err := w.emit(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (w *lineWriter) emit() error {
	w.line.Text, w.text = string(w.text), w.text[:0]
	shown := w.text
	if w.t.timestamps && !w.rest {
		shown = w.line.Time.AppendFormat(shown, stampLayout)
	}
	shown = append(shown, w.line.Text...)
	w.rest = shown[len(shown)-1] != '\n'
	if _, err := w.to.Write(shown); err != nil || w.t.onLine == nil {
		return err
	}
	return w.t.onLine(w.line)
}

// finish gives out a last line that has no newline.
func (w *lineWriter) finish() error {
	if len(w.text) == 0 {
		return nil
	}
	if err := live(w.t.permit); err != nil {
		return err
	}
	return w.emit()
}

// Until makes Logs and Events end at a time. [Tail] counts from the end of the whole log, even so. It cannot go with [Follow].
func Until(t time.Time) Option {
	return Option{name: "until", kind: historic, value: t.UTC().Format(time.RFC3339Nano), set: func(o *options) { o.until = t }}.
		unless(!t.IsZero() && t.Unix() < 1, "is not after 1970")
}

// UntilAgo is [Until], counted back from the moment of the call, as [SinceAgo] is.
func UntilAgo(d time.Duration) Option {
	return Option{name: "until", kind: historic, value: d.String() + " ago", set: func(o *options) { o.until = time.Now().Add(-d) }}.
		unless(d < 0, "is negative").unless(d > time.Since(time.Unix(1, 0)), "is not after 1970")
}

// Timestamps makes Logs begin each line with its time, in UTC to the nanosecond, and a space. A writer then
// gets each line in one write.
func Timestamps() Option {
	return Option{name: "timestamps", kind: logging, value: "true", set: func(o *options) { o.timestamps = true }}
}

// OnLine gives Logs a function to call with each line as it comes, uncapped and with secrets redacted. Its
// error ends the call.
func OnLine(handle func(LogLine) error) Option {
	return Option{name: "on-line", kind: logging, set: func(o *options) { o.onLine = handle }}
}
