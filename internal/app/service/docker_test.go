package service_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/service"
)

func TestTheHTTPListenerTakesDockersAPIWithABearerToken(t *testing.T) {
	s := serve(t, oneNode+trusting+declared)
	stranger := s.bearer(nil)
	status, _ := stranger.get("/_ping")
	assert.Equal(t, http.StatusOK, status)
	status, answer := stranger.ask("web-1", "hello")
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.Contains(t, answer, `{"message":"capdock: denied (no-token)`)
	assert.Empty(t, s.engine.Requests())

	owner, other := s.bearer(bearing(s.mint(time.Hour, "web-*", capability.Exec))), s.bearer(bearing(s.mint(time.Hour, "web-*", capability.Exec)))
	assert.Equal(t, greeted, owner.exec("web-1", "hello"))
	made, err := owner.ExecCreate(t.Context(), "web-1", client.ExecCreateOptions{Cmd: []string{"hello"}})
	require.NoError(t, err)
	status, _ = other.send(http.MethodPost, "/exec/"+made.ID+"/start", "{}")
	assert.Equal(t, http.StatusNotFound, status)
	status, answer = owner.get("/v1.44/nonsense")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "is not a call that the gateway knows")
}

func TestABearerTokenForSeveralNodesNamesOne(t *testing.T) {
	s := serve(t, "nodes: {a: unix://./a.sock, b: unix://./b.sock}\nshim: none\naudit: audit.jsonl\n"+trusting+declared)
	token := s.mint(time.Hour, "web-*", capability.Exec)
	status, answer := s.bearer(bearing(token)).ask("web-1", "hello")
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Contains(t, answer, "Capdock-Node")

	named := bearing(token)
	named["Capdock-Node"] = "c"
	assert.Equal(t, http.StatusForbidden, s.bearer(named).status("web-1", "hello"))
	assert.Empty(t, s.engine.Requests())

	named["Capdock-Node"] = "a"
	assert.Equal(t, greeted, s.bearer(named).exec("web-1", "hello"))
	narrow, err := token.Attenuate(capability.Spec{Grants: []capability.Grant{
		{Nodes: []string{"b"}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"*"}},
	}})
	require.NoError(t, err)
	assert.Equal(t, greeted, s.bearer(bearing(narrow)).exec("web-1", "hello"))
	allowed := s.records("allowed")
	require.Len(t, allowed, 2)
	assert.Equal(t, []string{"a", "b"}, []string{allowed[0].Node, allowed[1].Node})
}

func TestAnEntrysLimitsAreItsOwnAndOutlastItsTokens(t *testing.T) {
	limited := oneNode + trusting + declared + "serve: {max_operations: 2}\n"
	s := serve(t, limited+allowing("web-*", "exec"))
	app := s.entry("app")
	held := async(func() ran { return app.exec("web-1", "hold") })
	receive(t, s.begun)

	require.NoError(t, s.reload(limited+allowing("web-*, db", "exec")))
	assert.Equal(t, http.StatusTooManyRequests, app.status("web-1", "hello"))
	namesake := s.bearer(bearing(s.mint(time.Hour, "web-*", capability.Exec)))
	assert.Equal(t, greeted, namesake.exec("web-1", "hello"))

	s.letGo()
	assert.Equal(t, ran{}, receive(t, held))
	assert.Equal(t, greeted, app.exec("web-1", "hello"))
}

func TestARateSlowsAnEntryDownBeforeItRefuses(t *testing.T) {
	s := serve(t, oneNode+declared+"serve: {rate: 1, burst: 1}\n"+allowing("web-*", "exec"))
	app, began := s.entry("app"), time.Now()
	for range 2 {
		assert.Equal(t, http.StatusCreated, app.status("web-1", "hello"))
	}
	assert.Greater(t, time.Since(began), 900*time.Millisecond)

	const crowd = 40
	statuses, counts := make(chan int), map[int]int{}
	for range crowd {
		go func() { statuses <- app.status("web-1", "hello") }()
	}
	for range crowd {
		counts[receive(t, statuses)]++
	}
	assert.Positive(t, counts[http.StatusTooManyRequests])
	assert.Equal(t, crowd, counts[http.StatusCreated]+counts[http.StatusTooManyRequests])
}

func TestAShutdownWaitsForAnExecAndItsExitCode(t *testing.T) {
	t.Parallel()
	s := newSite(t).serve(oneNode+declared+allowing("web-*", "exec"), service.Options{Drain: patience})
	app := s.entry("app")
	held := async(func() ran { return app.exec("web-1", "hold") })
	receive(t, s.begun)

	stopped := async(s.stop)
	s.eventually(func() bool { return app.status("web-1", "hello") == http.StatusServiceUnavailable }, "new calls are refused")
	s.letGo()
	assert.Equal(t, ran{}, receive(t, held))
	assert.NoError(t, receive(t, stopped))
}

func TestAClientThatDoesNotReadCannotHoldUpAShutdown(t *testing.T) {
	s := serve(t, oneNode+declared+allowing("web-*", "exec"))
	_, stalled, err := s.entry("app").start("web-1", "flood")
	require.NoError(t, err)
	defer stalled.Close()
	receive(t, s.begun)
	assert.NoError(t, receive(t, async(s.stop)))
	assert.Len(t, s.records("outcome"), 1)
}

func TestAClientThatDoesNotReadLosesItsCall(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the server's patience to end")
	}
	s := serve(t, oneNode+declared+allowing("web-*", "exec"))
	_, stalled, err := s.entry("app").start("web-1", "flood")
	require.NoError(t, err)
	defer stalled.Close()
	receive(t, s.begun)
	require.Eventually(t, func() bool { return strings.Contains(s.metrics(), "capdock_calls_running 0\n") }, 2*patience, time.Second)
}

func TestAClientIsNotToldTheCauseOfTheServersFaults(t *testing.T) {
	s := serve(t, oneNode+stored+declared+allowing("web-*", "exec"))
	app := s.entry("app")
	assert.Equal(t, greeted, app.exec("web-1", "hello"))

	s.engine.SetReachable(false)
	status, answer := app.ask("web-1", "hello")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, answer, `cannot be reached; the server's log has the cause"}`)

	s.engine.SetReachable(true)
	require.NoError(t, s.system.DB.Close())
	s.eventually(func() bool { status, answer = app.ask("web-1", "hello"); return status != http.StatusCreated }, "the store is missed")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, answer, "the server's log has the cause")
	assert.NotContains(t, answer, "sql")
}
