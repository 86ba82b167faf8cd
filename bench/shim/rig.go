package shim

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/shimbuild"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

const declared = `
profiles:
  sandbox: {image: %[1]q, tmpfs: [/work]}
  bare: {image: %[1]q, writable_root: true, shim: false}
  busybox: {image: %[2]q, tmpfs: [/work]}
roots:
  work: {path: /work}
commands:
  "true": {argv: [/probe, "true"], effect: read}
  busybox.true: {argv: [/bin/true], effect: read}
  emit: {argv: [/probe, emit, "{bytes}"], effect: read, params: {bytes: {type: int, max: 1073741824}}}
`

// A rig is a container, and the two ways into it. Its token has a caveat, and its enforcer formats
// every audit record.
type rig struct {
	ctx    context.Context
	docker *realengine.Engine

	config    primitives.Config
	token     capability.Token
	anyPath   capability.Token // the same, without the caveat
	client    *primitives.Client
	raw       *client.Client
	box       string
	noBusybox error
	undo      []func() error
}

func (r *rig) open() error {
	dir, err := os.MkdirTemp("", "capdock-bench")
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return os.RemoveAll(dir) })
	if r.config.Shim, err = shimbuild.Into(r.ctx, dir); err != nil {
		return err
	}
	if err := errors.Join(r.declare(), r.authorize()); err != nil {
		return err
	}
	if r.raw, err = client.New(client.WithHost(r.docker.Host())); err != nil {
		return err
	}
	r.undo = append(r.undo, r.raw.Close)
	r.config.Nodes = map[string]primitives.Node{"local": {Host: r.docker.Host()}}
	if r.client, err = r.connect(); err == nil {
		r.box, err = r.start("sandbox")
	}
	return err
}

func (r *rig) declare() error {
	probe, err := r.docker.ProbeImage(r.ctx)
	if err != nil {
		return err
	}
	busybox, err := r.docker.ShellImage(r.ctx)
	if r.noBusybox = err; err != nil {
		busybox = probe
	}
	r.config.Catalog, err = catalog.Parse(fmt.Appendf(nil, declared, probe, busybox))
	return err
}

func (r *rig) authorize() error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	if r.config.Enforcer, err = enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}, Audit: enforce.JSONAudit(io.Discard)}); err != nil {
		return err
	}
	spec := capability.Spec{
		Subject: "bench", TTL: time.Hour, Caveats: []string{`!path.startsWith(".git/")`},
		Grants: []capability.Grant{{
			Nodes: []string{"local"}, Containers: []string{"shimbench-*"},
			Verbs: []capability.Verb{
				capability.Create, capability.Start, capability.Remove, capability.Inspect,
				capability.Exec, capability.FileRead, capability.FileWrite,
			},
			Profiles: []string{"sandbox", "bare", "busybox"}, Commands: []string{"true", "busybox.true", "emit"}, Roots: []string{"work"},
			Hazards: []capability.Hazard{capability.HostMount}, // for ripgrep's libraries
		}},
	}
	if r.token, err = capability.Mint(private, spec); err != nil {
		return err
	}
	spec.Caveats = nil
	r.anyPath, err = capability.Mint(private, spec)
	return err
}

// connect returns a client of a new fleet.
func (r *rig) connect() (*primitives.Client, error) { return r.connectWith(r.token) }

func (r *rig) connectWith(token capability.Token) (*primitives.Client, error) {
	fleet, err := primitives.New(r.config)
	if err != nil {
		return nil, err
	}
	r.undo = append(r.undo, fleet.Close)
	return fleet.Client(r.ctx, token, "local")
}

func (r *rig) start(profile string) (string, error) {
	name := realengine.UniqueName("shimbench")
	made, err := r.client.Create(r.ctx, name, profile, nil)
	if err != nil {
		return "", err
	}
	r.undo = append(r.undo, func() error { return r.docker.Remove(r.ctx, made.Container.ID) })
	_, err = r.client.Start(r.ctx, name)
	return name, err
}

func (r *rig) withBusybox() (string, error) {
	if r.noBusybox != nil {
		return "", r.noBusybox
	}
	return r.start("busybox")
}

func (r *rig) foreignBusybox() (string, error) {
	image, err := r.docker.ShellImage(r.ctx)
	if err != nil {
		return "", err
	}
	return r.foreign(fmt.Sprintf(`{"Image": %q}`, image))
}

// sources returns a container with busybox, and 4 KB of source code in each of grepFiles files.
func (r *rig) sources() (string, error) {
	name, err := r.withBusybox()
	source := strings.Repeat("func handle(w http.ResponseWriter, r *http.Request) { serve(w, r) }\n", 60)
	files := make([]primitives.Change, grepFiles)
	for i := range files {
		files[i] = primitives.Write(fmt.Sprintf("d%d/f%d.go", i/100, i), fmt.Appendf(nil, "%sneedle %d\n", source, i))
	}
	for batch := range slices.Chunk(files, 2000) {
		if err == nil {
			_, err = r.client.ChangeFiles(r.ctx, name, "work", batch)
		}
	}
	return name, err
}

// unwind undoes all but the first kept things that the rig has made, last first.
func (r *rig) unwind(kept int) (err error) {
	for _, undo := range slices.Backward(r.undo[kept:]) {
		err = errors.Join(err, undo())
	}
	r.undo = r.undo[:kept]
	return err
}

func (r *rig) close() error { return r.unwind(0) }

func (r *rig) runTrue(c *primitives.Client, container string) error {
	_, err := c.Exec(r.ctx, container, "true", nil)
	return err
}

func (r *rig) rawTrue() error { return r.rawOutput(0, "/probe", "true") }

func (r *rig) rawOutput(want int, argv ...string) error {
	var got counter
	err := r.rawExec(r.box, nil, &got, argv...)
	return expect(int(got), want, err)
}

// rawExec is the least that learns a command's output and exit code: create, attach and inspect.
func (r *rig) rawExec(container string, stdin []byte, stdout io.Writer, argv ...string) error {
	created, err := r.raw.ExecCreate(r.ctx, container, client.ExecCreateOptions{
		Cmd: argv, AttachStdin: stdin != nil, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return err
	}
	attached, err := r.raw.ExecAttach(r.ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	if stdin != nil {
		if _, err := attached.Conn.Write(stdin); err != nil {
			return err
		}
		if err := attached.CloseWrite(); err != nil {
			return err
		}
	}
	if _, err := stdcopy.StdCopy(stdout, io.Discard, attached.Reader); err != nil {
		return err
	}
	ended, err := r.raw.ExecInspect(r.ctx, created.ID, client.ExecInspectOptions{})
	return expect(ended.ExitCode, 0, err)
}
