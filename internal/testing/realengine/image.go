package realengine

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/capdock/capdock/internal/testing/probe/program"
)

const (
	probePackage = "github.com/capdock/capdock/internal/testing/probe"
	busyboxPath  = "/bin/busybox"
	appID        = 1000
)

// ErrNoBusybox means that the machine has no busybox to put in [Engine.ShellImage].
var ErrNoBusybox = errors.New("no " + busyboxPath + "; install busybox-static")

// ProbeImage returns the tag of the test image, which it builds and loads if the engine lacks it.
// The image holds the probe, the accounts root and app (uid 1000), /tmp, and /work and /home/app,
// which app owns. Its command is "/probe sleep". It has no shell.
//
// The working directory must be in this module, or in one that requires it.
func (e *Engine) ProbeImage(ctx context.Context) (string, error) {
	return e.image(ctx, "capdock-probe", nil)
}

// ShellImage is [Engine.ProbeImage] with the machine's static busybox, and its applets in /bin.
func (e *Engine) ShellImage(ctx context.Context) (string, error) {
	busybox, err := os.ReadFile(busyboxPath)
	if err != nil {
		return "", errors.Join(ErrNoBusybox, err)
	}
	applets, err := output(exec.CommandContext(ctx, busyboxPath, "--list"))
	if err != nil {
		return "", err
	}
	extra := []entry{folder("bin/", 0o755, 0), file("bin/busybox", 0o755, busybox)}
	for name := range strings.FieldsSeq(applets) {
		if name != "busybox" {
			extra = append(extra, entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + name, Linkname: "busybox"}})
		}
	}
	return e.image(ctx, "capdock-shell", extra)
}

// image needs no lock. The same source gives the same bytes, and so the same image ID, however many
// processes load it at once.
func (e *Engine) image(ctx context.Context, name string, extra []entry) (string, error) {
	entries := append([]entry{
		folder("etc/", 0o755, 0),
		file("etc/passwd", 0o644, []byte("root:x:0:0::/:/probe\napp:x:1000:1000::/home/app:/probe\n")),
		file("etc/group", 0o644, []byte("root:x:0:\napp:x:1000:\n")),
		folder("tmp/", 0o1777, 0),
		folder("work/", 0o755, appID),
		folder("home/", 0o755, 0),
		folder("home/app/", 0o755, appID),
	}, extra...)
	version, err := sourceHash(ctx, entries)
	if err != nil {
		return "", err
	}
	tag := name + ":" + version
	inspect := func() error { return e.Call(ctx, http.MethodGet, "/images/"+tag+"/json", "", nil) }
	if err := inspect(); !IsNotFound(err) {
		return tag, err
	}
	saved, err := e.build(ctx, tag, entries)
	if err != nil {
		return "", err
	}
	reply, err := e.Open(ctx, http.MethodPost, "/images/load?quiet=1", bytes.NewReader(saved))
	if err != nil {
		return "", err
	}
	defer reply.Close()
	// A load reports its failure in the body of a 200.
	said, err := io.ReadAll(reply)
	if err := errors.Join(err, inspect()); err != nil {
		return "", fmt.Errorf("load %s: %s: %w", tag, said, err)
	}
	return tag, nil
}

func sourceHash(ctx context.Context, entries []entry) (string, error) {
	dir, err := output(exec.CommandContext(ctx, "go", "list", "-find", "-f", "{{.Dir}}", probePackage))
	if err != nil {
		return "", err
	}
	source := os.DirFS(dir)
	err = fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			var text []byte
			text, err = fs.ReadFile(source, path)
			entries = append(entries, file(path, 0, text))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	all, err := archive(entries...)
	return fmt.Sprintf("%.6x", sha256.Sum256(all)), err
}

// build returns the image in the format of "docker save".
func (e *Engine) build(ctx context.Context, tag string, entries []entry) ([]byte, error) {
	var engine struct{ Arch string }
	if err := e.Call(ctx, http.MethodGet, "/version", "", &engine); err != nil {
		return nil, err
	}
	probe, err := compile(ctx, engine.Arch)
	if err != nil {
		return nil, err
	}
	layer, err := archive(append(entries, file(program.Path[1:], 0o755, probe))...)
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":{"Cmd":[%q,"sleep"],"Env":["PATH=/bin:/"]},`+
		`"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, engine.Arch, program.Path, sha256.Sum256(layer))
	manifest, err := json.Marshal([]map[string]any{{"Config": "config.json", "RepoTags": []string{tag}, "Layers": []string{"layer.tar"}}})
	if err != nil {
		return nil, err
	}
	return archive(file("manifest.json", 0o644, manifest), file("config.json", 0o644, config), file("layer.tar", 0o644, layer))
}

// compiled holds the probe by architecture, since a process may load it into many daemons.
var compiled sync.Map

func compile(ctx context.Context, arch string) ([]byte, error) {
	if probe, ok := compiled.Load(arch); ok {
		return probe.([]byte), nil
	}
	dir, err := os.MkdirTemp("", "capdock-probe")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "probe")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, probePackage)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if _, err := output(cmd); err != nil {
		return nil, err
	}
	probe, err := os.ReadFile(binary)
	if err == nil {
		compiled.Store(arch, probe)
	}
	return probe, err
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

type entry struct {
	tar.Header
	data []byte
}

func file(name string, mode int64, data []byte) entry {
	return entry{tar.Header{Name: name, Mode: mode, Size: int64(len(data))}, data}
}

func folder(name string, mode int64, owner int) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode, Uid: owner, Gid: owner}}
}

func archive(entries ...entry) ([]byte, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		if err := w.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buf.Bytes(), err
}
