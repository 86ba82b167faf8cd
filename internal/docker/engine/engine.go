// Package engine makes Docker calls, and is the only importer of Docker's client. It checks no
// authority. Its job is to report truly: the client hides whether a request was sent, what status
// came back, and which container answered to a name.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// maxIdleConns lets a burst of calls reuse its connections. The client's default is 2.
	maxIdleConns = 64
	idleTimeout  = 90 * time.Second

	// replyTimeout bounds a call that gives the daemon work, so that a hung daemon gives an error and
	// not a hung caller.
	replyTimeout = 2 * time.Minute

	// lookUpTimeout bounds a request that the daemon answers from memory, usually in milliseconds.
	lookUpTimeout = 20 * time.Second

	// closeTimeout keeps a hung daemon from holding up a shutdown.
	closeTimeout = 5 * time.Second

	// placeholderHost is all that Docker's client knows of the address.
	placeholderHost = "unix:///capdock"

	// Each of these holds what is known of some thousands of containers.
	volumeCacheSize  = 4 << 20
	accountCacheSize = 1 << 20
	seenNewCacheSize = 256 << 10

	pollInterval = 25 * time.Millisecond
)

var (
	errReplyTimeout  = fmt.Errorf("the daemon was silent for too long: %w", context.DeadlineExceeded)
	errLookUpTimeout = fmt.Errorf("the daemon did not answer in %v: %w", lookUpTimeout, context.DeadlineExceeded)
)

// An Engine is one Docker daemon. It is safe for concurrent use.
type Engine struct {
	docker    *client.Client
	transport *http.Transport // the client has a copy of its own
	dialer    *dialer
	began     time.Time

	negotiated  atomic.Bool
	negotiating mutex

	// simulated says that the engine runs no program, and so has no accounts or limits.
	simulated atomic.Bool
	accounts  func() cache.Cache[account] // by image ID and user

	builtInShim atomic.Bool
	filling     mutex                        // at the shim's volume
	helpers     sync.Map                     // the IDs or names of the helper containers that have yet to be removed
	seenNew     func() cache.Cache[struct{}] // by ID
	networking  mutex
	volumes     func() cache.Cache[map[string]string] // their options, by container and name
}

// New prepares to call a daemon. It connects only when first used.
func New(endpoint Endpoint) (*Engine, error) {
	d, err := newDialer(endpoint)
	if err != nil {
		return nil, err
	}
	// The dialer does all of the addressing, TLS included. That way an attached exec goes the same
	// way as any other request, and no proxy variable can divert either.
	transport := &http.Transport{DialContext: d.dial, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout, DisableCompression: true}
	docker, err := client.New(
		client.WithHost(placeholderHost),
		client.WithHTTPClient(&http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return client.ErrRedirect },
		}),
		client.WithScheme("http"),
		client.WithHTTPResponseHook(noteResponse),
	)
	if err != nil {
		return nil, err
	}
	volumes := sync.OnceValue(func() cache.Cache[map[string]string] {
		return cache.New(volumeCacheSize, func(key string, options map[string]string) int { return len(key) + 256*(1+len(options)) })
	})
	seenNew := sync.OnceValue(func() cache.Cache[struct{}] {
		return cache.New(seenNewCacheSize, func(id string, _ struct{}) int { return len(id) })
	})
	accounts := sync.OnceValue(func() cache.Cache[account] {
		return cache.New(accountCacheSize, func(key string, a account) int { return len(key) + len(a.home) + 64 })
	})
	return &Engine{
		docker: docker, transport: transport, dialer: d, began: time.Now(),
		negotiating: make(mutex, 1), filling: make(mutex, 1), networking: make(mutex, 1),
		accounts: accounts, volumes: volumes, seenNew: seenNew,
	}, nil
}

// Close removes any helper container that is left, and closes the idle connections.
func (e *Engine) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	e.removeHelpers(ctx)
	e.transport.CloseIdleConnections()
	return e.docker.Close()
}

// negotiate agrees on an API version. The client would do so by itself, but drops the error.
func (e *Engine) negotiate(ctx context.Context) error {
	if e.negotiated.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpTimeout, errLookUpTimeout)
	defer cancel()
	if err := e.negotiating.lock(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer e.negotiating.unlock()
	if e.negotiated.Load() {
		return nil
	}
	ctx, x := newExchange(ctx)
	pong, err := e.docker.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true, ForceNegotiate: true})
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreachable, e.realPingError(ctx, x.cause(ctx, err)))
	case pong.APIVersion == "":
		return fmt.Errorf("%w: what answers there is not a Docker engine", ErrUnreachable)
	}
	e.builtInShim.Store(x.header.Get(wire.BuiltInShimHeader) != "")
	e.simulated.Store(x.header.Get(wire.SimulatedHeader) != "")
	e.negotiated.Store(true)
	return nil
}

// realPingError asks again without the client, if that has put advice about its placeholder in the place of
// the cause. It does so to some of what ssh says.
func (e *Engine) realPingError(ctx context.Context, err error) error {
	if !strings.Contains(err.Error(), placeholderHost) {
		return err
	}
	ignore := func(io.Reader) error { return nil }
	return cmp.Or(e.roundTrip(ctx, http.MethodGet, "/_ping", nil, ignore), err)
}

// stream makes one request whose response may be read for as long as ctx lasts. If the response does
// not begin in time, it ends ctx with giveUp.
func (e *Engine) stream(ctx context.Context, giveUp context.CancelCauseFunc, request func(context.Context) error) (*exchange, error) {
	defer time.AfterFunc(lookUpTimeout, func() { giveUp(errLookUpTimeout) }).Stop()
	return e.send(ctx, request)
}

func (e *Engine) send(ctx context.Context, request func(context.Context) error) (*exchange, error) {
	ctx, x := newExchange(ctx)
	if err := e.negotiate(ctx); err != nil {
		return x, err
	}
	return x, x.classify(ctx, request(ctx))
}

// call makes one request, which may take extra time on top of replyTimeout.
func (e *Engine) call(ctx context.Context, extra time.Duration, request func(context.Context) error) (*exchange, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout+extra, errReplyTimeout)
	defer cancel()
	return e.send(ctx, request)
}

// ask is call for a method of the client that takes a subject, such as an ID, and options.
func ask[Options, Result any](ctx context.Context, e *Engine,
	method func(context.Context, string, Options) (Result, error), subject string, options Options,
) (result Result, err error) {
	_, err = e.call(ctx, 0, func(ctx context.Context) (err error) {
		result, err = method(ctx, subject, options)
		return err
	})
	return result, err
}

// A mutex is a lock that a caller can stop waiting for, since whoever holds it may be waiting for a hung daemon.
type mutex chan struct{}

func (m mutex) lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-time.After(replyTimeout):
		return errReplyTimeout
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m mutex) unlock() { <-m }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
