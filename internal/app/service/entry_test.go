package service_test

import (
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/service"
)

var greeted = ran{output: "hello\n"}

func TestAnEntryAllowsItsGrantsAndIsOnRecord(t *testing.T) {
	s := serve(t, oneNode+declared+allowing("web-*", "exec"))
	app := s.entry("app")
	status, answer := app.ask("db", "hello")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, `{"message":"capdock: denied (container)`)
	assert.Empty(t, s.engine.Requests())

	assert.Equal(t, greeted, app.exec("web-1", "hello"))
	allowed := s.records("allowed")
	require.Len(t, allowed, 1)
	assert.Equal(t, "app", allowed[0].Links[0].Subject)
	assert.Equal(t, enforce.ViaGateway, allowed[0].Via)
	assert.Contains(t, allowed[0].Peer, "pid="+strconv.Itoa(os.Getpid()))
	assert.Contains(t, s.metrics(), `capdock_calls_total{call="POST /containers/{id}/exec",status="done"} 1`)
	assert.Contains(t, s.metrics(), `capdock_denials_total{code="container"} 1`)
}

func (s *site) mode(name string) fs.FileMode {
	info, err := os.Stat(s.path(name))
	require.NoError(s, err)
	return info.Mode().Perm()
}

func TestASocketHasItsModeAndReplacesOnlyAStaleOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	usual := oneNode + declared + allowing("web-*", "exec")
	s.serve(usual, service.Options{})
	assert.Equal(t, fs.FileMode(0o600), s.mode("run/app/docker.sock"))
	for more, mode := range map[string]fs.FileMode{"    group: " + strconv.Itoa(os.Getgid()) + "\n": 0o660, "    mode: 0666\n": 0o666} {
		require.NoError(t, s.reload(usual+more))
		assert.Equal(t, mode, s.mode("run/app/docker.sock"))
		assert.Equal(t, greeted, s.entry("app").exec("web-1", "hello"))
	}
	left, err := os.ReadDir(s.path("run/app"))
	require.NoError(t, err)
	assert.Len(t, left, 1)

	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.path("other.sock")})
	require.NoError(t, err)
	more := oneNode + declared + allowing("db", "exec") + "  other: {socket: other.sock, allow: [{containers: [db], verbs: [list]}]}\n" +
		"  before: {socket: before.sock, allow: [{containers: [db], verbs: [list]}]}\n"
	require.ErrorContains(t, s.reload(more), "gateway other: a server is listening on")
	assert.NoFileExists(t, s.path("before.sock"))
	assert.Equal(t, greeted, s.entry("app").exec("web-1", "hello"), "the failed reload changed nothing")

	other.SetUnlinkOnClose(false)
	require.NoError(t, other.Close())
	require.NoError(t, s.reload(more))
	status, _ := s.connect("unix", s.path("other.sock"), nil).get("/_ping")
	assert.Equal(t, http.StatusOK, status)

	require.NoError(t, s.stop())
	assert.NoFileExists(t, s.path("other.sock"))
}

func TestAReloadCancelsOnlyTheCallsThatAnEntryNoLongerAllows(t *testing.T) {
	s := serve(t, oneNode+declared+allowing("web-*", "exec"))
	app := s.entry("app")
	kept, lost := async(func() ran { return app.exec("web-1", "hold") }), async(func() ran { return app.exec("web-2", "hold") })
	receive(t, s.begun)
	receive(t, s.begun)

	require.NoError(t, s.reload(oneNode+declared+allowing("web-1, db", "exec")))
	cancelled := receive(t, lost)
	assert.Equal(t, 125, cancelled.code)
	assert.Contains(t, cancelled.output, "denied (container)")
	assert.Equal(t, http.StatusForbidden, app.status("web-2", "hello"))
	assert.Equal(t, greeted, app.exec("db", "hello"))

	time.Sleep(time.Second) // several checks of the call that goes on
	s.letGo()
	assert.Equal(t, ran{}, receive(t, kept))
}

func TestRemovingAnEntryCancelsItsCallsEvenIfTheirClientDoesNotRead(t *testing.T) {
	const other = "  other: {socket: run/other/docker.sock, allow: [{containers: [db], verbs: [exec], commands: [hold]}]}\n"
	s := serve(t, oneNode+declared+allowing("web-*", "exec")+other)
	kept := async(func() ran { return s.entry("other").exec("db", "hold") })
	_, stalled, err := s.entry("app").start("web-1", "flood")
	require.NoError(t, err)
	defer stalled.Close()
	receive(t, s.begun)
	receive(t, s.begun)

	require.NoError(t, s.reload(oneNode+declared+"gateway:\n"+other))
	assert.NoFileExists(t, s.path("run/app/docker.sock"))
	s.eventually(func() bool { return strings.Contains(s.metrics(), "capdock_calls_running 1\n") }, "the call ends")
	s.letGo()
	assert.Equal(t, ran{}, receive(t, kept))
}

func TestARequestToAReplacedEntryIsNotServedAsItsSuccessor(t *testing.T) {
	yaml := oneNode + declared + allowing("web-*", "exec")
	s := serve(t, yaml)
	socket := s.path("run/app/docker.sock")
	old := s.HandlerAt(socket)
	require.NoError(t, s.reload(yaml+"    mode: 0660\n"))
	id, attached, err := s.entry("app").start("web-1", "hello")
	require.NoError(t, err)
	defer attached.Close()

	// Any other request is also cancelled with its entry, which would hide whether it was admitted.
	inspect := func(handler http.Handler) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/exec/"+id+"/json", nil))
		return answer
	}
	refused := inspect(old)
	assert.Equal(t, http.StatusForbidden, refused.Code)
	assert.Contains(t, refused.Body.String(), "removed or replaced this socket's entry")
	assert.Equal(t, http.StatusOK, inspect(s.HandlerAt(socket)).Code)
}

func TestAnEntryWhoseTokenIsWithdrawnSaysThatItIsGone(t *testing.T) {
	s := serve(t, oneNode+declared+allowing("web-*", "exec"))
	app := s.entry("app")
	assert.Equal(t, http.StatusCreated, app.status("web-1", "hello"))
	before := len(s.engine.Requests())

	// A reload withdraws the token a moment before it closes the socket.
	withdraw, err := s.system.Issuer.Prepare(new(config.Config))
	require.NoError(t, err)
	withdraw()
	status, answer := app.ask("web-1", "hello")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "removed or replaced this socket's entry")
	assert.Len(t, s.engine.Requests(), before)
}

func TestAReloadCannotOpenOrCloseTheHTTPListener(t *testing.T) {
	for name, keys := range map[string]struct{ before, after string }{"open": {"", trusting}, "close": {trusting, ""}} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, oneNode+keys.before+declared+allowing("web-*", "exec"))
			wider := declared + allowing("db", "exec")
			require.ErrorContains(t, s.reload(oneNode+keys.after+wider), "takes a restart")
			assert.Equal(t, http.StatusForbidden, s.entry("app").status("db", "hello"))
			require.NoError(t, s.reload(oneNode+keys.before+wider))
			assert.Equal(t, http.StatusCreated, s.entry("app").status("db", "hello"))
		})
	}
}

func (s *site) approveTheRequest() {
	s.Helper()
	pending, err := s.system.Queue.List(s.Context())
	require.NoError(s, err)
	require.Len(s, pending, 1)
	approval, err := enforce.Approve(s.approver, pending[0].Request, time.Time{}, 0)
	require.NoError(s, err)
	require.NoError(s, s.system.Queue.Approve(s.Context(), pending[0].Digest, "approver", approval))
}

func TestAnApprovalThatComesAfterRenewalsAndAReloadWorksOnce(t *testing.T) {
	const life = 3 * time.Second
	yaml := oneNode + stored + declared + "max_lifetime: 3s\n" + allowing("web-*", "exec")
	s := serve(t, yaml)
	app := s.entry("app")
	status, answer := app.ask("web-1", "hello", "drop")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "it is pending as request")
	assert.Empty(t, s.engine.Changes())

	time.Sleep(life)
	require.NoError(t, s.reload(yaml))
	s.approveTheRequest()
	assert.Equal(t, greeted, app.exec("web-1", "hello", "drop"))
	assert.Contains(t, app.exec("web-1", "hello", "drop").output, "it is pending as request")
}

func TestACallThatWaitsForApprovalIsMadeUnderTheConfigOfThatMoment(t *testing.T) {
	t.Parallel()
	yaml := oneNode + stored + declared + allowing("web-*", "exec")
	s := newSite(t).serve(yaml, service.Options{ApprovalWait: patience})
	for _, step := range []struct {
		yaml   string
		status int
	}{{yaml, http.StatusCreated}, {strings.Replace(yaml, "  drop:", "  #", 1), http.StatusForbidden}} {
		status := async(func() int { return s.entry("app").status("web-1", "hello", "drop") })
		s.eventually(func() bool { pending, _ := s.system.Queue.List(t.Context()); return len(pending) == 1 }, "it is queued")
		require.NoError(t, s.reload(step.yaml))
		s.approveTheRequest()
		assert.Equal(t, step.status, receive(t, status))
	}
}

func TestATokenFileCountsAsSoonAsItChanges(t *testing.T) {
	s := serve(t, oneNode+trusting+declared+"gateway: {job: {socket: run/job/docker.sock, token_file: job.token}}\n")
	job := s.entry("job")
	status, answer := job.ask("web-1", "hello")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "token file cannot be used; the server's log has the cause")
	assert.NotContains(t, answer, s.dir)

	s.write("job.token", s.mint(time.Hour, "web-1", capability.Exec).Encode()+"\r\n")
	assert.Equal(t, greeted, job.exec("web-1", "hello"))
	s.write("job.token", s.mint(time.Hour, "db", capability.Exec).Encode())
	assert.Equal(t, http.StatusForbidden, job.status("web-1", "hello"))
	assert.Equal(t, greeted, job.exec("db", "hello"))
	require.NoError(t, os.Remove(s.path("job.token")))
	assert.Equal(t, http.StatusForbidden, job.status("db", "hello"))
}
