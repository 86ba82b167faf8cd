package service

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/inner"
)

// A Mount is a protocol's part of the HTTP server.
type Mount struct {
	// Pattern selects its requests, as in [http.ServeMux].
	Pattern string

	// Via is what the audit records of its calls say of their way in.
	Via enforce.Via

	// Handle answers a request whose token has passed. Nothing of the body has been read.
	Handle func(http.ResponseWriter, *Request)

	// EncodeRefusal returns the JSON body that tells a client why its request was refused.
	EncodeRefusal func(calls.Problem) []byte

	// RequestHeaders and ResponseHeaders are the protocol's own, which a browser may send and read.
	RequestHeaders, ResponseHeaders []string
}

// A Request is an HTTP request whose token has passed.
type Request struct {
	*http.Request
	Caller *Caller

	// Wanted ends when the client hangs up, the token is revoked, or Cancel is called. The request's own
	// context ends only in the first case, so that the client can still be told of the other two.
	Wanted context.Context
	Cancel context.CancelCauseFunc

	service *Service
	writer  *deadlineWriter
	body    *meteredBody
}

// A router checks where a request comes from, and passes it to a mount or to the service's own pages.
type router struct {
	*Service
	routes http.ServeMux
	mounts []Mount

	// loopbackOnly is for plain TCP, where a web page can reach us under a name of its own. It cannot
	// reach a unix socket, and over TLS our certificate would not match its name.
	loopbackOnly bool
}

func (s *Service) newRouter(listener net.Listener, mounts []Mount) *router {
	rt := &router{Service: s, mounts: mounts, loopbackOnly: listener.Addr().Network() != "unix" && s.Settings().TLS == nil}
	for _, m := range mounts {
		rt.routes.HandleFunc(m.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serveMount(m, w, r) })
	}
	rt.routes.HandleFunc("GET /healthz", s.serveHealth)
	rt.routes.Handle("GET /metrics", s.metrics.handler)
	return rt
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header, origins := w.Header(), r.Header.Values("Origin")
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	case rt.loopbackOnly && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		rt.refuseOrigin(w, r, "the Host header must be localhost or a loopback address")
		return
	case len(origins) > 1 || len(origins) == 1 && !slices.Contains(rt.Settings().Origins, origins[0]):
		rt.refuseOrigin(w, r, "this Origin is not listed in serve.origins")
		return
	case len(origins) == 1:
		m := rt.mountOf(r)
		header.Set("Access-Control-Allow-Origin", origins[0])
		header.Set("Access-Control-Expose-Headers", strings.Join(m.ResponseHeaders, ", "))
		header.Set("Vary", "Origin")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Headers", strings.Join(append([]string{"Authorization", "Content-Type"}, m.RequestHeaders...), ", "))
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	if isForDocker(r) {
		rt.serveDocker(w, r, nil)
		return
	}
	rt.routes.ServeHTTP(w, r)
}

// mountOf returns the mount that a request is for, or the first if it is for none.
func (rt *router) mountOf(r *http.Request) Mount {
	_, pattern := rt.routes.Handler(r)
	return rt.mounts[max(0, slices.IndexFunc(rt.mounts, func(m Mount) bool { return m.Pattern == pattern }))]
}

func (rt *router) refuseOrigin(w http.ResponseWriter, r *http.Request, message string) {
	refusal := &Refusal{http.StatusForbidden, ReasonOrigin, calls.Problem{Code: "origin", Message: message}}
	if isForDocker(r) {
		rt.refuseDocker(w, refusal)
		return
	}
	rt.Refuse(w, refusal, rt.mountOf(r).EncodeRefusal(refusal.Problem))
}

// serveMount admits a request, and holds its share of the limits until the mount has answered it.
func (s *Service) serveMount(m Mount, raw http.ResponseWriter, r *http.Request) {
	w, snapshot := newDeadlineWriter(raw), s.Current()
	defer w.end()
	r = r.WithContext(enforce.WithOrigin(r.Context(), enforce.Origin{Via: m.Via, Peer: enforce.OriginOf(r.Context()).Peer}))
	c, release, err := s.admitBearer(snapshot, r)
	if err != nil {
		refusal := s.refusalOf(err)
		s.Refuse(w, refusal, m.EncodeRefusal(refusal.Problem))
		return
	}
	defer release()
	r.Header.Del("Authorization")

	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	w.watchRevocation(func() error { _, err := inner.Of(snapshot.Enforcer).Identify(s.closed, c.Token); return err }, cancel)

	request := &Request{Request: r, Caller: c, Wanted: ctx, Cancel: cancel, service: s, writer: w}
	request.body = &meteredBody{ReadCloser: r.Body, reserve: request.reserveMemory}
	defer request.body.release()
	m.Handle(w, request)
}
