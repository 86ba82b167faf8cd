package engines_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

const selectingCommands = `
roots: {work: {path: /work}}
commands:
  list: {argv: [/probe, lines, "3"], effect: read}
  one: {argv: [/probe, argv, "{test}"], effect: write, params: {test: {type: listed, by: list}}}
  under: {argv: [/probe, argv, "{in}"], effect: write, params: {in: {type: path, folder: true}}}
`

func (contract) ListedValuesAreLinesThatTheContainerPrints(t *testing.T, w *world) {
	ctx, second := t.Context(), primitives.Args{"test": "line 2"}
	plain, hazardous := w.run("a", ""), w.run("b", `{"HostConfig": {"CapAdd": ["SYS_PTRACE"]}}`)
	for _, shim := range []bool{false, true} {
		client := w.client(setup{catalog: selectingCommands, shim: shim, hazards: []capability.Hazard{capability.Capabilities}})
		res, err := client.Exec(ctx, plain.Name, "one", second)
		require.NoError(t, err)
		assert.JSONEq(t, `["line 2"]`, string(res.Stdout))

		res, err = client.Exec(ctx, plain.Name, "one", primitives.Args{"test": "line 4"})
		require.ErrorIs(t, err, primitives.ErrNotListed)
		assert.Equal(t, []any{primitives.Failed, -1, ""}, []any{res.Outcome, res.ExitCode, string(res.Stdout)})

		_, err = client.Exec(ctx, hazardous.Name, "one", second)
		require.ErrorIs(t, err, enforce.ErrDenied)
		assert.ErrorContains(t, err, "signs no value of test")
	}
}

func (contract) APathMayNameAFolder(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: selectingCommands + "profiles: {box: {image: $IMAGE, tmpfs: [/work]}}\n"})
	c := w.launch(client, "a", "box")
	_, err := client.WriteFile(ctx, c, "work", "pkg/a", nil)
	require.NoError(t, err)
	res, err := client.Exec(ctx, c, "under", primitives.Args{"in": "pkg"})
	require.NoError(t, err)
	assert.JSONEq(t, `["/work/pkg"]`, string(res.Stdout))
	_, err = client.Exec(ctx, c, "under", primitives.Args{"in": "other"})
	require.ErrorIs(t, err, primitives.ErrNoFile)
}
