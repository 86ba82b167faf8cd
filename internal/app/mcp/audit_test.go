package mcpserver_test

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
)

func (r *replica) revoke(token capability.Token) {
	r.Helper()
	require.NoError(r, r.system.Enforcer.Revoke(r.Context(), token.ID()))
}

// serveLogging also returns a function that reads the server's log.
func (s *site) serveLogging() (*replica, func() string) {
	log, err := os.Create(filepath.Join(s.TempDir(), "log"))
	require.NoError(s, err)
	s.Cleanup(func() { _ = log.Close() })
	return s.serve(service.Options{Log: slog.New(slog.NewTextHandler(log, nil))}), func() string { return readFile(s.T, log.Name()) }
}

func TestAGenuineTokenThatIsRevokedOrOutOfDateIsRecordedAtABoundedRate(t *testing.T) {
	r := serve(t, usual)
	root := r.token()
	noisy, quiet := r.narrow(root), r.narrow(root)
	r.revoke(noisy)
	r.revoke(quiet)
	for range 100 {
		require.Equal(t, http.StatusUnauthorized, r.post(callOf("stop", web), bearing(r.narrow(noisy))).status)
	}
	assert.Equal(t, 1, strings.Count(r.audit(), `"code":"revoked"`))
	require.ErrorIs(t, r.ServeStdio(t.Context(), quiet.Source(), strings.NewReader(""), io.Discard), enforce.ErrDenied)
	assert.Regexp(t, `"event":"denied".*`+string(quiet.ID())+`.*"code":"revoked"`, r.audit())

	for code, spec := range map[string]capability.Spec{
		"expired": {NotBefore: time.Now().Add(-2 * time.Hour)}, "early": {NotBefore: time.Now().Add(time.Hour)}, "lifetime": {TTL: 48 * time.Hour},
	} {
		token := r.mint(spec)
		r.post(handshake, bearing(token))
		assert.Regexp(t, string(token.ID())+`.*"code":"`+code+`"`, r.audit())
	}

	// A holder can make any number of links that are not valid yet.
	for range 200 {
		child, err := root.Attenuate(capability.Spec{NotBefore: time.Now().Add(time.Minute), TTL: time.Minute})
		require.NoError(t, err)
		require.Equal(t, http.StatusUnauthorized, r.post(handshake, bearing(child)).status)
	}
	assert.Less(t, strings.Count(r.audit(), `"code":"early"`), 50)
	assert.Empty(t, r.engines["a"].Requests())
	assert.Equal(t, calls.Done, r.call(root, "stop", web).Status)
}

func TestAnAuditFileThatFailsIsLoggedWithheldAndUnhealthy(t *testing.T) {
	t.Parallel()
	r, log := newSite(t, usual).serveLogging()
	token, path := r.token(), filepath.Join(r.dir, "audit.jsonl")
	require.Equal(t, http.StatusOK, r.get("/healthz").status)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Mkdir(path, 0o700))

	require.Equal(t, "container", r.call(token, "stop", args{"container": "db"}).Error.Code)
	assert.Contains(t, log(), path, "a denial that could not be recorded")
	refused := r.post(callOf("stop", args{"container": "web-1", "operation": "it"}), bearing(token))
	assert.Equal(t, "audit", r.answerIn(refused).Error.Code)
	assert.Empty(t, r.engines["a"].Changes())
	health := r.get("/healthz")
	assert.Equal(t, http.StatusServiceUnavailable, health.status)
	var stored string
	require.NoError(t, r.system.DB.QueryRowContext(t.Context(), `SELECT error FROM capdock_operations`).Scan(&stored))
	assert.Contains(t, stored, "denied (audit)")

	// It recovers with no call, since a load balancer sends none to a replica that is down.
	require.NoError(t, os.Remove(path))
	require.Eventually(t, func() bool { return r.get("/healthz").status == http.StatusOK }, patience, poll)
	earlier := &enforce.Denial{Code: enforce.CodeAudit, Reason: "the audit record cannot be written: " + path}
	r.alter(`UPDATE capdock_operations SET error = CAST('` + earlier.Error() + `' AS BLOB)`)
	status := r.post(callOf("op_status", args{"id": "it"}), bearing(token)).body
	assert.Contains(t, status, "denied (audit)")
	for _, shown := range []string{refused.body, health.body, stored, status, r.post(callOf("op_ls", nil), bearing(token)).body} {
		assert.NotContains(t, shown, r.dir)
	}
	assert.Equal(t, calls.Done, r.call(token, "stop", web).Status)
}

func TestHealthNoticesAForeignAuditFileBeforeAnyCall(t *testing.T) {
	r := serve(t, usual)
	r.write("audit.jsonl", "something else\n")
	assert.Equal(t, http.StatusServiceUnavailable, r.get("/healthz").status)
}

func TestABlankLineInTheAuditFileStopsNothing(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	require.Equal(t, calls.Done, r.call(token, "inspect", web).Status)
	r.write("audit.jsonl", r.audit()+"\n")
	assert.Equal(t, calls.Done, r.call(token, "stop", web).Status)
	assert.Equal(t, http.StatusOK, r.get("/healthz").status)
}
