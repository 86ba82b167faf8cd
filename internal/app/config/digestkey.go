package config

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// keyLength is that of [rand.Text], which makes the keys.
const keyLength = 26

// digestKeyPath is hidden, so that a pattern which rotates or ships the log does not take the key along.
func digestKeyPath(audit string) string {
	return filepath.Join(filepath.Dir(audit), "."+filepath.Base(audit)+".key")
}

// ReadDigestKey returns the key of the file digests in an audit file.
func ReadDigestKey(audit string) ([]byte, error) {
	path := digestKeyPath(audit)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the key of the audit file's digests: %w", err)
	}
	key := Trim(data)
	if len(key) < keyLength {
		return nil, fmt.Errorf("%s: a key has %d characters or more; restore it, or remove it to have a new one made", path, keyLength)
	}
	return []byte(key), nil
}

// digestKey is [ReadDigestKey], and makes the key if there is none. It returns nil if this user may do
// neither. That must not stop a config that could always write its audit file, and its digests then
// have a key that is not kept.
func digestKey(audit string) ([]byte, error) {
	key, err := ReadDigestKey(audit)
	if errors.Is(err, fs.ErrNotExist) {
		_ = makeDigestKey(digestKeyPath(audit)) // another process may have been first
		key, err = ReadDigestKey(audit)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return key, err
}

// makeDigestKey links a finished file into place, so that no process reads half a key, or replaces one in use.
func makeDigestKey(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(rand.Text() + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}
