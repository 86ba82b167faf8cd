package shim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// greetingWait covers a Docker exec on a loaded machine.
	greetingWait = 15 * time.Second
	// answerWait is how long the shim has to confirm that it ended something. It is above the
	// shim's own limits, so an honest one has answered by then.
	answerWait = 6 * time.Second
	// placeWait is how long a call waits for a place in a full session. A burst clears far sooner.
	placeWait = 30 * time.Second
	// startWait bounds all that comes before the shim is told to act: the wait for a place, and as
	// long again to take the largest request.
	startWait = 2 * placeWait

	// The shim holds each batch whole, and if it runs out of memory every token's commands die with it.
	// So only maxBulkyCalls batches above bulkyRequest are in progress at once: some 130 MiB at most.
	bulkyRequest  = 256 << 10
	maxBulkyCalls = 4
)

// A call is one stream, from its request to its last frame.
type call struct {
	*wire.Framer
	session *Session
	stream  *yamux.Stream

	cancelledBy context.Context // if the shim is told to cancel

	release func()

	// mu orders abort against close, which clears the deadline that abort sets.
	mu      sync.Mutex
	aborted error
	closed  bool

	committedAt time.Time // from then on, Go may have reached the shim
	unbind      func() bool
}

var errNotReady = errors.New("the shim did not take the request in " + startWait.String())

// begin starts a call that changes something, and commits it. The caller closes it.
func (s *Session) begin(ctx context.Context, patience time.Duration, tag wire.Tag, request wire.Message) (*call, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startWait, errNotReady)
	defer cancel()
	c, err := s.start(ctx, s.calls, patience, tag, request)
	if err != nil {
		return nil, err
	}
	if err := c.commit(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// start sends a request. Until the call commits, the end of ctx aborts it. The caller closes it.
func (s *Session) start(ctx context.Context, slots *places, patience time.Duration, tag wire.Tag, request wire.Message) (*call, error) {
	frame := wire.AppendFrame(nil, tag, request)
	if len(frame) > wire.MaxRequest {
		return nil, wire.Refuse(wire.TooLarge, "", "one request may hold %d MiB; split it", wire.MaxFileSize>>20)
	}
	release, err := s.reserve(ctx, slots, patience)
	if err != nil {
		return nil, notDone(err)
	}
	if (tag == wire.Apply || tag == wire.Put || tag == wire.Fetch) && len(frame) > bulkyRequest {
		releaseSlot := release
		releaseBulk, err := s.reserve(ctx, s.bulk, patience)
		if err != nil {
			releaseSlot()
			return nil, notDone(err)
		}
		release = func() { releaseBulk(); releaseSlot() }
	}
	stream, err := s.mux.OpenStream()
	if err != nil {
		release()
		s.mux.Fail(err)
		return nil, notDone(s.Err())
	}
	c := &call{Framer: wire.NewFramer(stream, wire.MaxChunk), session: s, stream: stream, release: release}
	c.unbind = context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })
	if err := c.Write(frame); err != nil {
		defer c.close()
		return nil, c.fail(err)
	}
	return c, nil
}

// abort makes the call's reads and writes fail with cause.
func (c *call) abort(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aborted == nil && !c.closed {
		c.aborted = cause
		_ = c.stream.SetDeadline(time.Now())
	}
}

func (c *call) abortCause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.aborted
}

// close keeps the call's slot until yamux has let the stream go, so that streams which a shim
// fills and never ends cannot pile up.
func (c *call) close() {
	c.unbind()
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	go func() {
		defer c.release()
		if err := c.stream.Close(); err == nil {
			_ = c.stream.SetReadDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, c.stream)
			// If the session has died, yamux's close timers keep it and all its streams reachable.
			c.stream.Shrink()
		}
	}()
}

// fail says what err means for the caller. A breach of the protocol ends the session.
func (c *call) fail(err error) error {
	if errors.Is(err, wire.ErrProtocol) {
		c.session.mux.Fail(err)
	}
	if cause := c.abortCause(); cause != nil {
		err = cause
	} else if lost := c.session.Err(); lost != nil {
		err = lost
	} else if !errors.Is(err, wire.ErrDoubt) {
		// Yamux fails a write a moment before it closes the session, and an honest shim never
		// drops a call.
		c.session.mux.Fail(err)
		err = c.session.Err()
	}
	if !c.committedAt.IsZero() {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return notDone(err)
}

func (c *call) violation(format string, args ...any) error {
	return c.fail(fmt.Errorf("%w: %s", wire.ErrProtocol, fmt.Sprintf(format, args...)))
}

// next returns the next frame, or the call's final error.
func (c *call) next() (wire.Tag, []byte, error) {
	if cause := c.abortCause(); cause != nil { // a read of buffered data ignores the deadline that abort sets
		return 0, nil, c.fail(cause)
	}
	tag, payload, err := c.Receive()
	if err != nil {
		return 0, nil, c.fail(err)
	}
	switch tag {
	case wire.Refused:
		refusal := new(wire.Refusal)
		if err := c.decode(payload, refusal); err != nil {
			return 0, nil, err
		}
		if errors.Is(refusal, wire.Abandoned) && c.cancelledBy != nil && c.cancelledBy.Err() != nil {
			return 0, nil, fmt.Errorf("%w: %w", refusal, context.Cause(c.cancelledBy))
		}
		return 0, nil, refusal
	case wire.Doubt:
		var why wire.Text
		if err := c.decode(payload, &why); err != nil {
			return 0, nil, err
		}
		return 0, nil, c.fail(fmt.Errorf("%w: %s", wire.ErrDoubt, wire.Printable(string(why))))
	}
	return tag, payload, nil
}

func (c *call) decode(payload []byte, m wire.Message) error {
	if err := wire.Decode(payload, m); err != nil {
		return c.fail(err)
	}
	return nil
}

// expect reads one frame, which must have this tag, into m if that is not nil.
func (c *call) expect(want wire.Tag, m wire.Message) error {
	tag, payload, err := c.next()
	switch {
	case err != nil:
		return err
	case tag != want:
		return c.violation("frame %d in place of %d", tag, want)
	case m == nil:
		return nil
	}
	return c.decode(payload, m)
}

// commit waits until the shim has the request, then tells it to act. From here on a failure is
// ErrUnknown, and watching ctx is up to the caller.
func (c *call) commit(ctx context.Context) error {
	if err := c.expect(wire.Ready, nil); err != nil {
		return err
	}
	return c.proceed(ctx)
}

// proceed is commit once the shim is ready.
func (c *call) proceed(ctx context.Context) error {
	if !c.unbind() || ctx.Err() != nil {
		return notDone(context.Cause(ctx))
	}
	c.committedAt = time.Now()
	if err := c.Send(wire.Go, nil); err != nil {
		return c.fail(err)
	}
	return nil
}

// cancelWith tells the shim to cancel when ctx ends, unless stop is called first.
func (c *call) cancelWith(ctx context.Context) (stop func() bool) {
	c.cancelledBy = ctx
	// The reader meets any failure too, and closing the call ends a send that is blocked.
	return context.AfterFunc(ctx, func() { _ = c.Send(wire.Cancel, nil) })
}

// background runs f until the returned function is called, which waits for it.
func background(f func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	return func() { cancel(); running.Wait() }
}

// afterLimit is [time.After], except that zero means never.
func afterLimit(d time.Duration) <-chan time.Time {
	if d == 0 {
		return nil
	}
	return time.After(d)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
