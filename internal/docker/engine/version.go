package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/shim/wire"
)

var errNoEngine = fmt.Errorf("%w: what answers there is not a Docker engine", ErrUnreachable)

// An agreement is a client that speaks the API version of the daemon that answered its ping. Docker's
// client can never raise its version, so a daemon that is replaced gets a new one.
type agreement struct {
	client *client.Client
	daemon identity
}

// An identity is what each reply says about the daemon. It changes when the daemon is replaced by one
// that has to be spoken to differently.
type identity struct{ api, podmanAPI string }

func identify(header http.Header) identity {
	return identity{header.Get("Api-Version"), header.Get("Libpod-Api-Version")}
}

// docker returns the client for a request that send makes.
func (e *Engine) docker() *client.Client { return e.agreed.Load().client }

func (e *Engine) newClient() (*client.Client, error) {
	return client.New(
		client.WithHost(placeholderHost),
		client.WithHTTPClient(&http.Client{
			Transport:     e.transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return client.ErrRedirect },
		}),
		client.WithScheme("http"),
		client.WithHTTPResponseHook(noteResponse),
	)
}

// send makes one request. If the reply shows that the daemon has been replaced, it negotiates again,
// and repeats a read that was refused. It never repeats a change. That costs nothing in practice, since
// each change follows a read.
func (e *Engine) send(ctx context.Context, request func(context.Context) error) (*exchange, error) {
	if err := e.negotiate(ctx); err != nil {
		return new(exchange), err
	}
	used := e.agreed.Load()
	x, err := e.sendOnce(ctx, request)
	if now := identify(x.header); now.api == "" || now == used.daemon {
		return x, err
	}
	if e.renegotiate(ctx, used) == nil && x.read && x.status == http.StatusBadRequest {
		return e.sendOnce(ctx, request)
	}
	return x, err
}

func (e *Engine) sendOnce(ctx context.Context, request func(context.Context) error) (*exchange, error) {
	ctx, x := newExchange(ctx)
	err := x.classify(ctx, request(ctx))
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		e.dialect().translateRefusal(refusal)
	}
	return x, err
}

// negotiate agrees on an API version, unless that has been done. The client would do so by itself,
// but drops the error.
func (e *Engine) negotiate(ctx context.Context) error {
	if e.agreed.Load() != nil {
		return nil
	}
	return e.renegotiate(ctx, nil)
}

// renegotiate replaces an agreement, unless another call has already done so.
func (e *Engine) renegotiate(ctx context.Context, outdated *agreement) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpTimeout, errLookUpTimeout)
	defer cancel()
	if err := e.negotiating.lock(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer e.negotiating.unlock()
	if e.agreed.Load() != outdated {
		return nil
	}
	docker, err := e.newClient()
	if err != nil {
		return err
	}
	ctx, x := newExchange(ctx)
	pong, err := docker.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true, ForceNegotiate: true})
	if err != nil || pong.APIVersion == "" {
		defer docker.Close()
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreachable, e.realPingError(ctx, x.cause(ctx, err)))
	case pong.APIVersion == "":
		return errNoEngine
	}
	e.builtInShim.Store(x.header.Get(wire.BuiltInShimHeader) != "")
	e.simulated.Store(x.header.Get(wire.SimulatedHeader) != "")
	e.agreed.Store(&agreement{docker, identify(x.header)})
	if outdated != nil {
		_ = outdated.client.Close() // it only closes idle connections
	}
	return nil
}

// realPingError asks again without the client, if that has put advice about its placeholder in the
// place of the cause. It does so to some of what ssh says.
func (e *Engine) realPingError(ctx context.Context, err error) error {
	if !strings.Contains(err.Error(), placeholderHost) {
		return err
	}
	return cmp.Or(e.roundTrip(ctx, http.MethodGet, "/_ping", nil, discard), err)
}
