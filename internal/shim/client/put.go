package shim

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Put has the shim stage a tree, and then put it in place. content writes the files, end to end in the order
// of the nodes. If it fails, nothing changes.
func (s *Session) Put(ctx context.Context, tree *wire.Tree, content func(io.Writer) error) error {
	if err := tree.Root.Check(); err != nil {
		return err
	}
	c, err := s.start(ctx, s.calls, placeWait, wire.Put, tree)
	if err != nil {
		return err
	}
	defer c.close()
	u := &upload{call: c, answered: make(chan struct{})}
	go func() {
		defer close(u.answered)
		u.answer = c.expect(wire.Ready, nil)
	}()
	if err := u.stage(content); err != nil {
		return err
	}
	if err := c.proceed(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { u.giveUpSoon(context.Cause(ctx)) })()
	return c.expect(wire.Done, nil)
}

// An upload sends content while it listens for a refusal.
type upload struct {
	*call
	frames []byte
	failed error // why a frame could not be sent

	answered chan struct{}
	answer   error // nil for Ready
}

// stage returns once the shim has answered.
func (u *upload) stage(content func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(u, wire.MaxUnpacked)
	err := content(buffered)
	if err == nil {
		err = cmp.Or(buffered.Flush(), u.send(wire.AppendFrame(nil, wire.StdinEnd, nil)))
	}
	if err != nil && u.failed == nil {
		// Its answer says that it has cleared up.
		defer u.giveUpSoon(err).Stop()
		_ = u.send(wire.AppendFrame(nil, wire.Cancel, nil))
		<-u.answered
		return notDone(err)
	}
	<-u.answered
	if u.answer == nil && u.failed != nil {
		return u.violation("a tree was staged before it was sent")
	}
	return u.answer
}

func (u *upload) giveUpSoon(cause error) *time.Timer {
	return time.AfterFunc(answerWait, func() { u.abort(errors.Join(cause, errors.New("the shim did not answer"))) })
}

func (u *upload) Write(p []byte) (int, error) {
	u.frames = wire.AppendPacked(u.frames[:0], wire.Stdin, p)
	if err := u.send(u.frames); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (u *upload) send(frames []byte) error {
	select {
	case <-u.answered:
		u.failed = cmp.Or(u.answer, wire.ErrProtocol)
	default:
		if err := u.call.Write(frames); err != nil {
			u.failed = u.fail(err)
		}
	}
	return u.failed
}
