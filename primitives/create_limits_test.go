package primitives_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A shortcoming is what a daemon on a lesser kernel does to a create.
type shortcoming struct {
	drops, warning string
	losesReply     bool
}

// lesserDaemon stands before a real daemon, and gives the creates of "new" the shortcoming.
func lesserDaemon(t *testing.T, docker *realtest.Engine, current *atomic.Pointer[shortcoming]) string {
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: docker.Dial, DisableKeepAlives: true},
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("name") != "new" {
			proxy.ServeHTTP(w, r)
			return
		}
		s := current.Load()
		body, _ := io.ReadAll(r.Body)
		for key := range strings.FieldsSeq(s.drops) {
			body = bytes.Replace(body, []byte(`"`+key+`":`), []byte(`"Dropped":`), 1)
		}
		var made struct{ ID string }
		assert.NoError(t, docker.Call(r.Context(), "POST", r.URL.RequestURI(), string(body), &made))
		if s.losesReply {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusCreated)
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"Id": made.ID, "Warnings": strings.Split(s.warning, "\n")}))
	}))
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

func TestCreateFailsAndLeavesNothingIfALimitIsDiscarded(t *testing.T) {
	t.Parallel()
	docker := realtest.Private(t).Engine
	var current atomic.Pointer[shortcoming]
	host := lesserDaemon(t, docker, &current)
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: `profiles: {p: {image: "` + docker.Image(t) + `", disk_io: [{device: /dev/sda, write_bps: 1m}],
  volumes: [{name: own, target: /a, owned: true}, {name: shared, target: /b}, {name: old, target: /c}]}}`,
		Fleet: func(c *primitives.Config) { c.Nodes = map[string]primitives.Node{"node-a": {Host: host}} },
	})
	client := kit.Client(kit.Token(createGrant()), "node-a")
	docker.Must(t, "POST", "/volumes/create", `{"Name": "old"}`, nil)

	const noSwap = "Your kernel does not support swap limit capabilities or the cgroup is not mounted. Memory limited without swap."
	for want, s := range map[string]shortcoming{
		"Limitation discarded": {warning: noSwap + "\nYour kernel does not support memory limit capabilities or the cgroup is not mounted. Limitation discarded."},
		"never heard of":       {warning: "Something never heard of."},
		"pids":                 {drops: "PidsLimit"},
		"disk_io":              {drops: "BlkioDeviceWriteBps"},
		"memory":               {drops: "Memory MemorySwap", losesReply: true},
	} {
		t.Run(want, func(t *testing.T) {
			defer docker.Remove(t.Context(), "new") //nolint:errcheck // there is one only if the test fails
			current.Store(&s)
			id := primitives.OperationID(strings.ReplaceAll(want, " ", "-"))
			res, err := client.Create(t.Context(), "new", "p", nil, id)
			if s.losesReply {
				require.Equal(t, primitives.Unknown, res.Outcome)
				res, err = client.Create(t.Context(), "new", "p", nil, id)
			}
			require.ErrorContains(t, err, want)
			assert.Equal(t, primitives.Failed, res.Outcome)
			assert.Equal(t, realengine.Gone, docker.State(t, "new"))
			volumes, _ := createNames(t, docker)
			assert.Equal(t, []string{"old"}, volumes)
		})
	}

	current.Store(&shortcoming{warning: noSwap + "\nIPv4 forwarding is disabled. Networking will not work.\n" +
		"The requested image's platform (linux/amd64) does not match the detected host platform (linux/arm64/v8) and no specific platform was requested"})
	_, err := client.Create(t.Context(), "new", "p", nil)
	require.NoError(t, err)
}
