package fakeengine_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

var contract = map[string]func(world){
	"a name that is gone is tried as an ID prefix":    namesAndPrefixes,
	"references are not escaped":                      unescapedReferences,
	"lifecycle statuses":                              lifecycleStatuses,
	"inspect shows settings and state":                inspectShows,
	"list filters by label, state and name":           listFilters,
	"logs":                                            logs,
	"logs of a terminal are not framed":               terminalLogs,
	"following logs ends with the container":          followedLogs,
	"stats":                                           stats,
	"events carry argv and can be replayed":           eventsCarryArgv,
	"exec gets its settings and gives its streams":    execStreams,
	"exec reads stdin up to a half-close":             execStdin,
	"an exec that cannot run says so on stdout":       execCannotRun,
	"an exec outlives its connection, until a stop":   execOutlives,
	"an exec whose output is lost is reported as 126": execDisowned,
	"volumes":                          volumes,
	"networks":                         networks,
	"archives need somewhere writable": archives,
}

func TestContractInMemory(t *testing.T) {
	for name, check := range contract {
		t.Run(name, func(t *testing.T) {
			_, w := inMemory(t, fakeengine.Config{})
			check(w)
		})
	}
}

// The daemon is private, because the contract removes containers by ID prefix.
func TestContractOnDocker(t *testing.T) {
	daemon := realtest.Private(t)
	image := daemon.Image(t)
	for name, check := range contract {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(newWorld(t, daemon.Dial, image))
		})
	}
}

// like2010 tells Docker 20.10, which the in-memory engine imitates, from the later engines.
func (w world) like2010() bool {
	ping, err := w.Ping(w.ctx, client.PingOptions{})
	require.NoError(w, err)
	return ping.APIVersion == "1.41"
}

func namesAndPrefixes(w world) {
	bystander := w.create("", container.Config{}, container.HostConfig{})
	name := bystander[:8]
	named := w.create(name, container.Config{}, container.HostConfig{})
	impostor := w.create(bystander, container.Config{}, container.HostConfig{})
	assert.Equal(w, named, w.inspect(name).ID)
	assert.Equal(w, bystander, w.inspect(bystander).ID)

	assert.Equal(w, 204, w.status("DELETE", "/containers/"+name, ""))
	assert.Equal(w, 204, w.status("DELETE", "/containers/"+name, ""))
	assert.Equal(w, 404, w.status("DELETE", "/containers/"+name, ""))
	assert.Equal(w, impostor, w.inspect(bystander).ID)
}

func unescapedReferences(w world) {
	id := w.create("xb", container.Config{}, container.HostConfig{})
	for _, ref := range []string{"xa/../xb", "/xb", " xb "} {
		assert.Equal(w, id, w.inspect(ref).ID, ref)
	}
	assert.Equal(w, 201, w.status("POST", "/volumes/create", `{"Name": "victim"}`))
	_, err := w.ContainerRemove(w.ctx, "../volumes/victim", client.ContainerRemoveOptions{})
	require.NoError(w, err)
	assert.Equal(w, 404, w.status("GET", "/volumes/victim", ""))
}

type step struct {
	method, path, body string
	want               int
}

func (w world) expect(steps []step) {
	w.Helper()
	for i, s := range steps {
		assert.Equal(w, s.want, w.status(s.method, s.path, s.body), "step %d: %s %s %s", i, s.method, s.path, s.body)
	}
}

func lifecycleStatuses(w world) {
	body := fmt.Sprintf(`{"Image": %q, "HostConfig": {"NetworkMode": "none"}}`, w.image)
	w.expect([]step{
		{"GET", "/version", "", 200},
		{"GET", "/images/" + w.image + "/json", "", 200},
		{"GET", "/images/absent/json", "", 404},
		{"POST", "/containers/create?name=life", `{"Image": "absent"}`, 404},
		{"POST", "/containers/create?name=-life", body, 400},
		{"POST", "/containers/create?name=life", body, 201},
		{"POST", "/containers/create?name=life", body, 409},
		{"POST", "/containers/life/stop", "", 304},
		{"POST", "/containers/life/kill", "", 409},
		{"POST", "/containers/life/exec", `{"Cmd": ["/probe"]}`, 409},
		{"POST", "/containers/life/start", "", 204},
		{"POST", "/containers/life/start", "", 304},
		{"POST", "/containers/life/exec", `{}`, 400},
		{"DELETE", "/containers/life", "", 409},
		{"POST", "/containers/life/stop?t=1", "", 204},
		{"POST", "/containers/life/stop", "", 304},
		{"POST", "/containers/life/restart", "", 204},
		{"POST", "/containers/life/rename?name=afterlife", "", 204},
		{"POST", "/containers/life/stop", "", 404},
		{"DELETE", "/containers/afterlife?force=1", "", 204},
		{"GET", "/containers/afterlife/json", "", 404},
		{"GET", "/exec/absent/json", "", 404},
	})
}

func inspectShows(w world) {
	id := w.create("shown", container.Config{
		Labels: map[string]string{"team": "blue"}, Env: []string{"A=1"}, User: "app",
		Healthcheck: &container.HealthConfig{Test: []string{"CMD", "/probe", "true"}, Interval: 200 * time.Millisecond},
	}, container.HostConfig{NetworkMode: "bridge", CapDrop: []string{"ALL"}})
	got := w.inspect("shown")
	assert.Equal(w, "/shown", got.Name)
	assert.Equal(w, container.State{Status: "created", StartedAt: "0001-01-01T00:00:00Z", FinishedAt: "0001-01-01T00:00:00Z"}, *got.State)
	assert.Equal(w, map[string]string{"team": "blue"}, got.Config.Labels)
	assert.ElementsMatch(w, []string{"A=1", "PATH=/bin:/"}, got.Config.Env)
	assert.Equal(w, probe("sleep"), got.Config.Cmd)
	assert.Equal(w, []string{"ALL"}, got.HostConfig.CapDrop)
	assert.False(w, got.NetworkSettings.Networks["bridge"].IPAddress.IsValid())
	image, err := w.ImageInspect(w.ctx, got.Config.Image)
	require.NoError(w, err)
	assert.Equal(w, image.ID, got.Image)

	w.start(id)
	require.Eventually(w, func() bool { return w.inspect(id).State.Health.Status == "healthy" }, time.Minute, 20*time.Millisecond)
	assert.True(w, w.inspect(id).NetworkSettings.Networks["bridge"].IPAddress.IsPrivate())

	assert.Equal(w, 204, w.status("POST", "/containers/shown/kill", ""))
	assert.EqualValues(w, 137, w.wait(id))
	got = w.inspect(id)
	assert.Equal(w, container.StateExited, got.State.Status)
	assert.Equal(w, container.Unhealthy, got.State.Health.Status)
}

func listFilters(w world) {
	w.start(w.create("listed-up", container.Config{Labels: map[string]string{"listed": "a"}}, container.HostConfig{}))
	w.create("listed-down", container.Config{Labels: map[string]string{"listed": "b"}}, container.HostConfig{})
	list := func(all bool, kind string, values ...string) (found []string) {
		got, err := w.ContainerList(w.ctx, client.ContainerListOptions{All: all, Filters: client.Filters{}.Add(kind, values...)})
		require.NoError(w, err)
		for _, c := range got.Items {
			found = append(found, c.Names[0]+" "+string(c.State))
		}
		return found
	}
	assert.Equal(w, []string{"/listed-up running"}, list(false, "label", "listed"))
	assert.Equal(w, []string{"/listed-down created", "/listed-up running"}, list(true, "label", "listed"))
	assert.Equal(w, []string{"/listed-down created"}, list(true, "label", "listed=b"))
	assert.Empty(w, list(true, "label", "listed=a", "listed=b"))
	assert.Equal(w, []string{"/listed-up running"}, list(true, "name", "sted-u"))
	assert.Empty(w, list(true, "name", "("))
	assert.Equal(w, 400, w.status("GET", `/containers/json?filters={"colour":{"red":true}}`, ""))
}

func logs(w world) {
	id := w.run(container.Config{Cmd: probe("lines 3 50ms --then sleep 50ms --then exit 7 oops")})
	assert.EqualValues(w, 7, w.wait(id))
	read := func(options client.ContainerLogsOptions) output {
		options.ShowStdout = true
		return w.split(w.logs(id, options))
	}
	assert.Equal(w, output{"line 1\nline 2\nline 3\n", "oops\n"}, read(client.ContainerLogsOptions{ShowStderr: true}))
	assert.Equal(w, output{"line 3\n", ""}, read(client.ContainerLogsOptions{Tail: "2"}))
	assert.Equal(w, output{}, read(client.ContainerLogsOptions{Tail: "0", Follow: true}))

	last := read(client.ContainerLogsOptions{Tail: "2", Timestamps: true}).stdout
	assert.Regexp(w, `^\d{4}-\S+\.\d{9}Z line 3\n$`, last)
	assert.Equal(w, output{"line 3\n", ""}, read(client.ContainerLogsOptions{Since: strings.Fields(last)[0]}))
	assert.Equal(w, 400, w.status("GET", "/containers/"+id+"/logs", ""))
}

func terminalLogs(w world) {
	id := w.run(container.Config{Tty: true, Cmd: probe("echo out --then stderr err")})
	w.wait(id)
	raw, err := io.ReadAll(w.logs(id, client.ContainerLogsOptions{ShowStdout: true}))
	require.NoError(w, err)
	assert.Equal(w, "out\r\nerr\r\n", string(raw))
}

func followedLogs(w world) {
	id := w.run(container.Config{Cmd: probe("lines 2 100ms --then sleep")})
	stream := w.logs(id, client.ContainerLogsOptions{ShowStdout: true, Follow: true})
	const twoFrames = 2 * (8 + 7)
	assert.Equal(w, output{"line 1\nline 2\n", ""}, w.split(io.LimitReader(stream, int64(twoFrames))))
	assert.Equal(w, 204, w.status("POST", "/containers/"+id+"/stop", ""))
	assert.Equal(w, output{}, w.split(stream))
}

func (w world) stats(id string, twoSamples bool) (got container.StatsResponse) {
	reply, err := w.ContainerStats(w.ctx, id, client.ContainerStatsOptions{IncludePreviousSample: twoSamples})
	require.NoError(w, err)
	defer reply.Body.Close()
	require.NoError(w, json.NewDecoder(reply.Body).Decode(&got))
	return got
}

func stats(w world) {
	id := w.create("", container.Config{}, container.HostConfig{Resources: container.Resources{Memory: 64 << 20}})
	assert.Zero(w, w.stats(id, false).MemoryStats)
	one := w.stats(w.start(id), false)
	assert.EqualValues(w, 64<<20, one.MemoryStats.Limit)
	assert.NotZero(w, one.PidsStats.Current)
	assert.Zero(w, one.PreCPUStats.SystemUsage)
	two := w.stats(id, true)
	assert.NotZero(w, two.PreCPUStats.SystemUsage)
	assert.Greater(w, two.CPUStats.SystemUsage, two.PreCPUStats.SystemUsage)
}

func eventsCarryArgv(w world) {
	filter := func() client.Filters { return client.Filters{}.Add("type", "container").Add("label", "watched=yes") }
	live := w.Events(w.ctx, client.EventsListOptions{Filters: filter()})
	w.create("", container.Config{}, container.HostConfig{})
	id := w.start(w.create("watched", container.Config{Labels: map[string]string{"watched": "yes", "name": "liar"}}, container.HostConfig{}))
	w.exec(id, client.ExecCreateOptions{Cmd: probe("echo hi")})
	assert.Equal(w, []string{"create", "start", "exec_create: /probe echo hi", "exec_start: /probe echo hi", "exec_die"}, w.actions(live, "exec_die"))
	w.expect([]step{{"POST", "/containers/watched/stop", "", 204}, {"DELETE", "/containers/watched", "", 204}})
	assert.ElementsMatch(w, []string{"kill", "die", "stop", "destroy"}, w.actions(live, "destroy"))

	past := w.Events(w.ctx, client.EventsListOptions{Since: "1", Until: time.Now().Format(time.RFC3339Nano), Filters: filter().Add("event", "die")})
	died := <-past.Messages
	assert.Equal(w, id, died.Actor.ID)
	assert.Subset(w, died.Actor.Attributes, map[string]string{"name": "watched", "image": w.image, "watched": "yes", "exitCode": "0"})
	assert.ErrorIs(w, <-past.Err, io.EOF)
}

func execStreams(w world) {
	id := w.run(container.Config{Env: []string{"A=container", "B=container"}})
	out, state := w.exec(id, client.ExecCreateOptions{
		Cmd: probe("id --then pwd --then env A --then env B --then exit 3 oops"), User: "app", WorkingDir: "/work", Env: []string{"A=exec"},
	})
	assert.Equal(w, output{"uid=1000 gid=1000\n/work\nexeccontainer", "oops\n"}, out)
	assert.Equal(w, 3, state.ExitCode)
	assert.False(w, state.Running)
	assert.NotZero(w, state.PID)

	out, _ = w.exec(id, client.ExecCreateOptions{Cmd: probe("id --then pwd --then cat --then leak A 4")})
	assert.Equal(w, output{"uid=0 gid=0\n/\ncontainer\n", "container\n"}, out)
}

func execStdin(w world) {
	const size = 3 << 20
	_, stream := w.attach(w.run(container.Config{}), client.ExecCreateOptions{Cmd: probe("cat --then emit 5 stderr"), AttachStdin: true})
	sent := make(chan error, 1)
	go func() {
		_, err := io.Copy(stream.Conn, program.Pattern(size))
		sent <- err
		assert.NoError(w, stream.CloseWrite())
	}()
	want, err := io.ReadAll(program.Pattern(size))
	require.NoError(w, err)
	assert.True(w, output{string(want), "abcde"} == w.split(stream.Reader), "stdin came back changed")
	assert.NoError(w, <-sent)
}

func execCannotRun(w world) {
	id := w.run(container.Config{})
	check := func(options client.ExecCreateOptions, message string, code int) {
		out, state := w.exec(id, options)
		assert.Contains(w, out.stdout, message)
		assert.Empty(w, out.stderr, message)
		assert.Equal(w, code, state.ExitCode, message)
		assert.Zero(w, state.PID, message)
	}
	noProgram, badSetting := 126, 126
	if nobody := (client.ExecCreateOptions{Cmd: probe("true"), User: "nobody"}); w.like2010() {
		check(nobody, "unable to find user nobody", 126)
	} else {
		_, err := w.ExecCreate(w.ctx, id, nobody)
		assert.True(w, errdefs.IsInvalidArgument(err), "%v", err)
		assert.ErrorContains(w, err, "unable to find user nobody")
		noProgram, badSetting = 127, 128
	}
	check(client.ExecCreateOptions{Cmd: []string{"absent"}}, `"absent": executable file not found in $PATH`, noProgram)
	check(client.ExecCreateOptions{Cmd: []string{"/absent"}}, "stat /absent: no such file or directory", noProgram)
	check(client.ExecCreateOptions{Cmd: probe("true"), WorkingDir: "work"}, "Cwd must be an absolute path", badSetting)
	check(client.ExecCreateOptions{Cmd: probe("true"), Env: []string{"A=hunter2\x00"}}, "hunter2", badSetting)
}

func execOutlives(w world) {
	id := w.run(container.Config{})
	left, stream := w.attach(id, client.ExecCreateOptions{Cmd: probe("echo up --then sleep")})
	_, err := stream.Reader.ReadString('\n')
	require.NoError(w, err)
	stream.Close()
	kept, stream := w.attach(id, client.ExecCreateOptions{Cmd: probe("echo up --then sleep")})
	_, err = stream.Reader.ReadString('\n')
	require.NoError(w, err)
	assert.True(w, w.execState(left).Running)

	assert.Equal(w, 204, w.status("POST", "/containers/"+id+"/stop", ""))
	assert.Equal(w, output{}, w.split(stream.Reader))
	assert.Equal(w, 137, w.execState(kept).ExitCode)
}

func execDisowned(w world) {
	id, stream := w.attach(w.run(container.Config{}), client.ExecCreateOptions{Cmd: probe("lines 20 20ms --then " + strings.Repeat("stderr x --then sleep 20ms --then ", 20) + "sleep")})
	_, err := stream.Reader.ReadString('\n')
	require.NoError(w, err)
	stream.Close()
	require.Eventually(w, func() bool { return !w.execState(id).Running }, 20*time.Second, 10*time.Millisecond)
	assert.Equal(w, 126, w.execState(id).ExitCode)
	assert.NotZero(w, w.execState(id).PID)
}

func volumes(w world) {
	for _, owner := range []string{"first", "second"} {
		made, err := w.VolumeCreate(w.ctx, client.VolumeCreateOptions{Name: "kept", Labels: map[string]string{"owner": owner}})
		require.NoError(w, err)
		assert.Equal(w, "first", made.Volume.Labels["owner"])
	}
	id := w.create("", container.Config{}, container.HostConfig{
		Binds: []string{"kept:/kept:ro"}, Mounts: []mount.Mount{{Type: mount.TypeVolume, Target: "/unnamed"}},
	})
	heir := w.create("", container.Config{}, container.HostConfig{VolumesFrom: []string{id}})
	mounts := map[string]container.MountPoint{}
	for _, m := range w.inspect(heir).Mounts {
		mounts[m.Destination] = m
	}
	assert.Equal(w, "kept", mounts["/kept"].Name)
	assert.False(w, mounts["/kept"].RW)
	assert.True(w, mounts["/unnamed"].RW)
	w.expect([]step{
		{"DELETE", "/volumes/kept", "", 409},
		{"DELETE", "/containers/" + heir, "", 204},
		{"GET", "/volumes/" + mounts["/unnamed"].Name, "", 200},
		{"DELETE", "/containers/" + id + "?v=1", "", 204},
		{"GET", "/volumes/" + mounts["/unnamed"].Name, "", 404},
		{"DELETE", "/volumes/kept", "", 204},
		{"DELETE", "/volumes/kept", "", 404},
	})
}

func networks(w world) {
	id := w.create("member", container.Config{}, container.HostConfig{NetworkMode: "lab"})
	_, err := w.ContainerStart(w.ctx, id, client.ContainerStartOptions{})
	assert.True(w, errdefs.IsNotFound(err), "%v", err)
	w.expect([]step{
		{"GET", "/networks/lab", "", 404},
		{"POST", "/networks/create", `{"Name": "lab"}`, 201},
		{"POST", "/networks/create", `{"Name": "lab", "CheckDuplicate": true}`, 409},
		{"POST", "/networks/create", `{"Name": "side", "Internal": true, "Labels": {"a": "b"}}`, 201},
		{"POST", "/containers/member/start", "", 204},
		{"POST", "/networks/side/connect", `{"Container": "member"}`, 200},
		{"POST", "/networks/side/connect", `{"Container": "member"}`, 403},
		{"POST", "/networks/side/connect", `{"Container": "absent"}`, 404},
		{"DELETE", "/networks/side", "", 403},
	})
	side, err := w.NetworkInspect(w.ctx, "side", client.NetworkInspectOptions{})
	require.NoError(w, err)
	assert.True(w, side.Network.Internal)
	assert.Equal(w, map[string]string{"a": "b"}, side.Network.Labels)
	assert.Equal(w, w.inspect(id).NetworkSettings.Networks["side"].IPAddress, side.Network.Containers[id].IPv4Address.Addr())

	if w.like2010() {
		w.expect([]step{{"POST", "/networks/create", `{"Name": "lab"}`, 201}, {"GET", "/networks/lab", "", 400}})
	} else {
		w.expect([]step{{"POST", "/networks/create", `{"Name": "lab"}`, 409}, {"GET", "/networks/lab", "", 200}})
	}
}

func (w world) put(id, dir string) error {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	require.NoError(w, archive.WriteHeader(&tar.Header{Name: "note", Mode: 0o600, Size: 2, Uid: 7}))
	_, err := io.WriteString(archive, "hi")
	require.NoError(w, err)
	require.NoError(w, archive.Close())
	_, err = w.CopyToContainer(w.ctx, id, client.CopyToContainerOptions{DestinationPath: dir, Content: &buf})
	return err
}

func archives(w world) {
	id := w.create("", container.Config{}, container.HostConfig{ReadonlyRootfs: true, Binds: []string{"put-rw:/rw", "put-ro:/ro:ro"}})
	assert.NoError(w, w.put(id, "/rw"))
	assert.ErrorContains(w, w.put(id, "/ro"), "mounted volume is marked read-only")
	assert.ErrorContains(w, w.put(id, "/work"), "container rootfs is marked read-only")
}
