package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/capdock/capdock/enforce"
)

var (
	// ErrUnreachable means that the request was not sent.
	ErrUnreachable = errors.New("the Docker daemon cannot be reached")

	// ErrUncertain means that the request may have had its effect.
	ErrUncertain = errors.New("the outcome is not known")

	// ErrNoContainer means that the daemon has no such container.
	ErrNoContainer = enforce.ErrNoContainer

	// ErrNoImage means that the daemon has no such image.
	ErrNoImage = errors.New("no such image")

	// ErrLogsUnreadable means that the daemon has the container, and cannot give its logs.
	ErrLogsUnreadable = errors.New("the container's logs cannot be read")
)

const redirected = "a redirect, which is not followed"

// ErrRefused matches every [Refusal].
var ErrRefused = errors.New("the Docker daemon refused the request")

// A Refusal is an error status from the daemon.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("Docker answered %d: %.500q", r.Status, r.Message)
}

// Is takes only Docker's own words as proof that a container is gone, since a proxy can say 404
// too. And a gateway's error does not say what the daemon behind it did.
func (r *Refusal) Is(target error) bool {
	if target == ErrNoContainer || target == ErrNoImage {
		return r.Status == http.StatusNotFound && strings.Contains(strings.ToLower(r.Message), target.Error())
	}
	return target == ErrRefused || target == ErrUncertain && r.Status > http.StatusNotImplemented
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// An exchange is what really happened to one request.
type exchange struct {
	connected atomic.Bool // from here on, the daemon may have seen it
	dialError atomic.Pointer[error]
	read      bool // its method was GET or HEAD
	status    int
	header    http.Header
}

type exchangeKey struct{}

func newExchange(ctx context.Context) (context.Context, *exchange) {
	x := new(exchange)
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.connected.Store(true) }}
	return httptrace.WithClientTrace(context.WithValue(ctx, exchangeKey{}, x), trace), x
}

func exchangeOf(ctx context.Context) *exchange {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return x
	}
	return new(exchange)
}

func noteResponse(response *http.Response) {
	x := exchangeOf(response.Request.Context())
	x.read = response.Request.Method == http.MethodGet || response.Request.Method == http.MethodHead
	x.status = response.StatusCode
	x.header = response.Header
}

// classify turns the client's error into a Refusal, ErrUnreachable or ErrUncertain.
func (x *exchange) classify(ctx context.Context, err error) error {
	switch {
	case err == nil && (x.status < http.StatusMultipleChoices || x.status == http.StatusNotModified):
		return nil
	case err == nil:
		return &Refusal{x.status, redirected}
	case x.status >= http.StatusMultipleChoices:
		return &Refusal{x.status, strings.TrimPrefix(err.Error(), "Error response from daemon: ")}
	case errors.Is(err, errUndecodable):
		return uncertain(err)
	case !x.connected.Load():
		return fmt.Errorf("%w: %w", ErrUnreachable, x.cause(ctx, err))
	}
	return fmt.Errorf("%w: the daemon's reply did not arrive: %w", ErrUncertain, x.cause(ctx, err))
}

// cause digs out what the client buries under advice about its placeholder address.
func (x *exchange) cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if dialError := x.dialError.Load(); dialError != nil {
		return *dialError
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func uncertain(err error) error {
	if errors.Is(err, ErrUncertain) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUncertain, err)
}

// Settled removes ErrUncertain from the failure of a step that only reads or prepares: whatever became of
// it, nothing was changed. The error still matches its causes.
func Settled(err error) error {
	if errors.Is(err, ErrUncertain) {
		return settledError{err}
	}
	return err
}

// A settledError has no Unwrap, which would lead to ErrUncertain.
type settledError struct{ cause error }

func (e settledError) Error() string {
	return strings.ReplaceAll(e.cause.Error(), ErrUncertain.Error()+": ", "")
}

func (e settledError) Is(target error) bool {
	return target != ErrUncertain && errors.Is(e.cause, target)
}

func (e settledError) As(target any) bool { return errors.As(e.cause, target) }
