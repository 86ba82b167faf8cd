package mcpserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/service"
)

const sessionHeader = "Mcp-Session-Id"

// An httpHandler passes the requests that the service has admitted to the SDK.
type httpHandler struct {
	service         *service.Service
	plain, streamed http.Handler
	open            openRequests
}

// Mount returns what [service.Service.Serve] needs to serve MCP at /mcp.
func (s *Server) Mount() service.Mount {
	protocol := s.newProtocol(false)
	sdk := func(plain bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return protocol }, &mcp.StreamableHTTPOptions{
			// The service checks the host, knowing about TLS, and reads the body within its limit.
			Stateless: true, JSONResponse: plain, DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	}
	h := &httpHandler{service: s.service, plain: sdk(true), streamed: sdk(false)}
	return service.Mount{
		Pattern: "POST /mcp", Via: enforce.ViaMCPHTTP, Handle: h.handle, EncodeRefusal: encodeRefusal,
		RequestHeaders:  []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", sessionHeader},
		ResponseHeaders: []string{sessionHeader},
	}
}

func (h *httpHandler) handle(w http.ResponseWriter, r *service.Request) {
	body, refusal := r.ReadBody()
	if refusal != nil {
		h.service.Refuse(w, refusal, encodeRefusal(refusal.Problem))
		return
	}
	e, malformed := readEnvelope(body)
	if malformed != nil {
		h.service.Refuse(w, &service.Refusal{Status: http.StatusBadRequest, Reason: service.ReasonMalformed}, encodeError(malformed))
		return
	}
	switch e.Method {
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case methodCancelled:
		h.open.cancel(newRequestKey(r, e.Params.RequestID))
	}
	defer h.open.add(newRequestKey(r, e.ID), r)()

	// Only progress needs a stream, so a script gets plain JSON whatever it says that it accepts.
	sdk := h.plain
	if e.Method == methodListen || e.Params.Meta.ProgressToken != nil && strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream") {
		sdk = h.streamed
		w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	}
	r.Header.Set("Accept", "*/*")
	r.Body = io.NopCloser(bytes.NewReader(body))
	sdk.ServeHTTP(w, r.WithContext(withAdmitter(r.Context(), admitted(r))))
}

// admitted is the admitter of a request whose token the service has checked. It ends the call when the
// request is cancelled, which the SDK does not.
func admitted(r *service.Request) admitter {
	return func(ctx context.Context) (context.Context, *service.Caller, func(), error) {
		ctx, cancel := context.WithCancelCause(ctx)
		stop := context.AfterFunc(r.Wanted, func() { cancel(context.Cause(r.Wanted)) })
		return ctx, r.Caller, func() { stop(); cancel(nil) }, nil
	}
}

// A requestKey lets a client cancel with a notification, which arrives as a request of its own. Clients
// that share a token number their requests alike, and the session ID serves only to tell them apart.
type requestKey struct {
	token            capability.ID
	session, request string
}

func newRequestKey(r *service.Request, requestID []byte) requestKey {
	return requestKey{r.Caller.ID(), r.Header.Get(sessionHeader), string(requestID)}
}

// openRequests holds the requests in progress that a notification can cancel.
type openRequests struct{ byKey sync.Map }

func (o *openRequests) add(key requestKey, r *service.Request) (remove func()) {
	if key.session != "" && key.request != "" {
		o.byKey.Store(key, r)
	}
	return func() { o.byKey.CompareAndDelete(key, r) }
}

func (o *openRequests) cancel(key requestKey) {
	if r, ok := o.byKey.Load(key); ok {
		r.(*service.Request).Cancel(nil)
	}
}
