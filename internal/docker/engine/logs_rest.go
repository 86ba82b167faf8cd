package engine

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

// stampDisorder is far more than the times of a container's two streams are ever out of order by.
const stampDisorder = time.Second

// A followedLog knows how far each stream has got, so that the rest can be fetched. Docker 20.10 and Podman end followed
// logs when the container exits, and drop what they have not yet read from their own file.
type followedLog struct {
	query          LogQuery
	container      *Container
	first, now     time.Time // of the first message, and of the one that is being written
	stdout, stderr logPlace

	saved atomic.Pointer[logStream] // see [Engine.saveLogs]
}

// A logPlace passes on one stream, but for what has been written before.
type logPlace struct {
	log     *followedLog
	to      io.Writer
	at      time.Time // of its last message
	written int       // bytes with that time
	again   bool      // the log is being read a second time
	skip    int       // bytes with that time that are yet to come again
}

func (e *Engine) followWhole(ctx context.Context, c *Container, query LogQuery, stdout, stderr io.Writer) error {
	l := &followedLog{query: query, container: c}
	l.stdout, l.stderr = logPlace{log: l, to: stdout}, logPlace{log: l, to: stderr}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.followers.Store(l, ctx)
	defer e.followers.Delete(l)

	query.At = l.stamp
	if e.onPodman() && !c.RemovesItself() {
		query.check = func() error {
			if query.Tail != nil && !l.now.After(l.first) {
				return nil // what is held back now could not be told from what the tail cut off
			}
			return e.checkNoGaps(ctx, c)
		}
	}
	if err := e.copyLogs(ctx, c, query, &l.stdout, &l.stderr); err != nil && !errors.Is(err, errMayHaveGaps) {
		return err
	}
	after, err := e.confirmExit(ctx, c)
	if err != nil || query.Tail != nil && l.first.IsZero() { // then nothing says where the tail began
		return err
	}
	err = e.fetchRest(ctx, l, after)
	// Even a fetch that went well may have raced with the removal, and found the log empty.
	if saved := l.saved.Swap(nil); saved != nil && (err == nil || errors.Is(err, errLogsRemoved) || errors.Is(err, ErrLogsUnreadable)) {
		l.rewind()
		return saved.copyTo(&l.stdout, &l.stderr)
	}
	if errors.Is(err, errLogsRemoved) && c.RemovesItself() {
		return nil // it always ends so
	}
	return err
}

var errLogsRemoved = errors.New("the container was removed before the end of its logs could be fetched, so there may have been more")

// fetchRest writes what the followed logs lacked. after is the container as it is now, or nil if it is gone.
func (e *Engine) fetchRest(ctx context.Context, l *followedLog, after *Container) error {
	if after == nil {
		return errLogsRemoved
	}
	rest := l.wholeRun(after)
	if from := l.now.Add(-stampDisorder); from.After(rest.Since) {
		rest.Since = from
	}
	l.rewind()
	err := e.copyLogs(ctx, l.container, rest, &l.stdout, &l.stderr)
	if errors.Is(err, ErrNoContainer) || hasStatus(err, http.StatusConflict) {
		return errLogsRemoved
	}
	return err
}

// wholeRun asks for the logs up to the end of the run that is followed, of a container that is now as given.
func (l *followedLog) wholeRun(now *Container) LogQuery {
	query := LogQuery{Since: l.query.Since, At: l.stamp}
	if !now.Started.Equal(l.container.Started) {
		query.Until = now.Started
	}
	return query
}

func (l *followedLog) rewind() {
	l.stdout.rewind()
	l.stderr.rewind()
}

func (l *followedLog) stamp(at time.Time) {
	if l.now = at; l.first.IsZero() {
		l.first = at
	}
	if l.query.At != nil {
		l.query.At(at)
	}
}

func (p *logPlace) rewind() {
	p.again, p.skip = true, p.written
	// A tail may have cut off messages, and those can have the time of the first one that it kept.
	if p.log.query.Tail != nil && !p.at.After(p.log.first) {
		p.at, p.skip = p.log.first, math.MaxInt
	}
}

func (p *logPlace) Write(text []byte) (int, error) {
	switch now := p.log.now; {
	case now.Before(p.at) && p.again:
		return len(text), nil
	case !now.Equal(p.at):
		p.at, p.written, p.skip, p.again = now, 0, 0, false
	}
	skipped := min(p.skip, len(text))
	if p.skip -= skipped; skipped == len(text) {
		return skipped, nil
	}
	n, err := p.to.Write(text[skipped:])
	p.written += n
	return skipped + n, err
}
