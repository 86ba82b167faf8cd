package shim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A handler plays a command, and returns its exit code. An error is a failure to start.
type handler func(ctx context.Context, p *server.Process) (int, error)

func (h handler) Run(ctx context.Context, p *server.Process) (wire.Exit, error) {
	switch code, err := h(ctx, p); {
	case ctx.Err() != nil:
		return wire.Exit{End: wire.Cancelled, Code: -1}, nil //nolint:nilerr // being killed is an Exit
	case err != nil:
		return wire.Exit{}, wire.Refuse(wire.CannotStart, p.Argv[0], "%v", err)
	default:
		return wire.Exit{End: wire.Exited, Code: code}, nil
	}
}

func (handler) Listen() (net.Listener, error) { return fakeengine.Listen(), nil }

// serve returns a connection to the real protocol server and file logic, over what is in memory.
func serve(t testing.TB, fsys *fakeshim.FS, h handler) net.Conn {
	return peer(t, func(conn net.Conn) {
		_ = server.Serve(conn, server.System{Processes: h, FS: fsys}) // the library sees the same failure
	})
}

func inMemory(t testing.TB, h handler) *shim.Session {
	t.Helper()
	return open(t, serve(t, fakeshim.NewFS(), h))
}

func play(ctx context.Context, p *server.Process) (int, error) {
	switch {
	case p.Argv[0] == "cat":
		_, err := io.Copy(p.Stdout, p.Input)
		return 3, err
	case p.Argv[0] == "sleep":
		<-ctx.Done()
		return 0, nil
	case p.Argv[0] == "fetch" && p.Proxy != nil:
		conn, err := p.Proxy.(*fakeengine.Listener).Dial(ctx)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		_, err = io.Copy(p.Stdout, conn)
		return 0, err
	}
	return 0, errors.New("it cannot run")
}

func TestTheInMemoryShimPlaysCommands(t *testing.T) {
	s := inMemory(t, play)
	var callers sync.WaitGroup
	for i := range 300 { // more than there are slots
		callers.Go(func() {
			var out strings.Builder
			in := strings.Repeat(fmt.Sprint(i), 10*i)
			exit, err := s.Run(t.Context(), shim.Command{Argv: []string{"cat"}, Stdin: strings.NewReader(in), Stdout: &out})
			assert.NoError(t, err)
			assert.Equal(t, wire.Exit{End: wire.Exited, Code: 3}, exit)
			assert.Equal(t, in, out.String())
		})
	}
	callers.Wait()

	exit, err := s.Run(t.Context(), shim.Command{Argv: []string{"sleep"}, Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, wire.TimedOut, exit.End)
	_, err = s.Run(t.Context(), shim.Command{Argv: []string{"fetch"}})
	assert.ErrorIs(t, err, wire.CannotStart)

	var page strings.Builder
	_, err = s.Run(t.Context(), shim.Command{Argv: []string{"fetch"}, Stdout: &page, Egress: func(_ context.Context, conn net.Conn) {
		_, _ = io.WriteString(conn, "page")
	}})
	require.NoError(t, err)
	assert.Equal(t, "page", page.String())
}

func TestOutputThatCannotBeWrittenIsNoSuccess(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	_, err := inMemory(t, play).Run(t.Context(), shim.Command{Argv: []string{"cat"}, Stdin: strings.NewReader("x"), Stdout: w})
	assert.ErrorIs(t, err, io.ErrClosedPipe)
	assert.ErrorIs(t, err, shim.ErrUnknown)
}

func TestABadCommandIsRefusedWithoutShowingIt(t *testing.T) {
	s := inMemory(t, func(context.Context, *server.Process) (int, error) {
		t.Error("it ran")
		return 0, nil
	})
	for _, cmd := range []shim.Command{
		{}, {Argv: []string{"x", "s3cret\x00"}}, {Argv: []string{"x"}, Env: []string{"A=s3cret\x00"}},
		{Argv: []string{"x"}, Env: []string{"s3cret"}}, {Argv: []string{"x"}, Timeout: -1},
		{Argv: []string{"x"}, Pins: []wire.Pin{{Path: "relative"}}},
	} {
		_, err := s.Run(t.Context(), cmd)
		require.ErrorIs(t, err, wire.Invalid)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestASystemThatCannotDropRefusesTo(t *testing.T) {
	drop := func(system server.System) error {
		s := open(t, peer(t, func(conn net.Conn) { _ = server.Serve(conn, system) }))
		return s.Drop(t.Context(), wire.Stayer{ID: 1})
	}
	assert.ErrorIs(t, drop(server.System{}), wire.Invalid)
	assert.NoError(t, drop(server.System{Drop: func(int64) error { return nil }}))
}
