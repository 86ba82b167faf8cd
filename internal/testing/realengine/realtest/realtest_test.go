package realtest_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func connect(t *testing.T, dial realengine.DialFunc) *client.Client {
	t.Helper()
	docker, err := client.New(client.WithHost("tcp://engine:2375"), client.WithDialContext(dial))
	require.NoError(t, err)
	t.Cleanup(func() { docker.Close() })
	return docker
}

func attach(t *testing.T, docker *client.Client, id string, argv ...string) client.ExecAttachResult {
	t.Helper()
	made, err := docker.ExecCreate(t.Context(), id, client.ExecCreateOptions{
		Cmd: argv, User: "app", AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	require.NoError(t, err)
	stream, err := docker.ExecAttach(t.Context(), made.ID, client.ExecAttachOptions{})
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return stream
}

func run(t *testing.T, docker *client.Client, id, stdin string, argv ...string) string {
	t.Helper()
	stream := attach(t, docker, id, argv...)
	if stdin != "" {
		_, err := io.WriteString(stream.Conn, stdin)
		require.NoError(t, err)
		require.NoError(t, stream.CloseWrite())
	}
	var out bytes.Buffer
	_, err := stdcopy.StdCopy(&out, &out, stream.Reader)
	require.NoError(t, err)
	return out.String()
}

func TestProbeReportsOnItsContainer(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	c := engine.Run(t, "probe", `{"HostConfig": {"CapDrop": ["ALL"]}}`)
	docker := connect(t, engine.Dial)
	for command, want := range map[string]string{
		"id":         "uid=1000 gid=1000\n",
		"caps":       "0000000000000000\n",
		"interfaces": "lo\n",
		"write /home/app/f text --then read /home/app/f": "text",
		"write /f text":          "probe: open /f: permission denied\n",
		"run-from /work echo hi": "hi\n",
	} {
		assert.Equal(t, want, run(t, docker, c.ID, "", strings.Fields("/probe "+command)...), command)
	}

	_, err := attach(t, docker, c.ID, "/probe", "tree").Reader.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, 6, strings.Count(run(t, docker, c.ID, "", "/probe", "ps"), "/probe tree"))
}

func TestShellImageHasAShell(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	c := engine.Run(t, "shell", fmt.Sprintf(`{"Image": %q}`, engine.ShellImage(t)))
	assert.Equal(t, "HI\n", run(t, connect(t, engine.Dial), c.ID, "", "sh", "-c", "probe echo hi | tr a-z A-Z"))
}

func TestRecorderListsHijackedRequestsButNotTheirStreams(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	c := engine.Run(t, "recorded", "")
	recorder := realengine.Record(engine.Dial)
	const stdin = "DELETE /looks-like-a-request HTTP/1.1\r\nHost: x\r\n\r\n"
	assert.Equal(t, stdin, run(t, connect(t, recorder.Dial), c.ID, stdin, "/probe", "cat"))

	changes := recorder.Changes()
	require.Len(t, changes, 2)
	assert.Equal(t, "POST /containers/"+c.ID+"/exec", changes[0].String())
	assert.Contains(t, string(changes[0].Body), `["/probe","cat"]`)
	assert.Regexp(t, `^POST /exec/\w+/start$`, changes[1].String())
	assert.Equal(t, "exec_create: /probe cat", engine.Events(t, c.ID)[2].Action)
}

func TestContainersGoWithTheirTest(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	var c realengine.Container
	t.Run("owner", func(t *testing.T) {
		c = engine.Run(t, "brief", "")
		assert.Equal(t, "running", engine.State(t, c.ID))
	})
	assert.Equal(t, realengine.Gone, engine.State(t, c.ID))
}

func TestPrivateDaemonRestartsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for state, flags := range map[string][]string{"exited": nil, "running": {realtest.LiveRestore}} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			var dir string
			t.Cleanup(func() {
				if dir != "" {
					assert.NoDirExists(t, dir)
					mounts, err := os.ReadFile("/proc/self/mounts")
					require.NoError(t, err)
					assert.NotContains(t, string(mounts), dir)
				}
			})
			daemon := realtest.Private(t, flags...)
			dir = filepath.Dir(daemon.Socket)
			c := daemon.Run(t, "private", `{"HostConfig": {"NetworkMode": "bridge"}}`)
			daemon.Restart(t)
			assert.Equal(t, state, daemon.State(t, c.ID))
			daemon.Stop(t)
			assert.Error(t, daemon.Ping(t.Context()))
		})
	}
}

func TestLoadingTheImageAtOnceGivesOneImage(t *testing.T) {
	t.Parallel()
	daemon := realtest.Private(t)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			_, err := daemon.ProbeImage(t.Context())
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	var images []struct{ RepoTags []string }
	daemon.Must(t, "GET", "/images/json?all=1", "", &images)
	require.Len(t, images, 1)
	assert.Equal(t, []string{daemon.Image(t)}, images[0].RepoTags)
}

// verdict notes how a helper ended a test.
type verdict struct {
	testing.TB
	said string
}

func (v *verdict) Skip(args ...any) {
	v.said = "skip: " + fmt.Sprint(args...)
	runtime.Goexit()
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.said = "fail: " + fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMissingEngineSkipsExceptInCI(t *testing.T) {
	t.Setenv("CAPDOCK_TEST_ENGINE", "")
	setShort(t, false)
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "absent.sock"))
	for ci, want := range map[string]string{"": "^skip: ", "true": "^fail: "} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		var wg sync.WaitGroup
		wg.Go(func() { realtest.Local(v) })
		wg.Wait()
		assert.Regexp(t, want+".*absent.sock", v.said)
	}
}

func setShort(t *testing.T, short bool) {
	before := testing.Short()
	require.NoError(t, flag.Set("test.short", strconv.FormatBool(short)))
	t.Cleanup(func() { require.NoError(t, flag.Set("test.short", strconv.FormatBool(before))) })
}

func TestShortSkipsAlsoInCI(t *testing.T) {
	t.Setenv("CI", "true")
	setShort(t, true)
	for _, helper := range []func(testing.TB){func(t testing.TB) { realtest.Local(t) }, func(t testing.TB) { realtest.Private(t) }} {
		v := &verdict{TB: t}
		var wg sync.WaitGroup
		wg.Go(func() { helper(v) })
		wg.Wait()
		assert.Regexp(t, "^skip: -short", v.said)
	}
}

func TestTheLastTestOnAnEngineRemovesWhatTheyAllAdded(t *testing.T) {
	daemon := realtest.Private(t)
	t.Setenv("DOCKER_HOST", daemon.Host())
	t.Setenv("CAPDOCK_TEST_ENGINE", "")
	addVolume := func(name string) { daemon.Must(t, "POST", "/volumes/create", `{"Name":"`+name+`"}`, nil) }
	has := func(path string) bool { return daemon.Call(t.Context(), "GET", path, "", nil) == nil }
	addVolume("capdock-shim-earlier")
	var image string
	t.Run("longer", func(t *testing.T) {
		realtest.Local(t)
		t.Run("shorter", func(t *testing.T) {
			image = "/images/" + realtest.Local(t).Image(t) + "/json"
			addVolume("capdock-shim-added")
			addVolume("another-programs")
		})
		assert.True(t, has(image))
		assert.True(t, has("/volumes/capdock-shim-added"))
	})
	assert.False(t, has(image))
	assert.False(t, has("/volumes/capdock-shim-added"))
	assert.True(t, has("/volumes/capdock-shim-earlier"))
	assert.True(t, has("/volumes/another-programs"))
}
