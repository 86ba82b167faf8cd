package gateway

import (
	"errors"
	"net/http"
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
)

const (
	idLen = 64

	// minIDPrefix is the fewest hex digits that are more likely part of an ID than a name, as db01 and cafe are.
	minIDPrefix = 5
)

// mayBeShortID reports whether a reference is at least so many digits of an ID, and not all of one.
func mayBeShortID(reference string, digits int) bool {
	return len(reference) >= digits && len(reference) < idLen && strings.Trim(reference, "0123456789abcdef") == ""
}

// container returns the name or full ID of the container in the path.
func (x *exchange) container() (string, error) {
	if !mayBeShortID(x.endpoint.Name, names.ShortIDLen) {
		return x.endpoint.Name, nil
	}
	found, err := x.Client.Resolve(x.ctx, x.endpoint.Name)
	return found.ID, err
}

// target ends the reading of a request that has no body, and returns its container.
func (x *exchange) target() (string, error) {
	if err := x.query.End(); err != nil {
		return "", err
	}
	return x.container()
}

// absent is the answer for a container that the gate did not find. Docker would have taken a few digits for the start of
// an ID, so for those "not found" might be untrue.
func (x *exchange) absent() error {
	if mayBeShortID(x.endpoint.Name, minIDPrefix) {
		return refusef(http.StatusForbidden, "no container is named %s; of an ID, give at least %d digits", x.endpoint.Name, names.ShortIDLen)
	}
	return refusef(http.StatusNotFound, "No such container: %s", x.endpoint.Name)
}

// isAbsent reports whether a call failed because its container does not exist. Only the gate's word counts for that.
func (x *exchange) isAbsent(err error) bool {
	// The engine also says "no such container" of another, such as one whose network this one was to share.
	if isNotFound(err) && errors.Is(err, primitives.ErrEngineRefused) || x.isDeniedID(err) {
		_, err = x.Client.Resolve(x.ctx, x.endpoint.Name)
	}
	return isNotFound(err)
}

func isNotFound(err error) bool {
	return errors.Is(err, primitives.ErrNotFound) && !errors.Is(err, enforce.ErrDenied)
}

// isDeniedID reports whether a call may have been denied only because its container is gone. docker-py calls by full ID,
// and an ID that no container has fits no pattern of names.
func (x *exchange) isDeniedID(err error) bool {
	denial, denied := errors.AsType[*enforce.Denial](err)
	return denied && denial.Code == enforce.CodeContainer && len(x.endpoint.Name) == idLen && denial.Container == x.endpoint.Name
}

// act makes a call on the container in the path, with approvals if it needs them.
func (x *exchange) act(try func(container string, approvals primitives.Option) (primitives.Result, error)) (res primitives.Result, err error) {
	container, err := x.target()
	if err != nil {
		return res, err
	}
	err = x.call(func(approvals primitives.Option) (err error) {
		res, err = try(container, approvals)
		return err
	})
	return res, err
}
