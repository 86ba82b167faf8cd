package server

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

const sessionHeader = "Mcp-Session-Id"

// A gateway is the HTTP side of a server.
type gateway struct {
	*Server
	routes          http.ServeMux
	plain, streamed http.Handler
	visits          visits
	health          health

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
		g.turnAway(w, http.StatusForbidden, "origin", invalidRequest("the Host header must be localhost or a loopback address"))
		return
	case len(origins) > 1 || len(origins) == 1 && !slices.Contains(g.settings().Origins, origins[0]):
		g.turnAway(w, http.StatusForbidden, "origin", invalidRequest("this Origin is not listed in serve.origins"))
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
func (g *gateway) serveMCP(w http.ResponseWriter, r *http.Request) {
	token, err := bearer(r)
	if err != nil {
		g.metrics.refused.WithLabelValues("token").Inc()
		refuseCaller(w, err)
		return
	}
	c, release, err := g.admit(r.Context(), token)
	if err != nil {
		refuseCaller(w, err)
		return
	}
	defer release()
	e, ok := g.readBody(w, r)
	if !ok {
		return
	}
	switch e.Method {
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case methodCancelled:
		g.visits.cancel(newVisitKey(c, r, e.Params.RequestID))
	}
	v, leave := g.visits.begin(r.Context(), c, newVisitKey(c, r, e.ID))
	defer leave()

	// Only progress needs a stream, so a script gets plain JSON whatever it says that it accepts.
	handler := g.plain
	if e.Method == methodListen || e.Params.Meta.ProgressToken != nil && strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream") {
		handler = g.streamed
	}
	r.Header.Set("Accept", "*/*")
	r.Header.Del("Authorization")
	handler.ServeHTTP(w, r.WithContext(through(r.Context(), v.enter)))
}

func bearer(r *http.Request) (capability.Token, error) {
	scheme, encoded, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || len(r.Header.Values("Authorization")) != 1 {
		return capability.Token{}, errors.New("send a token in one header, as Authorization: Bearer TOKEN")
	}
	return capability.Parse(strings.TrimSpace(encoded))
}

// readBody leaves the body in r, for the SDK.
func (g *gateway) readBody(w http.ResponseWriter, r *http.Request) (e envelope, ok bool) {
	limit := g.settings().MaxRequestSize
	if r.ContentLength > limit {
		g.turnAway(w, http.StatusRequestEntityTooLarge, "size", tooLarge(limit))
		return e, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		g.turnAway(w, http.StatusRequestEntityTooLarge, "size", tooLarge(limit))
		return e, false
	} else if err != nil {
		g.turnAway(w, http.StatusBadRequest, "malformed", invalidRequest("reading the request: "+err.Error()))
		return e, false
	}
	e, refusal := readEnvelope(body)
	if refusal != nil {
		g.turnAway(w, http.StatusBadRequest, "malformed", refusal)
		return e, false
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return e, true
}

func refuseCaller(w http.ResponseWriter, err error) {
	status, message := http.StatusUnauthorized, err.Error()
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Code == enforce.CodeStore {
		// The token may be good. The cause is withheld, since it can name the database's address.
		status, message = http.StatusServiceUnavailable, storeDown+", so revocation cannot be checked; try again"
	} else if _, ok := errors.AsType[*overload](err); ok {
		status = http.StatusTooManyRequests
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="capdock", error="invalid_token"`)
	} else {
		w.Header().Set("Retry-After", "1")
	}
	writeRefusal(w, status, invalidRequest(message))
}

func (g *gateway) turnAway(w http.ResponseWriter, status int, reason string, refusal *jsonrpc.Error) {
	g.metrics.refused.WithLabelValues(reason).Inc()
	writeRefusal(w, status, refusal)
}

func writeRefusal(w http.ResponseWriter, status int, refusal *jsonrpc.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encodeRefusal(refusal)) // a client that has gone needs no answer
}
