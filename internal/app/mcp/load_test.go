package mcpserver_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestATokenOverItsRateHasNoCaveatCompiled(t *testing.T) {
	r := newSite(t, usual+"serve: {rate: 1, burst: 1}").serve(service.Options{})
	root := r.token()
	// Allocations stand for the work, since time varies with the machine. The least is that of a 429.
	cost := func(caveats func(i int) []string) (least float64) {
		for i := range 5 {
			children := []capability.Token{r.narrow(root, caveats(2*i)...), r.narrow(root, caveats(2*i+1)...)}
			n := testing.AllocsPerRun(1, func() { r.post(handshake, bearing(children[0])); children = children[1:] })
			if i == 0 || n < least {
				least = n
			}
		}
		return least
	}
	plain := cost(func(int) []string { return nil })
	costly := cost(func(i int) []string {
		return []string{"true" + strings.Repeat(` && (verb != "a" || node != "b")`, 10+i)}
	})
	assert.Less(t, costly, 2*plain)
	assert.Equal(t, calls.Done, r.call(r.narrow(r.token(), `verb == "stop"`), "stop", web).Status)
}

// A countingListener knows how many of its connections are open.
type countingListener struct {
	net.Listener
	open atomic.Int32
}

type countedConn struct {
	net.Conn
	closed func()
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	// A small buffer lets a small answer stall.
	return countedConn{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, conn.(*net.UnixConn).SetWriteBuffer(1)
}

func (c countedConn) Close() error { c.closed(); return c.Conn.Close() }

func TestStalledClientsAreClosedOnceTheirTokenIsRevoked(t *testing.T) {
	t.Parallel()
	r := newSite(t, usual).open(service.Options{})
	r.engines["a"].Add(primitivestest.Container{Name: "web-big", Labels: map[string]string{"note": strings.Repeat("x", 16<<10)}})
	dir := relay.Folder(t)
	inner, err := net.Listen("unix", filepath.Join(dir, "sock"))
	require.NoError(t, err)
	listener := &countingListener{Listener: inner}
	ctx, stop := context.WithCancel(t.Context())
	ended := async(func() error { return r.Serve(ctx, listener, r.Mount()) })
	defer func() { stop(); assert.NoError(t, <-ended) }()

	body := callOf("inspect", args{"container": "web-big"})
	ask := func(token capability.Token, sent string) net.Conn {
		conn, err := net.Dial("unix", inner.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer %s\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", token.Encode(), len(body), sent)
		require.NoError(t, err)
		if sent == body {
			_, err = conn.Read(make([]byte, 1))
			require.NoError(t, err)
		}
		return conn
	}
	root := r.token()
	doomed := r.narrow(root)
	for range 10 {
		ask(doomed, body[:5])
	}
	for range 100 {
		ask(doomed, body)
	}
	spared := ask(r.narrow(root), body)
	require.EqualValues(t, 111, listener.open.Load())
	r.revoke(doomed)
	require.Eventually(t, func() bool { return listener.open.Load() == 1 }, patience, poll)
	rest, err := io.ReadAll(spared)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(rest), `done`))
}

func TestRevocationEndsAWaitForApprovalAndSaysWhy(t *testing.T) {
	t.Parallel()
	r := newSite(t, usual).serve(service.Options{ApprovalWait: time.Hour})
	token := r.token()
	waiting := async(func() response { return r.post(callOf("exec_db_drop", web), bearing(token)) })
	running := async(func() response { return r.post(callOf("exec_hold", web), bearing(token)) })
	r.queued()
	receive(t, r.begun)
	r.revoke(token)
	assert.Equal(t, "revoked", r.answerIn(receive(t, running)).Error.Code)
	assert.Equal(t, "revoked", r.answerIn(receive(t, waiting)).Error.Code)
}

func TestOneChildCannotKeepItsSiblingOutOfTheQueue(t *testing.T) {
	for _, rejected := range []bool{true, false} {
		t.Run(fmt.Sprint("revoked and rejected: ", rejected), func(t *testing.T) {
			r := serve(t, usual)
			root := r.token()
			greedy := r.narrow(root)
			for range 32 {
				require.Equal(t, "approval-pending", r.call(r.narrow(greedy), "exec_db_drop", web).Error.Code)
			}
			if rejected {
				r.revoke(greedy)
				entries, err := r.system.Queue.List(t.Context())
				require.NoError(t, err)
				for _, e := range entries {
					require.NoError(t, r.system.Queue.Reject(t.Context(), e.Digest, ""))
				}
			}
			assert.Equal(t, "approval-pending", r.call(r.narrow(root), "exec_db_drop", web).Error.Code)
			if !rejected {
				assert.Equal(t, "queue-full", r.call(r.narrow(greedy), "exec_db_drop", web).Error.Code)
			}
			assert.Empty(t, r.engines["a"].Changes())
		})
	}
}

func TestARefusalHasACodeAndNoID(t *testing.T) {
	r := serve(t, usual+"serve: {rate: 1, burst: 1, max_request_size: 1k}")
	revoked, hasty := r.token(), r.token()
	r.revoke(revoked)
	for code, got := range map[string]response{
		"no-token":  r.post(handshake, nil),
		"malformed": r.post(handshake, headers{"Authorization": "Bearer junk"}),
		"expired":   r.post(handshake, bearing(r.mint(capability.Spec{NotBefore: time.Now().Add(-2 * time.Hour)}))),
		"revoked":   r.post(handshake, bearing(revoked)),
		"origin":    r.post(handshake, bearing(r.token(), "Origin", "null")),
		"too-large": r.post(strings.Repeat(" ", 2<<10), bearing(r.token())),
		"invalid":   r.post("[]", bearing(r.token())),
	} {
		assert.Contains(t, got.body, `"data":{"code":"`+code+`"`)
		assert.NotContains(t, got.body, `"id"`)
	}
	var got response
	for got.status != http.StatusTooManyRequests {
		got = r.post(handshake, bearing(hasty))
	}
	assert.Contains(t, got.body, `"data":{"code":"rate-limited","retryable":true}`)
}

func TestAStreamAsksProxiesNotToBuffer(t *testing.T) {
	r := serve(t, usual)
	body := strings.Replace(callOf("inspect", web), `"params":{`, `"params":{"_meta":{"progressToken":1},`, 1)
	got := r.post(body, bearing(r.token(), "Accept", "text/event-stream"))
	require.Equal(t, "text/event-stream", got.header.Get("Content-Type"))
	assert.Equal(t, "no", got.header.Get("X-Accel-Buffering"))
}

func TestATokenHasRoomForOnlyAFewLargeRequestsAtOnce(t *testing.T) {
	r := serve(t, usual+"serve: {max_request_size: 256k}")
	token := r.token()
	large := func(token capability.Token, tool string) <-chan response {
		return async(func() response { return r.post(callOf(tool, web)+strings.Repeat(" ", 255<<10), bearing(token)) })
	}
	for range 4 {
		large(token, "exec_hold")
		receive(t, r.begun)
	}
	fifth := large(r.narrow(token), "exec_say_hello")
	assert.Equal(t, calls.Done, r.answerIn(receive(t, large(r.token(), "exec_say_hello"))).Status)
	assert.Equal(t, calls.Done, r.call(token, "exec_say_hello", web).Status)
	require.Never(t, func() bool { return len(fifth) > 0 }, 500*time.Millisecond, poll)
	r.letGo()
	assert.Equal(t, calls.Done, r.answerIn(receive(t, fifth)).Status)
}
