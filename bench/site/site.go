// Package site installs capdock in a temporary folder, as a user would, for the suites that run it as
// a program. It needs the local engine and the docker command.
package site

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/shimbuild"
)

// Node is what the config calls the local engine.
const Node = "local"

// A Site is a folder with both programs, and all that `capdock init` writes: keys, and a config with
// SQLite, an audit file that is flushed for each record, and the shim.
type Site struct {
	Docker *realengine.Engine

	dir, starter string
	undo         []func() error
}

// With calls use with a new site, and clears it away. It does nothing if the report wants none of the
// rows, and says why if the machine cannot have a site.
func With(report *interleave.Report, rows []string, use func(context.Context, *Site) error) (err error) {
	first := slices.IndexFunc(rows, report.Wants)
	if first < 0 {
		return nil
	}
	ctx, s := context.Background(), new(Site)
	if s.Docker, err = realengine.Find(ctx); err == nil {
		_, err = exec.LookPath("docker")
	}
	if err != nil {
		report.Skip(rows[first]+", and the rest of its suite", err)
		return nil
	}
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			err = errors.Join(err, undo())
		}
	}()
	if err := s.install(ctx); err != nil {
		return err
	}
	return use(ctx, s)
}

// Source returns the folder of capdock's own module.
func Source() (string, error) {
	return output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/capdock/capdock"))
}

func (s *Site) install(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "capdock-bench"); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return os.RemoveAll(s.dir) })
	// It is built as docs/cli.md says, and in its own module, whose dependencies this one does not list.
	source, err := Source()
	if err != nil {
		return err
	}
	if _, err := s.Run("env", "CGO_ENABLED=0", "go", "build", "-C", source, "-ldflags=-s", "-o", s.dir, "./cmd/capdock"); err != nil {
		return err
	}
	if _, err := shimbuild.Into(ctx, s.dir); err != nil {
		return err
	}
	if _, err := s.Run("./capdock", "init", "--node", Node); err != nil {
		return err
	}
	written, err := os.ReadFile(filepath.Join(s.dir, "capdock.yaml"))
	s.starter = string(written)
	return err
}

// Configure writes the config that init wrote, and then more, which goes on from its commands. It
// returns the path.
func (s *Site) Configure(more string) (string, error) { return s.save("config", s.starter+more) }

func (s *Site) save(kind, content string) (string, error) {
	path := filepath.Join(s.dir, realengine.UniqueName(kind))
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// A Token is a token, and a file that holds it.
type Token struct {
	capability.Token
	File string
}

// Mint signs a token for an hour, with one grant on [Node].
func (s *Site) Mint(grant capability.Grant, caveats ...string) (token Token, err error) {
	pem, err := os.ReadFile(filepath.Join(s.dir, "issuer.key"))
	if err != nil {
		return token, err
	}
	key, err := capability.ParsePrivateKey(pem)
	if err != nil {
		return token, err
	}
	grant.Nodes = []string{Node}
	if token.Token, err = capability.Mint(key, capability.Spec{TTL: time.Hour, Grants: []capability.Grant{grant}, Caveats: caveats}); err != nil {
		return token, err
	}
	token.File, err = s.save("token", token.Encode())
	return token, err
}

// Add makes a container with the engine's Create or Run, for as long as the site lasts.
func (s *Site) Add(ctx context.Context, add func(ctx context.Context, name, config string) (realengine.Container, error), prefix, config string) (name string, err error) {
	made, err := add(ctx, realengine.UniqueName(prefix), config)
	if err == nil {
		s.undo = append(s.undo, func() error { return s.Docker.Remove(ctx, made.ID) })
	}
	return made.Name, err
}

// Path returns the whole path of a name in the site's folder.
func (s *Site) Path(name string) string { return filepath.Join(s.dir, name) }

// Start starts a program that ends with its input, for as long as the site lasts. Each call of ask sends it an empty
// line, and returns the next line that it prints.
func (s *Site) Start(argv ...string) (ask func() (string, error), err error) {
	cmd := s.Command(argv...)
	cmd.Stderr = os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.undo = append(s.undo, func() error { return errors.Join(in.Close(), cmd.Wait()) })
	lines := bufio.NewReader(out)
	return func() (string, error) {
		if _, err := fmt.Fprintln(in); err != nil {
			return "", err
		}
		return lines.ReadString('\n')
	}, nil
}

// Run runs a program in the site's folder, and returns what it printed.
func (s *Site) Run(argv ...string) (string, error) { return output(s.Command(argv...)) }

// Command returns a program to run in the site's folder.
func (s *Site) Command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "DOCKER_HOST="+s.Docker.Host(), "CAPDOCK_CONFIG=")
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	printed, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.1000s", cmd, err, printed)
	}
	return strings.TrimSpace(string(printed)), nil
}

// Expect returns an operation that fails unless its answer holds want.
func Expect(want string, ask func() (string, error)) func() error {
	return func() error {
		answer, err := ask()
		if err == nil && !strings.Contains(answer, want) {
			err = fmt.Errorf("no %q in the answer: %.1000s", want, answer)
		}
		return err
	}
}
