package primitives_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	madeUp = "made-up-hunter2-0001"

	callerCatalog = `
commands:
  leak: {argv: [/probe, leak, NEW], effect: write, secrets: &new {NEW: {from: caller}}}
  show: {argv: [/probe, env, NEW, --then, cat], effect: write, stdin: " pw={LINE};", secrets: {NEW: {from: caller}, LINE: {from: caller}}}
  set: {argv: [/probe, env, NEW], effect: write, secrets: *new}
  reset: {argv: [/probe, env, NEW], effect: destructive, secrets: *new}
  hold: {argv: [/probe, sleep], effect: write, secrets: *new}
  both: {argv: [/probe, env], effect: write, secrets: {NEW: {from: caller}, ROOT_PASSWORD: db/root}}
  inherited: {argv: [/probe, env, NEW], effect: read}
profiles:
  db: {image: "` + memprobe.Image + `", shim: false, secrets: *new}
`
)

func newSecret(value string) primitives.Option { return primitives.Secret("NEW", []byte(value)) }

func TestACallersSecretGoesToTheCommandAndNowhereElse(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, callerCatalog))
	ctx, client, value := t.Context(), m.client(), []byte(madeUp)
	options := []primitives.Option{primitives.Secret("NEW", value), primitives.Secret("LINE", []byte("hunter2-line")), primitives.OperationID("show")}
	clear(value)
	shown, err := client.Exec(ctx, m.c, "show", nil, options...)
	require.NoError(t, err)
	assert.Equal(t, "[redacted] pw=[redacted];", string(shown.Stdout))
	assert.Equal(t, []string{"NEW=" + madeUp}, m.engine.Changes()[0].Env)
	assert.Empty(t, shown.SecretsNotApplied)

	var live strings.Builder
	leaked, failure := client.Exec(ctx, m.c, "leak", nil, newSecret(madeUp), primitives.Stdout(&live), primitives.Stderr(&live))
	require.ErrorContains(t, failure, "code 1")
	assert.Equal(t, "[redacted]\n[redacted]\n", live.String())
	record, err := client.Operation(ctx, "show")
	require.NoError(t, err)
	stored, err := m.enforcer.Operation(ctx, m.mint(m.grant()), node, "show")
	require.NoError(t, err)

	all := spelled(options, shown, leaked, failure, record, stored, string(stored.Result), m.audited())
	assert.NotContains(t, all, "hunter2")
	assert.Zero(t, m.resolved.Load())
}

func TestABadSecretIsRefusedBeforeAnythingIsSpent(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, callerCatalog))
	once, err := m.mint(m.grant()).Attenuate(capability.Spec{Uses: 1})
	require.NoError(t, err)
	ctx, client, good := t.Context(), m.clientOf(once), newSecret(madeUp)
	for want, given := range map[string][]primitives.Option{
		"is required":       nil,
		"at least 12":       {newSecret("hunter2")},
		"given twice":       {good, good},
		"none of that name": {good, primitives.Secret("ROOT_PASSWORD", []byte(madeUp))},
	} {
		_, ran := client.Exec(ctx, m.c, "both", nil, given...)
		_, made := client.Create(ctx, m.c+"-db", "db", nil, given...)
		for _, err := range []error{ran, made} {
			requireDenied(t, err, enforce.CodeArgument)
			assert.ErrorContains(t, err, want)
			assert.NotContains(t, spelled(err, m.audited()), "hunter2")
		}
	}
	_, err = client.Exec(ctx, m.c, "set", primitives.Args{"NEW": madeUp})
	require.ErrorContains(t, err, "is a secret")
	_, err = client.Exec(ctx, m.c, "inherited", nil, good)
	require.ErrorContains(t, err, "takes no secret")
	_, err = client.Stop(ctx, m.c, good)
	requireDenied(t, err, enforce.CodeRequest)
	_, err = client.Exec(ctx, m.c, "set", nil, newSecret("hunter2"), primitives.DryRun())
	requireDenied(t, err, enforce.CodeArgument)
	_, err = client.Exec(ctx, m.c, "set", nil, primitives.DryRun())
	require.NoError(t, err)
	assert.Empty(t, m.engine.Changes())
	assert.NotContains(t, spelled(m.audited()), "hunter2")

	_, err = client.Exec(ctx, m.c, "set", nil, good)
	require.NoError(t, err)
}

func TestAReplaySaysThatItsSecretWasNotApplied(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, callerCatalog))
	ctx, client := t.Context(), m.client()
	for i, want := range [][]string{nil, {"NEW"}} {
		m.forget()
		value := newSecret(fmt.Sprint(madeUp, i))
		ran, err := client.Exec(ctx, m.c, "set", nil, value, primitives.OperationID("set"))
		require.NoError(t, err)
		made, err := client.Create(ctx, m.c+"-db", "db", nil, value, primitives.OperationID("make"))
		require.NoError(t, err)
		assert.Equal(t, [][]string{want, want}, [][]string{ran.SecretsNotApplied, made.SecretsNotApplied})
		assert.Equal(t, i == 0, slices.ContainsFunc(m.requests(), primitivestest.Request.Changing))
	}
	for _, want := range []error{nil, primitives.ErrSecretsNotApplied} {
		id, err := client.Launch(ctx, m.c, "hold", nil, newSecret(madeUp), primitives.OperationID("hold"))
		require.ErrorIs(t, err, want)
		assert.Equal(t, "hold", id)
	}
}

func TestAResumedCreateKeepsItsFirstSecretAndSaysSo(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, callerCatalog))
	ctx, client, name := t.Context(), m.client(), m.c+"-db"
	// The first create of an image also makes a helper, whose reply must not be the one that is lost.
	_, err := client.Create(ctx, m.c+"-first", "db", nil, newSecret(madeUp))
	require.NoError(t, err)
	m.engine.LoseReply(primitivestest.OpCreate)
	lost, _ := client.Create(ctx, name, "db", nil, newSecret(madeUp), primitives.OperationID("make"))
	require.Equal(t, primitives.Unknown, lost.Outcome)
	m.forget()
	made, err := client.Create(ctx, name, "db", nil, newSecret("another-password"), primitives.OperationID("make"))
	require.NoError(t, err)
	assert.Equal(t, []string{"NEW"}, made.SecretsNotApplied)
	assert.NotContains(t, fmt.Sprintf("%s", each(m.requests(), func(r primitivestest.Request) []byte { return r.Body })), "another-password")

	_, err = client.Start(ctx, name)
	require.NoError(t, err)
	res, err := client.Exec(ctx, name, "inherited", nil)
	require.NoError(t, err)
	assert.Equal(t, "[redacted]", string(res.Stdout))
}

func TestAnApprovalCoversOnlyTheNameOfACallersSecret(t *testing.T) {
	t.Parallel()
	kit := primitivestest.New(t, primitivestest.Config{CatalogYAML: callerCatalog, Nodes: primitivestest.Nodes{node: {{Name: "a-1"}}}})
	memprobe.Install(kit.Node(node))
	token := kit.Token((&world{prefix: "a"}).grant(capability.Exec))
	client := kit.Client(token, node)
	_, err := client.Exec(t.Context(), "a-1", "reset", nil, newSecret(madeUp))
	requireDenied(t, err, enforce.CodeApproval)
	var denial *enforce.Denial
	require.ErrorAs(t, err, &denial)
	assert.Contains(t, denial.Approval.String(), "NEW from the caller")
	assert.NotContains(t, spelled(denial, *denial.Approval, kit.Audit()), "hunter2")
	assert.Empty(t, kit.Changes())
	_, err = client.Exec(t.Context(), "a-1", "reset", nil, newSecret("another-password"), kit.Approve(err))
	require.NoError(t, err)
	assert.Equal(t, []string{"NEW=another-password"}, kit.Node(node).Changes()[0].Env)

	calls := each(kit.Reach(t, token).Calls, primitivestest.Call.String)
	assert.Subset(t, calls, []string{"exec node-a/a-1 set", "exec node-a/a-1 reset approval"})
}

func TestACallersSecretCannotGuessAtAnother(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, callerCatalog))
	output := func(value string) string {
		res, err := m.client().Exec(t.Context(), m.c, "both", nil, newSecret(value))
		require.NoError(t, err)
		return string(res.Stdout)
	}
	wrong := output("ROOT_PASSWORD=wrong")
	require.Contains(t, wrong, "NEW=[redacted]\nROOT_PASSWORD=[redacted]\n")
	assert.Equal(t, wrong, output("ROOT_PASSWORD="+marker[:5]))
}

func TestACallersSecretReachesTheWireOnlyAsItsOwnVariable(t *testing.T) {
	m := inMemory(t, withCatalog(t, callerCatalog))
	noise := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "-", "/", ".", "=", " ", "\n", "\x00", "\xff", "{NEW}", "$(id)", "\nPATH=/tmp", "'"}))
	word := rapid.StringMatching(`[A-Za-z0-9][A-Za-z0-9_.+/=-]{8,30}`)
	client, ran, refused := m.client(), 0, 0
	seeded.Check(t, func(t *rapid.T) {
		for range 3 {
			good, bad := word.Draw(t, "word"), noise.Draw(t, "noise")
			value := rapid.SampledFrom([]string{good, good, bad, good + bad, bad + good}).Draw(t, "value")
			given := []primitives.Option{newSecret(value)}
			if other := rapid.SampledFrom([]string{"", "", "", "", "PATH", "ROOT_PASSWORD", "NEW", "NEW=x", bad}).Draw(t, "other"); other != "" {
				given = append(given, primitives.Secret(other, []byte(madeUp)))
			}
			m.forget()
			var err error
			name, want := fmt.Sprint(m.c, "-", ran), []string{"NEW=" + value}
			if rapid.Bool().Draw(t, "create") {
				_, err = client.Create(context.Background(), name, "db", nil, given...)
			} else {
				name, want = "", append(want, "ROOT_PASSWORD="+marker)
				_, err = client.Exec(context.Background(), m.c, "both", nil, given...)
			}
			if err != nil {
				requireDenied(t, err, enforce.CodeArgument)
				require.False(t, slices.ContainsFunc(m.requests(), primitivestest.Request.Changing))
				refused++
				continue
			}
			ran++
			require.Regexp(t, `\A[A-Za-z0-9_+=][A-Za-z0-9_.+/=-]{11,}\z`, value)
			require.Len(t, given, 1)
			all := m.requests()
			at := slices.IndexFunc(all, func(r primitivestest.Request) bool {
				return r.Method == http.MethodPost && r.Query.Get("name") == name && strings.Contains(string(r.Body), "NEW=")
			})
			var sent struct{ Env []string }
			require.NoError(t, json.Unmarshal(all[at].Body, &sent))
			require.ElementsMatch(t, want, slices.DeleteFunc(sent.Env, func(v string) bool { return strings.HasPrefix(v, "HOME=") }))
			wire := each(all, func(r primitivestest.Request) string { return r.Path + r.Query.Encode() + string(r.Body) })
			require.Equal(t, 1, strings.Count(strings.Join(wire, "\n"), value))
		}
	})
	assert.Greater(t, min(ran, refused), 20, "%d ran, and %d were refused", ran, refused)
}
