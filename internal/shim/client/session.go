// Package shim is the library's side of capdock-shim: supervised commands, files and egress over
// one attached byte stream.
//
// The shim shares a container with untrusted code, so all that it sends is bounded and checked
// here. That protects the host; it cannot make a subverted shim tell the truth about its container.
package shim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A Session is a connection to one shim. Its methods may be called concurrently.
type Session struct {
	*connection
	holder Holder
}

// For returns the same session, with its calls counted against holder's share.
func (s *Session) For(holder Holder) *Session { return &Session{s.connection, holder} }

type connection struct {
	mux                  *wire.Mux
	calls, tunnels, bulk *places

	mu      sync.Mutex
	closing bool
	streams sync.WaitGroup
}

// Open greets the shim whose standard input and output are conn. The session owns conn, and closes
// it if Open fails too; closing conn must unblock its Read and Write. ctx covers only the greeting.
func Open(ctx context.Context, conn io.ReadWriteCloser) (*Session, error) {
	mux, err := greet(ctx, conn)
	if err != nil {
		_ = conn.Close()
		return nil, notDone(err)
	}
	return &Session{connection: &connection{
		mux: mux, calls: newPlaces(wire.MaxCalls), tunnels: newPlaces(wire.MaxTunnels), bulk: newPlaces(maxBulkyCalls),
	}}, nil
}

func greet(ctx context.Context, conn io.ReadWriteCloser) (*wire.Mux, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, greetingWait, fmt.Errorf("no greeting in %v", greetingWait))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	line, err := readLine(conn)
	switch {
	case !stop():
		return nil, context.Cause(ctx)
	case line == wire.Greeting:
		return wire.HostMux(conn)
	case strings.HasPrefix(line, wire.GreetingPrefix):
		return nil, OtherProtocol(strings.TrimSpace(line))
	case line != "":
		return nil, OtherOutput(strings.TrimSpace(line))
	}
	return nil, fmt.Errorf("it ended before its greeting: %w", err)
}

// OtherProtocol is the greeting of a shim from another version of capdock.
type OtherProtocol string

func (o OtherProtocol) Error() string {
	return fmt.Sprintf("it speaks %q and this library speaks %q; build the shim from this version of capdock", string(o), strings.TrimSpace(wire.Greeting))
}

// OtherOutput is a line that came in place of the greeting, which is where Docker says why an exec failed.
type OtherOutput string

func (o OtherOutput) Error() string {
	return fmt.Sprintf("it said %q instead of its greeting", string(o))
}

// readLine reads byte by byte, to leave what follows the line for yamux.
func readLine(r io.Reader) (string, error) {
	const maxLine = 512 // room for Docker's error message
	line := make([]byte, maxLine)
	for i := range line {
		if n, err := io.ReadFull(r, line[i:i+1]); err != nil || line[i] == '\n' {
			return string(line[:i+n]), err
		}
	}
	return string(line), nil
}

// Done is closed when the session has ended: by Close, by the end of the connection, by five
// seconds of silence, or by a breach of the protocol.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Err is nil while the session lives. Afterwards it wraps [ErrLost] and says why it ended.
func (s *Session) Err() error {
	if !s.mux.IsClosed() {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrLost, s.mux.Cause())
}

// Close ends the session, which makes the shim end its commands and exit. It waits for calls in
// progress to fail, and for the session's goroutines; see [Command] for the one it cannot stop.
func (s *Session) Close() error {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.mux.Fail(errors.New("the session was closed"))
	s.mux.Wait()
	s.streams.Wait()
	return nil
}

// reserve takes one of slots, and counts a stream that Close must wait for. If the holder has its
// share already, it waits until patience runs out or ctx ends. A patience of zero sets no limit.
func (s *Session) reserve(ctx context.Context, slots *places, patience time.Duration) (release func(), err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c := slots.ask(s.holder)
	select {
	case <-c.granted:
	case <-afterLimit(patience):
		err = fmt.Errorf("this token's share of the container is %d calls in progress, and none ended in %v; try again later",
			slots.heldBy(s.holder), patience)
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-s.Done():
		err = s.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.closing {
		err = ErrLost
	}
	if err != nil {
		slots.drop(c)
		return nil, err
	}
	s.streams.Add(1)
	return func() { slots.drop(c); s.streams.Done() }, nil
}
