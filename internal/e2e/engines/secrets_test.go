package engines_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func (contract) CallersSecrets(t *testing.T, w *world) {
	const text = `
commands:
  variable: {argv: [/probe, env, NEW], effect: read, output: raw, secrets: &new {NEW: {from: caller}}}
  line: {argv: [/probe, sha256], effect: read, stdin: "app:{NEW}", secrets: *new}
  leak: {argv: [/probe, env, NEW, --then, env, FIRST], effect: read, secrets: *new}
  inherited: {argv: [/probe, env, FIRST], effect: read, output: raw}
profiles:
  db: {image: $IMAGE, secrets: {FIRST: {from: caller}}}`
	const first, later = "first-hunter2-hunter2", "later-hunter2-hunter2"
	for _, shim := range []bool{false, true} {
		client, name := w.client(setup{catalog: text, shim: shim}), w.name(fmt.Sprint(shim))
		_, err := client.Create(t.Context(), name, "db", nil)
		require.ErrorContains(t, err, "is required")
		require.False(t, w.exists("/containers/"+name+"/json"))
		w.is(primitives.Done)(client.Create(t.Context(), name, "db", nil, primitives.Secret("FIRST", []byte(first))))
		w.is(primitives.Done)(client.Start(t.Context(), name))

		var raw strings.Builder
		secret := primitives.Secret("NEW", []byte(later))
		w.output(client, name, "inherited", primitives.Stdout(&raw))
		w.output(client, name, "variable", secret, primitives.Stdout(&raw))
		assert.Equal(t, first+later, raw.String())
		assert.Equal(t, fmt.Sprintf("%x\n", sha256.Sum256([]byte("app:"+later))), w.output(client, name, "line", secret))
		assert.Equal(t, "[redacted][redacted]", w.output(client, name, "leak", secret))
	}
}
