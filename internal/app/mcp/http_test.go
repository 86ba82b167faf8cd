package mcpserver_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
)

const handshake = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

func (r *replica) initialize(token capability.Token) (session string) {
	session = r.post(handshake, bearing(token)).header.Get("Mcp-Session-Id")
	require.NotEmpty(r, session)
	return session
}

func TestABadTokenGets401AndCostsNothing(t *testing.T) {
	r := serve(t, usual)
	good := r.token()
	forged, err := capability.Mint(r.keygen("other.pub"), capability.Spec{TTL: time.Hour, Grants: []capability.Grant{everything()}})
	require.NoError(t, err)
	for _, header := range []string{"", "Bearer", "Bearer junk", "Basic " + good.Encode(), "Bearer " + forged.Encode()} {
		for _, body := range []string{callOf("stop", web), handshake, "not even JSON"} {
			got := r.post(body, bearing(good, "Authorization", header))
			assert.Equal(t, http.StatusUnauthorized, got.status)
			assert.Contains(t, got.header.Get("WWW-Authenticate"), "Bearer")
			assert.NotContains(t, got.body, "eyJ")
		}
	}
	assert.Empty(t, r.audit())
	assert.Empty(t, r.engines["a"].Requests())
	assert.Equal(t, calls.Done, r.call(good, "stop", web).Status)
}

func TestWhatIsNotOneToolCallIsRefused(t *testing.T) {
	r := serve(t, usual+"serve: {max_request_size: 4k}")
	token, stop := r.token(), callOf("stop", web)
	for body, status := range map[string]int{
		"[" + stop + "]": 400, " \n[" + stop + "]": 400, stop + stop: 400, "": 400, "{": 400,
		strings.Replace(stop, `"container"`, `"container":"db","container"`, 1): 400,
		stop + strings.Repeat(" ", 4<<10):                                       413,
	} {
		assert.Equal(t, status, r.post(body, bearing(token)).status, body)
	}
	for _, method := range []string{"resources/list", "resources/read", "prompts/list", "prompts/get", "completion/complete", "logging/setLevel"} {
		assert.Contains(t, r.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{}}`, method), bearing(token)).body, "-32601", method)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, r.get("/mcp").status)
	assert.Empty(t, r.engines["a"].Requests())
	assert.Equal(t, calls.Done, r.call(token, "stop", web).Status)
}

func TestAWebPageCannotReachTheServer(t *testing.T) {
	r := serve(t, usual+`serve: {origins: ["https://app.example"]}`)
	token := r.token()
	for _, pair := range [][]string{{"Host", "rebound.example"}, {"Host", "localhost.example:80"}, {"Origin", "https://other.example"}, {"Origin", "null"}} {
		assert.Equal(t, http.StatusForbidden, r.post(callOf("stop", web), bearing(token, pair...)).status, pair)
		assert.Equal(t, http.StatusForbidden, r.send(t.Context(), http.MethodGet, "/metrics", "", bearing(token, pair...)).status, pair)
	}
	assert.Empty(t, r.engines["a"].Requests())
	got := r.post(callOf("stop", web), bearing(token, "Host", "localhost:1", "Origin", "https://app.example"))
	assert.Equal(t, calls.Done, r.answerIn(got).Status)
	assert.Equal(t, "https://app.example", got.header.Get("Access-Control-Allow-Origin"))
}

// certify writes httptest's certificate, which is for loopback and example.com, and returns its pool.
func (s *site) certify() *x509.CertPool {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(s, err)
	s.write("server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.write("server.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	pool := x509.NewCertPool()
	pool.AddCert(donor.Certificate())
	return pool
}

func TestOverTLSTheServerAnswersToItsOwnName(t *testing.T) {
	t.Parallel()
	s := newSite(t, usual+"serve: {tls: {cert: server.crt, key: server.key}}")
	pool := s.certify()
	r := s.serve(service.Options{})
	assert.Equal(t, http.StatusBadRequest, r.get("/healthz").status)
	r.url, r.client.Transport = strings.Replace(r.url, "http", "https", 1), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}
	assert.Equal(t, calls.Done, r.answerIn(r.post(callOf("stop", web), bearing(r.token(), "Host", "example.com"))).Status)
}

func TestAttenuatingDoesNotEvadeTheRate(t *testing.T) {
	r := serve(t, usual+"serve: {rate: 1, burst: 3}")
	token, began, passed := r.token(), time.Now(), 0
	for range 30 {
		if got := r.post(handshake, bearing(r.narrow(token))); got.status == http.StatusOK {
			passed++
		} else {
			assert.Equal(t, http.StatusTooManyRequests, got.status)
			assert.Equal(t, "1", got.header.Get("Retry-After"))
		}
	}
	assert.GreaterOrEqual(t, passed, 3)
	assert.LessOrEqual(t, passed, 3+int(time.Since(began).Seconds()))
	assert.Equal(t, calls.Done, r.call(r.token(), "stop", web).Status)
}

func TestOneTokenCannotTakeAllThePlaces(t *testing.T) {
	r := serve(t, usual+"serve: {max_operations: 4}")
	greedy := r.token()
	first := r.launch(greedy)
	r.launch(r.narrow(greedy))
	refused := r.call(r.narrow(greedy), "stop", web)
	assert.Equal(t, "busy", refused.Error.Code)
	assert.True(t, refused.Error.Retryable)
	assert.Equal(t, calls.Done, r.call(r.token(), "exec_say_hello", web).Status)

	assert.Equal(t, calls.Cancelled, r.call(greedy, "op_cancel", args{"id": first}).Result.Status)
	assert.Eventually(t, func() bool { return r.call(greedy, "stop", web).Status == calls.Done }, patience, poll)
}

func TestMetricsNameNothingThatACallerChose(t *testing.T) {
	r := serve(t, usual)
	token := r.mint(capability.Spec{Subject: "ann"})
	r.call(token, "exec_say_hello", web)
	r.call(token, "made_up", web)
	r.post(handshake, nil)
	metrics := r.get("/metrics").body
	assert.Contains(t, metrics, `capdock_calls_total{call="exec",status="done"} 1`)
	assert.Contains(t, metrics, `capdock_calls_total{call="unlisted",status="denied"} 1`)
	assert.Contains(t, metrics, `capdock_requests_refused_total{reason="token"} 1`)
	assert.NotRegexp(t, `made|hello|web-1|"ann"|eyJ`, metrics)
}

func TestAHangUpCancelsTheCommand(t *testing.T) {
	r := serve(t, usual)
	ctx, hangUp := context.WithCancel(t.Context())
	go r.send(ctx, http.MethodPost, "/mcp", callOf("exec_hold", web), bearing(r.token()))
	receive(t, r.begun)
	hangUp()
	receive(t, r.killed)
	assert.Eventually(t, func() bool { return strings.Contains(r.audit(), `"outcome":"cancelled"`) }, patience, poll)
}

func TestANotificationCancelsOnlyItsOwnRequest(t *testing.T) {
	r := serve(t, usual)
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	token := r.token()
	hold := func(session string) <-chan response {
		defer func() { receive(t, r.begun) }()
		return async(func() response { return r.post(callOf("exec_hold", web), bearing(token, "Mcp-Session-Id", session)) })
	}
	mine, theirs := r.initialize(token), r.initialize(token)
	doomed, spared := hold(mine), hold(theirs)
	assert.Equal(t, http.StatusAccepted, r.post(cancel, bearing(r.token(), "Mcp-Session-Id", theirs)).status)
	assert.Equal(t, http.StatusAccepted, r.post(cancel, bearing(token, "Mcp-Session-Id", mine)).status)
	assert.Equal(t, calls.Cancelled, r.answerIn(receive(t, doomed)).Status)
	r.letGo()
	assert.Equal(t, calls.Done, r.answerIn(receive(t, spared)).Status)
}

func TestHealthFailsWithTheStore(t *testing.T) {
	r := serve(t, usual)
	assert.Equal(t, "ok\n", r.get("/healthz").body)
	require.NoError(t, r.system.DB.Close())
	assert.Eventually(t, func() bool { return r.get("/healthz").status == http.StatusServiceUnavailable }, patience, poll)
	assert.Equal(t, http.StatusServiceUnavailable, r.post(callOf("stop", web), bearing(r.token())).status)
	assert.Empty(t, r.engines["a"].Requests())
}
