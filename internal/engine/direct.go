package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/moby/moby/api/types/common"
	"github.com/moby/moby/client"
)

// maxDirectReply is far above the replies that direct is used for.
const maxDirectReply = 4 << 20

// direct makes a request without Docker's client, for the two fields that the client drops.
func (e *Engine) direct(ctx context.Context, method, path string, body, reply any) error {
	_, err := e.call(ctx, 0, func(ctx context.Context) error {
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
		data, err := io.ReadAll(io.LimitReader(response.Body, maxDirectReply))
		if err != nil {
			return err
		}
		if response.StatusCode < http.StatusMultipleChoices {
			return json.Unmarshal(data, reply)
		}
		refusal := common.ErrorResponse{Message: response.Status}
		_ = json.Unmarshal(data, &refusal) // if it is not JSON, the status will do
		return errors.New(refusal.Message)
	})
	return err
}
