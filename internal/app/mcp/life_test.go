package mcpserver_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
)

func (r *replica) stdio(token capability.Token) mcp.Transport {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go func() { _ = serverOut.CloseWithError(r.ServeStdio(r.Context(), token.Source(), serverIn, serverOut)) }()
	return &mcp.IOTransport{Reader: clientIn, Writer: clientOut}
}

func TestALongCommandReportsProgressAndIsCancelledWithItsRequest(t *testing.T) {
	for name, transport := range map[string]func(*replica, capability.Token) mcp.Transport{"http": (*replica).transport, "stdio": (*replica).stdio} {
		for _, version := range []string{"2025-03-26", "2025-11-25", "2026-07-28"} {
			t.Run(name+" "+version, func(t *testing.T) {
				r, messages := serve(t, usual), make(chan string, 64)
				session := connect(t, transport(r, r.token()), &mcp.ClientOptions{
					ProgressNotificationHandler: func(_ context.Context, p *mcp.ProgressNotificationClientRequest) { messages <- p.Params.Message },
				}, version)
				require.Equal(t, version, session.InitializeResult().ProtocolVersion)
				require.Contains(t, toolsOf(t, session), "exec_hold")
				ctx, cancel := context.WithCancel(t.Context())
				ended := async(func() error {
					_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "exec_hold", Arguments: web, Meta: mcp.Meta{"progressToken": "p"}})
					return err
				})
				for receive(t, messages) != `running: "step \x1b2"` {
					continue
				}
				cancel()
				assert.ErrorIs(t, receive(t, ended), context.Canceled)
				receive(t, r.killed)
			})
		}
	}
}

func TestStdioOutlivesBadLinesAndAnswersBeforeItEnds(t *testing.T) {
	t.Parallel()
	r := newSite(t, usual+"serve: {max_request_size: 8k}").open(service.Options{Drain: patience})
	stop := callOf("stop", web)
	in := strings.Join([]string{handshake, "", "[" + stop + "]", "junk", stop + strings.Repeat(" ", 9<<10), callOf("exec_say_hello", web)}, "\r\n")
	var out strings.Builder
	require.NoError(t, r.ServeStdio(t.Context(), r.token().Source(), strings.NewReader(in), &out))
	assert.Equal(t, 5, strings.Count(out.String(), "\n"), out.String())
	for _, part := range []string{"batches are refused", "-32700", "max_request_size", `"text":"hello\n"`} {
		assert.Contains(t, out.String(), part)
	}
	assert.Len(t, r.engines["a"].Changes(), 1)
}

func TestAReloadIsWholeAndSparesRunningCommands(t *testing.T) {
	r := serve(t, usual)
	old := r.token()
	waiting := async(func() answer { return r.call(old, "exec_hold", web) })
	id := r.launch(old)
	receive(t, r.begun)
	receive(t, r.begun)

	r.issuer = r.keygen("issuer.pub")
	next, added := r.token(), "  added: {argv: [/probe, \"true\"], effect: read}\n"
	for _, bad := range []string{usual + added + "  broken: {}", usual + added + "serve: {listen: 127.0.0.1:1}", strings.Replace(usual, "capdock.db", "other.db", 1)} {
		r.write("capdock.yaml", bad)
		require.Error(t, r.Reload(r.load))
		assert.NotContains(t, r.tools(old), "exec_added")
		assert.Equal(t, http.StatusUnauthorized, r.post(handshake, bearing(next)).status)
	}
	r.write("capdock.yaml", usual+added)
	require.NoError(t, r.Reload(r.load))
	assert.Equal(t, calls.Done, r.call(next, "exec_added", web).Status)
	assert.Equal(t, http.StatusUnauthorized, r.post(handshake, bearing(old)).status)

	assert.Empty(t, r.killed)
	r.letGo()
	assert.Equal(t, calls.Done, receive(t, waiting).Status)
	assert.Eventually(t, func() bool { return strings.Contains(r.audit(), `"operation":"`+id+`","outcome":"done"`) }, patience, poll)
}

func TestAReloadTellsAStdioClientAndSparesABackgroundCommand(t *testing.T) {
	r, changed := serve(t, usual), make(chan struct{}, 8)
	token := r.token()
	session := connect(t, r.stdio(token), &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	}, "")
	require.NotContains(t, toolsOf(t, session), "exec_added")
	id := r.launch(token)
	r.write("capdock.yaml", usual+"  added: {argv: [/probe, \"true\"], effect: read}")
	require.NoError(t, r.Reload(r.load))
	receive(t, changed)
	assert.Contains(t, toolsOf(t, session), "exec_added")
	r.letGo()
	assert.Equal(t, calls.Done, r.call(token, "op_wait", args{"id": id}).Result.Status)
}

func TestAShutdownLetsCallsFinish(t *testing.T) {
	t.Parallel()
	r := newSite(t, usual).serve(service.Options{Drain: time.Hour})
	token := r.token()
	id := r.launch(token)
	stopped := async(r.stop)
	require.Eventually(t, func() bool { return r.get("/healthz").status == http.StatusServiceUnavailable }, patience, poll)
	assert.Equal(t, "draining", r.call(token, "stop", web).Error.Code)
	assert.Equal(t, calls.Running, r.call(token, "op_status", args{"id": id}).Result.Status)
	r.letGo()
	require.NoError(t, receive(t, stopped))
	assert.Contains(t, r.audit(), `"outcome":"done"`)
}

func TestAShutdownCancelsWhatOutlastsTheDrain(t *testing.T) {
	r := serve(t, usual)
	waiting := async(func() answer { return r.call(r.token(), "exec_hold", web) })
	r.launch(r.token())
	receive(t, r.begun)
	receive(t, r.begun)
	require.NoError(t, r.Reload(r.load))
	require.NoError(t, r.stop())
	assert.Equal(t, calls.Cancelled, receive(t, waiting).Status)
	assert.Equal(t, 2, strings.Count(r.audit(), `"outcome":"cancelled"`))
}

func TestAPendingCallGoesThroughOnceWhenItIsRepeated(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	assert.Equal(t, "approval", r.call(token, "exec_db_drop", args{"container": "web-1", "dry_run": true}).Error.Code)
	pending := func() {
		t.Helper()
		a := r.call(token, "exec_db_drop", web)
		assert.Equal(t, "approval-pending", a.Error.Code)
		assert.True(t, a.Error.Retryable)
		assert.Equal(t, r.queued().Digest, a.Pending.Digest)
	}
	pending()
	r.sign(r.keygen("stranger.pub"))
	pending()
	assert.Empty(t, r.engines["a"].Changes())

	r.sign(r.approver)
	assert.Equal(t, "dropped\n", r.call(token, "exec_db_drop", web).Result.Stdout.Text)
	pending()
	require.NoError(t, r.system.Queue.Reject(t.Context(), r.queued().Digest, "not today"))
	rejected := r.call(token, "exec_db_drop", web)
	assert.Contains(t, rejected.Error.Message, `"not today"`)
	assert.Equal(t, "approval-rejected", rejected.Error.Code)
	assert.False(t, rejected.Error.Retryable)
	assert.Len(t, r.engines["a"].Changes(), 1)
}
