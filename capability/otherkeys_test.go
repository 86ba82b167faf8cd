package capability_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestAKeyOfATypeThatGoLacksIsPassedOver(t *testing.T) {
	key := strings.Repeat("k", 57)
	ed448 := "\x30\x43\x30\x05\x06\x03\x2b\x65\x71\x03\x3a\x00" + key
	other := pemBlock("PUBLIC KEY", []byte(ed448))
	otherPrivate := pemBlock("PRIVATE KEY", []byte("\x30\x47\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x71\x04\x3b\x04\x39"+key))

	assert.Equal(t, []ed25519.PublicKey{forge.Public(issuer)}, must(capability.ParsePublicKeys([]byte(other+publicPEM))))
	assert.Equal(t, issuer, must(capability.ParsePrivateKey([]byte(otherPrivate+privatePEM))))
	assert.ErrorContains(t, second(capability.ParsePublicKeys([]byte(other))), "found no Ed25519 key")
	for _, damaged := range []string{ed448[:60], ed448 + "x", strings.Replace(ed448, "\x65\x71", "\x65\x70", 1)} {
		file := publicPEM + pemBlock("PUBLIC KEY", []byte(damaged))
		assert.ErrorContains(t, second(capability.ParsePublicKeys([]byte(file))), "key 2 is damaged")
	}
}

func TestAJWKForAnotherUseIsNotTrusted(t *testing.T) {
	beside := forge.Public(holder)
	for mark, may := range map[string]struct{ verify, sign bool }{
		`"use":"sig"`:                      {true, true},
		`"key_ops":["sign","verify"]`:      {true, true},
		`"key_ops":["verify"]`:             {true, false},
		`"key_ops":["sign"]`:               {false, true},
		`"use":"enc"`:                      {},
		`"use":"enc","key_ops":["verify"]`: {},
		`"use":"sig","key_ops":["derive"]`: {},
		`"key_ops":[]`:                     {},
	} {
		public, private := "{"+mark+","+publicJWK[1:], "{"+mark+","+privateJWK[1:]
		want := []ed25519.PublicKey{beside}
		if _, err := capability.ParsePublicKeys([]byte(public)); may.verify {
			require.NoError(t, err, mark)
			want = append(want, forge.Public(issuer))
		} else {
			require.ErrorContains(t, err, "key 1 is not for signatures", mark)
		}
		assert.Equal(t, want, must(capability.ParsePublicKeys([]byte(`{"keys":[`+forge.JWK(beside)+","+public+"]}"))), mark)
		assert.Equal(t, may.sign, second(capability.ParsePrivateKey([]byte(private))) == nil, mark)
	}
	assert.ErrorContains(t, second(capability.ParsePublicKeys([]byte(`{"key_ops":"verify",`+publicJWK[1:]))), "no valid Ed25519 JWK")
}

func TestTheErrorForAnSSHKeyGivesACommandThatConvertsIt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a POSIX shell")
	}
	blob := append([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"), forge.Public(issuer)...)
	line := "ssh-ed25519 " + base64.StdEncoding.EncodeToString(blob)
	for _, file := range []string{line + " ann@laptop\n", "\ufeff" + line + "\r\n", "restrict " + line} {
		_, err := capability.ParsePublicKeys([]byte(file))
		require.ErrorContains(t, err, "OpenSSH public key")
		_, command, _ := strings.Cut(err.Error(), "with: ")

		convert := exec.CommandContext(t.Context(), "sh", "-c", command)
		convert.Dir = t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(convert.Dir, "KEY.pub"), []byte(file), 0o600))
		assert.Equal(t, publicPEM, string(must(convert.Output())))
	}
}
