package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/capdock/capdock/internal/strictyaml"
)

// maxSecretFile is above the largest secret that a catalog takes, and keeps a wrong file from being read whole.
const maxSecretFile = 1 << 20

// readSecrets reads the files of NAME=FILE pairs. Its errors show no FILE, which may be a value given by mistake.
func (a *app) readSecrets(ctx context.Context, given []string) (map[string]any, error) {
	secrets := map[string]any{}
	for _, pair := range given {
		name, path, _ := strings.Cut(pair, "=")
		if name == "" || path == "" {
			return nil, errors.New("--secret: write it as NAME=FILE, or NAME=- for stdin")
		}
		flag := "--secret " + strictyaml.Quote(name)
		if _, twice := secrets[name]; twice {
			return nil, errors.New(flag + " is given twice")
		}
		data, err := a.readFile(ctx, path, "a secret", maxSecretFile)
		if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("%s: its file cannot be read: %w; give a file that holds the value, or - for stdin", flag, unreadable.Err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		// Spaces stay, since a password may end with one.
		secrets[name] = strings.Trim(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	}
	return secrets, nil
}
