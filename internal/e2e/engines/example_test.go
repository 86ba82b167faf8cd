package engines_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (contract) TheAgentExampleFixesItsBug(t *testing.T, w *world) {
	example := exec.CommandContext(t.Context(), "go", "run", "../../../examples/agent")
	example.Env = append(os.Environ(), "DOCKER_HOST="+w.daemon.Host())
	out, err := example.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, step := range []string{
		"fetched deps/tax.calc\n", "FAIL total is 900, not 1500\n", "patch: done\n", "ok   total is 1500\n",
		"run a shell\n    denied (command)", "net.check: failed, exit code 1\n", "requests that reached the registry\n    1\n",
	} {
		assert.Contains(t, string(out), step)
	}
}
