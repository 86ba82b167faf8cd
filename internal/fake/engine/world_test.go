package fakeengine_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/realengine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is one test's view of an engine, real or not, through the raw client.
type world struct {
	*testing.T
	*client.Client
	ctx   context.Context
	dial  realengine.DialFunc
	image string
}

func connect(t testing.TB, dial realengine.DialFunc) *client.Client {
	t.Helper()
	docker, err := client.New(client.WithHost("tcp://engine:2375"), client.WithDialContext(dial))
	require.NoError(t, err)
	t.Cleanup(func() { docker.Close() })
	return docker
}

func newWorld(t *testing.T, dial realengine.DialFunc, image string) world {
	return world{t, connect(t, dial), t.Context(), dial, image}
}

func inMemory(t *testing.T, config fakeengine.Config, containers ...fakeengine.Container) (*fakeengine.Engine, world) {
	e := fakeengine.New(config)
	t.Cleanup(e.Close)
	memprobe.Install(inner.New(e))
	for _, c := range containers {
		_, err := e.Add(c)
		require.NoError(t, err)
	}
	return e, newWorld(t, e.Dial, memprobe.Image)
}

// status sends a request past the client, which hides some statuses.
func (w world) status(method, path, body string) int {
	w.Helper()
	req, err := http.NewRequestWithContext(w.ctx, method, "http://engine/v1.41"+path, strings.NewReader(body))
	require.NoError(w, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Transport{DialContext: w.dial, DisableKeepAlives: true}).RoundTrip(req)
	require.NoError(w, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func probe(command string) []string { return strings.Fields("/probe " + command) }

func (w world) create(name string, config container.Config, host container.HostConfig) string {
	w.Helper()
	config.Image = w.image
	if host.NetworkMode == "" {
		host.NetworkMode = "none"
	}
	made, err := w.ContainerCreate(w.ctx, client.ContainerCreateOptions{Name: name, Config: &config, HostConfig: &host})
	require.NoError(w, err)
	return made.ID
}

func (w world) start(id string) string {
	w.Helper()
	_, err := w.ContainerStart(w.ctx, id, client.ContainerStartOptions{})
	require.NoError(w, err)
	return id
}

func (w world) run(config container.Config) string {
	w.Helper()
	return w.start(w.create("", config, container.HostConfig{}))
}

func (w world) inspect(ref string) container.InspectResponse {
	w.Helper()
	got, err := w.ContainerInspect(w.ctx, ref, client.ContainerInspectOptions{})
	require.NoError(w, err)
	return got.Container
}

func (w world) wait(id string) int64 {
	w.Helper()
	waiting := w.ContainerWait(w.ctx, id, client.ContainerWaitOptions{})
	select {
	case result := <-waiting.Result:
		return result.StatusCode
	case err := <-waiting.Error:
		w.Fatal(err)
		return 0
	}
}

func (w world) attach(id string, options client.ExecCreateOptions) (string, client.ExecAttachResult) {
	w.Helper()
	options.AttachStdout, options.AttachStderr = true, true
	made, err := w.ExecCreate(w.ctx, id, options)
	require.NoError(w, err)
	stream, err := w.ExecAttach(w.ctx, made.ID, client.ExecAttachOptions{})
	require.NoError(w, err)
	w.Cleanup(stream.Close)
	return made.ID, stream
}

func (w world) execState(id string) client.ExecInspectResult {
	w.Helper()
	state, err := w.ExecInspect(w.ctx, id, client.ExecInspectOptions{})
	require.NoError(w, err)
	return state
}

type output struct{ stdout, stderr string }

func (w world) split(framed io.Reader) output {
	w.Helper()
	var stdout, stderr bytes.Buffer
	_, err := stdcopy.StdCopy(&stdout, &stderr, framed)
	require.NoError(w, err)
	return output{stdout.String(), stderr.String()}
}

func (w world) exec(id string, options client.ExecCreateOptions) (output, client.ExecInspectResult) {
	w.Helper()
	execID, stream := w.attach(id, options)
	return w.split(stream.Reader), w.execState(execID)
}

func (w world) logs(id string, options client.ContainerLogsOptions) io.Reader {
	w.Helper()
	logs, err := w.ContainerLogs(w.ctx, id, options)
	require.NoError(w, err)
	w.Cleanup(func() { logs.Close() })
	return logs
}

// actions reads events up to and including last.
func (w world) actions(stream client.EventsResult, last string) (seen []string) {
	w.Helper()
	for len(seen) == 0 || seen[len(seen)-1] != last {
		select {
		case m := <-stream.Messages:
			seen = append(seen, string(m.Action))
		case err := <-stream.Err:
			w.Fatalf("after %q: %v", seen, err)
		}
	}
	return seen
}
