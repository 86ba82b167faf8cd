package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pageSamples(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(readFile(t, "../../../docs/"+page), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// newOperator has a config, and an agent's token in agent.token.
func newOperator(t *testing.T) *user {
	u := newUser(t, playEngine(t).host)
	u.run("init")
	u.run("mint", "--key", "issuer.key", "--subject", "agent-1", "--ttl", "8h", "--out", "agent.token",
		"--container", "web-*", "--verb", "list,logs,exec,stop,remove", "--command", "hello", "--approve", "destructive")
	return u
}

func TestTheDocumentedSettingsServeOverStdioAndAPersonApproves(t *testing.T) {
	t.Parallel()
	u := newOperator(t)
	var settings struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(pageSamples(t, "agents.md", "json")[0], "/srv/capdock", u.dir)), &settings))
	require.Equal(t, u.program, settings.MCPServers["capdock"].Command)
	cmd := u.command(settings.MCPServers["capdock"].Args...)
	cmd.Dir = t.TempDir()

	waiting := make(chan string, 64)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, p *mcp.ProgressNotificationClientRequest) { waiting <- p.Params.Message },
	}).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	require.NoError(t, err)
	results := make(chan string, 1)
	call := func(tool, container string) {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"container": container}, Meta: mcp.Meta{"progressToken": tool}})
		if err != nil {
			results <- err.Error()
			return
		}
		results <- result.Content[0].(*mcp.TextContent).Text
	}
	call("exec_hello", "web-1")
	assert.Contains(t, <-results, "hello from capdock")

	go call("rm", "web-2")
	for asked := false; !asked; {
		select {
		case result := <-results:
			require.FailNow(t, "it did not wait", result)
		case message := <-waiting:
			var digest string
			if digest, asked = strings.CutPrefix(message, "waiting for the approval of request "); asked {
				whole := regexp.MustCompile(digest + `[0-9a-f]{52}`).FindString(u.run("approve", "--json"))
				u.run("approve", digest, "--key", "approver.key", "--yes", whole)
			}
		}
	}
	assert.Contains(t, <-results, `{"status":"done"`)
	assert.NoError(t, session.Close())
}

func TestServeReloadsOnSIGHUPAndEndsOnSIGTERM(t *testing.T) {
	t.Parallel()
	u := newOperator(t)
	cmd := u.command("serve", "--listen", "127.0.0.1:0")
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	log := bufio.NewScanner(stderr)
	next := func() string { require.True(t, log.Scan()); return log.Text() }
	require.Contains(t, next(), "listening")

	path := filepath.Join(u.dir, "capdock.yaml")
	good := readFile(t, path)
	for _, step := range [][2]string{{good + "nonsense: 1\n", "reload failed"}, {good + pageSamples(t, "operating.md", "yaml")[0], "reloaded"}} {
		require.NoError(t, os.WriteFile(path, []byte(step[0]), 0o600))
		require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
		require.Contains(t, next(), step[1])
	}
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Contains(t, next(), "draining")
	assert.NoError(t, cmd.Wait())
	assert.Empty(t, stdout.String())
}

func TestServeExplainsBadInputAndKeepsStdoutClean(t *testing.T) {
	t.Parallel()
	u, stranger := newOperator(t), newOperator(t)
	for args, message := range map[string]string{
		"--stdio --json":           "stdin carries MCP",
		"--stdio --token-file -":   "stdin carries MCP",
		"--token-file agent.token": "needs --stdio",
		"--listen 0.0.0.0:0":       "set serve.tls",
		"--drain -1s":              "negative",
		"--stdio --token-file " + filepath.Join(stranger.dir, "agent.token"): "denied (issuer)",
	} {
		cmd := u.command(append([]string{"serve"}, strings.Fields(args)...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		stdout, err := cmd.Output()
		assert.Error(t, err, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr.String(), message, args)
	}
}

func TestTheManualShowsTheScriptAndValidSettings(t *testing.T) {
	assert.Equal(t, []string{readFile(t, "../../../examples/python/teardown.py")}, pageSamples(t, "mcp.md", "python"))
	for _, sample := range pageSamples(t, "agents.md", "json") {
		assert.True(t, json.Valid([]byte(sample)), sample)
	}
}
