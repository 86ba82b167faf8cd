//go:build linux

package sandbox_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	mark3client "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	mark3 "github.com/mark3labs/mcp-go/mcp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
)

// patientServer outwaits an approver on a busy machine.
const patientServer = "exec capdock serve --approval-wait 5m "

type args = map[string]any

// An agent has nothing but an MCP client.
type agent struct {
	*testing.T
	tools []string
	call  func(tool string, arguments args) (text string, isError bool, err error)
}

type answer struct {
	Status string
	Error  struct{ Code string }
	Result struct {
		Stdout, Stderr, Content struct{ Text string }
		Items                   []struct{ Path string }
	}
}

func (a answer) output() string { return a.Result.Stdout.Text + a.Result.Stderr.Text }

// expect calls a listed tool, which must end with this status.
func (a *agent) expect(status, tool string, arguments args) (got answer) {
	a.Helper()
	require.Contains(a, a.tools, tool)
	text, isError, err := a.call(tool, arguments)
	require.NoError(a, err)
	require.NoError(a, json.Unmarshal([]byte(text), &got))
	require.Equal(a, status, got.Status, "%s: %s", tool, text)
	require.Equal(a, status != "done", isError)
	return got
}

func (a *agent) do(tool string, arguments args) answer {
	a.Helper()
	return a.expect("done", tool, arguments)
}

// overSDK connects the client of the server's own SDK, over stdio.
func overSDK(p *person) *agent {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(p.Context(), &sdk.CommandTransport{Command: p.command(patientServer + "--stdio")}, nil)
	require.NoError(p, err)
	p.Cleanup(func() { _ = session.Close() })
	a := &agent{T: p.T, call: func(tool string, arguments args) (string, bool, error) {
		result, err := session.CallTool(p.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return "", false, err
		}
		return result.Content[0].(*sdk.TextContent).Text, result.IsError, nil
	}}
	for tool, err := range session.Tools(p.Context(), nil) {
		require.NoError(p, err)
		a.tools = append(a.tools, tool.Name)
	}
	return a
}

// overMark3 connects the second library's client, over HTTP.
func overMark3(p *person) *agent {
	address, token := p.serve()
	client, err := mark3client.NewStreamableHttpClient(address, transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + token}))
	require.NoError(p, err)
	require.NoError(p, client.Start(p.Context()))
	return mark3Agent(p, client)
}

// overMark3Stdio has the second library start a server, as a client's settings say.
func overMark3Stdio(p *person, command string, arguments []string) *agent {
	client, err := mark3client.NewStdioMCPClientWithOptions(command, nil, arguments,
		transport.WithCommandFunc(func(_ context.Context, command string, _, arguments []string) (*exec.Cmd, error) {
			cmd := p.command(`exec "$0" "$@"`)
			cmd.Args = append(append(cmd.Args, command), arguments...)
			return cmd, nil
		}))
	require.NoError(p, err)
	return mark3Agent(p, client)
}

func mark3Agent(p *person, client *mark3client.Client) *agent {
	p.Cleanup(func() { _ = client.Close() })
	_, err := client.Initialize(p.Context(), mark3.InitializeRequest{Params: mark3.InitializeParams{ClientInfo: mark3.Implementation{Name: "test", Version: "1"}}})
	require.NoError(p, err)
	a := &agent{T: p.T, call: func(tool string, arguments args) (string, bool, error) {
		result, err := client.CallTool(p.Context(), mark3.CallToolRequest{Params: mark3.CallToolParams{Name: tool, Arguments: arguments}})
		if err != nil {
			return "", false, err
		}
		return string(result.RawStructuredContent), result.IsError, nil
	}}
	listed, err := client.ListTools(p.Context(), mark3.ListToolsRequest{})
	require.NoError(p, err)
	for _, tool := range listed.Tools {
		a.tools = append(a.tools, tool.Name)
	}
	return a
}

// serve starts a server on loopback, and returns its URL and the agent's token.
func (p *person) serve() (address, token string) {
	cmd := p.command(patientServer + "--listen 127.0.0.1:0")
	log, err := cmd.StderrPipe()
	require.NoError(p, err)
	require.NoError(p, cmd.Start())
	p.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if match := regexp.MustCompile(`msg=listening address=(\S+)`).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return "http://" + match[1] + "/mcp", strings.TrimSpace(p.sh("cat agent.token"))
		}
	}
	require.FailNow(p, "the server did not start", said)
	return "", ""
}
