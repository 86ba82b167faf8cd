package mcpserver

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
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
func readEnvelope(message []byte) (e envelope, _ *jsonrpc.Error) {
	if bytes.HasPrefix(bytes.TrimSpace(message), []byte("[")) {
		return e, invalidRequest("batches are refused; send one message at a time")
	}
	if err := json.Unmarshal(message, &e); err != nil {
		return e, rpcError(jsonrpc.CodeParseError, calls.Problem{Code: string(calls.Invalid), Message: fmt.Sprintf("this is not one JSON-RPC message: %.300s", err)})
	}
	return e, nil
}

// encodeRefusal returns the answer to a message that the service has refused.
func encodeRefusal(p calls.Problem) []byte {
	return encodeError(rpcError(jsonrpc.CodeInvalidRequest, p))
}

// encodeError returns the answer to a message whose ID was never read. MCP leaves such an ID out, where
// plain JSON-RPC would say null.
func encodeError(e *jsonrpc.Error) []byte {
	message, _ := jsontext.AppendQuote(nil, e.Message) // which replaces what is not UTF-8
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","error":{"code":%d,"message":%s,"data":%s}}`, e.Code, message, e.Data)
}

func invalidRequest(message string) *jsonrpc.Error {
	return rpcError(jsonrpc.CodeInvalidRequest, calls.Problem{Code: string(calls.Invalid), Message: message})
}

// rpcError puts our own code in the error's data, since JSON-RPC's few numbers tell little.
func rpcError(number int64, p calls.Problem) *jsonrpc.Error {
	return &jsonrpc.Error{Code: number, Message: service.Brief(p.Message), Data: fmt.Appendf(nil, `{"code":%q,"retryable":%t}`, p.Code, p.Retryable)}
}
