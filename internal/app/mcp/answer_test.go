package mcpserver_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
)

func (r *replica) alter(statement string) {
	r.Helper()
	_, err := r.system.DB.ExecContext(r.Context(), statement)
	require.NoError(r, err)
}

func TestARelativeSinceCanBeApproved(t *testing.T) {
	r := serve(t, usual)
	token := r.mint(capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Read}}})
	logs := func(since string) answer { return r.call(token, "logs", args{"container": "web-1", "since": since}) }
	require.Equal(t, "approval-pending", logs("10m").Error.Code)
	assert.Equal(t, "10m0s ago", r.queued().Request.Options["since"])
	r.sign(r.approver)
	assert.Equal(t, "approval-pending", logs("10h").Error.Code)
	assert.Equal(t, calls.Done, logs("10m").Status)
}

func TestTheInstructionsDoNotSayThatRetryableMeansARepeatHelps(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	assert.True(t, r.call(token, "file_read", args{"container": "web-1", "path": "absent"}).Error.Retryable)
	assert.Contains(t, connect(t, r.transport(token), nil, "").InitializeResult().Instructions, "only that a repeat can do no harm")
}

func TestEventsThatStopAtTheLimitSaySo(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	require.Equal(t, calls.Done, r.call(token, "stop", web).Status)
	assert.Contains(t, r.call(token, "events", args{"since": "1h", "limit": 1}).Cut, "there may be more")
}

func TestWhatTheDatabaseSaysGoesOnlyToTheLog(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	r := newSite(t, usual).serve(service.Options{Log: slog.New(slog.NewTextHandler(log, nil))})
	token := r.token()
	concealed := func(shown, cause string) {
		t.Helper()
		assert.Contains(t, shown, "the server's log has the cause")
		assert.NotContains(t, shown, cause)
		assert.Contains(t, readFile(t, log.Name()), cause)
	}
	require.Equal(t, "approval-pending", r.call(token, "exec_db_drop", web).Error.Code)
	r.alter(`DROP TABLE capdock_queue`)
	concealed(r.post(callOf("exec_db_drop", web), bearing(token)).body, "capdock_queue")

	stop := callOf("stop", args{"container": "web-1", "operation": "it"})
	r.alter(`CREATE TRIGGER fault BEFORE UPDATE ON capdock_operations BEGIN SELECT RAISE(FAIL, 'db.internal'); END`)
	concealed(r.post(stop, bearing(token)).body, "db.internal")
	r.alter(`DROP TRIGGER fault`)
	recorded := &enforce.Denial{Code: enforce.CodeStore, Reason: "in whatever words: db.recorded"}
	r.alter(`UPDATE capdock_operations SET error = CAST('` + recorded.Error() + `' AS BLOB)`)
	concealed(r.post(callOf("op_ls", nil), bearing(token)).body, "db.recorded")
	concealed(r.post(callOf("op_status", args{"id": "it"}), bearing(token)).body, "db.recorded")
	r.alter(`DROP TABLE capdock_operations`)
	concealed(r.post(stop, bearing(token)).body, "capdock_operations")

	session := connect(t, r.stdio(token), nil, "")
	require.NoError(t, r.system.DB.Close())
	require.Eventually(t, func() bool { _, err = session.ListTools(t.Context(), &mcp.ListToolsParams{}); return err != nil }, patience, 10*poll)
	concealed(err.Error(), "database is closed")
}

func TestABackgroundCommandGivesUpItsPlaceThoughItsRecordCannotBeRead(t *testing.T) {
	r := serve(t, usual)
	r.launch(r.token())
	receive(t, r.begun)
	assert.Contains(t, r.get("/metrics").body, "capdock_calls_running 1\n")
	r.alter(`DROP TABLE capdock_operations`)
	r.letGo()
	assert.Eventually(t, func() bool { return strings.Contains(r.get("/metrics").body, "capdock_calls_running 0\n") }, patience, poll)
}
