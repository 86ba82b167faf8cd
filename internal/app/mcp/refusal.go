package mcpserver

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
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
		return e, malformed(rpcError(jsonrpc.CodeParseError, calls.Problem{Code: string(calls.Invalid), Message: fmt.Sprintf("this is not one JSON-RPC message: %.300s", err)}))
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
	return turnedAway(http.StatusRequestEntityTooLarge, "size", calls.Problem{Code: "too-large", Message: message})
}

func foreign(message string) *refusal {
	return turnedAway(http.StatusForbidden, "origin", calls.Problem{Code: "origin", Message: message})
}

func turnedAway(status int, reason string, p calls.Problem) *refusal {
	return &refusal{status, reason, rpcError(jsonrpc.CodeInvalidRequest, p)}
}

var errNoToken = &enforce.Denial{Code: "no-token", Node: "token", Reason: "send a token in one header, as Authorization: Bearer TOKEN"}

// refuseCaller is for a token that is missing, or that [Server.admit] did not let in.
func (s *Server) refuseCaller(err error) *refusal {
	p := *calls.Classify(err).Error
	if p.Code == string(enforce.CodeStore) {
		p.Message = storeDown + ", so revocation cannot be checked; try again" + s.withhold(p.Message)
		return turnedAway(http.StatusServiceUnavailable, "token", p)
	}
	if _, overloaded := errors.AsType[*calls.Problem](err); overloaded {
		return turnedAway(http.StatusTooManyRequests, "load", p)
	}
	return turnedAway(http.StatusUnauthorized, "token", p)
}

// encode returns the answer to a message whose ID was never read. MCP leaves such an ID out, where
// plain JSON-RPC would say null.
func (r *refusal) encode() []byte {
	message, _ := jsontext.AppendQuote(nil, r.cause.Message) // which replaces what is not UTF-8
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","error":{"code":%d,"message":%s,"data":%s}}`, r.cause.Code, message, r.cause.Data)
}

func invalidRequest(message string) *jsonrpc.Error {
	return rpcError(jsonrpc.CodeInvalidRequest, calls.Problem{Code: string(calls.Invalid), Message: message})
}

// rpcError puts our own code in the error's data, since JSON-RPC's few numbers tell little.
func rpcError(number int64, p calls.Problem) *jsonrpc.Error {
	return &jsonrpc.Error{Code: number, Message: brief(p.Message), Data: fmt.Appendf(nil, `{"code":%q,"retryable":%t}`, p.Code, p.Retryable)}
}
