package config_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/testdb"
)

const minimal = "nodes: {a: unix://./engine.sock}\nkeys: [issuer.pub]\n"

// A folder holds a config and an issuer's public key.
type folder struct {
	*testing.T
	dir    string
	issuer ed25519.PrivateKey
}

func newFolder(t *testing.T) *folder {
	f := &folder{T: t, dir: filepath.Join(t.TempDir(), "odd ?#% name")}
	require.NoError(t, os.Mkdir(f.dir, 0o700))
	f.newIssuer()
	return f
}

func (f *folder) newIssuer() {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(f, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(f, err)
	f.issuer = private
	f.write("issuer.pub", pemText("PUBLIC KEY", der))
}

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (f *folder) write(name, text string) string {
	path := filepath.Join(f.dir, name)
	require.NoError(f, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f *folder) load(text string) (*config.Config, error) {
	return config.Load(f.write("capdock.yaml", text))
}

func (f *folder) mustLoad(text string) *config.Config {
	c, err := f.load(text)
	require.NoError(f, err)
	return c
}

func (f *folder) token() capability.Token {
	token, err := capability.Mint(f.issuer, capability.Spec{TTL: time.Hour, Grants: []capability.Grant{
		{Nodes: []string{"a"}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.List}},
	}})
	require.NoError(f, err)
	return token
}

func TestTheFrozenSampleMeansWhatItDid(t *testing.T) {
	c, err := config.Load("testdata/capdock.yaml")
	require.NoError(t, err)
	dir, err := filepath.Abs("testdata")
	require.NoError(t, err)

	assert.Equal(t, "unix://"+filepath.Join(dir, "engine.sock"), c.Nodes["local"].Host)
	assert.Equal(t, "ssh://deploy@build.example.com", c.Nodes["build"].Host)
	assert.NotNil(t, c.Nodes["remote"].TLS)
	assert.Len(t, c.Keys, 1)
	assert.Equal(t, c.Keys, c.Approvers)
	assert.Equal(t, config.Store{SQLite: filepath.Join(dir, "capdock.db")}, c.Store)
	assert.Equal(t, filepath.Join(dir, "audit.jsonl"), c.Audit)
	assert.Empty(t, c.Shims)
	assert.Equal(t, 2*time.Hour, c.MaxLifetime)
	assert.Equal(t, config.Serve{
		Listen: "127.0.0.1:9000", Origins: []string{"https://app.example.com"}, MaxRequestSize: 1 << 20, Rate: 10, Burst: 30, MaxOperations: 8,
	}, c.Serve)
	assert.Equal(t, "disk.usage sandbox workspace", entries(c, capability.Exec)[0].Name+" "+entries(c, capability.Create)[0].Name+" "+entries(c, capability.FileRead)[0].Name)
	t.Setenv("SAMPLE_DB_ROOT", "secret")
	secret, err := c.Secrets(t.Context(), "db/root")
	require.NoError(t, err)
	assert.Equal(t, "secret", string(secret))
	assert.NoFileExists(t, c.Store.SQLite)
}

func TestAllMistakesComeAtOnceWithTheirLines(t *testing.T) {
	lines := []struct{ text, want string }{
		{"nodes:", ""},
		{"  a b: unix://./engine.sock", "a name has"},
		{"  plain: tcp://docker.example.com:2375", "TLS"},
		{"  half: {host: 'tcp://docker.example.com:2376', tls: {cert: issuer.pub}}", "key: needs a path"},
		{"keys: [~/issuer.pub]", "not expanded"},
		{"approvers: [capdock.yaml]", "no Ed25519 key"},
		{"secrets: {dir: a, env_prefix: B}", "not both"},
		{"store: {sqlite: a.db, postgres_env: B}", "exactly one"},
		{"audit: missing/audit.jsonl", "not a folder"},
		{"shim: missing", "or none"},
		{"max_lifetime: 0s", "more than zero"},
		{"commands: {x: {effect: read}}", "argv"},
		{"serve:", ""},
		{"  listen: localhost", "a host and a port"},
		{"  origins: [https://a.example.com/]", "no path"},
		{"  rate: 0", "more than zero"},
		{"  brust: 1", `did you mean "burst"`},
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.text + "\n")
	}
	_, err := newFolder(t).load(text.String())
	require.Error(t, err)
	for i, line := range lines {
		if line.want != "" {
			assert.Regexp(t, fmt.Sprintf("capdock.yaml:%d: .*%s", i+1, line.want), err.Error())
		}
	}
}

func TestTheCatalogIsInlineOrAFileAndNotBoth(t *testing.T) {
	f := newFolder(t)
	f.write("catalog.yaml", "roots: {work: {path: /work}}\n")
	assert.Len(t, entries(f.mustLoad(minimal+"catalog: catalog.yaml\n"), capability.FileRead), 1)
	_, err := f.load(minimal + "catalog: catalog.yaml\nroots: {tmp: {path: /tmp}}\n")
	assert.ErrorContains(t, err, "capdock.yaml:3: catalog: names a file")
	_, err = f.load(minimal + "catalog: missing.yaml\n")
	assert.ErrorContains(t, err, "capdock.yaml:3: catalog: ")

	f.write("catalog.yaml", "\nroots: {work: {path: work}}\n")
	_, err = f.load(minimal + "catalog: catalog.yaml\napprovers: [issuer.pub]\n")
	assert.ErrorContains(t, err, "catalog.yaml:2: ")
	assert.ErrorContains(t, err, "capdock.yaml:4: approvers: approvals need a store")
}

func TestTLSFilesAreReadAsWindowsSavesThem(t *testing.T) {
	f := newFolder(t)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, f.issuer.Public(), f.issuer)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(f.issuer)
	require.NoError(t, err)
	f.write("cert.pem", "\ufeff"+strings.ReplaceAll(pemText("CERTIFICATE", cert), "\n", "\r\n"))
	f.write("key.pem", pemText("PRIVATE KEY", key))

	c := f.mustLoad("nodes: {a: {host: 'tcp://docker.example.com:2376', tls: {ca: cert.pem, cert: cert.pem, key: key.pem}}}\n" +
		"keys: [issuer.pub]\nserve: {tls: {cert: cert.pem, key: key.pem}}\n")
	assert.NotNil(t, c.Nodes["a"].TLS.RootCAs)
	assert.Equal(t, cert, c.Nodes["a"].TLS.Certificates[0].Certificate[0])
	assert.Equal(t, cert, c.Serve.TLS.Certificates[0].Certificate[0])
}

func TestAPasswordIsInNoMessage(t *testing.T) {
	f := newFolder(t)
	for _, dsn := range []string{
		"postgres://u:hunter2@/db?host=" + t.TempDir(), "postgres://u:hunter2@[/db", "password='hunter2 host=" + t.TempDir(),
	} {
		t.Setenv("DSN", dsn)
		_, err := f.mustLoad(minimal + "store: {postgres_env: DSN}\n").Open(t.Context())
		require.ErrorContains(t, err, "the variable DSN")
		assert.NotContains(t, err.Error(), "hunter2")

		for _, form := range []string{"{postgres_env: %q}", "{postgres_file: %q}", "{sqlite: %q}", "{postgres: %q}", "%q"} {
			_, err = f.load(minimal + "store: " + fmt.Sprintf(form, dsn))
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	t.Setenv("DSN", "")
	_, err := f.mustLoad(minimal + "store: {postgres_env: DSN}\n").Open(t.Context())
	assert.ErrorContains(t, err, "it is empty")
}

func TestADigestKeyThatIsCutShortIsNeitherUsedNorReplaced(t *testing.T) {
	f, key := newFolder(t), rand.Text()
	c := f.mustLoad(minimal + "audit: audit.jsonl\n")
	for _, short := range []string{"", key[1:]} {
		path := f.write(".audit.jsonl.key", short+"\n")
		_, err := c.Open(t.Context())
		require.ErrorContains(t, err, "a key has 26 characters or more")
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, short+"\n", string(kept))
	}
	f.write(".audit.jsonl.key", key+"\n")
	system, err := c.Open(t.Context())
	require.NoError(t, err)
	assert.NoError(t, system.Close())
}

func TestAReloadTakesNewKeysAndKeepsTheStore(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		f, text := newFolder(t), minimal+"store: {sqlite: capdock.db}\n"
		if db.Driver == "pgx" {
			f.write("dsn", db.DSN+"\r\n")
			text = minimal + "store: {postgres_file: dsn}\n"
		}
		system, err := f.mustLoad(text).Open(t.Context())
		require.NoError(t, err)
		defer func() { assert.NoError(t, system.Close()) }()
		if db.Driver == "sqlite" {
			assert.FileExists(t, filepath.Join(f.dir, "capdock.db-wal"))
		}
		old := f.token()
		f.newIssuer()
		current, revoked := f.token(), f.token()
		require.NoError(t, system.Enforcer.Revoke(t.Context(), revoked.ID()))

		reloaded, err := system.NewGuard(f.mustLoad(text))
		require.NoError(t, err)
		defer reloaded.Fleet.Close()
		assert.NoError(t, inner.Of(system.Enforcer).Admit(t.Context(), old, "a"))
		assert.NoError(t, inner.Of(reloaded.Enforcer).Admit(t.Context(), current, "a"))
		assert.ErrorIs(t, inner.Of(reloaded.Enforcer).Admit(t.Context(), old, "a"), enforce.ErrDenied)
		assert.ErrorContains(t, inner.Of(reloaded.Enforcer).Admit(t.Context(), revoked, "a"), "revoked")

		_, err = system.NewGuard(f.mustLoad(minimal + "store: {sqlite: other.db}\n"))
		assert.ErrorContains(t, err, "restart")
	})
}

func entries(c *config.Config, verb capability.Verb) []bound.Entry {
	return bound.Of(c.Catalog).Entries(verb)
}
