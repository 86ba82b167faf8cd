package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
)

const (
	// execSlice holds a few of the engine's own execs, which take tens of milliseconds each.
	execSlice = 150 * time.Millisecond

	// python is the one that Debian's packages are installed for.
	python = "/usr/bin/python3"

	// execLoop stays running, so that Python's own start is not timed.
	execLoop = `
import sys, docker
box = docker.DockerClient(sys.argv[1], version="auto").containers.get(sys.argv[2])
for _ in sys.stdin:
    print(*box.exec_run(["/bin/echo", "hello"]), flush=True)
`
)

func (r *rig) execs(report *interleave.Report) error {
	for _, row := range []struct {
		name   string
		target float64
		on     func(way) func() error
	}{{goRow, 8, r.execFromGo}, {pythonRow, 5, r.execFromPython}, {commandRow, 2.5, r.execFromCommand}} {
		if !report.Wants(row.name) {
			continue
		}
		if row.name == pythonRow {
			if _, err := r.site.Run(python, "-c", "import docker"); err != nil {
				report.Skip(row.name, err)
				continue
			}
		}
		comparison := interleave.Comparison{Name: row.name, Slice: execSlice, Weight: 3, Contenders: r.contenders(row.target, 0, row.on)}
		if err := report.Compare(comparison); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) execFromGo(w way) func() error {
	docker, err := client.New(client.WithHost(w.Host()))
	if err != nil {
		return failing(err)
	}
	return site.Expect("0 hello\n", func() (string, error) {
		made, err := docker.ExecCreate(r.ctx, r.box, client.ExecCreateOptions{Cmd: []string{"/bin/echo", "hello"}, AttachStdout: true, AttachStderr: true})
		if err != nil {
			return "", err
		}
		stream, err := docker.ExecAttach(r.ctx, made.ID, client.ExecAttachOptions{})
		if err != nil {
			return "", err
		}
		defer stream.Close()
		var output strings.Builder
		if _, err := stdcopy.StdCopy(&output, &output, stream.Reader); err != nil {
			return "", err
		}
		ended, err := docker.ExecInspect(r.ctx, made.ID, client.ExecInspectOptions{})
		return fmt.Sprint(ended.ExitCode, " ", &output), err
	})
}

func (r *rig) execFromPython(w way) func() error {
	ask, err := r.site.Start(python, "-c", execLoop, w.Host(), r.box)
	if err != nil {
		return failing(err)
	}
	return site.Expect(`0 b'hello\n'`, ask)
}

func (r *rig) execFromCommand(w way) func() error {
	return site.Expect("hello", func() (string, error) {
		return r.site.Run("docker", "--host", w.Host(), "exec", r.box, "/bin/echo", "hello")
	})
}
