package capability

import (
	"errors"
	"fmt"

	"github.com/capdock/capdock/internal/jws"
)

// The ways in which a token can be bad. Test for them with [errors.Is].
var (
	ErrMalformed   = errors.New("malformed token")
	ErrUntrusted   = errors.New("not signed by a trusted issuer")
	ErrSignature   = jws.ErrSignature // a link or the closing secret does not belong to the chain
	ErrHolderBound = errors.New("the token is bound to a holder, who must present or delegate it")
)

// A LinkError says which link of a token is bad.
type LinkError struct {
	Link int // counted from 1
	Err  error
}

func (e *LinkError) Error() string { return fmt.Sprintf("link %d: %v", e.Link, e.Err) }

func (e *LinkError) Unwrap() error { return e.Err }

func malformed(cause error) error { return fmt.Errorf("%w: %w", ErrMalformed, cause) }
