package gateway_test

import (
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func webSite(t *testing.T, verbs ...capability.Verb) *site {
	t.Helper()
	return newSite(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {
		{
			Name: "web-1", ID: "aaaaaaaaaaaa1", Image: "web:1", Age: time.Hour, Labels: map[string]string{"team": "blue"}, Health: primitives.Healthy,
			Env: []string{"HOST=a.example", "PASSWORD=s3cret"}, Command: []string{"serve", "--key=s3cret"},
			Ports:     map[string]netip.AddrPort{"80/tcp": netip.MustParseAddrPort("127.0.0.1:8080")},
			Addresses: map[string]netip.Addr{"front": netip.MustParseAddr("192.0.2.7")},
			Logs:      []primitivestest.LogLine{{Text: "first"}, {Text: "oops", Stderr: true}, {Text: "last"}},
		},
		{Name: "web-tty", Age: 2 * time.Hour, TTY: true, Labels: map[string]string{"team": "red"}, Logs: []primitivestest.LogLine{{Text: "plain"}}},
		{Name: "web-off", Age: 3 * time.Hour, State: primitives.Exited, ExitCode: 3},
		{Name: "db", ID: "dddddddddddd1", Addresses: map[string]netip.Addr{"back": netip.MustParseAddr("192.0.2.9")}},
	}}}, allowing(verbs...), gateway.Options{ShowEnv: []string{"HOST"}})
}

func TestAListHasWhatTheTokenSeesAndTheFiltersWant(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.List)
	by := func(kind string, values ...string) client.Filters { return client.Filters{}.Add(kind, values...) }
	for _, c := range []struct {
		options client.ContainerListOptions
		want    string
	}{
		{client.ContainerListOptions{}, "/web-1/web-tty"},
		{client.ContainerListOptions{All: true}, "/web-1/web-tty/web-off"},
		{client.ContainerListOptions{Limit: 1}, "/web-1"},
		{client.ContainerListOptions{Filters: by("status", "exited")}, "/web-off"},
		{client.ContainerListOptions{Filters: by("label", "team")}, "/web-1/web-tty"},
		{client.ContainerListOptions{Filters: by("label", "team", "team=red")}, "/web-tty"},
		{client.ContainerListOptions{Filters: by("name", "^/web-1$", "db")}, "/web-1"},
		{client.ContainerListOptions{Filters: by("name", `^web-[a-z]{3,64}$`)}, "/web-tty"},
		{client.ContainerListOptions{Filters: by("health", "none")}, "/web-tty"},
		{client.ContainerListOptions{Filters: by("id", "aaaaaaaaaaaa", "dddd")}, "/web-1"},
		{client.ContainerListOptions{Filters: by("ancestor", "web:1")}, "/web-1"},
		{client.ContainerListOptions{Filters: by("network", "front", "back")}, "/web-1"},
	} {
		listed, err := s.docker.ContainerList(t.Context(), c.options)
		require.NoError(t, err)
		got := ""
		for _, item := range listed.Items {
			got += item.Names[0]
			assert.Empty(t, item.Command)
		}
		assert.Equal(t, c.want, got, "%+v", c.options)
	}
	huge := "(?:" + strings.Repeat("ab", 500) + "){1000}"
	for _, filters := range []client.Filters{by("volume", "x"), by("status", "gone"), by("name", "("), by("name", huge), by("name", `\pL`)} {
		_, err := s.docker.ContainerList(t.Context(), client.ContainerListOptions{Filters: filters})
		assert.True(t, cerrdefs.IsInvalidArgument(err), "%v", err)
	}
}

func TestAnInspectWithholdsTheCommandAndUnnamedVariables(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Inspect)
	found, err := s.docker.ContainerInspect(t.Context(), "aaaaaaaaaaaa", client.ContainerInspectOptions{})
	require.NoError(t, err)
	c := found.Container
	assert.Equal(t, []any{"/web-1", true, container.Healthy, []string{"HOST=a.example"}}, []any{c.Name, c.State.Running, c.State.Health.Status, c.Config.Env})
	assert.Equal(t, "8080", c.NetworkSettings.Ports[network.MustParsePort("80/tcp")][0].HostPort)
	assert.Equal(t, "192.0.2.7", c.NetworkSettings.Networks["front"].IPAddress.String())
	assert.NotContains(t, string(found.Raw), "s3cret")

	least, err := webSite(t, capability.Stop).docker.ContainerInspect(t.Context(), "web-1", client.ContainerInspectOptions{})
	require.NoError(t, err)
	assert.Equal(t, c.ID, least.Container.ID)
	for _, fact := range []string{"blue", "web:1", "192.0.2.7", "a.example"} {
		assert.NotContains(t, string(least.Raw), fact)
	}
}

func TestNetworksAreThoseOfVisibleContainers(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.List)
	listed, err := s.docker.NetworkList(t.Context(), client.NetworkListOptions{})
	require.NoError(t, err)
	var names []string
	for _, n := range listed.Items {
		names = append(names, n.Name)
	}
	assert.Equal(t, []string{"bridge", "front"}, names)
	_, err = s.docker.NetworkInspect(t.Context(), "front", client.NetworkInspectOptions{})
	require.NoError(t, err)
	_, err = s.docker.NetworkInspect(t.Context(), "back", client.NetworkInspectOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
	_, err = webSite(t, capability.Stop).docker.NetworkInspect(t.Context(), "front", client.NetworkInspectOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
}

func TestLogsKeepTheirStreamsAndARevocationIsNoCleanEnd(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Logs)
	logs := func(name string, options client.ContainerLogsOptions) io.Reader {
		body, err := s.docker.ContainerLogs(t.Context(), name, options)
		require.NoError(t, err)
		t.Cleanup(func() { _ = body.Close() })
		return body
	}
	var stdout, stderr strings.Builder
	_, err := stdcopy.StdCopy(&stdout, &stderr, logs("web-1", client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: "2"}))
	require.NoError(t, err)
	assert.Equal(t, []string{"last\n", "oops\n"}, []string{stdout.String(), stderr.String()})
	raw, err := io.ReadAll(logs("web-tty", client.ContainerLogsOptions{ShowStdout: true}))
	require.NoError(t, err)
	assert.Equal(t, "plain", strings.TrimSpace(string(raw)))

	followed := logs("web-1", client.ContainerLogsOptions{ShowStdout: true, Follow: true, Tail: "0"})
	require.NoError(t, s.Enforcer.RevokeToken(t.Context(), s.token))
	_, err = stdcopy.StdCopy(io.Discard, io.Discard, followed)
	assert.ErrorContains(t, err, "denied (revoked)")
}

func TestEventsBeginWithTheirHeaderAndBreakAtAGap(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Events)
	stream := s.docker.Events(t.Context(), client.EventsListOptions{Filters: client.Filters{}.Add("event", "die", "health_status")})
	next := func() events.Message {
		select {
		case m := <-stream.Messages:
			return m
		case err := <-stream.Err:
			require.NoError(t, err)
		case <-time.After(patience):
		}
		require.FailNow(t, "no event came")
		return events.Message{}
	}
	s.engine.Exit("db", 1)
	s.engine.SetHealth("web-1", primitives.Unhealthy)
	s.engine.Exit("web-1", 7)
	assert.Equal(t, events.ActionHealthStatusUnhealthy, next().Action)
	assert.Equal(t, map[string]string{"name": "web-1", "image": "web:1", "team": "blue", "exitCode": "7"}, next().Actor.Attributes)

	s.engine.Exit("web-tty", 0)
	next()
	s.engine.Restart()
	select {
	case err := <-stream.Err:
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	case <-time.After(patience):
		t.Fatal("the stream went on past a gap")
	}
}

func TestOnlyAnAbsentContainerIsNotFound(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Stop, capability.Remove)
	remove := func(name string) error {
		_, err := s.docker.ContainerRemove(t.Context(), name, client.ContainerRemoveOptions{Force: true})
		return err
	}
	for _, name := range []string{"db", "db-gone", "dddddddddddd", "eeeeeeeeeeee", "aaaaaa"} {
		assert.True(t, cerrdefs.IsPermissionDenied(remove(name)), name)
	}
	assert.True(t, cerrdefs.IsNotFound(remove("web-gone")))
	db, _ := s.engine.Container("db")
	assert.True(t, cerrdefs.IsPermissionDenied(remove(db.ID)))
	off, _ := s.engine.Container("web-off")
	s.engine.Remove("web-off")
	assert.True(t, cerrdefs.IsNotFound(remove(off.ID)))
	_, err := s.docker.ContainerInspect(t.Context(), off.ID, client.ContainerInspectOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
	assert.Empty(t, s.Changes())

	all := allowing(capability.Remove)
	all.Grants[0].Containers = []string{"*"}
	s.docker = connect(t, listen(t, gateway.New(s.Client(s.Mint(all), node), gateway.Options{})))
	require.ErrorContains(t, remove("aaaaaa"), "at least 12 digits")
	require.NoError(t, remove("aaaaaaaaaaaa"))
	assert.Equal(t, []string{"node-a: remove web-1"}, s.Changes())
}

func TestLifecycleCallsDoWhatTheyName(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Inspect, capability.Start, capability.Stop, capability.Restart, capability.Kill, capability.Pause, capability.Remove)
	ctx := t.Context()
	leaves := func(want primitives.State) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			require.NoError(t, err)
			c, _ := s.engine.Container("web-1")
			require.Equal(t, want, c.State)
		}
	}
	conflicts := func(_ any, err error) {
		t.Helper()
		assert.True(t, cerrdefs.IsConflict(err), "%v", err)
	}
	leaves(primitives.Paused)(s.docker.ContainerPause(ctx, "web-1", client.ContainerPauseOptions{}))
	conflicts(s.docker.ContainerPause(ctx, "web-1", client.ContainerPauseOptions{}))
	leaves(primitives.Running)(s.docker.ContainerUnpause(ctx, "web-1", client.ContainerUnpauseOptions{}))
	conflicts(s.docker.ContainerRemove(ctx, "web-1", client.ContainerRemoveOptions{}))
	leaves(primitives.Running)(s.docker.ContainerRestart(ctx, "web-1", client.ContainerRestartOptions{Timeout: new(1)}))
	leaves(primitives.Exited)(s.docker.ContainerStop(ctx, "web-1", client.ContainerStopOptions{}))
	leaves(primitives.Exited)(s.docker.ContainerStop(ctx, "web-1", client.ContainerStopOptions{}))
	conflicts(s.docker.ContainerKill(ctx, "web-1", client.ContainerKillOptions{}))

	waiting := s.docker.ContainerWait(ctx, "web-1", client.ContainerWaitOptions{Condition: container.WaitConditionNextExit})
	leaves(primitives.Running)(s.docker.ContainerStart(ctx, "web-1", client.ContainerStartOptions{}))
	leaves(primitives.Exited)(s.docker.ContainerKill(ctx, "web-1", client.ContainerKillOptions{}))
	select {
	case ended := <-waiting.Result:
		assert.Equal(t, container.WaitResponse{StatusCode: 137}, ended)
	case err := <-waiting.Error:
		require.NoError(t, err)
	}
}

func TestEventsEndAtTheirUntil(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Events)
	s.engine.Exit("web-1", 7)
	stream := s.docker.Events(t.Context(), client.EventsListOptions{Since: "1", Until: s.Now().Add(time.Second).Format(time.RFC3339Nano)})
	select {
	case m := <-stream.Messages:
		assert.Equal(t, events.ActionDie, m.Action)
	case err := <-stream.Err:
		require.NoError(t, err)
	}
	assert.Equal(t, io.EOF, <-stream.Err)
}

func TestAWithheldExitCodeIsNotZero(t *testing.T) {
	t.Parallel()
	for verb, want := range map[capability.Verb]int{capability.Inspect: 3, capability.Start: -1} {
		found, err := webSite(t, verb).docker.ContainerInspect(t.Context(), "web-off", client.ContainerInspectOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, found.Container.State.ExitCode, verb)
	}
}

func TestAnotherContainersAbsenceIsNotThisOnes(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Start)
	s.engine.Fail(primitivestest.OpStart, 404, "joining network namespace of container: No such container: vpn")
	_, err := s.docker.ContainerStart(t.Context(), "web-off", client.ContainerStartOptions{})
	require.ErrorContains(t, err, "joining network namespace")
	assert.False(t, cerrdefs.IsNotFound(err))

	s.engine.Before(primitivestest.OpStart, func(primitivestest.Request) { s.engine.Remove("web-off") })
	_, err = s.docker.ContainerStart(t.Context(), "web-off", client.ContainerStartOptions{})
	assert.True(t, cerrdefs.IsNotFound(err), "%v", err)
}
