package stage

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/capdock/capdock/examples/practice"
)

const (
	repository, tag = "benchpress/mariadb", "11"

	manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	configType   = "application/vnd.docker.container.image.v1+json"
	layerType    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// serveImage plays a registry that holds one image, that of the database server, until the listener is
// closed. It returns the image's name. An engine speaks plain HTTP to a registry on its own loopback.
func serveImage(listener net.Listener, files []practice.File) (string, error) {
	root, err := practice.Pack(files)
	if err != nil {
		return "", err
	}
	var layer bytes.Buffer
	packer := gzip.NewWriter(&layer)
	_, err = packer.Write(root)
	if err := errors.Join(err, packer.Close()); err != nil {
		return "", err
	}
	// The label makes the image this run's own, so that removing it takes nothing from another.
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q]},
		"config": {"Entrypoint": ["mariadbd"], "Env": ["PATH=/bin"], "Labels": {"registry": %q}}}`, runtime.GOARCH, digest(root), listener.Addr())
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, descriptor(configType, config), descriptor(layerType, layer.Bytes()))

	routes := http.NewServeMux()
	serve := func(path, mediaType string, data []byte) {
		routes.HandleFunc("GET /v2/"+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", mediaType)
			w.Header().Set("Docker-Content-Digest", digest(data))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		})
	}
	serve("{$}", "application/json", []byte("{}"))
	serve(repository+"/manifests/"+tag, manifestType, manifest)
	serve(repository+"/manifests/"+digest(manifest), manifestType, manifest)
	serve(repository+"/blobs/"+digest(config), configType, config)
	serve(repository+"/blobs/"+digest(layer.Bytes()), layerType, layer.Bytes())
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() {
		_ = server.Serve(listener) // it reports the listener's close
		_ = server.Close()
	}()
	return fmt.Sprintf("%s/%s:%s", listener.Addr(), repository, tag), nil
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func descriptor(mediaType string, data []byte) string {
	return fmt.Sprintf(`{"mediaType": %q, "size": %d, "digest": %q}`, mediaType, len(data), digest(data))
}
