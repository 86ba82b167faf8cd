package clients_test

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (w *world) connect(host string) *client.Client {
	docker, err := client.New(client.WithHost(host))
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = docker.Close() })
	return docker
}

func encode[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestGoClientReadsAsOnTheEngine(t *testing.T) {
	needDocker(t)
	w := newWorld(t)
	web, ctx := w.startService(), t.Context()
	for reply, ask := range map[string]func(*client.Client) string{
		"list": func(docker *client.Client) string {
			list, err := docker.ContainerList(ctx, client.ContainerListOptions{Filters: client.Filters{}.Add("label", "team="+w.team)})
			require.NoError(t, err)
			require.Len(t, list.Items, 1)
			list.Items[0].Status, _, _ = strings.Cut(list.Items[0].Status, " ") // the rest is an age
			return encode(t, list.Items[0])
		},
		"inspect": func(docker *client.Client) string {
			found, err := docker.ContainerInspect(ctx, web.Name, client.ContainerInspectOptions{})
			require.NoError(t, err)
			return string(found.Raw)
		},
		"network": func(docker *client.Client) string {
			found, err := docker.NetworkInspect(ctx, "bridge", client.NetworkInspectOptions{})
			require.NoError(t, err)
			return strings.Replace(string(found.Raw), "0001-01-01T00:00:00Z", "", 1) // how Go spells no time
		},
	} {
		for _, host := range w.gateways() {
			sameButWithheld(t, reply, ask(w.connect(w.raw)), ask(w.connect(host)))
		}
	}

	logs := func(host string) []byte {
		stream, err := w.connect(host).ContainerLogs(ctx, web.ID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true})
		require.NoError(t, err)
		defer stream.Close()
		frames, err := io.ReadAll(stream)
		require.NoError(t, err)
		return frames
	}
	assert.Equal(t, string(logs(w.raw)), string(logs(w.unix)), "even the frames are the same")

	stats := func(host string) (s container.StatsResponse) {
		sample, err := w.connect(host).ContainerStats(ctx, web.ID, client.ContainerStatsOptions{IncludePreviousSample: true})
		require.NoError(t, err)
		defer sample.Body.Close()
		require.NoError(t, json.NewDecoder(sample.Body).Decode(&s))
		return s
	}
	before, got, after := stats(w.raw), stats(w.unix), stats(w.raw)
	assert.Equal(t, before.Name, got.Name)
	assert.Equal(t, before.MemoryStats.Limit, got.MemoryStats.Limit)
	assert.Equal(t, before.CPUStats.OnlineCPUs, got.CPUStats.OnlineCPUs)
	assert.IsNonDecreasing(t, []uint64{before.CPUStats.CPUUsage.TotalUsage, got.CPUStats.CPUUsage.TotalUsage, after.CPUStats.CPUUsage.TotalUsage})
	assert.IsNonDecreasing(t, []uint64{before.CPUStats.SystemUsage, got.PreCPUStats.SystemUsage, got.CPUStats.SystemUsage, after.CPUStats.SystemUsage})
}

func TestGoClientSeesTheEnginesEvents(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	filters := client.Filters{}.Add("label", "team="+w.team).Add("event", "create", "start", "pause", "unpause", "die", "destroy")
	listen := func(host string) func() events.Message {
		stream := w.connect(host).Events(ctx, client.EventsListOptions{Filters: filters})
		return func() (e events.Message) {
			select {
			case e = <-stream.Messages:
			case err := <-stream.Err:
				require.NoError(t, err)
			}
			return e
		}
	}
	fromEngine, fromGateway := listen(w.raw), listen(w.unix)
	stranger := w.startStranger()
	box, docker := w.start("box", plain), w.connect(w.tcp)

	_, err := docker.ContainerPause(ctx, box.ID, client.ContainerPauseOptions{})
	require.NoError(t, err)
	_, err = docker.ContainerUnpause(ctx, box.ID, client.ContainerUnpauseOptions{})
	require.NoError(t, err)
	exit := docker.ContainerWait(ctx, box.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNextExit})
	_, err = docker.ContainerKill(ctx, box.ID, client.ContainerKillOptions{})
	require.NoError(t, err)
	select {
	case result := <-exit.Result:
		assert.Equal(t, container.WaitResponse{StatusCode: 137}, result)
	case err := <-exit.Error:
		require.NoError(t, err)
	}
	_, err = docker.ContainerRemove(ctx, box.ID, client.ContainerRemoveOptions{})
	require.NoError(t, err)

	for last := events.Action(""); last != events.ActionDestroy; {
		if e := fromEngine(); e.Actor.ID != stranger.ID {
			sameButWithheld(t, "event", encode(t, e), encode(t, fromGateway()))
			last = e.Action
		}
	}
	_, err = docker.ContainerInspect(ctx, box.Name, client.ContainerInspectOptions{})
	assert.ErrorIs(t, err, cerrdefs.ErrNotFound)
	_, err = docker.ContainerInspect(ctx, stranger.Name, client.ContainerInspectOptions{})
	assert.ErrorIs(t, err, cerrdefs.ErrPermissionDenied)
}

func TestGoClientExecsAsOnTheEngine(t *testing.T) {
	w := newWorld(t)
	box, ctx := w.start("box", plain), t.Context()
	exec := func(docker *client.Client, stdin, line string) ran {
		made, err := docker.ExecCreate(ctx, box.Name, client.ExecCreateOptions{
			Cmd: strings.Fields(line), AttachStdin: stdin != "", AttachStdout: true, AttachStderr: true,
		})
		require.NoError(t, err)
		stream, err := docker.ExecAttach(ctx, made.ID, client.ExecAttachOptions{})
		require.NoError(t, err)
		defer stream.Close()
		if stdin != "" {
			_, err = io.WriteString(stream.Conn, stdin)
			require.NoError(t, err)
			require.NoError(t, stream.CloseWrite())
		}
		var stdout, stderr strings.Builder
		_, err = stdcopy.StdCopy(&stdout, &stderr, stream.Reader)
		require.NoError(t, err)
		ended, err := docker.ExecInspect(ctx, made.ID, client.ExecInspectOptions{})
		require.NoError(t, err)
		return ran{stdout.String(), stderr.String(), ended.ExitCode}
	}
	for _, host := range append(w.gateways(), w.raw) {
		docker := w.connect(host)
		assert.Equal(t, ran{"hello\n", "careful\n", 0}, exec(docker, "", "/probe echo hello --then stderr careful"), host)
		assert.Equal(t, ran{"", "oops\n", 3}, exec(docker, "", "/probe exit 3 oops"), host)
		assert.Equal(t, ran{Stdout: "input"}, exec(docker, "input", "/probe cat"), host)
	}
}
