package learn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"

	"github.com/moby/moby/api/types/common"

	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
)

// engineHost stands in URLs for the engine, whose dialer knows the real address.
const engineHost = "docker"

// A proxy passes each request on, and looks at it and at its reply.
type proxy struct {
	transport *http.Transport
	engine    *engine.Engine
	seen      *seen
}

func newProxy(dial func(context.Context) (net.Conn, error), e *engine.Engine, s *seen) *proxy {
	const idleConns = 64 // a burst of calls reuses its connections
	return &proxy{engine: e, seen: s, transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		MaxIdleConnsPerHost: idleConns, DisableCompression: true,
	}}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o := &observation{proxy: p, request: r}
	o.begin()
	defer o.end()
	(&httputil.ReverseProxy{
		Transport: p.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", engineHost, r.In.URL.RawQuery
		},
		ModifyResponse: func(reply *http.Response) error { o.replied(reply); return nil },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadGateway)
			_ = json.NewEncoder(w).Encode(common.ErrorResponse{Message: "capdock learn: " + err.Error()})
		},
	}).ServeHTTP(w, r)
}

// peek returns the start of a body, and leaves all of it to be read.
func peek(body *io.ReadCloser) []byte {
	start, _ := io.ReadAll(io.LimitReader(*body, dockerapi.MaxBody+1)) // whoever reads on meets the error again
	*body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), *body), *body}
	return start
}

// gatewayRefusal returns the reason why a gateway would refuse a request whatever its token, if it would. A gateway reads all
// of a request before it calls its client, and the zero client denies every call.
func gatewayRefusal(r *http.Request) (reason error) {
	reply := httptest.NewRecorder()
	gateway.New(new(primitives.Client), gateway.Options{Explain: func(err error) error {
		reason = err
		return err
	}}).ServeHTTP(reply, r)
	if isDenial(reason) || reply.Code >= http.StatusInternalServerError {
		return nil
	}
	return reason
}

// A fedStream is an upgraded connection to the engine, which tells when the program first sends something on it.
type fedStream struct {
	io.ReadWriteCloser
	fed func()
}

func watchInput(reply *http.Response, fed func()) {
	if stream, upgraded := reply.Body.(io.ReadWriteCloser); upgraded {
		reply.Body = &fedStream{stream, sync.OnceFunc(fed)}
	}
}

func (s *fedStream) Write(p []byte) (int, error) {
	s.fed()
	return s.ReadWriteCloser.Write(p)
}

// CloseWrite passes on the end of the program's input.
func (s *fedStream) CloseWrite() error {
	if half, ok := s.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
