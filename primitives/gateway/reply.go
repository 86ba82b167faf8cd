package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/moby/moby/api/types/common"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// A refusal is the gateway's own no.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refusef(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// approvable returns the denial in err, if an approval could lift it.
func approvable(err error) *enforce.Denial {
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Approval != nil {
		return denial
	}
	return nil
}

// statusOf returns the status that Docker's clients understand. Programs take a 404 for success, so a denial is
// never one.
func statusOf(err error) int {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own.status
	}
	if bad, ok := errors.AsType[*dockerapi.BadRequest](err); ok {
		return bad.Status
	}
	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		if denial.Code == enforce.CodeStore || denial.Code == enforce.CodeAudit {
			return http.StatusServiceUnavailable
		}
		return http.StatusForbidden
	}
	switch {
	case errors.Is(err, primitives.ErrNotRunning), errors.Is(err, primitives.ErrPaused), errors.Is(err, primitives.ErrNameTaken):
		return http.StatusConflict
	case errors.Is(err, primitives.ErrLogsUnreadable):
		return http.StatusNotImplemented
	case errors.Is(err, primitives.ErrUnreachable), errors.Is(err, primitives.ErrClosed):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// message returns what the program is told of an error.
func (x *exchange) message(err error) string {
	if x.Explain != nil {
		err = x.Explain(err)
	}
	return "capdock: " + err.Error()
}

// fail answers with an error in Docker's form. If the reply has begun, it breaks the connection, so that a part
// cannot pass for the whole.
func (x *exchange) fail(err error) {
	if x.begun {
		panic(http.ErrAbortHandler)
	}
	if x.isAbsent(err) {
		err = x.absent()
	}
	status, message := statusOf(err), err.Error() // clients look for Docker's own words in a 404
	if status != http.StatusNotFound {
		message = x.message(err)
	}
	_ = reply(x, status, common.ErrorResponse{Message: message})
}

// reply answers with JSON.
func reply[T any](x *exchange, status int, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", jsonType)
	x.w.WriteHeader(status)
	x.begun = true
	_, _ = x.w.Write(append(data, '\n')) // a client that has left needs no answer
	return nil
}

const jsonType = "application/json"

// begin sends the header of a streamed reply, unless that has been done.
func (x *exchange) begin(contentType string) {
	if !x.begun {
		x.begun = true
		x.w.Header().Set("Content-Type", contentType)
		x.w.WriteHeader(http.StatusOK)
		_ = x.flush() // a failure is met again by the next write
	}
}

func (x *exchange) flush() error { return http.NewResponseController(x.w).Flush() }

// send adds a line of JSON to a streamed reply.
func send[T any](x *exchange, item T) error {
	x.begin(jsonType)
	if err := json.NewEncoder(x.w).Encode(item); err != nil {
		return err
	}
	return x.flush()
}
