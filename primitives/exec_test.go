package primitives_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestExecRunsWhatTheCatalogDeclares(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		for _, c := range []struct {
			command        string
			args           primitives.Args
			stdout, stderr string
		}{
			{"both", nil, "out\n", "err\n"},
			{"whoami", nil, "uid=1000 gid=1000\n/work\nfast", ""},
			{"title", primitives.Args{"title": title}, title, ""},
			{"apps", primitives.Args{"apps": []string{"erp", "crm"}}, `["erp","crm"]` + "\n", ""},
			{"sql", primitives.Args{"site": "crm.example.com"}, "USE crm.example.com;", ""},
		} {
			var stdout, stderr bytes.Buffer
			res, err := p.client().Exec(t.Context(), p.c, c.command, c.args, primitives.Stdout(&stdout), primitives.Stderr(&stderr))
			require.NoError(t, err, c.command)
			assert.Equal(t, []any{primitives.Done, 0, c.stdout, c.stderr}, []any{res.Outcome, res.ExitCode, string(res.Stdout), string(res.Stderr)})
			assert.Equal(t, []string{c.stdout, c.stderr}, []string{stdout.String(), stderr.String()})
			assert.True(t, res.Finished.After(res.Started))
		}
	})
}

func TestExecIsJudgedByWhatItDeclares(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		for _, c := range []struct {
			command   string
			args      primitives.Args
			outcome   primitives.Outcome
			exitCode  int
			retrySafe bool
			err       string
		}{
			{"exit", primitives.Args{"code": 3}, "done", 3, false, "<nil>"},
			{"exit", primitives.Args{"code": 4}, "failed", 4, false, "exited with code 4"},
			{"exit", primitives.Args{"code": 126}, "failed", 126, false, "exited with code 126"},
			{"again", nil, "failed", 1, true, "exited with code 1"},
			{"not-json", nil, "failed", 0, true, "not the JSON"},
			{"long-json", nil, "failed", 0, true, "longer than its max_output"},
			{"verified", primitives.Args{"code": 0}, "done", 0, false, "<nil>"},
			{"verified", primitives.Args{"code": 1}, "failed", 0, false, "check says that it did not work"},
			{"unverifiable", nil, "unknown", 0, false, "could not confirm"},
			{"serve", nil, "failed", -1, true, "needs the shim"},
		} {
			res, err := p.client().Exec(t.Context(), p.c, c.command, c.args)
			assert.Contains(t, fmt.Sprint(err), c.err)
			assert.Equal(t, []any{c.outcome, c.exitCode, c.retrySafe}, []any{res.Outcome, res.ExitCode, res.RetrySafe}, c)
		}
	})
}

func TestRefusedExecStartsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		ctx, client := t.Context(), p.client()
		for _, value := range []any{"--output=x", "-f", "@file", "a\x00", "a\nb", "", "unsigned", title + " ", 7, nil, []string{"crm.example.com"}} {
			for _, name := range []string{"site", "title"} {
				_, err := client.Exec(ctx, p.c, name, primitives.Args{name: value})
				require.ErrorIs(t, err, enforce.ErrDenied, "%q", value)
				require.ErrorContains(t, err, name)
			}
		}
		_, err := client.Exec(ctx, p.c, "leak", primitives.Args{"PASSWORD": "mine"})
		requireDenied(t, err, enforce.CodeArgument)
		_, err = client.Exec(ctx, p.c, "/probe true", nil)
		requireDenied(t, err, enforce.CodeCommand)
		_, err = client.Exec(ctx, p.c, "drop", nil)
		requireDenied(t, err, enforce.CodeApproval)
		_, err = p.client(`container.state == "paused"`).Exec(ctx, p.c, "leak", nil)
		requireDenied(t, err, enforce.CodeCaveat)
		_, err = client.Exec(ctx, p.c, "leak", nil, primitives.DryRun())
		require.NoError(t, err)

		assert.Zero(t, p.execs())
		assert.Zero(t, p.resolved.Load(), "secrets that were resolved")
		_, err = client.Exec(ctx, p.c, "site", primitives.Args{"site": "crm.example.com"})
		require.NoError(t, err)
		assert.Equal(t, 1, p.execs())
	})
}

func TestConfirmedCommandRunsOnceApproved(t *testing.T) {
	t.Parallel()
	kit := primitivestest.New(t, primitivestest.Config{CatalogYAML: probeCatalog, NoShim: true, Nodes: primitivestest.Nodes{node: {{Name: "a-1"}}}})
	memprobe.Install(kit.Node(node))
	client := kit.Client(kit.Token((&world{prefix: "a"}).grant()), node)
	_, err := client.Exec(t.Context(), "a-1", "drop", nil)
	requireDenied(t, err, enforce.CodeApproval)
	assert.Empty(t, kit.Changes())
	_, err = client.Exec(t.Context(), "a-1", "drop", nil, kit.Approve(err))
	require.NoError(t, err)
}

func TestArgumentsChangedAfterTheCheckHaveNoEffect(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	apps := []string{"crm"}
	args := primitives.Args{"apps": apps}
	m.onceAllowed(func() error { apps[0], args["apps"] = "changed", []string{"swapped"}; return nil })
	res, err := m.client().Exec(t.Context(), m.c, "apps", args)
	require.NoError(t, err)
	assert.JSONEq(t, `["crm"]`, string(res.Stdout))
}

func TestStdinIsStreamed(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		ctx, client := t.Context(), p.client()
		for _, size := range []int64{0, 1 << 20, 3<<20 + 1} {
			want := sha256.New()
			_, _ = io.Copy(want, program.Pattern(size))
			// An operation ID covers the data, which is then spooled first.
			for _, id := range []primitives.Option{{}, primitives.OperationID(fmt.Sprint("op-", size))} {
				res, err := client.Exec(ctx, p.c, "digest", nil, primitives.Stdin(program.Pattern(size)), id)
				require.NoError(t, err)
				assert.Equal(t, []string{fmt.Sprintf("%x", want.Sum(nil))}, res.Lines())
			}
		}
		_, err := client.Exec(ctx, p.c, "digest", nil, primitives.Stdin(strings.NewReader("other")), primitives.OperationID("op-0"))
		requireDenied(t, err, enforce.CodeConflict)

		_, err = client.Exec(ctx, p.c, "deaf", nil, primitives.Stdin(program.Pattern(8<<20)))
		require.NoError(t, err, "a command need not read its input")

		broken := func() primitives.Option {
			return primitives.Stdin(io.MultiReader(program.Pattern(2<<20), iotest.ErrReader(errors.New("bad disk"))))
		}
		before := p.execs()
		res, err := client.Exec(ctx, p.c, "digest", nil, broken())
		require.ErrorContains(t, err, "bad disk")
		assert.Equal(t, primitives.Failed, res.Outcome)
		_, err = client.Exec(ctx, p.c, "digest", nil, broken(), primitives.OperationID("broken"))
		require.ErrorContains(t, err, "bad disk")
		assert.Equal(t, before, p.execs())
	})
}

func TestOutputIsLiveAndACallerCanEndTheWait(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		ctx, cancel := context.WithCancel(t.Context())
		res, err := p.client().Exec(ctx, p.c, "hang", nil, onOutput(cancel))
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, []any{primitives.Unknown, "ready\n"}, []any{res.Outcome, string(res.Stdout)})

		res, err = p.client().Exec(t.Context(), p.c, "hang", nil, primitives.Stdout(writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })))
		require.ErrorIs(t, err, io.ErrClosedPipe)
		assert.Equal(t, primitives.Unknown, res.Outcome)

		assert.Panics(t, func() { _, _ = p.client().Exec(t.Context(), p.c, "hang", nil, onOutput(func() { panic("oops") })) })
		last := p.audited()[len(p.audited())-1]
		assert.Equal(t, []any{primitives.Unknown, "the call panicked"}, []any{last.Outcome, last.Reason})
	})
}

func TestRevocationEndsARunningExecAndIsNoDenial(t *testing.T) {
	slow(t)
	m := inMemory(t)
	token := m.mint(m.grant())
	res, err := m.clientOf(token).Exec(t.Context(), m.c, "hang", nil, onOutput(func() { assert.NoError(t, m.enforcer.Revoke(t.Context(), token.ID())) }))
	require.ErrorContains(t, err, "revoked")
	require.NotErrorIs(t, err, enforce.ErrDenied)
	assert.Equal(t, primitives.Unknown, res.Outcome)
}

func TestExecNeedsARunningContainerOfThePinnedImage(t *testing.T) {
	t.Parallel()
	pinned := "sha256:" + strings.Repeat("a", 64)
	m := inMemory(t, withCatalog(t, `commands: {pinned: {argv: [/probe, "true"], effect: read, pin: {image: "`+pinned+`"}}}`))
	m.engine.AddImage(primitivestest.Image{Name: "good", ID: pinned})
	m.engine.Add(primitivestest.Container{Name: m.c + "-good", Image: "good"})
	m.engine.Add(primitivestest.Container{Name: m.c + "-stopped", Image: "good", State: "exited"})
	_, err := m.client().Exec(t.Context(), m.c, "pinned", nil)
	require.ErrorContains(t, err, "pinned to the image")
	_, err = m.client().Exec(t.Context(), m.c+"-stopped", "pinned", nil)
	require.ErrorIs(t, err, primitives.ErrNotRunning)
	assert.Empty(t, m.engine.Changes())
	_, err = m.client().Exec(t.Context(), m.c+"-good", "pinned", nil)
	require.NoError(t, err)
}

// rewriting swaps text of the same length in what the engine sends.
type rewriting struct {
	net.Conn
	from, to string
}

func (c rewriting) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return copy(p, bytes.ReplaceAll(p[:n], []byte(c.from), []byte(c.to))), err
}

func TestNullExitCodeIsNotZero(t *testing.T) {
	t.Parallel()
	var m *memory
	m = inMemory(t, withNode(node, primitives.Node{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := m.engine.Dial(ctx, network, addr)
		return rewriting{conn, `"ExitCode":3,`, `"ExitCods":3,`}, err
	}}))
	res, err := m.client().Exec(t.Context(), m.c, "exit", primitives.Args{"code": 3})
	require.Error(t, err)
	assert.Equal(t, []any{primitives.Unknown, -1}, []any{res.Outcome, res.ExitCode})
	_, err = m.client().Exec(t.Context(), m.c, "exit", primitives.Args{"code": 0})
	require.NoError(t, err)
}

func TestNothingThatACallerSuppliesReachesTheWire(t *testing.T) {
	m := inMemory(t, withCatalog(t, `
commands:
  all:
    argv: [/probe, argv, "{n}", "{mode}", "{on}", "{addr}", "{site}", "{title}", "{apps}"]
    env: {SITE: "at {site}", TITLE: "{title}"}
    effect: write
    secrets: {PASSWORD: db/root}
    params:
      n: {type: int, max: 999}
      mode: {type: choice, choices: [fast, safe]}
      on: {type: bool}
      addr: {type: ip}
      site: {type: name}
      title: {type: text}
      apps: {type: name, list: true}`))
	good := map[string][]any{
		"n": {0, "12", int64(999)}, "mode": {"fast", "safe"}, "on": {true, "false"}, "addr": {"10.0.0.1", netip.MustParseAddr("fd00::1")},
		"site": {"crm.example.com"}, "title": {title}, "apps": {[]string{}, []string{"erp", "crm"}},
	}
	names := []string{"n", "mode", "on", "addr", "site", "title", "apps", "PASSWORD"}
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "-", "+", "0", " ", "\n", "\x00", "{site}", "%eth0;id", "$(id)", "1e2", "fe80::1%x", "010", "TRUE", "crm"}))
	client, ran, refused := m.client(), 0, 0
	seeded.Check(t, func(t *rapid.T) {
		for range 5 {
			args := primitives.Args{}
			for _, name := range names[:len(good)] {
				args[name] = rapid.SampledFrom(good[name]).Draw(t, name)
			}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 2).Draw(t, "spoiled") {
				noise := text.Draw(t, "noise")
				args[name] = rapid.SampledFrom([]any{
					noise, fmt.Sprint(args[name]) + noise, noise + fmt.Sprint(args[name]), []string{"crm", noise}, []any{noise}, []byte(noise),
					rapid.Int().Draw(t, "int"), rapid.Float64().Draw(t, "float"), nil, netip.MustParseAddr("fe80::1").WithZone(noise),
				}).Draw(t, "value")
			}
			m.forget()
			if _, err := client.Exec(context.Background(), m.c, "all", args); err != nil {
				require.ErrorIs(t, err, enforce.ErrDenied)
				require.False(t, slices.ContainsFunc(m.requests(), primitivestest.Request.Changing))
				refused++
				continue
			}
			ran++
			var sent struct {
				Cmd, Env         []string
				User, WorkingDir string
			}
			create := slices.IndexFunc(m.requests(), func(r primitivestest.Request) bool { return r.Method == http.MethodPost })
			require.NoError(t, json.Unmarshal(m.requests()[create].Body, &sent))
			n, _ := strconv.Atoi(sent.Cmd[2])
			require.Equal(t, []string{"/probe", "argv", strconv.Itoa(min(max(n, 0), 999))}, sent.Cmd[:3])
			require.Contains(t, []string{"fast", "safe"}, sent.Cmd[3])
			require.Contains(t, []string{"true", "false"}, sent.Cmd[4])
			require.Equal(t, []string{netip.MustParseAddr(sent.Cmd[5]).WithZone("").String(), "crm.example.com", title}, sent.Cmd[5:8])
			require.Subset(t, []string{"crm", "erp"}, sent.Cmd[8:])
			require.ElementsMatch(t, []string{"SITE=at crm.example.com", "TITLE=" + title, "PASSWORD=" + marker}, sent.Env)
			require.Empty(t, sent.User+sent.WorkingDir)
		}
	})
	assert.Greater(t, min(ran, refused), 20, "%d ran, and %d were refused", ran, refused)
}
