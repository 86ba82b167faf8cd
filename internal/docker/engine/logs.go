package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/moby/moby/client"
)

// exitPatience is how long after the end of its logs a container may still seem to run.
const exitPatience = 2 * time.Second

// LogQuery selects a container's logs.
type LogQuery struct {
	Tail         *int // lines; nil means all
	Since, Until time.Time
	Follow       bool

	// At, if set, is told the time of each message, before the message is written.
	At func(time.Time)

	check func() error // if set, it must pass between reading some of the logs and writing that
}

// Logs copies a container's logs. A container with a TTY has only a standard output.
func (e *Engine) Logs(ctx context.Context, c *Container, query LogQuery, stdout, stderr io.Writer) error {
	live := query.Follow && c.hasProcess()
	if c.State == "exited" { // nothing more can come, and Podman cuts what it is asked to follow
		query.Follow = false
	}
	if live && !c.TTY && e.dialect().cutsFollowedLogs() { // under a TTY, times cannot be told from the text
		return e.followWhole(ctx, c, query, stdout, stderr)
	}
	err := e.copyLogs(ctx, c, query, stdout, stderr)
	if err == nil && live {
		_, err = e.confirmExit(ctx, c)
	}
	return err
}

func (e *Engine) copyLogs(ctx context.Context, c *Container, query LogQuery, stdout, stderr io.Writer) error {
	logs, err := e.openLogs(ctx, c, query)
	if err != nil {
		return err
	}
	return logs.copyTo(stdout, stderr)
}

// A logStream is a reply of the daemon that has yet to be read. It ends with its context.
type logStream struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	source *bufio.Reader
	at     func(time.Time)
	tty    bool
}

func (e *Engine) openLogs(ctx context.Context, c *Container, query LogQuery) (*logStream, error) {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: query.Follow, Timestamps: query.At != nil}
	options.Since, options.Until = timestamp(query.Since), timestamp(query.Until)
	if query.Tail != nil {
		options.Tail = strconv.Itoa(*query.Tail)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var body io.ReadCloser
	_, err := e.stream(ctx, cancel, func(ctx context.Context) (err error) {
		body, err = e.docker().ContainerLogs(ctx, c.ID, options)
		return err
	})
	if body != nil {
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	if hasStatus(err, http.StatusNotImplemented) || hasStatus(err, http.StatusInternalServerError) || hasStatus(err, http.StatusConflict) {
		err = fmt.Errorf("%w: %w", ErrLogsUnreadable, err)
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	var source io.Reader = body
	if !query.Follow {
		source = impatientReader{source, cancel}
	}
	if query.check != nil {
		source = newCheckedReader(ctx, source, query.check)
	}
	return &logStream{ctx, cancel, bufio.NewReader(source), query.At, c.TTY}, nil
}

// copyTo reads the stream to its end, and closes it.
func (s *logStream) copyTo(stdout, stderr io.Writer) (err error) {
	defer s.cancel(nil)
	switch {
	case s.at != nil && s.tty:
		err = stampedLog{s.source, stdout, stderr, s.at}.copyLines()
	case s.at != nil:
		err = stampedLog{s.source, stdout, stderr, s.at}.copyFrames()
	case s.tty:
		_, err = io.Copy(stdout, s.source)
	default:
		_, err = io.Copy(stdout, &frames{source: s.source, stderr: stderr})
	}
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case errors.Is(err, errBrokenOff):
		return fmt.Errorf("%w: %w", ErrLogsUnreadable, err)
	}
	return err
}

// endedBy reports whether the run that c shows is over in a later look at the container.
func (c *Container) endedBy(later *Container) bool {
	return !later.hasProcess() || !later.Started.Equal(c.Started)
}

// confirmExit checks that followed logs ended with the container. A daemon that restarts ends them
// in the same way. It returns the container as it is then, or nil if it is gone.
func (e *Engine) confirmExit(ctx context.Context, c *Container) (*Container, error) {
	began := time.Now()
	after, err := e.Await(ctx, c.ID, func(now *Container) (bool, error) {
		exited := c.endedBy(now)
		if !exited && time.Since(began) > exitPatience {
			return false, errors.New("the container is still running")
		}
		return exited, nil
	})
	switch {
	case errors.Is(err, ErrNoContainer):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("the daemon ended the logs, and there may be more: %w", Settled(err))
	}
	return after, nil
}

// An impatientReader gives up on a daemon that sends nothing. The time between reads does not count,
// so a slow writer may take as long as it likes.
type impatientReader struct {
	source io.Reader
	giveUp context.CancelCauseFunc
}

func (r impatientReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(replyTimeout, func() { r.giveUp(errReplyTimeout) }).Stop()
	return r.source.Read(p)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}
