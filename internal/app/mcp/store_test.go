package mcpserver_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/testdb"
)

func siteOn(t *testing.T, db testdb.DB) *site {
	s := newSite(t, keysAndAudit+"store: {postgres_file: dsn}\n"+twoNodes+declared)
	s.write("dsn", db.DSN)
	return s
}

func TestABackgroundOutcomeThatCannotBeRecordedIsLogged(t *testing.T) {
	t.Parallel()
	const lost = "the outcome of a background command is not on record"
	r, log := newSite(t, usual).serveLogging()
	idle := func() bool { return strings.Contains(r.get("/metrics").body, "capdock_calls_running 0\n") }
	require.Equal(t, calls.Running, r.call(r.token(), "exec_say_hello", args{"container": "web-1", "background": true}).Status)
	require.Eventually(t, idle, patience, poll)
	assert.NotContains(t, log(), lost)

	id := r.launch(r.token())
	receive(t, r.begun)
	r.alter(`CREATE TRIGGER fault BEFORE UPDATE OF outcome ON capdock_operations BEGIN SELECT RAISE(FAIL, 'db.internal'); END`)
	r.letGo()
	require.Eventually(t, idle, 4*patience, poll)
	assert.Regexp(t, lost+`.* operation=`+id+` outcome=done .*db\.internal`, log())
}

func TestAServerOnAStandbyIsUnhealthyAndRefusesUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	r, log := siteOn(t, cluster.DB()).serveLogging()
	token := r.mint(capability.Spec{})
	require.Equal(t, calls.Done, r.call(token, "inspect", web).Status)

	cluster.Demote(t)
	require.Eventually(t, func() bool {
		return r.get("/healthz").status == http.StatusServiceUnavailable && strings.Contains(log(), "standby")
	}, patience, 10*poll)
	require.Eventually(t, func() bool { return r.post(handshake, bearing(token)).status == http.StatusServiceUnavailable }, patience, 10*poll)
	assert.Equal(t, http.StatusServiceUnavailable, r.post(callOf("stop", web), bearing(token)).status)
	assert.Empty(t, r.engines["a"].Changes())

	cluster.Promote(t)
	require.Eventually(t, func() bool {
		return r.get("/healthz").status == http.StatusOK && r.post(handshake, bearing(token)).status == http.StatusOK
	}, patience, 10*poll)
	assert.Equal(t, calls.Done, r.call(token, "stop", web).Status)
}

func TestTwoServersOnOnePostgreSQLShareTheirState(t *testing.T) {
	t.Parallel()
	shareState(t, siteOn(t, testdb.Postgres(t)))
}

func TestTwoServersShareTheirStateThroughPgBouncer(t *testing.T) {
	t.Parallel()
	shareState(t, siteOn(t, testdb.Pooled(t)))
}

// shareState has two servers share uses, an operation, the approval queue and a revocation.
func shareState(t *testing.T, s *site) {
	one, two := s.serve(service.Options{ApprovalWait: patience}), s.serve(service.Options{})

	limited := s.mint(capability.Spec{Uses: 2})
	assert.Equal(t, calls.Done, one.call(limited, "exec_say_hello", web).Status)
	assert.Equal(t, calls.Done, two.call(limited, "exec_say_hello", web).Status)
	assert.Equal(t, "used-up", one.call(limited, "exec_say_hello", web).Error.Code)

	token := s.token()
	id := one.launch(token)
	require.Eventually(t, func() bool { return two.call(token, "op_output", args{"id": id}).Result.Stdout.Text != "" }, patience, 5*poll)
	assert.Equal(t, calls.Cancelled, two.call(token, "op_cancel", args{"id": id}).Result.Status)
	receive(t, s.killed)

	waiting := async(func() answer { return one.call(token, "exec_db_drop", web) })
	two.sign(s.approver)
	assert.Equal(t, calls.Done, receive(t, waiting).Status)

	require.NoError(t, one.system.Enforcer.Revoke(t.Context(), token.ID()))
	assert.Equal(t, http.StatusUnauthorized, two.post(callOf("stop", web), bearing(token)).status)
	assert.Len(t, s.engines["a"].Changes(), 4)
}
