package practice

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	probePackage = "github.com/capdock/capdock/examples/practice/probe"
	shimPackage  = "github.com/capdock/capdock/cmd/capdock-shim"
)

// A File is one entry of an image. A name that ends in a slash makes a folder.
type File struct {
	Name   string
	Mode   int64
	Data   []byte
	LinkTo string // makes it a symbolic link
}

// MakeImage makes an image of the probe program and these files, and returns its name, which has a
// random tag. Its containers sleep until they are stopped. Remove it with [Docker.RemoveImage].
func (d *Docker) MakeImage(ctx context.Context, repository string, files ...File) (string, error) {
	dir, err := os.MkdirTemp("", "capdock-practice")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "probe")
	if err := d.build(ctx, probePackage, binary); err != nil {
		return "", err
	}
	probe, err := os.ReadFile(binary)
	if err != nil {
		return "", err
	}
	root, err := Pack(append([]File{
		{Name: "probe", Mode: 0o755, Data: probe},
		{Name: "tmp/", Mode: 0o1777},
		{Name: "etc/", Mode: 0o755},
		{Name: "etc/passwd", Mode: 0o644, Data: []byte("root:x:0:0::/:/probe\napp:x:1000:1000::/home/app:/probe\n")},
		{Name: "etc/group", Mode: 0o644, Data: []byte("root:x:0:\napp:x:1000:\n")},
	}, files...))
	if err != nil {
		return "", err
	}

	tag := randomWord()
	image := repository + ":" + tag // Podman 4 ignores a tag that is given apart
	query := url.Values{"fromSrc": {"-"}, "repo": {image}, "changes": {`CMD ["/probe", "sleep"]`, "ENV PATH=/bin:/"}}
	progress, err := d.send(ctx, http.MethodPost, "/images/create?"+query.Encode(), "application/x-tar", root)
	if err != nil {
		return "", err
	}
	// An import that fails part of the way still answers 200.
	if err := d.Call(ctx, http.MethodGet, "/images/"+image+"/json", "", nil); err != nil {
		return "", fmt.Errorf("importing %s: %s: %w", image, progress, err)
	}
	return image, nil
}

// RemoveImage removes an image that no container uses.
func (d *Docker) RemoveImage(ctx context.Context, image string) error {
	return d.Call(ctx, http.MethodDelete, "/images/"+image, "", nil)
}

// BuildShim builds capdock-shim for the engine into dir, and returns its path.
func (d *Docker) BuildShim(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "capdock-shim")
	return binary, d.build(ctx, shimPackage, binary)
}

// build compiles a static program for the engine's machine. The working directory must be in a module
// that requires capdock.
func (d *Docker) build(ctx context.Context, pkg, binary string) error {
	var version struct{ Arch string }
	if err := d.Call(ctx, http.MethodGet, "/version", "", &version); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s", "-buildvcs=false", "-o", binary, pkg)
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+version.Arch)
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w: %s", pkg, err, said)
	}
	return nil
}

// Pack returns the files as a tar archive.
func Pack(files []File) ([]byte, error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, f := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.Name, Mode: f.Mode, Size: int64(len(f.Data)), Linkname: f.LinkTo}
		if f.LinkTo != "" {
			header.Typeflag = tar.TypeSymlink
		} else if strings.HasSuffix(f.Name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.Data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return packed.Bytes(), err
}
