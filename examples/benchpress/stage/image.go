package stage

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"

	"github.com/capdock/capdock/internal/testing/realengine"
)

const repository = "capdock-benchpress"

//go:embed programs
var programs embed.FS

// image returns the tag of the stand-in image, which it makes if the engine lacks it.
func image(ctx context.Context, docker *realengine.Engine) (tag string, err error) {
	base, err := docker.ShellImage(ctx)
	if err != nil {
		return "", err
	}
	layer, err := archive()
	if err != nil {
		return "", err
	}
	version := fmt.Sprintf("%.6x", sha256.Sum256(append([]byte(base), layer...)))
	tag = repository + ":" + version
	if err := docker.Call(ctx, "GET", "/images/"+tag+"/json", "", nil); !realengine.IsNotFound(err) {
		return tag, err
	}

	c, err := docker.Create(ctx, realengine.UniqueName(repository), fmt.Sprintf(`{"Image": %q}`, base))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, docker.Remove(context.WithoutCancel(ctx), c.ID)) }()
	reply, err := docker.Open(ctx, "PUT", "/containers/"+c.ID+"/archive?path=/", bytes.NewReader(layer))
	if err != nil {
		return "", err
	}
	reply.Close()
	return tag, docker.Call(ctx, "POST", "/commit?container="+c.ID+"&repo="+repository+"&tag="+version, "{}", nil)
}

// archive holds the programs, and the folders that they expect.
func archive() ([]byte, error) {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, folder := range []string{"sites/", "backups/", "databases/", "routes/", "etc/wireguard/"} {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}); err != nil {
			return nil, err
		}
	}
	files, err := programs.ReadDir("programs")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		script, err := programs.ReadFile("programs/" + file.Name())
		if err == nil {
			err = w.WriteHeader(&tar.Header{Name: "bin/" + file.Name(), Mode: 0o755, Size: int64(len(script))})
		}
		if err == nil {
			_, err = w.Write(script)
		}
		if err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return layer.Bytes(), err
}
