package primitives_test

import (
	"bytes"
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const dumpSize = 5 << 20

func dumpKit(t *testing.T, caveats ...string) (*primitivestest.Kit, *primitives.Client) {
	t.Helper()
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes: primitivestest.Nodes{node: {{Name: "db"}}},
		CatalogYAML: `
commands:
  whole: {argv: [dump], effect: read, max_output: 8m}
  cut: {argv: [dump], effect: read, max_output: 3m}
  raw: {argv: [dump], effect: read, output: raw}
`})
	kit.Node(node).Handle([]string{"dump"}, func(_ context.Context, p primitivestest.Process) int {
		_, err := io.Copy(p.Stdout, program.Pattern(dumpSize))
		assert.NoError(t, err)
		return 0
	})
	return kit, kit.Client(kit.Mint(capability.Spec{TTL: time.Hour, Caveats: caveats, Grants: []capability.Grant{{
		Nodes: []string{node}, Containers: []string{"db"}, Commands: []string{"*"},
		Verbs: []capability.Verb{capability.Exec, capability.Remove},
	}}}), node)
}

func TestARecordKeepsLessThanALargeCapAndSaysSo(t *testing.T) {
	const half = 512 << 10
	_, client := dumpKit(t)
	dump, err := io.ReadAll(program.Pattern(dumpSize))
	require.NoError(t, err)
	for command, kept := range map[string]int{"whole": dumpSize, "cut": 3 << 20} {
		first, err := client.Exec(t.Context(), "db", command, nil, primitives.OperationID(command))
		require.NoError(t, err)
		assert.Equal(t, kept, len(first.Stdout))

		again, err := client.Exec(t.Context(), "db", command, nil, primitives.OperationID(command))
		require.NoError(t, err)
		assert.True(t, again.Replayed)
		require.Equal(t, primitives.Gap{At: half, Dropped: dumpSize - 2*half}, again.StdoutGap)
		assert.True(t, bytes.Equal(dump[:half], again.Stdout[:half]), "the head")
		assert.True(t, bytes.Equal(dump[dumpSize-half:], again.Stdout[half:]), "the tail")
	}
}

func TestRawOutputTakesNoOperationID(t *testing.T) {
	kit, client := dumpKit(t)
	var backup bytes.Buffer
	kit.Denied(t, enforce.CodeRequest, func() error {
		_, err := client.Exec(t.Context(), "db", "raw", nil, primitives.Stdout(&backup), primitives.OperationID("backup"))
		return err
	})
	_, err := client.Exec(t.Context(), "db", "raw", nil, primitives.Stdout(&backup))
	require.NoError(t, err)
	assert.Equal(t, dumpSize, backup.Len())
}

func TestACaveatCanSpareAContainersVolumes(t *testing.T) {
	kit, client := dumpKit(t, "!volumes")
	remove := func(opts ...primitives.Option) func() error {
		return func() error {
			_, err := client.Remove(t.Context(), "db", opts...)
			return err
		}
	}
	kit.Denied(t, enforce.CodeCaveat, remove(primitives.Force(), primitives.Volumes()))
	kit.Allowed(t, remove(primitives.Force()))
}

func TestAReplayedErrorMatchesWhatTheFirstDid(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client := r.client(capability.Spec{Uses: 1})
	var res primitives.FileResult
	for range 4 {
		var err error
		res, err = client.EditFile(t.Context(), "db", "work", "missing", "a", "b", primitives.OperationID("x"))
		require.ErrorIs(t, err, primitives.ErrNoFile)
		require.NotErrorIs(t, err, primitives.ErrNoMatch)
	}
	assert.True(t, res.Replayed)
}
