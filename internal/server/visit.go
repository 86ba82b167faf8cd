package server

import (
	"context"
	"net/http"
	"sync"

	"github.com/capdock/capdock/capability"
)

// A visit is one HTTP request whose token has passed.
type visit struct {
	caller *caller
	wanted context.Context // until the client hangs up or cancels
	cancel context.CancelFunc
}

// enter ties the call to the request, from which the SDK detaches it.
func (v *visit) enter(ctx context.Context) (context.Context, *caller, func(), error) {
	ctx, cancel := context.WithCancel(ctx)
	untie := context.AfterFunc(v.wanted, cancel)
	return ctx, v.caller, func() { untie(); cancel() }, nil
}

// A visitKey lets a client cancel with a notification, which arrives as a request of its own. Clients
// that share a token number their requests alike, and the session ID serves only to tell them apart.
type visitKey struct {
	token            capability.ID
	session, request string
}

func newVisitKey(c *caller, r *http.Request, requestID []byte) visitKey {
	return visitKey{c.ID(), r.Header.Get(sessionHeader), string(requestID)}
}

// visits holds the requests in progress that a notification can cancel.
type visits struct{ byKey sync.Map }

func (vs *visits) begin(ctx context.Context, c *caller, key visitKey) (v *visit, leave func()) {
	v = &visit{caller: c}
	v.wanted, v.cancel = context.WithCancel(ctx)
	if key.session == "" || key.request == "" {
		return v, v.cancel
	}
	vs.byKey.Store(key, v)
	return v, func() { vs.byKey.CompareAndDelete(key, v); v.cancel() }
}

func (vs *visits) cancel(key visitKey) {
	if v, ok := vs.byKey.Load(key); ok {
		v.(*visit).cancel()
	}
}
