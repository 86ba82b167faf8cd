package capability_test

import (
	"crypto/ed25519"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

func mintForSource(t *testing.T, holder ed25519.PublicKey) capability.Token {
	t.Helper()
	grant := capability.Grant{Nodes: []string{"node-a"}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.List}}
	token, err := capability.Mint(forge.Key("issuer"), capability.Spec{TTL: time.Hour, Holder: holder, Grants: []capability.Grant{grant}})
	require.NoError(t, err)
	return token
}

func TestTokenFileReadsTheSameAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker.token")
	source := capability.FileSource(path)
	_, err := source(t.Context())
	require.ErrorIs(t, err, fs.ErrNotExist)

	for _, form := range []string{"T", "T\n", "T\r\n", "\ufeffT\r\n", "\n\n  T \n\n"} {
		want := mintForSource(t, nil).Encode()
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(form, "T", want, 1)), 0o600))
		got, err := source(t.Context())
		require.NoError(t, err, "%q", form)
		assert.Equal(t, want, got.Encode(), "%q", form)
	}
}

func TestBadTokenFileIsNamedAndNotShown(t *testing.T) {
	path, good := filepath.Join(t.TempDir(), "worker.token"), mintForSource(t, nil).Encode()
	for text, cause := range map[string]string{
		"":                 "it is empty",
		good[:len(good)-5]: "cut short",
		good + "\n" + good: "must hold one token",
		`"` + good + `"`:   "must hold one token",
		good + strings.Repeat(" ", 2*capability.MaxTokenLen):                "too much for a token",
		"\xff\xfe" + strings.Join(strings.Split(good, ""), "\x00") + "\x00": "as UTF-8 text",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := capability.FileSource(path)(t.Context())
		require.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), good[len(good)-40:len(good)-10])
	}
}

func TestEachPresentationOfASourceIsNewAndVerifies(t *testing.T) {
	holder := forge.Key("holder")
	bound := mintForSource(t, forge.Public(holder))
	verifier, err := capability.NewVerifier([]ed25519.PublicKey{forge.Public(forge.Key("issuer"))})
	require.NoError(t, err)

	source, seen := bound.Source().Present(holder, "node-a", capability.Spec{}), map[capability.ID]bool{}
	for range 3 {
		token, err := source(t.Context())
		require.NoError(t, err)
		chain, err := verifier.Verify(token)
		require.NoError(t, err)
		last := chain.Contents().Links[1]
		assert.Equal(t, "node-a", last.Node)
		seen[last.ID] = true
	}
	assert.Len(t, seen, 3)

	_, err = bound.Source().Present(forge.Key("thief"), "node-a", capability.Spec{})(t.Context())
	assert.ErrorContains(t, err, "is bound to key")
}
