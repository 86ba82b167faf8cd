package primitives_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	secretProfile = `
profiles:
  db: {image: %q, argv: [/probe, env, --then, sleep], env: {MODE: plain-value}, secrets: {PASSWORD: db/root}}
`
	envCommands = `
commands:
  env: {argv: [/probe, env], effect: read}
  leak: {argv: [/probe, leak, PASSWORD, "3"], effect: read}
`
)

func TestProfilesSecretIsRedactedFromLaterCommandsAndLogs(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	withProfile := withCatalog(t, fmt.Sprintf(secretProfile, engine.Image(t))+envCommands)
	maker := onDocker(t, engine, withProfile)
	ctx, made := t.Context(), realengine.UniqueName(maker.prefix)
	res, err := maker.client().Create(ctx, made, "db", nil)
	require.NoError(t, err)
	engine.RemoveLater(t, res.Container.ID)
	_, err = maker.client().Start(ctx, made)
	require.NoError(t, err)
	assertNoMarker(t, res)
	unlabelled := maker.run(fmt.Sprintf(`{%s, "Env": ["MODE=plain-value", %q]}`, command("env --then sleep"), "PASSWORD="+marker)).Name

	shim := func(c *primitives.Config) { c.Shim = realtest.Shim(t) }
	for name, c := range map[string]struct {
		container string
		settings  []setting
	}{
		"a plain exec":                       {made, []setting{withProfile}},
		"the profile has left the catalog":   {made, []setting{withCatalog(t, envCommands), shim}},
		"only the catalog names the secrets": {unlabelled, []setting{withProfile}},
	} {
		t.Run(name, func(t *testing.T) {
			d := onDocker(t, engine, c.settings...)
			d.prefix = maker.prefix
			token := d.mint(d.grant())
			client := d.clientOf(token)
			for _, command := range []string{"leak", "env"} {
				var live bytes.Buffer
				res, err := client.Exec(ctx, c.container, command, nil, primitives.OperationID(command), primitives.Stdout(&live), primitives.Stderr(&live))
				stored, _ := client.Operation(ctx, command)
				for _, text := range []string{live.String(), string(res.Stdout), string(stored.Result.Stdout)} {
					assert.Contains(t, text, "[redacted]")
					assertNoMarker(t, text, string(res.Stderr), string(stored.Result.Stderr), err)
					assert.Equal(t, command == "env", strings.Contains(text, "MODE=plain-value\n"))
				}
			}
			var live bytes.Buffer
			logs, err := client.Logs(ctx, c.container, primitives.Stdout(&live))
			require.NoError(t, err)
			assert.Subset(t, logs.Lines(), []string{"PASSWORD=[redacted]", "MODE=plain-value"})
			assert.Equal(t, string(logs.Stdout), live.String())
			assert.Zero(t, d.resolved.Load(), "what counts is the value that the container has")
		})
	}
}

func secretBox(t *testing.T, secret string, files map[string]string, adjust func(*primitives.Config)) *primitivestest.Kit {
	return primitivestest.New(t, primitivestest.Config{
		Nodes: primitivestest.Nodes{shimNode: {{Name: shimBox, Env: []string{"PASSWORD=" + secret, "NO_PROXY=db"}, Files: files}}},
		CatalogYAML: fmt.Sprintf(secretProfile, "db") + `
roots:
  work: {path: /work}
commands:
  fetch: {argv: [fetch], effect: read, egress: ["registry.example.com:80", "*.cdn.example.com:80"]}
  push: {argv: [fetch], effect: read, egress: ["registry.example.com:80", "*.cdn.example.com:80"], secrets: {TOKEN: token}}
  host: {argv: [fetch], effect: read, egress: ["localhost:5000", "127.0.0.1:5000"], env: {no_proxy: cache}}
`,
		Secrets: map[string]string{"token": "Tok3n-Of-The-C0mmand"}, Fleet: adjust,
	})
}

func TestProfilesSecretIsMaskedInFiles(t *testing.T) {
	t.Parallel()
	const before, after = "user=app\npassword=", "\nport=5432\n"
	kit := secretBox(t, shimPassword, map[string]string{
		"/work/.env": before + shimPassword + after, "/work/plain": "correct", "/work/long": strings.Repeat("-", 1010) + shimPassword + "\n",
	}, nil)
	ctx, client := t.Context(), shimClient(kit, capability.Spec{})
	masked := before + "[redacted]***********" + after

	file, err := client.ReadFile(ctx, shimBox, "work", ".env")
	require.NoError(t, err)
	require.Equal(t, masked, string(file.Data))
	assert.Contains(t, spelled(file), `"redacted":true`)
	for _, step := range []int{1, 7, 30} {
		for at := 0; at < len(masked)+step; at += step {
			part, err := client.ReadFile(ctx, shimBox, "work", ".env", primitives.Range(int64(at), int64(step)))
			require.NoError(t, err)
			assert.Equal(t, masked[min(at, len(masked)):min(at+step, len(masked))], string(part.Data))
			assert.Equal(t, at+step < len(masked), part.Truncated)
		}
	}
	plain, err := client.ReadFile(ctx, shimBox, "work", "plain")
	require.NoError(t, err)
	assert.Equal(t, "correct", string(plain.Data))
	assert.NotContains(t, spelled(plain), `"redacted"`)

	found, err := client.Grep(ctx, shimBox, "work", ".", primitives.Search{Pattern: "password|--"})
	require.NoError(t, err)
	assert.Equal(t, []string{"password=[redacted]", strings.Repeat("-", 1010) + "[redacted]"}, each(found.Items, func(m primitives.Match) string { return m.Text }))

	res, err := client.WriteFile(ctx, shimBox, "work", ".env", append(file.Data, "debug=1\n"...))
	require.ErrorContains(t, err, "would replace a secret with its mask")
	assert.Equal(t, primitives.Failed, res.Outcome)
	_, err = client.EditFile(ctx, shimBox, "work", ".env", "5432", "5433", primitives.IfVersion(file.Version))
	require.NoError(t, err)
	box, _ := kit.Node(shimNode).Container(shimBox)
	assert.Equal(t, before+shimPassword+"\nport=5433\n", box.Files["/work/.env"])
	for _, name := range []string{"plain", "new"} {
		_, err = client.WriteFile(ctx, shimBox, "work", name, file.Data)
		require.NoError(t, err, "no secret is lost here")
	}
}

func TestSecretUsedAsAHostIsRedacted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ secret, command, url, want string }{
		{"unused", "push", "http://Tok3n-Of-The-C0mmand/", "[redacted]:80"},
		{"Pr0file-S3cret", "fetch", "http://Pr0file-S3cret/", "[redacted]:80"},
		{"Pr0file", "fetch", "http://Pr0file.cdn.example.com/", "[redacted].cdn.example.com:80 at 192.0.2.1"},
		{"Pr0file/S3cret+x", "fetch", "http://Pr0file/S3cret+x/", "[redacted]:80"},
		{"me@Pr0file-S3cret.", "fetch", "http://me@Pr0file-S3cret./", "[redacted]:80"},
		{"https://me:Pr0file@registry.example.com", "fetch", "http://registry.example.com/", "registry.example.com:80 at 192.0.2.1"},
		{"Pr0file-S3cret", "fetch", "http://other.example.com/", "other.example.com:80"},
	} {
		kit := secretBox(t, c.secret, nil, func(config *primitives.Config) {
			config.Egress.Resolve = func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
			}
			config.Egress.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, net.ErrClosed }
		})
		kit.Node(shimNode).Handle(nil, func(_ context.Context, p primitivestest.Process) int {
			answer, err := p.HTTPClient().Get(c.url) //nolint:noctx // the proxy is in memory
			if err != nil {
				return 1
			}
			defer answer.Body.Close()
			_, _ = io.Copy(p.Stdout, answer.Body)
			return 0
		})
		res, err := shimClient(kit, capability.Spec{}).Exec(t.Context(), shimBox, c.command, nil)
		require.NoError(t, err)
		var destinations []string
		for _, record := range kit.Audit() {
			if record.Event == enforce.EventEgress {
				destinations = append(destinations, record.Destination)
			}
		}
		assert.Equal(t, []string{c.want}, destinations, c.url)
		assert.Contains(t, string(res.Stdout), "capdock egress:")
		assert.NotRegexp(t, `(?i)pr0file|tok3n`, string(res.Stdout), "the proxy's answer")
	}
}

func TestCommandWithEgressReachesItsOwnLoopbackDirectly(t *testing.T) {
	t.Parallel()
	kit := secretBox(t, shimPassword, nil, nil)
	kit.Node(shimNode).Handle(nil, func(_ context.Context, p primitivestest.Process) int {
		env := map[string]string{}
		for _, variable := range p.Env {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		_, _ = fmt.Fprintf(p.Stdout, "%s\n%s\n", env["no_proxy"], env["NO_PROXY"])
		return 0
	})
	for command, want := range map[string]string{
		"fetch": "db,localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1",
		"host":  "cache,db,0.0.0.0,::1", // what it declares is the library's loopback
	} {
		res, err := shimClient(kit, capability.Spec{}).Exec(t.Context(), shimBox, command, nil)
		require.NoError(t, err)
		assert.Equal(t, []string{want, want}, res.Lines())
	}
}
