package gateway

import (
	"context"
	"net/http"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// Options adjust a gateway. The zero value will do.
type Options struct {
	// ShowEnv names the only variables of a container that an inspect shows.
	ShowEnv []string

	// Approve, if set, is given each denial that an approval could lift. It may wait for approvals, and call again
	// with them. What it returns is the call's error.
	Approve func(ctx context.Context, denial *enforce.Denial, again func([]enforce.Approval) error) error

	// Explain, if set, may replace each error before its text is shown to the program. The status goes by the original.
	Explain func(error) error
}

// New returns a handler that serves Docker's API with client. For a token that is renewed, get the client from
// [primitives.Fleet.ClientFrom].
func New(client *primitives.Client, options Options) http.Handler {
	var s Server
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.Serve(w, r, Caller{Client: client, Options: options}) })
}

// A Server serves many callers, or one whose client changes. Most programs need only [New]. Its zero value is ready,
// and it is safe for concurrent use.
type Server struct {
	execs execs
}

// A Caller is whoever sent a request.
type Caller struct {
	// Client makes the calls. With none, only a ping is answered.
	Client *primitives.Client

	// Name tells callers apart. An exec takes three requests, and answers only the Name that created it.
	Name string

	// Share names the callers whose execs count against one limit. Empty means Name.
	Share string

	Options
}

// Serve answers one request. It returns when all that the request began has ended, a detached exec too, and ends
// that when the request's context does.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, caller Caller) {
	x := &exchange{Caller: caller, server: s, w: w, r: r, ctx: r.Context(), query: dockerapi.ReadQuery(r)}
	setVersionHeaders(w.Header())
	if err := x.translate(); err != nil {
		x.fail(err)
	}
}

// An exchange is one request and its reply.
type exchange struct {
	Caller

	server   *Server
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	endpoint dockerapi.Endpoint
	query    *dockerapi.Query
	begun    bool // the reply's status has been sent
}

// call makes a call of the client, and again with approvals if it needs them and they come.
func (x *exchange) call(try func(approvals primitives.Option) error) error {
	err := try(primitives.Option{})
	if denial := approvable(err); denial != nil && x.Approve != nil {
		return x.Approve(x.ctx, denial, func(approvals []enforce.Approval) error { return try(primitives.Approvals(approvals...)) })
	}
	return err
}
