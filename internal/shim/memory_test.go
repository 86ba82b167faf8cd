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

	"github.com/capdock/capdock/internal/shim"
	"github.com/capdock/capdock/internal/shim/memshim"
)

func play(ctx context.Context, p *memshim.Process) (int, error) {
	switch p.Argv[0] {
	case "cat":
		_, err := io.Copy(p.Stdout, p.Stdin)
		return 3, err
	case "sleep":
		<-ctx.Done()
		return 0, nil
	case "fetch":
		conn, err := p.DialProxy()
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		_, err = io.Copy(p.Stdout, conn)
		return 0, err
	}
	return 0, errors.New("no such program")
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
			assert.Equal(t, shim.Exit{End: shim.Exited, Code: 3}, exit)
			assert.Equal(t, in, out.String())
		})
	}
	callers.Wait()

	exit, err := s.Run(t.Context(), shim.Command{Argv: []string{"sleep"}, Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, shim.TimedOut, exit.End)
	_, err = s.Run(t.Context(), shim.Command{Argv: []string{"fetch"}})
	assert.ErrorIs(t, err, shim.CannotStart)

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
	s := inMemory(t, func(context.Context, *memshim.Process) (int, error) {
		t.Error("it ran")
		return 0, nil
	})
	for _, cmd := range []shim.Command{
		{}, {Argv: []string{"x", "s3cret\x00"}}, {Argv: []string{"x"}, Env: []string{"A=s3cret\x00"}},
		{Argv: []string{"x"}, Env: []string{"s3cret"}}, {Argv: []string{"x"}, Timeout: -1},
		{Argv: []string{"x"}, Pins: []shim.Pin{{Path: "relative"}}},
	} {
		_, err := s.Run(t.Context(), cmd)
		require.ErrorIs(t, err, shim.Invalid)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
