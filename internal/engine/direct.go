package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/moby/moby/api/types/common"
	"github.com/moby/moby/client"
)

// maxDirectReply is far above the replies that direct is used for.
const maxDirectReply = 4 << 20

// direct makes a request without Docker's client, for the fields that the client drops.
func (e *Engine) direct(ctx context.Context, method, path string, body, reply any) error {
	_, err := e.call(ctx, 0, func(ctx context.Context) error {
		return e.roundTrip(ctx, method, path, body, func(r io.Reader) error { return decode(r, reply) })
	})
	return err
}

// roundTrip sends one request, and gives the body of a good reply to read.
func (e *Engine) roundTrip(ctx context.Context, method, path string, body any, read func(io.Reader) error) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+"/v"+e.docker.ClientVersion()+path, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	noteResponse(response)
	if response.StatusCode < http.StatusMultipleChoices {
		return read(response.Body)
	}
	refusal := common.ErrorResponse{Message: response.Status}
	_ = decode(response.Body, &refusal) // if it is not JSON, the status will do
	return errors.New(refusal.Message)
}

func filterQuery(filters client.Filters) string {
	encoded, _ := json.Marshal(filters) // a map of strings always encodes
	return "filters=" + url.QueryEscape(string(encoded))
}

func decode(r io.Reader, reply any) error {
	data, err := io.ReadAll(io.LimitReader(r, maxDirectReply))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, reply)
}
