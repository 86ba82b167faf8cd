package shim_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

var anyRoot = wire.Root{Path: "/work", Mode: 0o644}

// peer returns a connection whose far end is played by f.
func peer(t testing.TB, f func(net.Conn)) net.Conn {
	near, far := net.Pipe()
	var playing sync.WaitGroup
	playing.Go(func() { defer far.Close(); f(far) })
	t.Cleanup(func() { _ = near.Close(); playing.Wait() })
	return near
}

// liar is a shim that keeps up its heartbeat, and answers every call with answer.
func liar(t testing.TB, answer func(stream io.Writer)) *shim.Session {
	return open(t, peer(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, wire.Greeting)
		mux, err := wire.ShimMux(conn)
		if !assert.NoError(t, err) {
			return
		}
		var calls sync.WaitGroup
		for stream, err := mux.AcceptStream(); err == nil; stream, err = mux.AcceptStream() {
			calls.Go(func() { answer(stream); _ = stream.Close() })
		}
		mux.Wait()
		calls.Wait()
	}))
}

func frame(tag wire.Tag, m wire.Message) []byte { return wire.AppendFrame(nil, tag, m) }

func flood(first, again []byte) func(io.Writer) {
	again = bytes.Repeat(again, 1+(64<<10)/len(again))
	return func(w io.Writer) {
		for _, err := w.Write(first); err == nil; {
			_, err = w.Write(again)
		}
	}
}

// assertOneCase checks that an error is exactly one of the three kinds, and fit to print.
func assertOneCase(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		return
	}
	_, refused := errors.AsType[*wire.Refusal](err)
	cases := 0
	for _, is := range []bool{refused, errors.Is(err, shim.ErrNotDone), errors.Is(err, shim.ErrUnknown)} {
		if is {
			cases++
		}
	}
	assert.Equal(t, 1, cases, err)
	assert.False(t, strings.ContainsAny(err.Error(), "\x1b\r\n\x00"), err)
}

func TestOpenSaysWhatItMetInsteadOfAShim(t *testing.T) {
	for said, want := range map[string]string{
		"":                                "ended before its greeting",
		"exec failed: no such file\x1b\n": "no such file",
		wire.GreetingPrefix + "0\n":       "build the shim from this version",
		strings.Repeat("x", 1<<20):        "instead of its greeting",
	} {
		_, err := shim.Open(t.Context(), peer(t, func(c net.Conn) { _, _ = io.WriteString(c, said) }))
		assert.ErrorContains(t, err, want)
		assertOneCase(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := shim.Open(ctx, peer(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAShimMayNotPingOrOpenStreams(t *testing.T) {
	for _, header := range [][]byte{{0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}, {0, 1, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0}} {
		s := open(t, peer(t, func(c net.Conn) { flood([]byte(wire.Greeting), header)(c) }))
		<-s.Done()
		assert.ErrorIs(t, s.Err(), wire.ErrProtocol)
	}
}

func TestACommandCancelledBeforeItBeganSaysWhy(t *testing.T) {
	s := liar(t, func(stream io.Writer) {
		_, _ = stream.Write(frame(wire.Ready, nil))
		for frames := wire.NewFramer(stream.(io.ReadWriter), wire.MaxChunk); ; {
			if tag, _, err := frames.Receive(); err != nil || tag == wire.Cancel {
				_, _ = stream.Write(frame(wire.Refused, &wire.Refusal{Reason: wire.Abandoned}))
				return
			}
		}
	})
	_, err := s.Run(t.Context(), shim.Command{Argv: []string{"x"}, Stdin: iotest.ErrReader(assert.AnError)})
	assert.ErrorIs(t, err, wire.Abandoned)
	assert.ErrorIs(t, err, assert.AnError)
	assertOneCase(t, err)
}

func TestALieEndsTheSession(t *testing.T) {
	ready := frame(wire.Ready, nil)
	run := func(s *shim.Session) error {
		_, err := s.Run(t.Context(), shim.Command{Argv: []string{"x"}})
		return err
	}
	list := func(s *shim.Session) error {
		_, err := s.Find(t.Context(), anyRoot, "dir", "*", shim.Filter{})
		return err
	}
	read := func(s *shim.Session) error { _, err := s.Read(t.Context(), anyRoot, "f", 0, 2); return err }
	unignored := func(s *shim.Session) error {
		_, err := s.Find(t.Context(), anyRoot, "dir", "*", shim.Filter{Ignore: true})
		return err
	}
	apply := func(s *shim.Session) error {
		_, err := s.Apply(t.Context(), anyRoot, []wire.Change{write("f", "")})
		return err
	}
	census := func(s *shim.Session) error { _, err := s.Census(t.Context(), anyRoot, "dir"); return err }
	done := frame(wire.Done, nil)
	omitted := func(tag wire.Tag, path wire.Text) [][]byte { return [][]byte{frame(tag, &path), done} }
	left := func(v wire.Version) [][]byte {
		return [][]byte{ready, frame(wire.Found, &wire.Left{Version: v}), frame(wire.Done, &wire.Applied{})}
	}
	member := func(tag wire.Tag) [][]byte {
		return [][]byte{frame(tag, &wire.Member{Path: ".", Kind: wire.File}), done}
	}
	entry := func(path string) []byte { return frame(wire.Found, &wire.Entry{Path: path, Kind: wire.File}) }
	for name, c := range map[string]struct {
		call   func(*shim.Session) error
		answer [][]byte
		want   error
	}{
		"an honest list":         {list, [][]byte{entry("dir/f"), frame(wire.Done, nil)}, nil},
		"an honest run":          {run, [][]byte{ready, frame(wire.Done, &wire.Exit{End: wire.Exited})}, nil},
		"a path that climbs":     {list, [][]byte{entry("dir/../../etc")}, shim.ErrNotDone},
		"a path elsewhere":       {list, [][]byte{entry("dirt/f")}, shim.ErrNotDone},
		"a huge frame":           {list, [][]byte{{byte(wire.Found), 0xff, 0xff, 0xff, 0xff}}, shim.ErrNotDone},
		"more than was asked":    {read, [][]byte{frame(wire.Data, wire.Raw("abc"))}, shim.ErrNotDone},
		"an impossible exit":     {run, [][]byte{ready, frame(wire.Done, &wire.Exit{End: wire.Exited, Code: 256})}, shim.ErrUnknown},
		"an unasked detach":      {run, [][]byte{ready, frame(wire.Done, &wire.Exit{End: wire.Detached})}, shim.ErrUnknown},
		"a refusal after output": {run, [][]byte{ready, frame(wire.Stdout, wire.Raw("x")), frame(wire.Refused, wire.At("", wire.Busy))}, shim.ErrUnknown},

		"an honest batch":           {apply, left(version("")), nil},
		"a file with no version":    {apply, left(""), shim.ErrUnknown},
		"an honest census":          {census, member(wire.Found), nil},
		"a member in another frame": {census, member(wire.Skipped), shim.ErrNotDone},
		"an honest omission":        {unignored, omitted(wire.Ignored, "dir/f"), nil},
		"an unasked omission":       {list, omitted(wire.Ignored, "dir/f"), shim.ErrNotDone},
		"an omission elsewhere":     {unignored, omitted(wire.Ignored, "dirt/f"), shim.ErrNotDone},
		"honest unheeded rules":     {unignored, omitted(wire.Unheeded, ".gitignore"), nil},
		"rules above the root":      {unignored, omitted(wire.Unheeded, "../.gitignore"), shim.ErrNotDone},
		"rules in another file":     {unignored, omitted(wire.Unheeded, "dir/f"), shim.ErrNotDone},
	} {
		s := liar(t, func(w io.Writer) { _, _ = w.Write(bytes.Join(c.answer, nil)) })
		err := c.call(s)
		assertOneCase(t, err)
		assert.ErrorIs(t, err, c.want, name)
		assert.Equal(t, c.want != nil, errors.Is(s.Err(), wire.ErrProtocol), name)
	}
}

func TestATreeThatIsStagedBeforeItWasSentIsNotPutInPlace(t *testing.T) {
	put := func(readyAfter wire.Tag, content func(io.Writer) error) (placed bool, err error) {
		var told atomic.Bool
		s := liar(t, func(stream io.Writer) {
			frames := wire.NewFramer(stream.(io.ReadWriter), wire.MaxRequest)
			for tag, _, err := frames.Receive(); err == nil; tag, _, err = frames.Receive() {
				switch tag {
				case readyAfter:
					_ = frames.Send(wire.Ready, nil)
				case wire.Go:
					told.Store(true)
					_ = frames.Send(wire.Done, nil)
				}
			}
		})
		err = s.Put(t.Context(), &wire.Tree{Root: anyRoot}, content)
		return told.Load(), err
	}
	placed, err := put(wire.StdinEnd, func(io.Writer) error { return nil })
	require.NoError(t, err)
	assert.True(t, placed)

	placed, err = put(wire.Put, func(w io.Writer) error { flood(nil, []byte("x"))(w); return nil })
	assert.ErrorIs(t, err, wire.ErrProtocol)
	assert.ErrorIs(t, err, shim.ErrNotDone)
	assert.False(t, placed)
}

func TestABadRequestNeverReachesTheShim(t *testing.T) {
	var asked atomic.Int32
	s := liar(t, func(stream io.Writer) {
		asked.Add(1)
		_, _ = stream.Write(frame(wire.Refused, wire.At("", wire.Busy)))
		_, _ = io.Copy(io.Discard, stream.(io.Reader))
	})
	relative := wire.Root{Path: "work", Mode: anyRoot.Mode}
	put := func(root wire.Root) error {
		return s.Put(t.Context(), &wire.Tree{Root: root}, func(io.Writer) error { return nil })
	}
	read := func(offset, length int64) error {
		_, err := s.Read(t.Context(), anyRoot, "f", offset, length)
		return err
	}
	mkdir := func(root wire.Root, path string) error {
		_, err := s.Rearrange(t.Context(), wire.Rearrangement{Root: root, Action: wire.MakeFolder, Path: path})
		return err
	}
	move := func(to string) error {
		_, err := s.Rearrange(t.Context(), wire.Rearrangement{Root: anyRoot, Action: wire.Move, Path: "f", To: to})
		return err
	}
	grep := func(search shim.Search) error {
		_, err := s.Grep(t.Context(), anyRoot, ".", search, shim.Filter{})
		return err
	}
	for name, err := range map[string]error{
		"a put under a relative root":    put(relative),
		"a negative offset":              read(-1, 1),
		"a negative length":              read(0, -1),
		"a folder under a relative root": mkdir(relative, "d"),
		"a folder above the root":        mkdir(anyRoot, "../d"),
		"a move out of the root":         move("../f"),
		"an empty pattern":               grep(shim.Search{}),
		"a negative context":             grep(shim.Search{Pattern: "x", Context: -1}),
	} {
		assert.ErrorIs(t, err, wire.Invalid, name)
	}
	assert.Zero(t, asked.Load())

	for i, err := range []error{put(anyRoot), read(0, 1), mkdir(anyRoot, "d"), move("g"), grep(shim.Search{Pattern: "x"})} {
		assert.ErrorIs(t, err, wire.Busy, i)
	}
}

func TestAFloodOfResultsIsCapped(t *testing.T) {
	long := &wire.Entry{Path: strings.Repeat("x", wire.MaxPath), Kind: wire.File}
	s := liar(t, flood(nil, frame(wire.Found, long)))
	got, err := s.Find(t.Context(), anyRoot, ".", "*", shim.Filter{Limit: shim.MaxLimit})
	require.NoError(t, err)
	assert.True(t, got.Truncated)
	assert.LessOrEqual(t, len(got.Items)*wire.MaxPath, 32<<20)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = s.Find(ctx, anyRoot, ".", "*", shim.Filter{Keep: func(string) bool { return false }})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAShimThatNeverEndsACommandIsGivenUp(t *testing.T) {
	t.Parallel()
	s := liar(t, func(w io.Writer) {
		for _, err := w.Write(frame(wire.Ready, nil)); err == nil; time.Sleep(time.Millisecond) {
			_, err = w.Write(frame(wire.Stdout, wire.Raw("more")))
		}
	})
	_, err := s.Run(t.Context(), shim.Command{Argv: []string{"x"}, Timeout: time.Millisecond})
	assert.ErrorIs(t, err, shim.ErrUnknown)
	assert.ErrorContains(t, err, "did not confirm")
}

func TestAShimCannotPushMoreTunnelsThanTheLimit(t *testing.T) {
	hold := make(chan struct{})
	s := liar(t, func(w io.Writer) { _, _ = w.Write(frame(wire.Ready, nil)); <-hold })
	var tunnels atomic.Int32
	go func() {
		defer close(hold)
		assert.Eventually(t, func() bool { return tunnels.Load() >= 64 }, 10*time.Second, time.Millisecond)
		time.Sleep(50 * time.Millisecond)
	}()
	_, err := s.Run(t.Context(), shim.Command{Argv: []string{"x"}, Egress: func(ctx context.Context, _ net.Conn) {
		tunnels.Add(1)
		<-ctx.Done()
	}})
	assert.ErrorIs(t, err, shim.ErrUnknown)
	assert.EqualValues(t, 64, tunnels.Load())
}

// FuzzSession answers one call with arbitrary bytes: inside its stream, or as the whole connection.
func FuzzSession(f *testing.F) {
	ready, done, absent := frame(wire.Ready, nil), frame(wire.Done, nil), wire.Left{Version: wire.Absent}
	entry := &wire.Entry{Path: "d/f", Kind: wire.File, Size: 1}
	for call, answer := range [][][]byte{
		{ready, frame(wire.Stdout, wire.Raw("x")), frame(wire.Done, &wire.Exit{End: wire.Exited})},
		{frame(wire.Data, wire.Raw("x")), frame(wire.Done, entry)},
		{frame(wire.Found, entry), done},
		{frame(wire.Found, &wire.Match{Path: "d/f", Line: 1}), frame(wire.Refused, wire.Refuse(wire.Busy, "\n", "\x1b"))},
		{ready, frame(wire.Found, &absent), frame(wire.Done, &wire.Applied{})},
	} {
		data := bytes.Join(answer, nil)
		f.Add(uint8(call), false, data)
		f.Add(uint8(call), true, append([]byte{0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, byte(len(data))}, data...))
	}
	f.Fuzz(func(t *testing.T, call uint8, raw bool, data []byte) {
		var s *shim.Session
		if raw {
			s = open(t, peer(t, func(c net.Conn) {
				_, _ = io.WriteString(c, wire.Greeting)
				_, _ = c.Read(make([]byte, 1024))
				go io.Copy(io.Discard, c) //nolint:errcheck // it ends with the connection
				_, _ = c.Write(data)
			}))
		} else {
			s = liar(t, func(w io.Writer) { _, _ = w.Write(data) })
		}
		var err error
		switch ctx, few := t.Context(), (shim.Filter{Limit: 2}); call % 5 {
		case 0:
			_, err = s.Run(ctx, shim.Command{Argv: []string{"x"}, Stdin: strings.NewReader("x")})
		case 1:
			var got shim.Content
			got, err = s.Read(ctx, anyRoot, "d/f", 0, 4)
			assert.LessOrEqual(t, len(got.Data), 4)
		case 2:
			var got shim.Results[wire.Entry]
			got, err = s.Find(ctx, anyRoot, "d", "*", few)
			for _, e := range got.Items {
				assert.Regexp(t, `^d(/|$)`, e.Path)
				assert.NotContains(t, e.Path+"/", "/../")
			}
		case 3:
			var got shim.Results[wire.Match]
			got, err = s.Grep(ctx, anyRoot, "d", shim.Search{Pattern: "x"}, few)
			assert.LessOrEqual(t, len(got.Items), 2)
		case 4:
			_, err = s.Apply(ctx, anyRoot, []wire.Change{write("f", "")})
		}
		assertOneCase(t, err)
	})
}
