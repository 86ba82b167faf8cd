package cli_test

import (
	"bufio"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// renew mints a token into job.token.
func (u *user) renew(ttl, containers, verbs string) {
	u.Helper()
	next := filepath.Join(u.dir, "next.token")
	token := u.run("mint", "--key", "issuer.key", "--ttl", ttl, "--container", containers, "--verb", verbs)
	require.NoError(u, os.WriteFile(next, []byte(token), 0o600))
	require.NoError(u, os.Rename(next, filepath.Join(u.dir, "job.token")))
}

// serveJob starts a server on job.token, and returns a way to call its tools.
func (u *user) serveJob() func(tool, container string) string {
	transport := &mcp.CommandTransport{Command: u.command("serve", "--stdio", "--token-file", "job.token")}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(u.Context(), transport, nil)
	require.NoError(u, err)
	u.Cleanup(func() { _ = session.Close() })
	return func(tool, container string) string {
		result, err := session.CallTool(u.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"container": container}})
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*mcp.TextContent).Text
	}
}

func TestFollowedLogsOutlastTheirTokenIfItsFileIsRenewed(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for a token to expire")
	}
	engine := playEngine(t)
	u := newUser(t, engine.host)
	u.run("init")
	u.renew("10s", "web-*", "logs")
	expired := time.After(10 * time.Second)
	cmd := u.command("logs", "web-1", "--follow", "--token-file", "job.token")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	for _, want := range []string{"first", "last"} {
		require.True(t, lines.Scan())
		require.Equal(t, want, lines.Text())
	}

	u.renew("10m", "web-*", "logs")
	<-expired
	engine.Log("web-1", primitivestest.LogLine{Text: "later"})
	require.True(t, lines.Scan())
	assert.Equal(t, "later", lines.Text())

	u.run("revoke", "--token-file", "job.token")
	assert.False(t, lines.Scan())
	assert.Error(t, cmd.Wait())
}

func TestAStdioServerGoesByWhatItsTokenFileHoldsNow(t *testing.T) {
	t.Parallel()
	u := newUser(t, playEngine(t).host)
	u.run("init")
	u.renew("10m", "web-*", "inspect")
	call := u.serveJob()
	assert.Contains(t, call("inspect", "web-1"), "running")
	assert.Contains(t, call("inspect", "db"), "denied")

	u.renew("10m", "db", "inspect")
	assert.Contains(t, call("inspect", "web-1"), "denied")
	assert.Contains(t, call("inspect", "db"), "running")

	require.NoError(t, os.Remove(filepath.Join(u.dir, "job.token")))
	answer := call("inspect", "db")
	assert.Contains(t, answer, "token file")
	assert.NotContains(t, answer, "running")
}

func TestAServerOutlivesAnUpgradeOfItsDaemon(t *testing.T) {
	t.Parallel()
	realtest.Docker28Floor.Need(t)
	daemon := realtest.Installed.Start(t)
	web := daemon.Run(t, "web", "").Name
	u := newUser(t, daemon.Host())
	u.run("init")
	u.renew("30m", "web-*", "inspect,start,stop")
	call := u.serveJob()
	require.Contains(t, call("stop", web), `"done"`)

	daemon.Upgrade(t, realtest.Docker28Floor)
	assert.Contains(t, call("start", web), `"done"`)
	assert.Contains(t, call("inspect", web), "running")
}
