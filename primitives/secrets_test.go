package primitives_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// assertNoMarker looks for both ends of the marker, which no quoting changes.
func assertNoMarker(t *testing.T, values ...any) {
	t.Helper()
	text := spelled(values...)
	assert.NotContains(t, text, marker[:5])
	assert.NotContains(t, text, marker[len(marker)-6:])
}

func TestSecretAppearsNowhere(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Private(t).Engine) // whose events no other test crowds out
	ctx, token, c := t.Context(), d.mint(d.grant()), d.run("")
	client := d.clientOf(token)
	for name, want := range map[string]primitives.Outcome{"leak": "failed", "leak-at-cap": "done", "leak-stdin": "done"} {
		var live bytes.Buffer
		for range 2 { // the second is a replay
			res, err := client.Exec(ctx, c.Name, name, nil, primitives.OperationID(name), primitives.Stdout(&live), primitives.Stderr(&live))
			require.Equal(t, want, res.Outcome, err)
			assertNoMarker(t, res, err, live.String(), string(res.Stdout), string(res.Stderr))
		}
		assert.Contains(t, strings.ToLower(live.String()), "redacted", "the command did print it")
		stored, err := d.enforcer.Operation(ctx, token, node, name)
		require.NoError(t, err)
		require.NotEmpty(t, stored.Result)
		assertNoMarker(t, stored, string(stored.Result))
	}
	events := d.engine.Events(t, c.ID)
	assert.Contains(t, spelled(events), "exec_start: /probe leak PASSWORD")
	assertNoMarker(t, events, d.audited())
}

func TestSecretThatDockerEchoesIsRedactedFromTheError(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	// The padding moves the secret across the point at which a long message is cut.
	for _, padding := range []int{0, 485} {
		m.engine.Fail("exec-create", http.StatusBadRequest, strings.Repeat(".", padding)+"bad: "+marker)
		res, err := m.client().Exec(t.Context(), m.c, "leak", nil)
		require.ErrorContains(t, err, "bad: ")
		assert.Equal(t, primitives.Failed, res.Outcome)
		assertNoMarker(t, err, errors.Unwrap(err), m.audited())
	}
	m.engine.Fail("exec-inspect", http.StatusBadGateway, marker)
	res, err := m.client().Exec(t.Context(), m.c, "leak", nil)
	assert.Equal(t, primitives.Unknown, res.Outcome)
	assertNoMarker(t, err, errors.Unwrap(err), m.audited())
}

func TestSecretThatCannotBeHadStartsNothing(t *testing.T) {
	t.Parallel()
	for _, resolver := range []func(context.Context, string) ([]byte, error){
		nil,
		func(context.Context, string) ([]byte, error) { return nil, errors.New("sealed") },
		func(context.Context, string) ([]byte, error) { return []byte(marker + "\x00"), nil },
	} {
		m := inMemory(t, func(c *primitives.Config) { c.Secrets = resolver })
		res, err := m.client().Exec(t.Context(), m.c, "leak", nil)
		require.Error(t, err)
		assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
		assert.Empty(t, m.engine.Changes())
		assertNoMarker(t, err)
	}
}

func TestEnvSecretsGivesEachReferenceItsOwnVariable(t *testing.T) {
	resolve := primitives.EnvSecrets("TEST_")
	for ref, variable := range map[string]string{
		"db/root": "DB_ROOT", "API_KEY": "API_KEY", "sites/a.b1": "SITES_A__2EB1", "sites/a-b1": "SITES_A__2DB1", "db_root": "DB__5FROOT",
	} {
		_, err := resolve(t.Context(), ref)
		require.ErrorContains(t, err, "TEST_"+variable+" is not set")
		t.Setenv("TEST_"+variable, ref)
		value, err := resolve(t.Context(), ref)
		require.NoError(t, err)
		assert.Equal(t, ref, string(value))
	}
	_, err := resolve(t.Context(), "db//root")
	require.ErrorContains(t, err, "not a clean relative path")
}

func TestDirSecretsReadsFilesAsPeopleSaveThemAndStaysInside(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	dir := filepath.Join(outside, "secrets")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "db"), 0o700))
	resolve := primitives.DirSecrets(dir)
	require.NoError(t, os.Symlink("db/root", filepath.Join(dir, "alias")))
	for _, saved := range []string{" pw ", " pw \n", "\ufeff pw \r\n\r\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "db/root"), []byte(saved), 0o600))
		for _, ref := range []string{"db/root", "alias"} {
			value, err := resolve(t.Context(), ref)
			require.NoError(t, err)
			assert.Equal(t, " pw ", string(value))
		}
	}

	require.NoError(t, os.WriteFile(filepath.Join(outside, "other"), []byte(marker), 0o600))
	require.NoError(t, os.Symlink("../other", filepath.Join(dir, "link")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "huge"), make([]byte, 2<<20), 0o600))
	for _, ref := range []string{"../other", filepath.Join(outside, "other"), "link", "huge", "db", "missing", ""} {
		value, err := resolve(t.Context(), ref)
		require.Error(t, err, ref)
		assert.Empty(t, value, ref)
	}
}
