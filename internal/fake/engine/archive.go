package fakeengine

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
)

// putArchive takes an uncompressed tar, and any folder for one that exists.
func (e *Engine) putArchive(c *instance, r Request) reply {
	if r.Query.Get("path") == "" {
		return refusal(http.StatusBadRequest, "bad parameter: path cannot be empty")
	}
	dir := path.Join("/", r.Query.Get("path"))
	if why := c.readOnly(dir); why != "" {
		return refusal(http.StatusBadRequest, "%s is marked read-only", why)
	}
	for archive := tar.NewReader(bytes.NewReader(r.Body)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		var data []byte
		if err == nil {
			data, err = io.ReadAll(archive)
		}
		if err == nil && header.Typeflag == tar.TypeDir {
			err = c.files.MkdirAll(path.Join(dir, header.Name))
		} else if err == nil {
			err = c.files.WriteFile(path.Join(dir, header.Name), data, header.FileInfo().Mode())
		}
		if err != nil {
			return refusal(http.StatusInternalServerError, "Error processing tar file: %v", err)
		}
	}
	e.publish(c, "extract-to-dir")
	return reply{status: http.StatusOK}
}

// readOnly names what makes a folder read-only, if anything does.
func (c *instance) readOnly(dir string) (why string) {
	if c.host.ReadonlyRootfs {
		why = "container rootfs"
	}
	deepest := ""
	for _, m := range c.mounts {
		if strings.HasPrefix(dir+"/", m.Destination+"/") && len(m.Destination) > len(deepest) {
			if deepest, why = m.Destination, "mounted volume"; m.RW {
				why = ""
			}
		}
	}
	return why
}
