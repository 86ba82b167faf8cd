//go:build linux

package sandbox_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/shimbuild"
)

// bin is the folder of capdock and its shim, once install has been called.
var bin string

// TestMain works from capdock's own module, so that the programs are built with its go.mod.
func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "capdock-bin"); err == nil {
		err = os.Chdir("../../..")
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

var install = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-o", bin, "./cmd/capdock").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	_, err := shimbuild.Into(context.Background(), bin)
	return err
})

// A person has capdock installed, and begins in an empty folder.
type person struct {
	*testing.T
	dir string
	env []string
}

func newPerson(t *testing.T, host string) *person {
	realtest.SkipIfShort(t)
	require.NoError(t, install())
	home := t.TempDir()
	writeFiles(t, home, map[string]string{".gitconfig": "[user]\nname = Ann\nemail = ann@example.test\n[safe]\ndirectory = *\n"})
	return &person{T: t, dir: t.TempDir(), env: []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home, "DOCKER_HOST=" + host}}
}

func (p *person) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(p.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// sh returns the stdout of a script that must succeed.
func (p *person) sh(script string) string {
	p.Helper()
	return run(p.T, p.command(script))
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, content := range files {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
	}
}

// own gives the person a git repository of these files, at $PROJECT.
func (p *person) own(files map[string]string) (repository string) {
	repository = p.TempDir()
	writeFiles(p.T, repository, files)
	p.env = append(p.env, "PROJECT="+repository)
	p.sh(`cd "$PROJECT"; git init -q; git add -A; git commit -qm "Open the shop"`)
	return repository
}

// setUp runs init --sandbox with more flags, mints the token, and returns the container's name.
func (p *person) setUp(docker *realtest.Engine, flags string) (name string) {
	name = realengine.UniqueName("sandbox")
	p.sh("capdock init --name " + name + " " + flags + "; capdock mint --key issuer.key --spec agent.yaml --out agent.token")
	p.env = append(p.env, "CAPDOCK_TOKEN="+p.sh("cat agent.token"))
	p.Cleanup(func() {
		for _, path := range []string{"/containers/" + name + "?force=1&v=1", "/volumes/" + name + "-work", "/volumes/" + name + "-home"} {
			if err := docker.Call(context.WithoutCancel(p.Context()), http.MethodDelete, path, "", nil); !realengine.IsNotFound(err) {
				require.NoError(p, err)
			}
		}
	})
	return name
}

// approve says yes, at a terminal, to each call that the command shows. It returns a way to get what was shown.
func (p *person) approve(command string) (shown func() []string) {
	for _, line := range regexp.MustCompile(`(?m)^ +egress: .*`).FindAllString(p.sh("cat capdock.yaml"), -1) {
		require.Regexp(p, `^ +egress: \["127\.0\.0\.1:\d+", "localhost:\d+"\]$`, line, "a test installs only from its own registry")
	}
	cmd := p.command("exec " + command)
	terminal, err := pty.Start(cmd)
	require.NoError(p, err)
	p.Cleanup(func() { _, _ = cmd.Wait(), terminal.Close() }) // the test's context has killed it
	var mu sync.Mutex
	var calls []string
	go func() {
		screen, text := bufio.NewReader(terminal), ""
		for {
			more, err := screen.ReadString('?')
			if err != nil {
				return
			}
			if text += more; strings.HasSuffix(text, "Sign this call?") {
				mu.Lock()
				calls, text = append(calls, text), ""
				mu.Unlock()
				_, _ = io.WriteString(terminal, "y\n")
			}
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return calls
	}
}
