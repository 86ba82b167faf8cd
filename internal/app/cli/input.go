package cli

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/strictyaml"
)

const (
	tokenVariable = "CAPDOCK_TOKEN"
	stdinName     = "-"

	// maxTextFile is far more than a token, a key or an approval request takes.
	maxTextFile = 4 << 20
)

// interruptibly returns when ctx ends even if read does not, as one of a terminal or a pipe may not.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, err error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (a *app) takeStdin(use string) error {
	if a.stdinUse != "" {
		return fmt.Errorf("stdin cannot hold both %s and %s; give one of them as a file", a.stdinUse, use)
	}
	a.stdinUse = use
	return nil
}

// readFile reads a file, or stdin for "-". what says what it holds.
func (a *app) readFile(ctx context.Context, path, what string, limit int) ([]byte, error) {
	if path == stdinName {
		if err := a.takeStdin(what); err != nil {
			return nil, err
		}
	}
	data, err := interruptibly(ctx, func() (data []byte, err error) {
		file := a.stdin
		if path != stdinName {
			if file, err = os.Open(path); err != nil {
				return nil, err
			}
			defer file.Close()
		}
		return io.ReadAll(io.LimitReader(file, int64(limit)+1))
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", what, err)
	case len(data) > limit:
		return nil, fmt.Errorf("%s: more than %d MiB, which is too much for %s", sourceName(path), limit>>20, what)
	}
	return data, nil
}

// readText is readFile for text, without what editors add around it.
func (a *app) readText(ctx context.Context, path, what string) (string, error) {
	data, err := a.readFile(ctx, path, what, maxTextFile)
	if err == nil && (!utf8.Valid(data) || slices.Contains(data, 0)) {
		err = fmt.Errorf("%s: %s is not UTF-8 text; if it is UTF-16, save it as UTF-8", sourceName(path), what)
	}
	return config.Trim(data), err
}

func sourceName(path string) string {
	if path == stdinName {
		return "stdin"
	}
	return path
}

// A bearer is a token with what it says, which is not verified.
type bearer struct {
	capability.Contents
	token capability.Token
}

// token reads the token from --token-file, or else the environment, or else a stdin that is free.
func (a *app) token(ctx context.Context) (b bearer, err error) {
	text, source := config.Trim([]byte(os.Getenv(tokenVariable))), tokenVariable
	if a.tokenFile != "" || text == "" && a.stdinUse == "" && !term.IsTerminal(int(a.stdin.Fd())) {
		path := cmp.Or(a.tokenFile, stdinName)
		if text, err = a.readText(ctx, path, "the token"); err != nil {
			return b, err
		}
		source = sourceName(path)
	}
	switch {
	case text == "" && a.tokenFile == "":
		return b, errors.New("no token; set " + tokenVariable + ", or give --token-file FILE. `capdock mint` makes one")
	case strings.ContainsFunc(text, unicode.IsSpace):
		return b, fmt.Errorf("%s: the token has a space or a line break inside; it must be alone, on one line", source)
	case text != "" && !strings.HasPrefix(text, "eyJ") && !strings.Contains(text, "~"):
		return b, fmt.Errorf("%s: this is no token; it must be what `capdock mint` printed, and a path goes to --token-file", source)
	case strings.ContainsAny(text, `"'=`):
		return b, fmt.Errorf("%s: the token has quotes or an = sign; it must be alone, as `capdock mint` printed it", source)
	}
	if b.token, err = capability.Parse(text); err == nil {
		b.Contents, err = b.token.Contents()
	}
	if err != nil {
		return b, fmt.Errorf("%s: %w", source, err)
	}
	return b, nil
}

// readKeys reads the key file that a flag names.
func readKeys[T any](ctx context.Context, a *app, flag, path string, parse func([]byte) (T, error)) (keys T, err error) {
	if path == "" {
		return keys, fmt.Errorf("--%s is missing; give it a key's file, as `capdock keygen` writes", flag)
	}
	text, err := a.readText(ctx, path, "the key")
	if err != nil {
		return keys, fmt.Errorf("--%s: %w", flag, err)
	}
	if keys, err = parse([]byte(text)); err != nil {
		return keys, fmt.Errorf("--%s: %s: %w", flag, sourceName(path), err)
	}
	return keys, nil
}

func (a *app) privateKey(ctx context.Context, path string) (ed25519.PrivateKey, error) {
	return readKeys(ctx, a, "key", path, capability.ParsePrivateKey)
}

// pairs reads NAME=VALUE arguments. A name may be repeated.
func pairs(what string, args []string) (values map[string][]string, err error) {
	for i, arg := range args {
		name, value, found := strings.Cut(arg, "=")
		if !found || name == "" {
			// The word is not repeated: it may be a password, typed in the wrong place.
			return nil, fmt.Errorf("%s number %d: write it as NAME=VALUE", what, i+1)
		}
		if values == nil {
			values = map[string][]string{}
		}
		values[name] = append(values[name], value)
	}
	return values, nil
}

func labelPairs(args []string) (labels map[string]string, err error) {
	all, err := pairs("--label", args)
	if all != nil {
		labels = map[string]string{}
	}
	for name, values := range all {
		if len(slices.Compact(values)) > 1 {
			return nil, fmt.Errorf("--label %s has two values, and no container can carry both", strictyaml.Quote(name))
		}
		labels[name] = values[0]
	}
	return labels, err
}

// onlyNode returns the config's node, if it has only one.
func onlyNode(c *config.Config) (string, error) {
	nodes := slices.Sorted(maps.Keys(c.Nodes))
	if len(nodes) > 1 {
		return "", errors.New("--node is missing, and the config has several: " + strings.Join(nodes, ", "))
	}
	return nodes[0], nil
}

// defaultNode is onlyNode for a command that otherwise needs no config.
func (a *app) defaultNode() (string, error) {
	c, err := a.loadConfig()
	if err != nil {
		return "", fmt.Errorf("--node is missing, and the config cannot supply it: %w", err)
	}
	return onlyNode(c)
}
