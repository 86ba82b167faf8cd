package mcpserver_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/relay"
)

func TestRecordsSayTheWayInAndThePeerThatTheServerSaw(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	r.post(callOf("stop", web), bearing(token, "X-Forwarded-For", "203.0.113.7"))
	assert.Regexp(t, `"event":"outcome","call":"\w+","via":"mcp-http","peer":"127\.0\.0\.1:\d+".*"verb":"stop"`, r.audit())
	assert.NotContains(t, r.audit(), "203.0.113.7")

	_, err := connect(t, r.stdio(token), nil, "2025-11-25").CallTool(t.Context(), &mcp.CallToolParams{Name: "start", Arguments: web})
	require.NoError(t, err)
	assert.Regexp(t, fmt.Sprintf(`"via":"mcp-stdio","peer":"uid=%d,pid=%d".*"verb":"start"`, os.Getuid(), os.Getppid()), r.audit())
	assert.NotContains(t, r.audit(), `"via":"go"`)
}

func TestRecordsNameTheProcessBehindAUnixSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked for a socket's peer")
	}
	t.Parallel()
	r := newSite(t, usual).open(service.Options{})
	dir := relay.Folder(t)
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := async(func() error { return r.Serve(ctx, listener, r.Mount()) })
	defer func() { stop(); assert.NoError(t, <-ended) }()

	r.url, r.client.Transport = "http://localhost", &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", listener.Addr().String())
		},
	}
	r.call(r.token(), "stop", web)
	assert.Contains(t, r.audit(), fmt.Sprintf(`"via":"mcp-http","peer":"uid=%d,pid=%d"`, os.Getuid(), os.Getpid()))
}

func TestTheServerLogsOnceThatACallWaitsForApproval(t *testing.T) {
	t.Parallel()
	r, log := newSite(t, usual).serveLogging()
	token := r.mint(capability.Spec{Subject: "an agent", Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}}})
	r.call(token, "exec_say_hello", web)
	assert.NotContains(t, log(), "approval")
	for range 3 {
		require.Equal(t, "approval-pending", r.call(token, "exec_db_drop", web).Error.Code)
	}
	assert.Contains(t, log(), "request="+r.queued().Digest[:12]+` verb=exec entry=db.drop node=a container=web-1 subject="an agent"`)
	assert.Equal(t, 1, strings.Count(log(), "waits for approval"))
}
