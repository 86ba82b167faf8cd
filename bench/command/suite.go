// Package command compares the capdock command with the docker command, each as a new process.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/internal/realengine"
	"github.com/capdock/capdock/internal/shim/shimbuild"
)

const (
	module     = "github.com/capdock/capdock"
	supervised = "capdock exec as a process, with the shim"
	plain      = "capdock exec as a process, without the shim"
	greeting   = "hello from capdock"
)

// Suite runs one small command through `capdock exec` and `docker exec`. capdock has the config that
// init writes, so each call opens SQLite and flushes two audit records.
func Suite(report *interleave.Report) (err error) {
	if !report.Wants(supervised) && !report.Wants(plain) {
		return nil
	}
	ctx := context.Background()
	docker, err := realengine.Find(ctx)
	if err == nil {
		_, err = exec.LookPath("docker")
	}
	if err != nil {
		_, err = fmt.Fprintf(report.Out, "\nskipping capdock exec as a process: %v\n", err)
		return err
	}
	dir, err := os.MkdirTemp("", "capdock-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	container, err := docker.Run(ctx, realengine.UniqueName("bench-command"), "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, docker.Remove(ctx, container.ID)) }()

	s := &shell{dir: dir, env: append(os.Environ(), "DOCKER_HOST="+docker.Host(), "CAPDOCK_CONFIG=")}
	if err := s.install(ctx, container.Name); err != nil {
		return err
	}
	theirs := s.contender("docker exec", "docker", "exec", container.Name, "/probe", "echo", greeting)
	theirs.Target = 1
	for _, c := range [][2]string{{supervised, "capdock.yaml"}, {plain, "plain.yaml"}} {
		ours := s.contender("capdock exec", "./capdock", "exec", container.Name, "hello", "--config", c[1])
		if err := report.Compare(interleave.Comparison{Name: c[0], Contenders: []interleave.Contender{ours, theirs}}); err != nil {
			return err
		}
	}
	return nil
}

type shell struct {
	dir string
	env []string
}

func (s *shell) run(argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.dir, s.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", argv[0], argv[1], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (s *shell) contender(name string, argv ...string) interleave.Contender {
	return interleave.Repeat(name, func() error {
		output, err := s.run(argv...)
		if err == nil && output != greeting {
			err = fmt.Errorf("%s printed %q", name, output)
		}
		return err
	})
}

// install builds both programs, writes a config with the shim and one without, and takes a token.
func (s *shell) install(ctx context.Context, container string) error {
	// It is built in its own module, whose dependencies this one does not list.
	source, err := new(shell).run("go", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return err
	}
	if _, err := s.run("go", "build", "-C", source, "-o", s.dir, "./cmd/capdock"); err != nil {
		return err
	}
	if _, err := shimbuild.Into(ctx, s.dir); err != nil {
		return err
	}
	if _, err := s.run("./capdock", "init"); err != nil {
		return err
	}
	written, err := os.ReadFile(filepath.Join(s.dir, "capdock.yaml"))
	if err != nil {
		return err
	}
	config := strings.Replace(string(written), "[echo,", "[/probe, echo,", 1) // the test image has no other program
	for name, shim := range map[string]string{"capdock.yaml": "capdock-shim", "plain.yaml": "none"} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(config+"shim: "+shim+"\n"), 0o600); err != nil {
			return err
		}
	}
	token, err := s.run("./capdock", "mint", "--key", "issuer.key", "--container", container, "--verb", "exec", "--command", "hello", "--ttl", "1h")
	s.env = append(s.env, "CAPDOCK_TOKEN="+token)
	return err
}
