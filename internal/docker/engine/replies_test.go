package engine_test

import (
	"archive/tar"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/shim/wire"
)

var someID = strings.Repeat("a", 64)

// pipes is a listener with no socket, so that a test's clock can skip ahead while it waits.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// Replies that never end.
const (
	silence = "silence"
	stall   = "stall" // after the headers
)

// scripted returns an engine whose daemon gives the reply under each path, or else a plain one. The
// paths leave out the version and the container's ID.
func scripted(t *testing.T, replies map[string]string) *engine.Engine {
	listener := make(pipes)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		_, _ = io.Copy(io.Discard, r.Body)
		key := path.Clean(strings.NewReplacer("/v1.41", "", someID, "one").Replace(r.URL.Path))
		reply, ok := replies[key]
		switch {
		case reply == stall:
			w.(http.Flusher).Flush()
			fallthrough
		case reply == silence:
			<-r.Context().Done()
		case !ok && key == "/_ping":
			w.Header().Set(wire.SimulatedHeader, "yes")
		case !ok && key == "/containers/one/json":
			reply = `{"Id": "` + someID + `", "Name": "/one", "State": {"Status": "running"}, "Config": {}, "HostConfig": {},
				"Mounts": [{"Type": "volume", "Name": "v"}], "NetworkSettings": {"Networks": {"n": {"IPAddress": "<nil>", "Gateway": "<nil>"}}}}`
			fallthrough
		default:
			_, _ = io.WriteString(w, reply)
		}
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	t.Cleanup(func() { server.Close() })
	return open(t, engine.Endpoint{Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}})
}

// reads makes, for each path, a call that asks for it.
func reads(ctx context.Context, e *engine.Engine) map[string]func() error {
	c := &engine.Container{ID: someID}
	events := func() error { return e.Events(ctx, time.Time{}, nil, func(engine.Event) error { return nil }) }
	return map[string]func() error{
		"/_ping":                events,
		"/events":               events,
		"/containers/one/json":  func() error { _, err := e.Inspect(ctx, "one"); return err },
		"/containers/json":      func() error { _, err := e.List(ctx, nil); return err },
		"/containers/one/stats": func() error { _, err := e.Stats(ctx, c); return err },
		"/containers/one/logs":  func() error { return e.Logs(ctx, c, engine.LogQuery{}, io.Discard, io.Discard) },
		"/volumes":              func() error { _, err := e.RemoveVolumesOf(ctx, "one"); return err },
		"/volumes/v": func() error {
			c, err := e.Inspect(ctx, "one")
			if err == nil {
				_, err = e.Hazards(ctx, c)
			}
			return err
		},
		"/networks/n": func() error {
			_, err := e.Create(ctx, "new", &bound.Container{Networks: []bound.Network{{Name: "n"}}}, nil)
			return err
		},
	}
}

func TestAHungDaemonFailsEveryCallerSoon(t *testing.T) {
	test := func(path, reply string, within time.Duration) {
		t.Run(reply+path, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeoutCause(t.Context(), within, errors.New("the test gave up"))
				defer cancel()
				call := reads(ctx, scripted(t, map[string]string{path: reply}))[path]
				var callers sync.WaitGroup
				for range 5 {
					callers.Go(func() { assert.ErrorIs(t, call(), context.DeadlineExceeded) })
				}
				callers.Wait()
				assert.NoError(t, ctx.Err())
			})
		})
	}
	for path := range reads(t.Context(), nil) {
		test(path, silence, 30*time.Second)
	}
	test("/containers/json", stall, 30*time.Second)
	test("/containers/one/logs", stall, 3*time.Minute)
}

func TestAQuietStreamIsNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := scripted(t, map[string]string{"/containers/one/logs": stall, "/events": stall})
		enough := errors.New("enough")
		hour := func() context.Context {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, enough)
			t.Cleanup(cancel)
			return ctx
		}
		require.ErrorIs(t, e.Logs(hour(), &engine.Container{ID: someID}, engine.LogQuery{Follow: true}, io.Discard, io.Discard), enough)
		var seen int
		require.ErrorIs(t, e.Events(hour(), time.Time{}, nil, func(engine.Event) error { seen++; return nil }), enough)
		assert.Equal(t, 1, seen, "it connected once")
	})
}

func TestAReplyThatCannotBeDecodedSaysSo(t *testing.T) {
	for path := range reads(t.Context(), nil) {
		for _, reply := range []string{`<html>`, `17 `} {
			if path == "/_ping" || path == "/containers/one/logs" { // these are not JSON
				continue
			}
			t.Run(reply+path, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					err := reads(ctx, scripted(t, map[string]string{path: reply}))[path]()
					require.ErrorContains(t, err, "cannot be decoded")
					assert.NotErrorIs(t, err, engine.ErrUnreachable)
					assert.NotErrorIs(t, err, engine.ErrUncertain)
				})
			})
		}
	}
}

func TestFieldsThatAreNotUsedAreNotDecoded(t *testing.T) {
	e := scripted(t, map[string]string{
		"/containers/json":      `[{"Id": "a", "Mounts": 1, "NetworkSettings": {"Networks": {"n": {"IPAddress": "<nil>", "GlobalIPv6Address": "fd00::2"}}}}]`,
		"/containers/one/stats": `{"read": "", "storage_stats": 1, "pids_stats": {"current": 3}}`,
		"/volumes/v":            `{"Name": "v", "CreatedAt": 1, "UsageData": ""}`,
		"/networks/n":           `{"Name": "n", "Created": "", "Driver": "macvlan", "IPAM": {"Config": [{"Subnet": "10.0.0.0/24", "Gateway": "<nil>"}]}}`,
	})
	calls := reads(t.Context(), e)
	for _, path := range []string{"/containers/one/json", "/containers/json", "/containers/one/stats", "/volumes/v"} {
		assert.NoError(t, calls[path](), path)
	}
	assert.ErrorContains(t, calls["/networks/n"](), `the driver "macvlan"`)
}

func TestLogsThatEndEarlyAreAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follow := func(replies map[string]string) error {
			c := &engine.Container{ID: someID, State: "running"}
			return scripted(t, replies).Logs(t.Context(), c, engine.LogQuery{Follow: true}, io.Discard, io.Discard)
		}
		assert.ErrorContains(t, follow(nil), "still running")
		assert.ErrorIs(t, follow(map[string]string{"/containers/one/logs": "\x03\x00\x00\x00\x00\x00\x00\x03bad"}), engine.ErrLogsUnreadable)
		assert.NoError(t, follow(map[string]string{
			"/containers/one/json": `{"Id": "` + someID + `", "State": {"Status": "exited"}, "Config": {}, "HostConfig": {}}`,
		}))
	})
}

// servingPodman returns an engine whose daemon is a Podman that makes and removes any container, and leaves the other
// requests to rest. changes returns the creates and removals so far, other than those of helpers.
func servingPodman(t *testing.T, rest http.HandlerFunc) (e *engine.Engine, changes func() []string) {
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Api-Version", "1.41")
		w.Header().Set("Libpod-Api-Version", "4.3.1")
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/_ping":
		case strings.Contains(r.URL.Path, "/images/"):
			fmt.Fprint(w, `{"Id": "sha256:1"}`)
		case strings.HasPrefix(r.URL.Query().Get("name"), "capdock-"):
			fmt.Fprint(w, `{"Id": "helper"}`)
		case r.Method == http.MethodPost:
			seen = append(seen, "create")
			fmt.Fprintf(w, `{"Id": %q}`, someID)
		case r.Method != http.MethodDelete:
			rest(w, r)
		case path.Base(r.URL.Path) == someID:
			seen = append(seen, "remove")
		}
	}))
	t.Cleanup(server.Close)
	return open(t, engine.Endpoint{Host: "tcp://" + server.Listener.Addr().String()}), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

// created describes a new container with a health check, whose test is given in JSON.
func created(w io.Writer, healthTest string) {
	fmt.Fprintf(w, `{"Id": %q, "Name": "/new", "State": {"Status": "created"}, "Config": {"Healthcheck": {"Test": %s}}, "HostConfig": {}}`,
		someID, healthTest)
}

func appSpec() *bound.Container {
	spec := &bound.Container{Image: "app"}
	spec.Private = func() bound.Private { return bound.Private{} }
	return spec
}

func TestAContainerThatPodmanRemovesDuringAnInspectIsAbsent(t *testing.T) {
	for message, absent := range map[string]bool{
		"container 1 does not exist in database: no such container": true,
		"container has already been removed":                        true,
		"database is locked":                                        false,
	} {
		e, _ := servingPodman(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"message": %q}`, message)
		})
		_, err := e.Inspect(t.Context(), "one")
		require.Error(t, err)
		assert.Equal(t, absent, errors.Is(err, engine.ErrNoContainer), message)
	}
}

func TestAContainerIsTakenBackIfPodmanSplitsItsHealthCheck(t *testing.T) {
	create := func(kept string) ([]string, error) {
		e, changes := servingPodman(t, func(w http.ResponseWriter, r *http.Request) {
			if path.Base(r.URL.Path) == "archive" {
				http.NotFound(w, r)
				return
			}
			created(w, kept)
		})
		spec := appSpec()
		spec.Healthcheck = &bound.Healthcheck{Argv: []string{"check", "a b"}}
		_, err := e.Create(t.Context(), "new", spec, nil)
		return changes(), err
	}
	changes, err := create(`["CMD", "check", "a", "b"]`)
	require.ErrorContains(t, err, "changed the health check's arguments")
	assert.Equal(t, []string{"create", "remove"}, changes)

	changes, err = create(`["CMD", "check", "a b"]`)
	require.NoError(t, err)
	assert.Equal(t, []string{"create"}, changes)
}

func TestAnImageWithAHugeListOfUsersMakesNoContainer(t *testing.T) {
	create := func(file string, size int) ([]string, error) {
		e, changes := servingPodman(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Query().Get("path") {
			case "":
				created(w, "null")
			case file:
				w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString([]byte("{}")))
				archive := tar.NewWriter(w)
				assert.NoError(t, archive.WriteHeader(&tar.Header{Name: path.Base(file), Size: int64(size)}))
				_, _ = io.WriteString(archive, strings.Repeat(strings.Repeat(" ", 1023)+"\n", size/1024+1)[:size]) // the reader may hang up
			default:
				http.NotFound(w, r)
			}
		})
		_, err := e.Create(t.Context(), "new", appSpec(), nil)
		return changes(), err
	}
	for _, file := range []string{"/etc/passwd", "/etc/group"} {
		changes, err := create(file, 8<<20+1)
		require.ErrorContains(t, err, file+" is larger than 8 MiB")
		assert.Empty(t, changes)

		changes, err = create(file, 8<<20)
		require.NoError(t, err)
		assert.Equal(t, []string{"create"}, changes)
	}
}
