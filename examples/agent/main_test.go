package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func TestTheAgentFixesTheBugWithNoShell(t *testing.T) {
	realtest.Local(t)
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))

	rest := out.String()
	for _, step := range []string{
		"deps.install: done, exit code 0\n    fetched deps/tax.calc\n",
		"FAIL total is 900, not 1500\n",
		"src/cart.calc:4: total = goods + vat - postage\n",
		"patch: done\n",
		"ok   total is 1500\n",
		"diff: done, exit code 0\n    src/cart.calc\n    -total = goods + vat - postage\n    +total = goods + vat + postage\n\n",
		"run a shell\n    denied (command)",
		"rewrite the tests\n    denied (caveat)",
		"leave the workspace\n    denied (request)",
		"net.check: failed, exit code 1\n    lo\n    probe: no http_proxy is set\n",
		"requests that reached the registry\n    1\n",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, step)
		if !assert.True(t, found, "no %q, in its turn, in:\n%s", step, &out) {
			return
		}
	}
}
