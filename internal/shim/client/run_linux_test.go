package shim_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	eventually = 20 * time.Second
	often      = 5 * time.Millisecond
)

// tree starts six processes that are hard to kill, each of which prints its pid.
const tree = `
leaf='echo $$; exec sleep 60'
sh -c "$leaf" &
setsid sh -c "$leaf" &
(sh -c "$leaf" &)
(setsid sh -c "trap '' TERM HUP INT; $leaf" &)
sh -c 'echo $$; kill -STOP $$' &
echo $$
`

func sh(script string) shim.Command { return shim.Command{Argv: []string{"sh", "-c", script}} }

type ended struct {
	wire.Exit
	err error
}

// launch starts a command, and returns once it has printed n lines.
func launch(ctx context.Context, t *testing.T, s *shim.Session, cmd shim.Command, n int) ([]string, <-chan ended) {
	t.Helper()
	r, w := io.Pipe()
	defer func() { go io.Copy(io.Discard, r) }() //nolint:errcheck // it only keeps the command from blocking
	cmd.Stdout = w
	result := make(chan ended, 1)
	go func() {
		exit, err := s.Run(ctx, cmd)
		_ = w.Close()
		result <- ended{exit, err}
	}()
	var lines []string
	for scanner := bufio.NewScanner(r); len(lines) < n && scanner.Scan(); {
		lines = append(lines, scanner.Text())
	}
	require.Len(t, lines, n)
	return lines, result
}

func alive(pids ...string) (n int) {
	for _, pid := range pids {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !bytes.Contains(stat, []byte(") Z ")) {
			n++
		}
	}
	return n
}

func output(t *testing.T, s *shim.Session, cmd shim.Command) string {
	t.Helper()
	var out strings.Builder
	cmd.Stdout = &out
	exit, err := s.Run(t.Context(), cmd)
	require.NoError(t, err)
	require.Equal(t, wire.Exit{End: wire.Exited}, exit)
	return out.String()
}

func TestEachEndingIsToldApart(t *testing.T) {
	s, _ := onHost(t)
	slow := func(script string) shim.Command {
		cmd := sh(script)
		cmd.Timeout, cmd.Grace = 300*time.Millisecond, eventually
		return cmd
	}
	for _, c := range []struct {
		cmd  shim.Command
		want wire.Exit
	}{
		{sh("exit 137"), wire.Exit{End: wire.Exited, Code: 137}},
		{sh("kill -9 $$"), wire.Exit{End: wire.Signaled, Code: -1, Signal: 9}},
		{sh("kill 0"), wire.Exit{End: wire.Signaled, Code: -1, Signal: 15}},
		{slow("exec sleep 60"), wire.Exit{End: wire.TimedOut, Code: -1, Signal: 15}},
		{slow("trap 'exit 3' TERM; sleep 60 & wait"), wire.Exit{End: wire.TimedOut, Code: 3}},
		{slow("kill -STOP $PPID; exec sleep 60"), wire.Exit{End: wire.TimedOut, Code: -1, Signal: 15}},
	} {
		exit, err := s.Run(t.Context(), c.cmd)
		require.NoError(t, err, c.cmd.Argv)
		assert.Equal(t, c.want, exit, c.cmd.Argv)
	}
	for says, cmd := range map[string]shim.Command{
		"PATH":              {Argv: []string{"no-such-program"}},
		"permission denied": {Argv: []string{"/etc/passwd"}},
		"working directory": {Argv: []string{"true"}, Dir: "/no/such"},
	} {
		_, err := s.Run(t.Context(), cmd)
		assert.ErrorIs(t, err, wire.CannotStart)
		assert.ErrorContains(t, err, says)
	}
}

func TestWhatACommandLeavesRunningIsNamed(t *testing.T) {
	s, _ := onHost(t)
	for script, want := range map[string]wire.Leftovers{
		"sleep 60 & echo started":                                {Count: 1, Programs: []string{"sleep"}},
		"(setsid sleep 60 &); nohup tail -f /dev/null & sleep 1": {Count: 2, Programs: []string{"sleep", "tail"}},
		"sleep 0 & wait":                                         {},
	} {
		exit, err := s.Run(t.Context(), sh(script))
		require.NoError(t, err)
		assert.Equal(t, wire.Exit{End: wire.Exited, Killed: want}, exit, script)
	}
}

func TestACommandGetsItsEnvironmentAndOnlyThreeDescriptors(t *testing.T) {
	s, _ := onHost(t)
	cmd := sh(`echo $FROM_CONTAINER $REPLACED $PWD $GOGC; ls /proc/self/fd; cat /proc/$PPID/cmdline; echo err >&2`)
	var stderr strings.Builder
	cmd.Env, cmd.Dir, cmd.Stderr = []string{"REPLACED=s3cret", "GOGC="}, "/", &stderr
	assert.Equal(t, "kept s3cret /\n0\n1\n2\n3\ncapdock-shim\x00--reaper\x00", output(t, s, cmd), "3 is the one that ls is reading")
	assert.Equal(t, "err\n", stderr.String())
}

func TestNothingOfATreeSurvives(t *testing.T) {
	const hold = "read go; "
	for name, c := range map[string]struct {
		script  string
		timeout time.Duration
		end     wire.End
	}{
		"a timeout":                     {"wait", time.Second, wire.TimedOut},
		"a cancel":                      {"wait", 0, wire.Cancelled},
		"a plain exit":                  {"true", 0, wire.Exited},
		"a killed parent":               {"kill -9 $PPID; wait", 0, 0},
		"a parent that is kept stopped": {"while :; do kill -STOP $PPID; done", time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := onHost(t)
			bystander, _ := launch(t.Context(), t, s, sh("echo $$; exec sleep 60"), 1)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			stdin, release := io.Pipe()
			cmd := sh(tree + hold + c.script)
			cmd.Stdin, cmd.Timeout, cmd.Grace = stdin, c.timeout, 50*time.Millisecond
			pids, result := launch(ctx, t, s, cmd, 6)
			require.NoError(t, release.Close())
			if c.end == wire.Cancelled {
				require.Equal(t, 6, alive(pids...))
				cancel()
			}
			switch got := <-result; {
			case got.err != nil || c.end == 0 && c.timeout == 0:
				assert.Zero(t, c.end, got.err)
				assert.ErrorIs(t, got.err, shim.ErrUnknown)
				assert.ErrorContains(t, got.err, "have been killed")
			case c.end == 0: // the parent won the race to run
				assert.Equal(t, wire.TimedOut, got.End)
			default:
				assert.Equal(t, c.end, got.End)
			}
			assert.Zero(t, alive(pids...))
			assert.Equal(t, 1, alive(bystander...))
			assert.Equal(t, "ok\n", output(t, s, sh("echo ok")))
		})
	}
}

// Without CAP_KILL, even root cannot kill a process that has become another user's.
func TestAProcessThatOutlastsSIGKILLIsReported(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	withoutKill := func(argv ...string) []string {
		return append([]string{"--bounding-set=-kill", "--inh-caps=-kill"}, argv...)
	}
	if out, err := exec.Command("setpriv", withoutKill("setpriv", fmt.Sprint("--reuid=", nobody), "true")...).CombinedOutput(); err != nil || os.Getuid() != 0 {
		t.Skipf("it needs root and setpriv: %v: %s", err, out)
	}
	for name, keepAfter := range map[string][]int{"at its command's end": nil, "at a drop": {0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, startChild(t, append([]string{"setpriv"}, withoutKill(shimBinary(t))...)...))
			leave := func(uid int) (string, error) {
				cmd := sh(fmt.Sprintf(`setpriv --reuid=%d sh -c 'sleep 60 & echo $!'`, uid))
				cmd.KeepAfter = keepAfter
				pids, result := launch(t.Context(), t, s, cmd, 1)
				got := <-result
				if keepAfter == nil {
					return pids[0], got.err
				}
				require.NoError(t, got.err)
				return pids[0], s.Drop(t.Context(), got.Stayer)
			}
			pid, err := leave(0)
			require.NoError(t, err)
			assert.Zero(t, alive(pid))

			pid, err = leave(nobody)
			assert.ErrorIs(t, err, shim.ErrUnknown)
			assert.ErrorContains(t, err, "outlasted SIGKILL")
			require.Equal(t, 1, alive(pid))
			survivor, err := strconv.Atoi(pid)
			require.NoError(t, err)
			require.NoError(t, unix.Kill(survivor, unix.SIGKILL))
		})
	}
}

func TestALostShimMeansUnknownAndLeavesNothing(t *testing.T) {
	for name, lose := range map[string]func(*shim.Session, *child) error{
		"closed":  func(s *shim.Session, _ *child) error { return s.Close() },
		"killed":  func(_ *shim.Session, c *child) error { return c.Process.Kill() },
		"cut off": func(_ *shim.Session, c *child) error { return c.WriteCloser.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			s, c := onHost(t)
			pids, result := launch(t.Context(), t, s, sh(tree+"wait"), 6)
			require.NoError(t, lose(s, c))
			got := <-result
			assert.ErrorIs(t, got.err, shim.ErrUnknown)
			assert.ErrorIs(t, got.err, shim.ErrLost)
			<-s.Done()
			<-c.exited
			assert.Eventually(t, func() bool { return alive(pids...) == 0 }, eventually, often)
			_, err := s.Run(t.Context(), sh("true"))
			assert.ErrorIs(t, err, shim.ErrNotDone)
		})
	}
}

func TestACallGivenUpDuringAPauseNeverRuns(t *testing.T) {
	t.Parallel()
	s, c := onHost(t)
	root := wire.Root{Path: t.TempDir(), Mode: 0o600}
	touch := shim.Command{Argv: []string{"touch", root.Path + "/ran"}}
	pause := func() {
		require.NoError(t, c.Process.Signal(syscall.SIGSTOP))
		require.NoError(t, unix.Waitid(unix.P_PID, c.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	}

	pause()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := s.Run(ctx, touch)
	assert.ErrorIs(t, err, shim.ErrNotDone)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, c.Process.Signal(syscall.SIGCONT))
	assert.Equal(t, "ok\n", output(t, s, sh("echo ok")), "a short pause is survived")

	pause()
	_, err = s.Apply(t.Context(), root, []wire.Change{write("written", "x")})
	assert.ErrorIs(t, err, shim.ErrNotDone)
	assert.ErrorContains(t, err, "no heartbeat")
	require.NoError(t, c.Process.Signal(syscall.SIGCONT))
	<-c.exited
	left, err := os.ReadDir(root.Path)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// A muted connection drops what is written, and does not pass on its closing.
type muted struct {
	*child
	mute context.Context
}

func (m muted) Write(p []byte) (int, error) {
	select {
	case <-m.mute.Done():
		return len(p), nil
	default:
		return m.child.Write(p)
	}
}

func (m muted) Close() error { return m.out.SetReadDeadline(time.Now()) }

func TestTheShimLeavesWhenTheHostGoesSilent(t *testing.T) {
	t.Parallel()
	c := startChild(t, shimBinary(t))
	mute, silence := context.WithCancel(t.Context())
	defer silence()
	pids, _ := launch(t.Context(), t, open(t, muted{c, mute}), sh(tree+"wait"), 6)
	silence()
	<-c.exited
	assert.Zero(t, alive(pids...))
}

type stalling struct {
	io.Writer
	once sync.Once
	time time.Duration
}

func (s *stalling) Write(p []byte) (int, error) {
	s.once.Do(func() { time.Sleep(s.time) })
	return s.Writer.Write(p)
}

func TestAStalledReaderLosesNothingAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	s, _ := onHost(t)
	data := make([]byte, 20<<20)
	_, _ = rand.Read(data)
	var whole, cut bytes.Buffer
	var calls sync.WaitGroup
	calls.Go(func() {
		stdout := &stalling{Writer: &whole, time: 7 * time.Second}
		exit, err := s.Run(t.Context(), shim.Command{Argv: []string{"cat"}, Stdin: bytes.NewReader(data), Stdout: stdout})
		assert.NoError(t, err)
		assert.Equal(t, wire.Exit{End: wire.Exited}, exit)
	})
	calls.Go(func() {
		stdout := &stalling{Writer: &cut, time: 8 * time.Second}
		exit, err := s.Run(t.Context(), shim.Command{Argv: []string{"yes"}, Timeout: 500 * time.Millisecond, Stdout: stdout})
		assert.NoError(t, err)
		assert.Equal(t, wire.TimedOut, exit.End)
	})
	assert.Equal(t, "ok\n", output(t, s, sh("sleep 1; echo ok")))
	calls.Wait()
	assert.True(t, bytes.Equal(data, whole.Bytes()))
	assert.Less(t, cut.Len(), 4<<20, "the command was held back")
}

func TestInputThatFailsIsNotTakenForWhole(t *testing.T) {
	s, _ := onHost(t)
	marker, broken := filepath.Join(t.TempDir(), "finished"), errors.New("broken")
	cmd := sh("trap '' TERM; cat; touch " + marker)
	cmd.Stdin, cmd.Grace = io.MultiReader(&slowReader{}, iotest.ErrReader(broken)), 200*time.Millisecond
	exit, err := s.Run(t.Context(), cmd)
	assert.ErrorIs(t, err, broken)
	assert.ErrorIs(t, err, shim.ErrUnknown)
	assert.Equal(t, wire.Cancelled, exit.End)
	assert.NoFileExists(t, marker)

	cmd.Stdin = strings.NewReader("whole")
	assert.Equal(t, "whole", output(t, s, cmd))
	assert.FileExists(t, marker)
	assert.Empty(t, output(t, s, shim.Command{Argv: []string{"true"}, Stdin: rand.Reader}), "unread input holds nothing up")
}

// A slowReader gives a command time to start, and then ends.
type slowReader struct{}

func (*slowReader) Read([]byte) (int, error) {
	time.Sleep(500 * time.Millisecond)
	return 0, io.EOF
}

func TestADetachedServerOutlivesTheSessionAndKeepsWriting(t *testing.T) {
	// It writes more than a pipe holds, and then shows that it could.
	const server = `sh -c 'echo $$; until [ -e go ]; do sleep 0.02; done; head -c 3000000 /dev/zero && touch wrote'`
	for end, script := range map[wire.End]string{wire.Exited: server + " & sleep 0.3", wire.Detached: server} {
		s, c := onHost(t)
		cmd := sh(script)
		cmd.Dir, cmd.Detach = t.TempDir(), true
		if end == wire.Detached {
			cmd.DetachAfter = 300 * time.Millisecond
		}
		pid, result := launch(t.Context(), t, s, cmd, 1)
		got := <-result
		assert.NoError(t, got.err)
		assert.Equal(t, end, got.End)
		_, err := s.Run(t.Context(), sh("kill -9 $PPID"))
		assert.ErrorIs(t, err, shim.ErrUnknown)
		assert.NoError(t, s.Close())
		<-c.exited

		assert.Equal(t, 1, alive(pid...))
		require.NoError(t, os.WriteFile(cmd.Dir+"/go", nil, 0o600))
		assert.Eventually(t, func() bool { return alive(pid...) == 0 }, eventually, often)
		assert.FileExists(t, cmd.Dir+"/wrote")
	}
}

func TestAChangedPinStopsTheRun(t *testing.T) {
	s, _ := onHost(t)
	cmd := shim.Command{Argv: []string{"touch", "ran"}, Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(cmd.Dir+"/lock", []byte("v1"), 0o600))
	require.NoError(t, unix.Mkfifo(cmd.Dir+"/fifo", 0o600))
	good := wire.Pin{Path: cmd.Dir + "/lock", SHA256: string(version("v1"))}
	for _, bad := range []wire.Pin{
		{Path: cmd.Dir + "/lock", SHA256: string(version("v2"))}, {Path: cmd.Dir + "/lock"},
		{Path: cmd.Dir + "/missing", SHA256: string(version(""))}, {Path: cmd.Dir + "/fifo", SHA256: string(version(""))},
	} {
		cmd.Pins = []wire.Pin{good, bad}
		_, err := s.Run(t.Context(), cmd)
		assert.ErrorIs(t, err, wire.PinMismatch)
		assert.NoFileExists(t, cmd.Dir+"/ran")
	}
	cmd.Pins = []wire.Pin{good}
	output(t, s, cmd)
	assert.FileExists(t, cmd.Dir+"/ran")
}

func TestTheProxyPortIsOpenOnlyWhileItsCommandRuns(t *testing.T) {
	s, _ := onHost(t)
	stdin, release := io.Pipe()
	cmd := sh("echo $http_proxy $https_proxy $HTTP_PROXY $HTTPS_PROXY; cat")
	cmd.Stdin = stdin
	cmd.Egress = func(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) }
	lines, result := launch(t.Context(), t, s, cmd, 1)
	urls := strings.Fields(lines[0])
	require.Equal(t, []string{urls[0], urls[0], urls[0], urls[0]}, urls)
	addr := strings.TrimPrefix(urls[0], "http://")

	for i := range 200 { // more than there are slots
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		_, err = fmt.Fprint(conn, i)
		require.NoError(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
		echoed, err := io.ReadAll(conn)
		require.NoError(t, errors.Join(err, conn.Close()))
		require.Equal(t, strconv.Itoa(i), string(echoed))
	}
	held, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer held.Close()
	require.NoError(t, release.Close())
	require.NoError(t, (<-result).err)
	_, err = held.Read(make([]byte, 1))
	assert.Error(t, err)
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err, "the port is free again")
	require.NoError(t, listener.Close())
}

func TestSwappingAParentForALinkReachesNothingOutside(t *testing.T) {
	w := hostWorld(t)
	w.seed(map[string]string{"dir/f": "inside", "../outside/f": "SECRET"})
	w.symlink("../outside", "link")
	ctx, stop := context.WithCancel(t.Context())
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for ctx.Err() == nil {
			assert.NoError(t, unix.Renameat2(unix.AT_FDCWD, w.root.Path+"/dir", unix.AT_FDCWD, w.root.Path+"/link", unix.RENAME_EXCHANGE))
		}
	})
	for read, refused := 0, 0; read < 100 || refused < 100; {
		if got, err := w.Read(w.ctx, w.root, "dir/f", 0, 0); err != nil {
			refused++
		} else {
			read++
			assert.Contains(t, string(got.Data), "inside")
		}
		_, _ = w.apply(write("dir/f", fmt.Sprint("inside ", read)))
		found, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "SECRET"}, shim.Filter{})
		assert.NoError(t, err)
		assert.Empty(t, found.Items)
	}
	stop()
	swapper.Wait()
	assert.Equal(t, "SECRET", w.snapshot()["/outside/f"].Data)
	outside, err := os.ReadDir(w.root.Path + "/../outside")
	require.NoError(t, err)
	assert.Len(t, outside, 1)
}
