// Package engine makes Docker calls, and is the only importer of Docker's client. It checks no
// authority. Its job is to report truly: the client hides whether a request was sent, what status
// came back, and which container answered to a name.
package engine

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/cache"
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
	digestCacheSize  = 1 << 20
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
	transport *http.Transport // the client has a copy of its own
	dialer    *dialer
	began     time.Time

	agreed      atomic.Pointer[agreement] // nil until the daemon has answered a ping
	negotiating mutex
	lists       sharedLists
	followers   sync.Map // each *followedLog in progress, and its context

	// simulated says that the engine runs no program, and so has no accounts or limits.
	simulated atomic.Bool
	accounts  func() cache.Cache[account] // by image ID and user

	builtInShim atomic.Bool
	filling     mutex                        // at the shim's volume
	helpers     sync.Map                     // the IDs or names of the helper containers that have yet to be removed
	seenNew     func() cache.Cache[struct{}] // by ID
	networking  mutex
	volumes     func() cache.Cache[map[string]string] // their options, by container and name

	exporting     mutex                      // an image, to find the digest of its config
	configDigests func() cache.Cache[string] // by image ID and manifest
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
	volumes := sync.OnceValue(func() cache.Cache[map[string]string] {
		return cache.New(volumeCacheSize, func(key string, options map[string]string) int { return len(key) + 256*(1+len(options)) })
	})
	seenNew := sync.OnceValue(func() cache.Cache[struct{}] {
		return cache.New(seenNewCacheSize, func(id string, _ struct{}) int { return len(id) })
	})
	accounts := sync.OnceValue(func() cache.Cache[account] {
		return cache.New(accountCacheSize, func(key string, a account) int { return len(key) + len(a.home) + 64 })
	})
	configDigests := sync.OnceValue(func() cache.Cache[string] {
		return cache.New(digestCacheSize, func(key, digest string) int { return len(key) + len(digest) })
	})
	return &Engine{
		transport: transport, dialer: d, began: time.Now(),
		negotiating: make(mutex, 1), filling: make(mutex, 1), networking: make(mutex, 1),
		accounts: accounts, volumes: volumes, seenNew: seenNew,
		exporting: make(mutex, 1), configDigests: configDigests,
	}, nil
}

// Close removes any helper container that is left, and closes the idle connections.
func (e *Engine) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	e.removeHelpers(ctx)
	e.transport.CloseIdleConnections()
	if e.agreed.Load() == nil {
		return nil
	}
	return e.docker().Close()
}

// stream makes one request whose response may be read for as long as ctx lasts. If the response does
// not begin in time, it ends ctx with giveUp.
func (e *Engine) stream(ctx context.Context, giveUp context.CancelCauseFunc, request func(context.Context) error) (*exchange, error) {
	defer time.AfterFunc(lookUpTimeout, func() { giveUp(errLookUpTimeout) }).Stop()
	return e.send(ctx, request)
}

// call makes one request, which may take extra time on top of replyTimeout.
func (e *Engine) call(ctx context.Context, extra time.Duration, request func(context.Context) error) (*exchange, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout+extra, errReplyTimeout)
	defer cancel()
	return e.send(ctx, request)
}

// ask is call for a method of the client that takes a subject, such as an ID, and options.
func ask[Options, Result any](ctx context.Context, e *Engine,
	method func(*client.Client, context.Context, string, Options) (Result, error), subject string, options Options,
) (result Result, err error) {
	_, err = e.call(ctx, 0, func(ctx context.Context) (err error) {
		result, err = method(e.docker(), ctx, subject, options)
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
