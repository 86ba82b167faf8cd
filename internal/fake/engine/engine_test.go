package fakeengine_test

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
)

var (
	web  = fakeengine.Container{Name: "web"}
	noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

func frozen() time.Time { return noon }

func stateOf(e *fakeengine.Engine, name string) fakeengine.State {
	c, _ := e.Container(name)
	return c.State
}

func (w world) stop(ref string) error {
	_, err := w.ContainerStop(w.ctx, ref, client.ContainerStopOptions{})
	return err
}

func TestAddedContainerShowsThroughTheAPI(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{Now: frozen})
	imageID := e.AddImage(fakeengine.Image{Name: "db", Labels: map[string]string{"vendor": "x", "team": "none"}})
	address, labels := netip.MustParseAddr("10.0.0.7"), map[string]string{"team": "blue"}
	id, err := e.Add(fakeengine.Container{
		Name: "db-1", ID: "ab", Image: "db", Labels: labels, Health: fakeengine.Starting,
		Addresses: map[string]netip.Addr{"lab": address}, Logs: []fakeengine.LogLine{{Text: "up"}},
		Usage: fakeengine.Usage{CPUPercent: 50, MemoryBytes: 1 << 20},
	})
	require.NoError(t, err)
	labels["team"] = "changed afterwards"

	got := w.inspect("ab")
	assert.Equal(t, id, got.ID)
	assert.Equal(t, imageID, got.Image)
	assert.Equal(t, "2030-01-01T12:00:00Z", got.Created)
	assert.Equal(t, map[string]string{"vendor": "x", "team": "blue"}, got.Config.Labels)
	assert.Equal(t, container.Starting, got.State.Health.Status)
	assert.Equal(t, address, got.NetworkSettings.Networks["lab"].IPAddress)
	assert.Equal(t, []string{"lab"}, e.Networks())
	assert.Equal(t, output{"up\n", ""}, w.split(w.logs(id, client.ContainerLogsOptions{ShowStdout: true})))
	s := w.stats(id, true)
	used, passed := s.CPUStats.CPUUsage.TotalUsage-s.PreCPUStats.CPUUsage.TotalUsage, s.CPUStats.SystemUsage-s.PreCPUStats.SystemUsage
	assert.EqualValues(t, 50, 100*used*uint64(s.CPUStats.OnlineCPUs)/passed)

	require.NoError(t, w.put(id, "/etc"))
	now, _ := e.Container("db-1")
	assert.Equal(t, map[string]string{"/etc/note": "hi"}, now.Files)
}

func TestAddRefusesMistakesAndAddsNothing(t *testing.T) {
	e, _ := inMemory(t, fakeengine.Config{}, fakeengine.Container{Name: "web", ID: "ab"})
	for message, c := range map[string]fakeengine.Container{
		"invalid container name": {},
		"already in use":         {Name: "web"},
		"is taken":               {Name: "new", ID: "ab"},
		"hexadecimal":            {Name: "new", ID: "xyz"},
		`state "up"`:             {Name: "new", State: "up"},
		`hazard "fire"`:          {Name: "new", Hazards: []capability.Hazard{"fire"}},
	} {
		_, err := e.Add(c)
		assert.ErrorContains(t, err, message)
	}
	assert.Len(t, e.Containers(), 1)
	assert.ErrorContains(t, e.OOM("ab"), "no container")
}

func TestHazardsBecomeSettings(t *testing.T) {
	_, w := inMemory(t, fakeengine.Config{}, fakeengine.Container{Name: "all", Hazards: capability.Hazards()})
	got := w.inspect("all")
	host := got.HostConfig
	assert.True(t, host.Privileged && host.NetworkMode.IsHost() && host.PidMode.IsHost())
	assert.Equal(t, []string{"SYS_ADMIN"}, host.CapAdd)
	assert.Equal(t, []string{"seccomp=unconfined"}, host.SecurityOpt)
	assert.Len(t, host.Devices, 1)
	require.Len(t, got.Mounts, 2)
	assert.Equal(t, []string{"/var/run/docker.sock", "/etc"}, []string{got.Mounts[0].Source, got.Mounts[1].Source})
}

func TestAnyImageMakesImagesExist(t *testing.T) {
	for anyImage, want := range map[bool]int{false: 404, true: 201} {
		_, w := inMemory(t, fakeengine.Config{AnyImage: anyImage})
		assert.Equal(t, want, w.status("POST", "/containers/create", `{"Image": "new"}`))
	}
}

func TestLongestPrefixChoosesTheScript(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	e.Handle([]string{"git", "push"}, fakeengine.Reply("push", "", 0))
	e.Handle([]string{"git"}, fakeengine.Reply("git", "", 0))
	e.Handle(nil, func(_ context.Context, p fakeengine.Process) int {
		fmt.Fprint(p.Stdout, "default in ", p.Container.Name)
		return 0
	})
	for want, argv := range map[string][]string{"push": {"git", "push", "-f"}, "git": {"git"}, "default in web": {"ls"}} {
		out, _ := w.exec("web", client.ExecCreateOptions{Cmd: argv})
		assert.Equal(t, want, out.stdout)
	}
}

func TestRecordTellsChangesFromReads(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	id := w.inspect("web").ID
	assert.Len(t, e.Requests(), 2, "a ping and an inspect")
	assert.Empty(t, e.Changes())

	w.exec(id, client.ExecCreateOptions{Cmd: probe("true"), Env: []string{"KEY=hunter2"}})
	require.NoError(t, w.stop(id))
	assert.Equal(t, 501, w.status("POST", "/containers/prune", ""))
	changes := e.Changes()
	assert.Equal(t, `[exec-create web ["/probe" "true"] exec-start web ["/probe" "true"] stop web POST /containers/prune]`, fmt.Sprint(changes))
	assert.Equal(t, []string{"KEY=hunter2"}, changes[0].Env)
}

func TestFailureDoesNotActAndLostReplyDoes(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	e.Fail(fakeengine.OpStop, 500, "disk on fire")
	e.LoseReply(fakeengine.OpStop)
	assert.ErrorContains(t, w.stop("web"), "disk on fire")
	assert.Equal(t, fakeengine.Running, stateOf(e, "web"))
	assert.ErrorIs(t, w.stop("web"), io.EOF)
	assert.Equal(t, fakeengine.Exited, stateOf(e, "web"))
	assert.NoError(t, w.stop("web"))
}

func TestExecRunsThoughItsReplyIsLost(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	ran := make(chan struct{})
	e.Handle(nil, func(context.Context, fakeengine.Process) int { close(ran); return 0 })
	e.LoseReply(fakeengine.OpExecStart)
	made, err := w.ExecCreate(w.ctx, "web", client.ExecCreateOptions{Cmd: []string{"job"}})
	require.NoError(t, err)
	_, err = w.ExecAttach(w.ctx, made.ID, client.ExecAttachOptions{})
	assert.Error(t, err)
	<-ran
}

func TestHookMovesANameBetweenInspectAndAct(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web, fakeengine.Container{Name: "other"})
	e.Before(fakeengine.OpStop, func(fakeengine.Request) {
		assert.NoError(t, e.Rename("web", "old"))
		assert.NoError(t, e.Rename("other", "web"))
	})
	var seen []fakeengine.Op
	e.BeforeEach(func(r fakeengine.Request) { seen = append(seen, r.Op) })
	checked := w.inspect("web").ID
	require.NoError(t, w.stop("web"))
	require.NoError(t, w.stop("web"))
	assert.Equal(t, fakeengine.Running, stateOf(e, checked))
	assert.Equal(t, fakeengine.Exited, stateOf(e, "web"))
	assert.Equal(t, []fakeengine.Op{fakeengine.OpPing, fakeengine.OpInspect, fakeengine.OpStop, fakeengine.OpStop}, seen)
}

func TestUnreachableEngineDoesNothing(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	w.inspect("web")
	e.SetReachable(false)
	_, err := w.ContainerInspect(w.ctx, "web", client.ContainerInspectOptions{})
	assert.True(t, client.IsErrConnectionFailed(err), "%v", err)
	assert.Error(t, w.stop("web"))
	assert.Equal(t, fakeengine.Running, stateOf(e, "web"))
	e.SetReachable(true)
	assert.NoError(t, w.stop("web"))
}

func TestRestartEndsStreamsCleanlyAndForgetsExecs(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, web)
	id, stream := w.attach("web", client.ExecCreateOptions{Cmd: probe("sleep")})
	events := w.Events(w.ctx, client.EventsListOptions{})
	followed := w.logs("web", client.ContainerLogsOptions{ShowStdout: true, Follow: true})
	e.Restart()
	assert.Equal(t, output{}, w.split(stream.Reader))
	assert.Equal(t, output{}, w.split(followed))
	assert.Equal(t, io.EOF, <-events.Err)
	_, err := w.ExecInspect(w.ctx, id, client.ExecInspectOptions{})
	assert.True(t, errdefs.IsNotFound(err), "%v", err)
	assert.Equal(t, fakeengine.Exited, stateOf(e, "web"))
}

func TestMishapsSendEventsWithDistinctTimes(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{Now: frozen}, web, fakeengine.Container{Name: "db"})
	require.NoError(t, e.SetHealth("web", fakeengine.Unhealthy))
	require.NoError(t, e.OOM("web"))
	assert.True(t, w.inspect("web").State.OOMKilled)
	assert.ErrorContains(t, e.Exit("web", 0), "not running")
	require.NoError(t, e.Exit("db", 3))
	assert.EqualValues(t, 3, w.wait("db"))
	require.NoError(t, e.Remove("web"))
	afterFirst := w.Events(w.ctx, client.EventsListOptions{Since: noon.Add(1).Format(time.RFC3339Nano)})
	assert.Equal(t, []string{"oom", "die", "die", "destroy"}, w.actions(afterFirst, "destroy"))
}

// TestMain checks that no goroutine is left.
func TestCloseEndsStalledStreamsAndScripts(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{}, fakeengine.Container{Name: "web", Command: probe("sleep")})
	w.attach("web", client.ExecCreateOptions{Cmd: probe("emit 1000000000000")})
	w.attach("web", client.ExecCreateOptions{Cmd: probe("cat"), AttachStdin: true})
	events := w.Events(w.ctx, client.EventsListOptions{})
	e.Close()
	assert.Error(t, <-events.Err)
	assert.Error(t, w.stop("web"))
}

func TestConnectionsKeepDeadlines(t *testing.T) {
	e, w := inMemory(t, fakeengine.Config{})
	conn, err := e.Dial(w.ctx, "", "")
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func BenchmarkSetUp(b *testing.B) {
	for b.Loop() {
		e := fakeengine.New(fakeengine.Config{})
		_, err := e.Add(web)
		require.NoError(b, err)
		e.Close()
	}
}

func BenchmarkInspect(b *testing.B) {
	e := fakeengine.New(fakeengine.Config{})
	defer e.Close()
	_, err := e.Add(web)
	require.NoError(b, err)
	docker := connect(b, e.Dial)
	for b.Loop() {
		if _, err := docker.ContainerInspect(b.Context(), "web", client.ContainerInspectOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
