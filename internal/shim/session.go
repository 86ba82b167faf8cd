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
	mux     *wire.Mux
	calls   chan struct{}
	tunnels chan struct{}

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
	return &Session{
		mux:     mux,
		calls:   make(chan struct{}, wire.MaxCalls),
		tunnels: make(chan struct{}, wire.MaxTunnels),
	}, nil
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
		return nil, fmt.Errorf("it speaks %q and this library speaks %q; build the shim from this version of capdock",
			strings.TrimSpace(line), strings.TrimSpace(wire.Greeting))
	case line != "":
		return nil, OtherOutput(strings.TrimSpace(line))
	}
	return nil, fmt.Errorf("it ended before its greeting: %w", err)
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

// reserve takes one of slots, and counts a stream that Close must wait for. If all are taken it
// waits for as long as patience, or with none, as long as ctx.
func (s *Session) reserve(ctx context.Context, slots chan struct{}, patience time.Duration) (release func(), err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case slots <- struct{}{}:
	default:
		if err := s.awaitSlot(ctx, slots, patience); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		<-slots
		return nil, ErrLost
	}
	s.streams.Add(1)
	return func() { <-slots; s.streams.Done() }, nil
}

func (s *Session) awaitSlot(ctx context.Context, slots chan struct{}, patience time.Duration) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-afterLimit(patience):
		return fmt.Errorf("the container has %d calls in progress, and none ended in %v; try again later", cap(slots), patience)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.Done():
		return s.Err()
	}
}
