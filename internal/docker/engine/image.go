package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client/pkg/versions"

	"github.com/capdock/capdock/internal/names"
)

const (
	// localRegistry is what Podman puts before the name of an image that came from no registry.
	localRegistry = "localhost/"

	// firstContainerdAPI is that of Docker 23, before which there was only the classic image store.
	firstContainerdAPI = "1.42"

	// exportTimeout lets the daemon send an image of tens of gigabytes.
	exportTimeout = 10 * time.Minute

	// maxManifest is the most that registries accept.
	maxManifest = 4 << 20
)

func (e *Engine) namesImagesInFull() bool { return e.onPodman() }

// nameImage gives a container on Podman the name that Docker would have for its image.
func (e *Engine) nameImage(c *Container) {
	if !e.namesImagesInFull() {
		return
	}
	if names.IsID(c.ImageID) {
		c.ImageID = "sha256:" + c.ImageID
	}
	if short, ok := strings.CutPrefix(c.Image, localRegistry); ok && !names.HasRegistry(short) && !names.IsImageID(short) {
		c.Image, c.ImageAliases = short, []string{c.Image}
	}
	c.Image = names.ShortImage(c.Image)
}

// ProposedImage returns the Image and ImageAliases that a container made from that image would have.
func (e *Engine) ProposedImage(ctx context.Context, name string) (image string, aliases []string, err error) {
	if err := e.negotiate(ctx); err != nil {
		return "", nil, err
	}
	if e.namesImagesInFull() && !names.HasRegistry(name) {
		switch err := e.get(ctx, imagePath(localRegistry+name, "json"), new(struct{})); {
		case err == nil:
			name = localRegistry + name
		case !hasStatus(err, http.StatusNotFound):
			return "", nil, err
		}
	}
	c := Container{Image: name}
	e.nameImage(&c)
	return c.Image, c.ImageAliases, nil
}

// ImageIDs returns each ID that the node knows for a container's image, the daemon's own first.
//
// The classic store and Podman identify an image by the digest of its config, and the containerd store
// by that of its manifest or index. The first two know the latter only of an image from a registry.
func (e *Engine) ImageIDs(ctx context.Context, c *Container) ([]string, error) {
	ids := []string{c.ImageID}
	add := func(id string) {
		if names.IsImageID(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	config, err := e.configDigest(ctx, c)
	var image struct{ RepoDigests []string }
	if err == nil && config == c.ImageID {
		if err = e.get(ctx, imagePath(c.ImageID, "json"), &image); hasStatus(err, http.StatusNotFound) {
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("finding the image's other IDs: %w", Settled(err))
	}
	add(config)
	add(c.manifest)
	for _, reference := range image.RepoDigests {
		_, digest, _ := strings.Cut(reference, "@")
		add(digest)
	}
	return ids, nil
}

func (e *Engine) configDigest(ctx context.Context, c *Container) (string, error) {
	if err := e.negotiate(ctx); err != nil {
		return "", err
	}
	if e.namesImagesInFull() || versions.LessThan(e.docker().ClientVersion(), firstContainerdAPI) {
		return c.ImageID, nil
	}
	key := c.ImageKey()
	if digest, ok := e.configDigests().Get(key); ok {
		return digest, nil
	}
	if err := e.exporting.lock(ctx); err != nil {
		return "", err
	}
	defer e.exporting.unlock()
	if digest, ok := e.configDigests().Get(key); ok {
		return digest, nil
	}
	digest := c.ImageID
	inContainerd, err := e.inContainerdStore(ctx, c)
	if inContainerd {
		// No other call of Docker's API shows a manifest.
		_, err = e.call(ctx, exportTimeout, func(ctx context.Context) error {
			return e.roundTrip(ctx, http.MethodGet, imagePath(c.ImageID, "get"), nil, func(export io.Reader) (err error) {
				digest, err = findConfigDigest(export, cmp.Or(c.manifest, c.ImageID))
				return err
			})
		})
	}
	if err == nil {
		e.configDigests().Put(key, digest)
	}
	return digest, err
}

func (e *Engine) inContainerdStore(ctx context.Context, c *Container) (bool, error) {
	if c.manifest != "" {
		return true, nil
	}
	var info struct{ DriverStatus [][]string }
	err := e.get(ctx, "/info", &info)
	return slices.ContainsFunc(info.DriverStatus, func(row []string) bool { return slices.Contains(row, "io.containerd.snapshotter.v1") }), err
}

// findConfigDigest reads an exported image as far as that manifest. If the digest is that of an index,
// it reads on to the list at the end, which must hold one image.
func findConfigDigest(export io.Reader, manifest string) (string, error) {
	for archive := tar.NewReader(export); ; {
		file, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return "", fmt.Errorf("%w: the exported image does not say which config is the container's", errUndecodable)
		}
		if err != nil {
			return "", err
		}
		var digest string
		switch content := io.LimitReader(archive, maxManifest); file.Name {
		case "blobs/" + strings.Replace(manifest, ":", "/", 1):
			var found struct{ Config struct{ Digest string } }
			err = decode(content, &found)
			digest = found.Config.Digest
		case "manifest.json":
			var listed []struct{ Config string }
			if err = decode(content, &listed); len(listed) == 1 {
				digest = "sha256:" + path.Base(listed[0].Config)
			}
		}
		if err != nil || names.IsImageID(digest) {
			return digest, err
		}
	}
}

func imagePath(reference, ending string) string {
	return (&url.URL{Path: "/images/" + reference + "/" + ending}).EscapedPath()
}

// ImageKey is the same for containers whose images have the same IDs.
func (c *Container) ImageKey() string { return c.ImageID + c.manifest }

// CheckPin returns an error unless pin is empty or an ID of the container's image.
func (e *Engine) CheckPin(ctx context.Context, c *Container, pin string) error {
	if pin == "" || pin == c.ImageID {
		return nil
	}
	ids, err := e.ImageIDs(ctx, c)
	switch {
	case err != nil:
		return fmt.Errorf("the command is pinned to the image %s: %w", pin, err)
	case !slices.Contains(ids, pin):
		return fmt.Errorf("the command is pinned to the image %s, and the container runs another: %s", pin, strings.Join(ids, ", also known as "))
	}
	return nil
}
