package primitives

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// maxSecretFile is above the largest secret that a catalog takes, and keeps a wrong file from being read whole.
const maxSecretFile = 1 << 20

// EnvSecrets returns a [Config.Secrets] that reads environment variables whose names begin with prefix.
//
// A reference that is spelled like a variable, as DB_ROOT is, follows the prefix as it is. In any
// other, lower case becomes upper case and / becomes _, so db/root is DB_ROOT too. Each other
// character becomes two underscores and its hex code, so that the sites a.b and a-b never share a secret.
func EnvSecrets(prefix string) func(ctx context.Context, ref string) ([]byte, error) {
	return func(_ context.Context, ref string) ([]byte, error) {
		if !fs.ValidPath(ref) {
			return nil, errBadReference(ref)
		}
		name := prefix + variableName(ref)
		value, ok := os.LookupEnv(name)
		if !ok {
			return nil, fmt.Errorf("the environment variable %s is not set", name)
		}
		return []byte(value), nil
	}
}

func variableName(ref string) string {
	if strings.Trim(ref, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" {
		return ref
	}
	var name strings.Builder
	for _, c := range []byte(ref) {
		switch {
		case 'a' <= c && c <= 'z':
			name.WriteByte(c - 'a' + 'A')
		case '0' <= c && c <= '9':
			name.WriteByte(c)
		case c == '/':
			name.WriteByte('_')
		default:
			fmt.Fprintf(&name, "__%02X", c)
		}
	}
	return name.String()
}

// DirSecrets returns a [Config.Secrets] that reads the file dir/ref on each call, as Docker and
// Kubernetes mount secrets. It drops a byte order mark and the line endings at the end. No
// reference or link leads out of dir.
func DirSecrets(dir string) func(ctx context.Context, ref string) ([]byte, error) {
	return func(_ context.Context, ref string) ([]byte, error) {
		if !fs.ValidPath(ref) {
			return nil, errBadReference(ref)
		}
		file, err := os.OpenInRoot(dir, ref)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		value, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
		if len(value) > maxSecretFile {
			return nil, fmt.Errorf("the file is larger than %d bytes", maxSecretFile)
		}
		return bytes.TrimRight(bytes.TrimPrefix(value, []byte("\ufeff")), "\r\n"), err
	}
}

func errBadReference(ref string) error {
	return fmt.Errorf("the reference %.200q is not a clean relative path, such as db/root", ref)
}
