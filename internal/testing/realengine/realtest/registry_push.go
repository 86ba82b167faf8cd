package realtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	configType   = "application/vnd.docker.container.image.v1+json"
	layerType    = "application/vnd.docker.image.rootfs.diff.tar.gzip"

	// StampPath is a file that each pushed image has, with a content of its own.
	StampPath = "/stamp"
)

// A Pushed is an image in a [Registry].
type Pushed struct {
	Name         string // with the registry's host and the tag
	Repository   string // the same without the tag
	Digest       string // of its manifest
	ConfigDigest string
	Stamp        string // what it holds at StampPath
}

type blob struct {
	MediaType string `json:"mediaType"`
	Size      int    `json:"size"`
	Digest    string `json:"digest"`
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Push stores a copy of one of the engine's images under a name such as db:1, with its entrypoint, if one
// is given, replaced. The copy is new to the engine, and is removed from it when the test ends. So push
// before making the containers that must go first.
func (r *Registry) Push(t testing.TB, name, image string, entrypoint ...string) Pushed {
	t.Helper()
	repository, tag, _ := strings.Cut(name, ":")
	var source struct {
		Architecture string
		Config       map[string]any
	}
	r.engine.Must(t, "GET", "/images/"+image+"/json", "", &source)
	if len(entrypoint) > 0 {
		source.Config["Entrypoint"] = entrypoint
	}
	pushed := Pushed{Name: r.Host + "/" + name, Repository: r.Host + "/" + repository, Stamp: rand.Text()}
	var layers []blob
	var contents []string
	for _, layer := range [][]byte{r.flatten(t, image), stampLayer(t, pushed.Stamp)} {
		layers, contents = append(layers, r.upload(t, repository, layerType, compress(t, layer))), append(contents, digestOf(layer))
	}
	config := r.upload(t, repository, configType, encode(t, map[string]any{
		"architecture": source.Architecture, "os": "linux", "config": source.Config, "rootfs": map[string]any{"type": "layers", "diff_ids": contents},
	}))
	manifest := encode(t, map[string]any{"schemaVersion": 2, "mediaType": manifestType, "config": config, "layers": layers})
	r.send(t, http.MethodPut, "/v2/"+repository+"/manifests/"+tag, manifestType, manifest)
	pushed.Digest, pushed.ConfigDigest = digestOf(manifest), config.Digest
	t.Cleanup(func() {
		// The image stores differ in which is the ID, and it may never have been pulled.
		for _, id := range []string{pushed.ConfigDigest, pushed.Digest} {
			_ = r.engine.Call(context.WithoutCancel(t.Context()), "DELETE", "/images/"+id+"?force=1", "", nil)
		}
	})
	return pushed
}

// flatten returns an image's files as one layer.
func (r *Registry) flatten(t testing.TB, image string) []byte {
	c := r.engine.Create(t, "capdock-export", fmt.Sprintf(`{"Image":%q,"Entrypoint":["/unused"]}`, image))
	export, err := r.engine.Open(t.Context(), "GET", "/containers/"+c.ID+"/export", nil)
	require.NoError(t, err)
	defer export.Close()
	layer, err := io.ReadAll(export)
	require.NoError(t, err)
	require.NoError(t, r.engine.Remove(t.Context(), c.ID))
	return layer
}

func stampLayer(t testing.TB, stamp string) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: StampPath[1:], Mode: 0o644, Size: int64(len(stamp))}))
	_, err := io.WriteString(archive, stamp)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	return layer.Bytes()
}

// compress gives the form that engines expect, at no cost in CPU.
func compress(t testing.TB, data []byte) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func encode(t testing.TB, value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}

func (r *Registry) upload(t testing.TB, repository, mediaType string, data []byte) blob {
	b := blob{mediaType, len(data), digestOf(data)}
	location := r.send(t, http.MethodPost, "/v2/"+repository+"/blobs/uploads/", "", nil)
	r.send(t, http.MethodPut, location+"&digest="+b.Digest, "application/octet-stream", data)
	return b
}

// send returns the location in the reply.
func (r *Registry) send(t testing.TB, method, path, mediaType string, body []byte) string {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+r.Host+path, bytes.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth(RegistryUser, RegistryPassword)
	request.Header.Set("Content-Type", mediaType)
	reply, err := r.direct.RoundTrip(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	said, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Less(t, reply.StatusCode, http.StatusMultipleChoices, "%s %s: %s", method, path, said)
	return reply.Header.Get("Location")
}
