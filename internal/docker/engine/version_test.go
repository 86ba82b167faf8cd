package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/docker/engine"
)

// A pickyDaemon speaks one API version, and gives one reply to whatever it accepts.
type pickyDaemon struct {
	mu         sync.Mutex
	api, reply string
	requests   []string // but pings
}

func (d *pickyDaemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w.Header().Set("Api-Version", d.api); strings.HasSuffix(r.URL.Path, "/_ping") {
		return
	}
	d.requests = append(d.requests, r.Method+" "+r.URL.Path)
	if !strings.HasPrefix(r.URL.Path, "/v"+d.api+"/") {
		http.Error(w, "client version is not supported", http.StatusBadRequest)
		return
	}
	fmt.Fprint(w, d.reply)
}

// become changes the version, and returns the requests since the last change.
func (d *pickyDaemon) become(api string) (requests []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	requests, d.requests, d.api = d.requests, nil, api
	return requests
}

func (d *pickyDaemon) connect(t *testing.T) *engine.Engine {
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	e, err := engine.New(engine.Endpoint{Host: "tcp://" + server.Listener.Addr().String()})
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func TestAReplacedDaemonGetsAReadAgainAndNeverAChange(t *testing.T) {
	daemon := &pickyDaemon{api: "1.41", reply: "[]"}
	ctx, e, c := t.Context(), daemon.connect(t), &engine.Container{ID: "c"}
	_, err := e.List(ctx, nil)
	require.NoError(t, err)

	daemon.become("1.51")
	_, err = e.Start(ctx, c)
	require.ErrorContains(t, err, "400")
	require.NotErrorIs(t, err, engine.ErrUncertain)
	_, err = e.Start(ctx, c)
	require.NoError(t, err)
	assert.Equal(t, []string{"POST /v1.41/containers/c/start", "POST /v1.51/containers/c/start"}, daemon.become("1.44"))

	_, err = e.List(ctx, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"GET /v1.51/containers/json", "GET /v1.44/containers/json"}, daemon.become(""))
}

func TestAPingNoticesThatSomethingElseHasTakenTheDaemonsPlace(t *testing.T) {
	daemon := &pickyDaemon{api: "1.41"}
	e := daemon.connect(t)
	require.NoError(t, e.Ping(t.Context()))
	daemon.become("")
	err := e.Ping(t.Context())
	require.ErrorIs(t, err, engine.ErrUnreachable)
	assert.ErrorContains(t, err, "not a Docker engine")
	daemon.become("1.41")
	assert.NoError(t, e.Ping(t.Context()))
}

func TestTheClassicStoreKnowsAPulledImageByItsRegistryDigest(t *testing.T) {
	id := func(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }
	daemon := &pickyDaemon{api: "1.51", reply: `{"RepoDigests":["busybox@` + id("2") + `"]}`}
	ctx, e, c := t.Context(), daemon.connect(t), &engine.Container{ImageID: id("1")}
	require.NoError(t, e.CheckPin(ctx, c, id("1")))
	assert.Empty(t, daemon.become("1.51"), "the engine's own ID needs no request")
	require.NoError(t, e.CheckPin(ctx, c, id("2")))
	require.ErrorContains(t, e.CheckPin(ctx, c, id("3")), "runs another: "+id("1")+", also known as "+id("2"))
}
