package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/relay"
)

// readmePath returns the README's script that has this text, and a user with a shell to run it, who has the program that it needs.
func readmePath(t *testing.T, text, needs string) (script string, u *user, e *playedEngine) {
	t.Parallel()
	if _, err := exec.LookPath(needs); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	for _, sample := range pageSamples(t, "../README.md", "sh") {
		if strings.Contains(sample, text) {
			script += sample
		}
	}
	require.NotEmpty(t, script)
	e = playEngine(t)
	u = newUser(t, e.host)
	u.program, u.dir = "sh", relay.Folder(t)
	u.env = append(u.env, "HOME="+t.TempDir())
	return script, u, e
}

func TestTheReadmePutsTheGatewayInFrontOfAProgram(t *testing.T) {
	script, u, e := readmePath(t, "capdock learn", "docker")
	// The script waits for the socket with sleep, which here gives up if the server has ended.
	const prelude = "sleep() { kill -0 $! && command sleep \"$@\"; }; trap 'kill $!; wait' EXIT\n"
	output, err := u.command("-ec", prelude+script).CombinedOutput()
	require.Error(t, err, "its last line is denied:\n%s", output)
	assert.Contains(t, string(output), "denied (verb): remove ")
	var changed []string
	for _, change := range e.Changes() {
		changed = append(changed, fmt.Sprint(change.Op, " ", change.Container))
	}
	assert.Equal(t, []string{"restart web-1", "restart web-1"}, changed)
}

func TestTheReadmeGivesAnAgentASandbox(t *testing.T) {
	script, u, _ := readmePath(t, "--sandbox", "git")
	installed := t.TempDir() // init looks for the shim beside the command
	u.run("-ec", `cp "$(command -v capdock)" "$1/capdock"; cp "$2" "$1/capdock-shim"`, "sh", installed, realtest.Shim(t))
	u.env = append(u.env, "PATH="+installed+":"+os.Getenv("PATH"), "PROJECT="+t.TempDir())
	u.run("-ec", `cd "$PROJECT"; git init --quiet; echo 'package shop' > shop.go; git add .
		git -c user.name=test -c user.email=test@example.com commit --quiet --message Start`)

	// Only the last line may write to the MCP client.
	setup, serve, found := strings.Cut(script, "capdock serve")
	require.True(t, found)
	shell := u.command("-ec", "{\n"+setup+"} </dev/null >&2\nexec capdock serve"+serve)
	shell.Stderr = t.Output()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: shell}, nil)
	require.NoError(t, err)
	defer session.Close()

	var tools []string
	for tool, err := range session.Tools(t.Context(), nil) {
		require.NoError(t, err)
		tools = append(tools, tool.Name)
	}
	assert.Subset(t, tools, []string{"file_edit", "exec_test", "exec_git_commit", "exec_install"})
	assert.NotContains(t, tools, "rm")
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "file_read", Arguments: map[string]string{"path": "shop.go"}})
	require.NoError(t, err)
	assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, "package shop")
}
