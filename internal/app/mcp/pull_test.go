package mcpserver_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestAPullReportsProgressAndNamesItsFailure(t *testing.T) {
	r := serve(t, usual+`profiles: {db: {image: "registry.example/db:1", pull: always}}`)
	engine, arguments := r.engines["a"], map[string]any{"container": "web-db", "profile": "db"}
	engine.Fail(primitivestest.OpPull, http.StatusNotFound, "manifest unknown")
	assert.Equal(t, "pull-failed", r.call(r.token(), "create", arguments).Error.Code)
	require.Len(t, engine.Changes(), 1)

	// The pull lasts until the client has heard of it.
	heard := make(chan struct{})
	hear := sync.OnceFunc(func() { close(heard) })
	defer hear()
	engine.Before(primitivestest.OpPull, func(primitivestest.Request) { <-heard })
	session := connect(t, r.transport(r.token()), &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, p *mcp.ProgressNotificationClientRequest) {
			if p.Params.Message == "pulling registry.example/db:1" {
				hear()
			}
		},
	}, "2025-11-25")
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "create", Arguments: arguments, Meta: mcp.Meta{"progressToken": "p"}})
	require.NoError(t, err)
	assert.Equal(t, calls.Done, read(t, result).Status)
}
