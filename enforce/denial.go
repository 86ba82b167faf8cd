package enforce

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/capdock/capdock/capability"
)

// ErrDenied matches every [Denial].
var ErrDenied = errors.New("denied")

// A Code is the stable name of a reason to deny.
type Code string

// The token is bad.
const (
	CodeMalformed Code = "malformed"
	CodeIssuer    Code = "issuer" // its issuer is not trusted
	CodeSignature Code = "signature"
	CodeHolder    Code = "holder" // it is holder-bound, and was not presented
	CodeExpired   Code = "expired"
	CodeEarly     Code = "early"    // it is not valid yet
	CodeLifetime  Code = "lifetime" // it lasts longer than Config.MaxLifetime
	CodeRevoked   Code = "revoked"
	CodeUsedUp    Code = "used-up"
)

// The token does not cover the call.
const (
	CodeNode      Code = "node"
	CodeVerb      Code = "verb"
	CodeCommand   Code = "command"
	CodeProfile   Code = "profile"
	CodeRoot      Code = "root"
	CodeContainer Code = "container"
	CodeLabel     Code = "label"
	CodeArgument  Code = "argument"
	CodeHazard    Code = "hazard"
	CodeCaveat    Code = "caveat"
	CodeApproval  Code = "approval"
	CodeEgress    Code = "egress" // in audit records: a connection that the command does not declare
)

// The call cannot be decided or made.
const (
	CodeRequest   Code = "request"  // it makes no sense
	CodeConflict  Code = "conflict" // its operation ID belongs to another call
	CodeCancelled Code = "cancelled"
	CodeNoStore   Code = "no-store" // it needs a store, and the enforcer has none
	CodeStore     Code = "store"    // the store failed
	CodeSource    Code = "source"   // the token has stopped working, and its source failed to give another
	CodeAudit     Code = "audit"    // the audit record could not be written
)

// A Denial is a refusal that explains itself. It repeats only what the caller and the token said,
// so it tells nothing of a container that the token may not see.
type Denial struct {
	Code Code `json:"code"`

	Verb      capability.Verb `json:"verb,omitzero"`
	Node      string          `json:"node,omitzero"`
	Container string          `json:"container,omitzero"` // as the caller named it

	// Link is the link that refused, and Grant its grant that came nearest. Both count from 1, and
	// are 0 where they do not apply.
	Link   int    `json:"link,omitzero"`
	Grant  int    `json:"grant,omitzero"`
	Caveat string `json:"caveat,omitzero"`

	Reason string `json:"reason"`

	// Retryable says that the same call with the same token may pass later, or with an approval.
	Retryable bool `json:"retryable"`

	// Approval is what to have approved, if Code is CodeApproval and an approval can help.
	Approval *ApprovalRequest `json:"approval,omitzero"`

	Cause error `json:"-"`
}

func (d *Denial) Error() string {
	var call []string
	if d.Verb != "" {
		call = append(call, plain(string(d.Verb)))
	}
	if d.Container != "" {
		call = append(call, plain(d.Node)+"/"+plain(d.Container))
	} else {
		call = append(call, plain(d.Node))
	}
	return fmt.Sprintf("denied (%s): %s: %s", d.Code, strings.Join(call, " "), d.Reason)
}

// Is matches [ErrDenied].
func (d *Denial) Is(target error) bool { return target == ErrDenied }

func (d *Denial) Unwrap() error { return d.Cause }

func linkDenial(code Code, index int, format string, args ...any) *Denial {
	return &Denial{Code: code, Link: index + 1, Reason: fmt.Sprintf("link %d ", index+1) + fmt.Sprintf(format, args...)}
}

func tokenDenial(err error) *Denial {
	denial := &Denial{Code: CodeMalformed, Reason: err.Error(), Cause: err}
	if bad, ok := errors.AsType[*capability.LinkError](err); ok {
		denial.Link = bad.Link
	}
	switch {
	case errors.Is(err, capability.ErrUntrusted):
		denial.Code = CodeIssuer
	case errors.Is(err, capability.ErrSignature):
		denial.Code = CodeSignature
	case errors.Is(err, capability.ErrHolderBound):
		denial.Code = CodeHolder
	}
	return denial
}

// retryableDenial denies a call for a temporary fault, such as a store that is down.
func retryableDenial(code Code, what string, cause error) *Denial {
	return &Denial{Code: code, Reason: what + ": " + cause.Error(), Retryable: true, Cause: cause}
}

func cancelledDenial(ctx context.Context) *Denial {
	return retryableDenial(CodeCancelled, "the call was given up", context.Cause(ctx))
}

func storeDenial(cause error) *Denial {
	return retryableDenial(CodeStore, "the store is unavailable", cause)
}

func needsStore(what string) *Denial {
	return &Denial{Code: CodeNoStore, Reason: what + " needs a store, and the enforcer has none", Cause: ErrNoStore}
}
