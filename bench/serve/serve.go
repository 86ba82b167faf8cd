// Package serve measures a running `capdock serve`, as `capdock init` sets it up: with SQLite, an
// audit file that is flushed for each record, and the shim. It needs the local engine and its CLI.
package serve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/realengine"
	"github.com/capdock/capdock/internal/shim/shimbuild"
)

const (
	commandRow = "serve: a command"

	// slice holds a few runs of docker exec, which take tens of milliseconds each.
	slice = 150 * time.Millisecond

	// declared goes on from the commands that end the file which init writes.
	declared = "  nothing: {argv: [/probe, \"true\"], effect: read}\n"
)

// Suite runs the comparisons, or says why it cannot.
func Suite(report *interleave.Report) (err error) {
	if !report.Wants(commandRow) && !report.Wants(loadRow) {
		return nil
	}
	r := &rig{ctx: context.Background()}
	var missing error
	if r.docker, missing = realengine.Find(r.ctx); missing == nil {
		_, missing = exec.LookPath("docker")
	}
	if missing != nil {
		_, err := fmt.Fprintf(report.Out, "\nserve: skipped: %v\n", missing)
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(); err != nil {
		return err
	}
	call, err := r.client()
	if err != nil {
		return err
	}
	plain := interleave.Repeat("docker exec", func() error { return r.command("docker", "exec", r.box.Name, "/probe", "true").Run() })
	plain.Target = 5
	served := interleave.Contender{Name: "capdock serve, over HTTP", Prepare: func(int) (_ interleave.Op, err error) {
		call, err = r.client() // one token alone would meet the default rate
		return func(int) error { return call() }, err
	}}
	if err := call(); err != nil { // the first call starts the shim
		return err
	}
	err = report.Compare(interleave.Comparison{Name: commandRow, Slice: slice, Contenders: []interleave.Contender{served, plain}})
	if err != nil || !report.Wants(loadRow) {
		return err
	}
	return r.load(report)
}

// A rig is a server in a process of its own, and a container.
type rig struct {
	ctx      context.Context
	docker   *realengine.Engine
	box      realengine.Container
	dir, url string
	server   *exec.Cmd
	http     http.Client
}

func (r *rig) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, program, args...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "DOCKER_HOST="+r.docker.Host(), "CAPDOCK_CONFIG=capdock.yaml")
	return cmd
}

func (r *rig) open() (err error) {
	if r.dir, err = os.MkdirTemp("", "capdock-bench"); err != nil {
		return err
	}
	if _, err := shimbuild.Into(r.ctx, r.dir); err != nil {
		return err
	}
	// The command is built in its own module, which has the dependencies that this one lacks.
	root, err := exec.CommandContext(r.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/capdock/capdock").Output()
	if err != nil {
		return fmt.Errorf("finding the module: %w", err)
	}
	capdock := filepath.Join(r.dir, "capdock")
	for _, cmd := range []*exec.Cmd{r.command("go", "build", "-C", strings.TrimSpace(string(root)), "-o", capdock, "./cmd/capdock"), r.command(capdock, "init")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", cmd, err, out)
		}
	}
	file, err := os.OpenFile(filepath.Join(r.dir, "capdock.yaml"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, declared)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if r.box, err = r.docker.Run(r.ctx, realengine.UniqueName("servebench"), ""); err != nil {
		return err
	}
	return r.start(r.command(capdock, "serve", "--listen", "127.0.0.1:0"))
}

func (r *rig) start(server *exec.Cmd) error {
	log, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	r.server = server
	line, _ := bufio.NewReader(log).ReadString('\n') // what it says is checked next
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(line)
	if address == nil {
		return fmt.Errorf("the server did not start: %s", line)
	}
	r.url, r.http.Transport = "http://"+address[1], &http.Transport{MaxIdleConnsPerHost: clients}
	return nil
}

func (r *rig) close() (err error) {
	r.http.CloseIdleConnections()
	if r.server != nil {
		err = errors.Join(r.server.Process.Signal(syscall.SIGTERM), r.server.Wait())
	}
	if r.box.ID != "" {
		err = errors.Join(err, r.docker.Remove(r.ctx, r.box.ID))
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}

// client returns a function that runs the command, with a new token that has a caveat.
func (r *rig) client() (call func() error, err error) {
	pem, err := os.ReadFile(filepath.Join(r.dir, "issuer.key"))
	if err != nil {
		return nil, err
	}
	key, err := capability.ParsePrivateKey(pem)
	if err != nil {
		return nil, err
	}
	token, err := capability.Mint(key, capability.Spec{
		TTL: time.Hour, Caveats: []string{`container.state == "running"`},
		Grants: []capability.Grant{{Nodes: []string{"local"}, Containers: []string{r.box.Name}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"nothing"}}},
	})
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec_nothing","arguments":{"container":%q}}}`, r.box.Name)
	return func() error {
		request, err := http.NewRequestWithContext(r.ctx, http.MethodPost, r.url+"/mcp", strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header = http.Header{"Authorization": {"Bearer " + token.Encode()}, "Content-Type": {"application/json"}}
		answer, err := r.fetch(request)
		if err == nil && !strings.Contains(answer, `"structuredContent":{"status":"done"`) {
			err = errors.New(answer)
		}
		return err
	}, err
}

func (r *rig) fetch(request *http.Request) (string, error) {
	response, err := r.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
