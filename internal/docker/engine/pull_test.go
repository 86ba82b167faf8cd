package engine_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
)

const (
	pullPassword = `hunter2-"pw"`
	pullEnded    = `{"status":"Status: Downloaded newer image"}` + "\r\n"
)

func pullLogin() (user, password string) { return "me", pullPassword }

// pullingDaemon answers each pull with what reports returns. The ID of each image is in ids, or else the same.
func pullingDaemon(t testing.TB, ids map[string]string, reports func(*http.Request) string) *engine.Engine {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		if r.Method == http.MethodPost {
			_, _ = io.WriteString(w, reports(r))
			return
		}
		name := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/v1.41/images/"), "/json")
		fmt.Fprintf(w, `{"Id":"sha256:%s","RepoDigests":["app@sha256:good"]}`, ids[name])
	}))
	t.Cleanup(server.Close)
	e, err := engine.New(engine.Endpoint{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e
}

func pulledSpec(digest string) *bound.Container {
	return &bound.Container{Image: "app:1", Pull: &bound.Pull{Registry: "docker.io", Repository: "docker.io/library/app", Tag: "1", Digest: digest}}
}

func ignoreProgress(int64, int64) {}

func TestAPullAddsUpItsLayers(t *testing.T) {
	e := pullingDaemon(t, nil, func(*http.Request) string {
		return `{"status":"Downloading","id":"a","progressDetail":{"current":1,"total":10}}
{"status":"Downloading","id":"b","progressDetail":{"current":5,"total":-1}}

{"status":"Download complete","id":"a","progressDetail":{}}
{"status":"Extracting","id":"a","progressDetail":{"current":2,"total":10}}
{"status":"Download complete","id":"c"}
` + pullEnded
	})
	var seen [][2]int64
	require.NoError(t, e.Pull(t.Context(), pulledSpec(""), nil, func(bytes, total int64) { seen = append(seen, [2]int64{bytes, total}) }))
	assert.Equal(t, [][2]int64{{1, 10}, {6, 15}, {15, 15}}, seen)
}

// The node has an older image of the name throughout, so only the reports can tell.
func TestAPullThatBreaksOffFailsAndShowsNoCredential(t *testing.T) {
	const begun = `{"status":"Download complete","id":"a"}` + "\n"
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + pullPassword))
	for reports, want := range map[string]string{
		"":                             "before the pull had ended",
		begun:                          "before the pull had ended",
		begun + `{"status":"Down`:      "cannot be decoded",
		begun + pullPassword:           "cannot be decoded",
		pullEnded + `{"error":"late"}`: "late",
		begun + `{"errorDetail":{}}` + "\n" + pullEnded:                                      "it failed",
		begun + fmt.Sprintf(`{"errorDetail":{"message":%q}}`, "unauthorized: "+pullPassword): "the secret that registry_auth names",
		begun + fmt.Sprintf(`{"error":%q}`, strings.Repeat(".", 495)+pullPassword):           "....",
		begun + `{"error":"sent HEADER and ` + basic + `"}`:                                  "sent [redacted] and [redacted]",
	} {
		e := pullingDaemon(t, nil, func(r *http.Request) string {
			return strings.Replace(reports, "HEADER", r.Header.Get("X-Registry-Auth"), 1)
		})
		err := e.Pull(t.Context(), pulledSpec(""), pullLogin, ignoreProgress)
		require.ErrorIs(t, err, engine.ErrPullFailed, reports)
		require.NotErrorIs(t, err, engine.ErrUncertain)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, fmt.Sprintf("%v %#v", err, err), "hunte")
	}
}

func TestANameMustMeanWhatWasPulled(t *testing.T) {
	ended := func(*http.Request) string { return pullEnded }
	e := pullingDaemon(t, nil, ended)
	require.NoError(t, e.Pull(t.Context(), pulledSpec("sha256:good"), nil, ignoreProgress))
	require.ErrorContains(t, e.Pull(t.Context(), pulledSpec("sha256:other"), nil, ignoreProgress), "does not have the digest")

	e = pullingDaemon(t, map[string]string{"app:1": "local"}, ended)
	assert.ErrorContains(t, e.Pull(t.Context(), pulledSpec(""), nil, ignoreProgress), "write it as docker.io/library/app:1")
}
