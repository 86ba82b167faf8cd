// Package mcpserver offers the calls of package calls as MCP tools, over stdio and HTTP.
//
// It only translates: a token into a list of tools, a tool's arguments into a call, and a reply into an
// answer of a size that a model can read. Tokens, limits, approvals and the life of the process are
// package service's concern, and every check of a call is the library's.
package mcpserver

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/internal/app/service"
)

// A Server speaks MCP for a service, through [Server.Mount] or [Server.ServeStdio].
type Server struct {
	service *service.Service
	version string
	stdio   *mcp.Server

	toolSets     toolSetCache
	countToolSet func()
}

// New returns the one MCP server of a service. Clients are told its version.
func New(svc *service.Service, version string) *Server {
	s := &Server{service: svc, version: version}
	s.countToolSet = svc.NewCounter("capdock_tool_lists_built_total", "Tool lists that were not in the cache.")
	s.stdio = s.newProtocol(true)
	svc.OnReload(func() { s.addTool(s.stdio) }) // which tells its client that the list has changed
	return s
}
