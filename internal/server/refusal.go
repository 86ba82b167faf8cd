package server

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
)

// An envelope is what a transport needs to know of a message before the SDK reads it.
type envelope struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		RequestID jsontext.Value `json:"requestId"` // of a cancellation
		Meta      struct {
			ProgressToken jsontext.Value `json:"progressToken"`
		} `json:"_meta"`
	} `json:"params"`
}

// readEnvelope refuses a batch, and all that two readers could take differently: a repeated name,
// text that is not UTF-8, or data after the end.
func readEnvelope(message []byte) (e envelope, _ *refusal) {
	if bytes.HasPrefix(bytes.TrimSpace(message), []byte("[")) {
		return e, malformed(invalidRequest("batches are refused; send one message at a time"))
	}
	if err := json.Unmarshal(message, &e); err != nil {
		return e, malformed(&jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: fmt.Sprintf("this is not one JSON-RPC message: %.300s", err)})
	}
	return e, nil
}

// A refusal turns a message away before the SDK reads it.
type refusal struct {
	status int    // over HTTP
	reason string // for the metrics
	cause  *jsonrpc.Error
}

func malformed(cause *jsonrpc.Error) *refusal {
	return &refusal{http.StatusBadRequest, "malformed", cause}
}

func tooLarge(limit int64) *refusal {
	message := fmt.Sprintf("the request is larger than serve.max_request_size, which is %d bytes", limit)
	return &refusal{http.StatusRequestEntityTooLarge, "size", invalidRequest(message)}
}

// refuseCaller is for a token that is missing, or that [Server.admit] did not let in.
func refuseCaller(err error) *refusal {
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Code == enforce.CodeStore {
		// The token may be good. The cause is withheld, since it can name the database's address.
		return &refusal{http.StatusServiceUnavailable, "token", invalidRequest(storeDown + ", so revocation cannot be checked; try again")}
	}
	if _, overloaded := errors.AsType[*calls.Problem](err); overloaded {
		return &refusal{http.StatusTooManyRequests, "load", invalidRequest(err.Error())}
	}
	return &refusal{http.StatusUnauthorized, "token", invalidRequest(err.Error())}
}

// encode returns the answer to a message whose ID was never read.
func (r *refusal) encode() []byte {
	message, _ := jsontext.AppendQuote(nil, r.cause.Message) // which replaces what is not UTF-8
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%s}}`, r.cause.Code, message)
}

func invalidRequest(message string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: brief(message)}
}
