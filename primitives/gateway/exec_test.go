package gateway_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const execCatalog = `
commands:
  both: {argv: [both], effect: write}
  fail: {argv: [fail], effect: write}
  no: {argv: [no], effect: read, ok_exit: [0, 1]}
  liar: {argv: [liar], effect: write, verify: check}
  check: {argv: [fail, check], effect: read}
  no-liar: {argv: [no, liar], effect: write, ok_exit: [0, 1], verify: check}
  no-json: {argv: [no, json], effect: read, ok_exit: [0, 1], output: json}
  unchecked: {argv: [liar, unchecked], effect: write, verify: absent}
  absent: {argv: [missing, check], effect: read}
  missing: {argv: [missing], effect: write}
  hang: {argv: [hang], effect: write}
  slow: {argv: [hang, briefly], effect: write, timeout: 50ms}
  copy: {argv: [copy], effect: write, stdin_data: true}
  restore: {argv: [copy, back], effect: destructive, stdin_data: true}
  drop: {argv: [both, drop], effect: destructive}
`

func execSite(t *testing.T, spec capability.Spec, options gateway.Options) *site {
	t.Helper()
	s := newSite(t, primitivestest.Config{CatalogYAML: execCatalog, Nodes: primitivestest.Nodes{node: {
		{Name: "web-1"}, {Name: "web-off", State: primitives.Exited}, {Name: "db"},
	}}}, spec, options)
	s.engine.Handle([]string{"both"}, primitivestest.Reply("out", "err", 0))
	s.engine.Handle([]string{"liar"}, primitivestest.Reply("", "", 0))
	s.engine.Handle([]string{"fail"}, primitivestest.Reply("", "oops", 3))
	s.engine.Handle([]string{"no"}, primitivestest.Reply("", "", 1))
	s.engine.Handle([]string{"hang"}, func(ctx context.Context, _ primitivestest.Process) int { <-ctx.Done(); return 0 })
	s.engine.Handle([]string{"copy"}, func(_ context.Context, p primitivestest.Process) int {
		_, _ = io.Copy(p.Stdout, p.Stdin)
		return 0
	})
	return s
}

type ran struct {
	stdout, stderr string
	code           int
	broken         error // a frame of stream 3
}

func (s *site) createExec(argv string, stdin bool) (string, error) {
	made, err := s.docker.ExecCreate(s.t.Context(), "web-1", client.ExecCreateOptions{
		Cmd: strings.Fields(argv), AttachStdin: stdin, AttachStdout: true, AttachStderr: true,
	})
	return made.ID, err
}

func (s *site) startExec(id string, send func(client.HijackedResponse)) (r ran) {
	s.t.Helper()
	attached, err := s.docker.ExecAttach(s.t.Context(), id, client.ExecAttachOptions{})
	require.NoError(s.t, err)
	defer attached.Close()
	if send != nil {
		go send(attached.HijackedResponse)
	}
	var stdout, stderr strings.Builder
	if _, r.broken = stdcopy.StdCopy(&stdout, &stderr, attached.Reader); r.broken != nil {
		_, _ = io.Copy(io.Discard, attached.Reader)
	}
	state, err := s.docker.ExecInspect(s.t.Context(), id, client.ExecInspectOptions{})
	require.NoError(s.t, err)
	require.False(s.t, state.Running)
	r.stdout, r.stderr, r.code = stdout.String(), stderr.String(), state.ExitCode
	return r
}

func (s *site) exec(argv string, send func(client.HijackedResponse)) ran {
	s.t.Helper()
	id, err := s.createExec(argv, send != nil)
	require.NoError(s.t, err)
	return s.startExec(id, send)
}

func sending(text string) func(client.HijackedResponse) {
	return func(to client.HijackedResponse) {
		_, _ = io.WriteString(to.Conn, text)
		_ = to.CloseWrite()
	}
}

func TestExitCodeIsZeroOnlyForARealZeroThatIsDone(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	assert.Equal(t, ran{stdout: "out", stderr: "err"}, s.exec("both", nil))
	assert.Equal(t, ran{stderr: "oops", code: 3}, s.exec("fail", nil))
	assert.Equal(t, ran{code: 1}, s.exec("no", nil))
	for argv, want := range map[string]ran{
		"liar":           {stderr: "did not work", code: 125},
		"no liar":        {stderr: "did not work", code: 125},
		"no json":        {stderr: "not the JSON", code: 125},
		"liar unchecked": {stderr: "the command ran", code: 125},
		"missing":        {stderr: "capdock: failed", code: 126},
		"hang briefly":   {stderr: "capdock: timed-out", code: 124},
	} {
		got := s.exec(argv, nil)
		assert.Equal(t, want.code, got.code, argv)
		assert.Contains(t, got.stderr, want.stderr, argv)
	}
}

func TestExecIsRefusedAtItsCreate(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	both := []string{"both"}
	for _, c := range []struct {
		container string
		options   client.ExecCreateOptions
		is        func(error) bool
		says      string
	}{
		{"db", client.ExecCreateOptions{Cmd: both}, cerrdefs.IsPermissionDenied, "denied (container)"},
		{"web-1", client.ExecCreateOptions{Cmd: []string{"sh", "-c", "id"}}, cerrdefs.IsPermissionDenied, "declare it under commands:"},
		{"web-1", client.ExecCreateOptions{Cmd: both, User: "root"}, cerrdefs.IsPermissionDenied, "differs in its user"},
		{"web-1", client.ExecCreateOptions{Cmd: both, TTY: true}, cerrdefs.IsPermissionDenied, "leave out -t"},
		{"web-1", client.ExecCreateOptions{Cmd: both, Privileged: true}, cerrdefs.IsPermissionDenied, "Privileged"},
		{"web-1", client.ExecCreateOptions{Cmd: []string{"both", "drop"}}, cerrdefs.IsPermissionDenied, "denied (approval)"},
		{"web-off", client.ExecCreateOptions{Cmd: both}, cerrdefs.IsConflict, "is not running"},
		{"web-gone", client.ExecCreateOptions{Cmd: both}, cerrdefs.IsNotFound, "No such container: web-gone"},
	} {
		_, err := s.docker.ExecCreate(t.Context(), c.container, c.options)
		require.ErrorContains(t, err, c.says)
		assert.True(t, c.is(err), "%v", err)
	}
	assert.Empty(t, s.Changes())
}

func TestInputReachesOnlyACommandThatTakesIt(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	data := strings.Repeat("\x00\xff data\n", 1<<18)
	assert.True(t, ran{stdout: data} == s.exec("copy", sending(data)))
	assert.Equal(t, ran{stdout: "out", stderr: "err"}, s.exec("both", func(client.HijackedResponse) {}), "attached and never closed")

	unwanted := s.exec("hang", sending(data))
	assert.Equal(t, 125, unwanted.code)
	assert.Contains(t, unwanted.stderr, "declare stdin_data")
}

func TestAnExecRunsOnceOnTheContainerThatWasCheckedAndIsPaidAtItsStart(t *testing.T) {
	t.Parallel()
	spec := allowing(capability.Exec)
	spec.Uses = 1
	s := execSite(t, spec, gateway.Options{})
	first, err := s.createExec("both", false)
	require.NoError(t, err)
	second, err := s.createExec("both", false)
	require.NoError(t, err)

	s.engine.Rename("web-1", "web-moved")
	s.engine.Add(primitivestest.Container{Name: "web-1"})
	assert.Zero(t, s.startExec(first, nil).code)
	_, err = s.docker.ExecStart(t.Context(), first, client.ExecStartOptions{})
	require.ErrorContains(t, err, "started already")

	unpaid := s.startExec(second, nil)
	require.ErrorContains(t, unpaid.broken, "denied (used-up)")
	assert.Equal(t, 125, unpaid.code)
	require.Len(t, s.Changes(), 1)
	assert.Contains(t, s.Changes()[0], "web-moved")
}

func TestAnExecAnswersOnlyItsCaller(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	var server gateway.Server
	as := func(name string) *client.Client {
		caller := gateway.Caller{Client: s.Client(s.token, node), Name: name}
		return connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { server.Serve(w, r, caller) })))
	}
	bob := as("bob")
	s.docker = as("ann")
	id, err := s.createExec("both", false)
	require.NoError(t, err)
	_, err = bob.ExecStart(t.Context(), id, client.ExecStartOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
	_, err = bob.ExecInspect(t.Context(), id, client.ExecInspectOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
	assert.Empty(t, s.Changes())

	for range 255 {
		_, err = s.createExec("both", false)
		require.NoError(t, err)
	}
	_, err = s.createExec("both", false)
	require.ErrorContains(t, err, "256 execs are waiting")
	_, err = bob.ExecCreate(t.Context(), "web-1", client.ExecCreateOptions{Cmd: []string{"both"}})
	require.NoError(t, err)
	assert.Equal(t, "out", s.startExec(id, nil).stdout)
	_, err = s.createExec("both", false)
	assert.NoError(t, err)
}

func TestADetachedExecRunsOnUntilItsTokenIsRevoked(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	id, err := s.createExec("hang", false)
	require.NoError(t, err)
	_, err = s.docker.ExecStart(t.Context(), id, client.ExecStartOptions{Detach: true})
	require.NoError(t, err)
	state := func() client.ExecInspectResult {
		state, err := s.docker.ExecInspect(t.Context(), id, client.ExecInspectOptions{})
		assert.NoError(t, err)
		return state
	}
	require.Eventually(t, func() bool { return len(s.Changes()) == 1 }, patience, time.Millisecond)
	assert.Never(t, func() bool { return !state().Running }, 100*time.Millisecond, 10*time.Millisecond)
	require.NoError(t, s.Enforcer.RevokeToken(t.Context(), s.token))
	require.Eventually(t, func() bool { return !state().Running }, patience, time.Millisecond)
	assert.Equal(t, 125, state().ExitCode)
}

func TestApprovalsCoverAnExecAndItsInput(t *testing.T) {
	t.Parallel()
	var s *site
	asked := make(chan *enforce.ApprovalRequest, 8)
	s = execSite(t, allowing(capability.Exec), gateway.Options{
		Approve: func(_ context.Context, denial *enforce.Denial, again func([]enforce.Approval) error) error {
			asked <- denial.Approval
			approval, err := enforce.Approve(s.Approvers[0], denial.Approval, s.Now(), time.Minute)
			assert.NoError(t, err)
			return again([]enforce.Approval{approval})
		},
	})
	assert.Equal(t, ran{stdout: "out", stderr: "err"}, s.exec("both drop", nil))
	assert.Empty(t, (<-asked).Data)
	assert.Equal(t, ran{stdout: "dump"}, s.exec("copy back", sending("dump")))
	assert.NotEmpty(t, (<-asked).Data)
	assert.Empty(t, asked)
	assert.Len(t, s.Changes(), 2)
}

func TestAnExecWhoseStartWasRefusedIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	id, err := s.createExec("both", false)
	require.NoError(t, err)
	_, err = s.docker.ExecStart(t.Context(), id, client.ExecStartOptions{TTY: true})
	require.Error(t, err)
	state, err := s.docker.ExecInspect(t.Context(), id, client.ExecInspectOptions{})
	require.NoError(t, err)
	assert.Equal(t, 126, state.ExitCode)
	assert.Empty(t, s.Changes())
	assert.Zero(t, s.startExec(id, nil).code)
}

// A cuttingConn sends each frame of stdout without its last byte, as if the client had stalled there and then read on.
type cuttingConn struct{ *net.UnixConn }

func (c cuttingConn) Write(p []byte) (int, error) {
	if len(p) == 0 || p[0] != byte(stdcopy.Stdout) {
		return c.UnixConn.Write(p)
	}
	n, _ := c.UnixConn.Write(p[:len(p)-1])
	return n, os.ErrDeadlineExceeded
}

type cuttingWriter struct{ http.ResponseWriter }

func (w cuttingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	local, _ := conn.(*net.UnixConn)
	return cuttingConn{local}, buffered, err
}

func TestNothingFollowsAFrameThatWasCutShort(t *testing.T) {
	t.Parallel()
	s := execSite(t, allowing(capability.Exec), gateway.Options{})
	s.engine.Handle([]string{"both"}, primitivestest.Reply("out", "", 0))
	received := func() string {
		id, err := s.createExec("both", false)
		require.NoError(t, err)
		attached, err := s.docker.ExecAttach(t.Context(), id, client.ExecAttachOptions{})
		require.NoError(t, err)
		defer attached.Close()
		data, err := io.ReadAll(attached.Reader)
		require.NoError(t, err)
		return string(data)
	}
	const header = "\x01\x00\x00\x00\x00\x00\x00\x03"
	assert.Equal(t, header+"out", received())

	handler := gateway.New(s.Client(s.token, node), gateway.Options{})
	s.docker = connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(cuttingWriter{w}, r) })))
	assert.Equal(t, header+"ou", received())
}
