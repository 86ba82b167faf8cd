package mcpserver

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

const sessionHeader = "Mcp-Session-Id"

// A gateway is the HTTP side of a server.
type gateway struct {
	*Server
	routes          http.ServeMux
	plain, streamed http.Handler
	visits          visits

	// loopbackOnly is for plain TCP, where a web page can reach us under a name of its own. It cannot
	// reach a unix socket, and over TLS our certificate would not match its name.
	loopbackOnly bool
}

func (s *Server) newGateway(listener net.Listener) *gateway {
	protocol := s.newProtocol(false)
	handler := func(plain bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return protocol }, &mcp.StreamableHTTPOptions{
			// The gateway has checked the host, knowing about TLS, and has read the body within its limit.
			Stateless: true, JSONResponse: plain, DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	}
	g := &gateway{Server: s, plain: handler(true), streamed: handler(false)}
	g.loopbackOnly = listener.Addr().Network() != "unix" && s.settings().TLS == nil
	g.routes.HandleFunc("POST /mcp", g.serveMCP)
	g.routes.HandleFunc("GET /healthz", g.serveHealth)
	g.routes.Handle("GET /metrics", s.metrics.handler)
	return g
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header, origins := w.Header(), r.Header.Values("Origin")
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	case g.loopbackOnly && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		g.turnAway(w, foreign("the Host header must be localhost or a loopback address"))
		return
	case len(origins) > 1 || len(origins) == 1 && !slices.Contains(g.settings().Origins, origins[0]):
		g.turnAway(w, foreign("this Origin is not listed in serve.origins"))
		return
	case len(origins) == 1:
		header.Set("Access-Control-Allow-Origin", origins[0])
		header.Set("Access-Control-Expose-Headers", sessionHeader)
		header.Set("Vary", "Origin")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Mcp-Protocol-Version, Mcp-Method, Mcp-Name, "+sessionHeader)
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	g.routes.ServeHTTP(w, r)
}

// serveMCP reads no body until the token has passed.
func (g *gateway) serveMCP(raw http.ResponseWriter, r *http.Request) {
	w, current := newClient(raw), g.current.Load()
	defer w.end()
	c, release, err := g.admitBearer(current, r)
	if err != nil {
		g.turnAway(w, g.refuseCaller(err))
		return
	}
	defer release()
	v := &visit{caller: c}
	v.wanted, v.cancel = context.WithCancelCause(r.Context())
	defer v.cancel(nil)
	w.watch(func() error { _, err := inner.Of(current.Enforcer).Identify(g.closed, c.token); return err }, v.cancel)

	body := &largeBody{ReadCloser: r.Body, wait: func() (func(), error) { return g.awaitRoom(v, r.ContentLength) }}
	defer body.release()
	e, refused := g.readBody(raw, r, body)
	w.doneReading()
	if refused != nil {
		g.turnAway(w, refused)
		return
	}
	switch e.Method {
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case methodCancelled:
		g.visits.cancel(newVisitKey(c, r, e.Params.RequestID))
	}
	defer g.visits.add(newVisitKey(c, r, e.ID), v)()

	// Only progress needs a stream, so a script gets plain JSON whatever it says that it accepts.
	handler := g.plain
	if e.Method == methodListen || e.Params.Meta.ProgressToken != nil && strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream") {
		handler = g.streamed
		w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	}
	r.Header.Set("Accept", "*/*")
	r.Header.Del("Authorization")
	handler.ServeHTTP(w, r.WithContext(through(r.Context(), v.enter)))
}

func (g *gateway) admitBearer(current *generation, r *http.Request) (c *caller, release func(), err error) {
	scheme, encoded, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || len(r.Header.Values("Authorization")) != 1 {
		return nil, nil, errNoToken
	}
	token, err := capability.Parse(strings.TrimSpace(encoded))
	if err != nil {
		return nil, nil, &enforce.Denial{Code: enforce.CodeMalformed, Node: "token", Reason: err.Error()}
	}
	return g.admit(r.Context(), current, token)
}

func (g *gateway) turnAway(w http.ResponseWriter, r *refusal) {
	g.metrics.refused.WithLabelValues(r.reason).Inc()
	switch r.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="capdock", error="invalid_token"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_, _ = w.Write(r.encode()) // a client that has gone needs no answer
}
