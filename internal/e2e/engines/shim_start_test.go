package engines_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func (contract) AShimThatCannotStartGivesItsOwnReason(t *testing.T, w *world) {
	client := w.client(setup{shim: true})
	// The probe stands in for the shim. With no arguments it complains on stderr, and exits.
	fails := func(ending, env string) string {
		mount := fmt.Sprintf(`"HostConfig": {"Binds": ["capdock-shim-%s:/.capdock"]}`, w.name(ending))
		name := w.run(ending, fmt.Sprintf(`{"Env": [%q], "Cmd": ["/probe", "symlink", "/probe", "/.capdock/shim", "--then", "sleep"], %s}`, env, mount)).Name
		require.Eventually(t, func() bool { return w.exists("/containers/" + name + "/archive?path=/.capdock/shim") }, patience, poll)
		res, err := client.Exec(t.Context(), name, "noop", nil)
		require.Error(t, err)
		assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
		return err.Error()
	}
	said := fails("brief", "A=b")
	assert.Contains(t, said, `"probe: no subcommand \"\""`)
	assert.NotContains(t, said, "pids limit")

	said = fails("wordy", "GODEBUG=inittrace=1") // a line for each package
	assert.Contains(t, said, `allocs\ninit `)
	assert.NotContains(t, said, "\n")
	assert.NotContains(t, said, "no subcommand", "only its start is kept")
	_, quoted, found := strings.Cut(said, `"init `)
	assert.True(t, found)
	assert.Less(t, len(`"init `+quoted), 500)
}
