package engine

import (
	"bytes"
	"context"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/moby/moby/api/types/common"
	"github.com/moby/moby/client"
)

// maxRefusal is far above the length of any error that a daemon gives.
const maxRefusal = 1 << 20

var errUndecodable = errors.New("the daemon's reply cannot be decoded")

// get asks for what the daemon has at hand. Docker's client would decode every field, and fail on
// values that daemons accept, such as a range of ports. So reply names only the fields that are used.
func (e *Engine) get(ctx context.Context, path string, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpTimeout, errLookUpTimeout)
	defer cancel()
	return e.direct(ctx, http.MethodGet, path, nil, reply)
}

// direct makes a request without Docker's client, for the fields that the client drops.
func (e *Engine) direct(ctx context.Context, method, path string, body, reply any) error {
	_, err := e.call(ctx, 0, func(ctx context.Context) error {
		return e.roundTrip(ctx, method, path, body, func(r io.Reader) error { return decode(r, reply) })
	})
	if method == http.MethodGet && errors.Is(err, errUndecodable) {
		return Settled(err)
	}
	return err
}

// roundTrip sends one request, and gives the body of a good reply to read.
func (e *Engine) roundTrip(ctx context.Context, method, path string, body any, read func(io.Reader) error) error {
	reply, err := e.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	return read(reply)
}

// open sends one request, and returns the body of a good reply. A body that is no reader is sent as JSON.
func (e *Engine) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	return e.openWith(ctx, method, path, nil, body)
}

// openWith is open with further headers.
func (e *Engine) openWith(ctx context.Context, method, path string, header http.Header, body any) (io.ReadCloser, error) {
	content, raw := body.(io.Reader)
	if !raw && body != nil {
		encoded, err := jsonv1.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(encoded)
	}
	if agreed := e.agreed.Load(); agreed != nil && !strings.HasPrefix(path, podmanAPI) {
		path = "/v" + agreed.client.ClientVersion() + path
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+path, content)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	noteResponse(response)
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil, errors.New(redirected)
	}
	refusal := common.ErrorResponse{Message: response.Status}
	_ = decode(io.LimitReader(response.Body, maxRefusal), &refusal) // if it is not JSON, the status will do
	return nil, errors.New(refusal.Message)
}

func filterQuery(filters client.Filters) string {
	encoded, _ := json.Marshal(filters) // a map of strings always encodes
	return "filters=" + url.QueryEscape(string(encoded))
}

// decode is as lenient about names and text as Docker's client is.
func decode(r io.Reader, reply any) error {
	return markUndecodable(json.UnmarshalRead(r, reply,
		json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)))
}

// markUndecodable tells a reply that arrived and makes no sense from one that broke off.
func markUndecodable(err error) error {
	nonsense := isA[*json.SemanticError](err) || isA[*jsontext.SyntacticError](err) ||
		isA[*jsonv1.UnmarshalTypeError](err) || isA[*jsonv1.SyntaxError](err)
	if nonsense && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %.300s", errUndecodable, err.Error())
	}
	return err
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
