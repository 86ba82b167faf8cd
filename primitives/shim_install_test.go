package primitives_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const shimWritableRoot = `{"User": "1000", "HostConfig": {"CapDrop": ["ALL"]}}`

// shimOwnBuild configures a shim that no other test has, and so a volume that no other test uses.
func shimOwnBuild(t *testing.T, docker *realtest.Engine, path string) (use func(*primitives.Config), volume string) {
	binary, err := os.ReadFile(path)
	require.NoError(t, err)
	binary = append(binary, rand.Text()...)
	require.NoError(t, os.WriteFile(path, binary, 0o755))
	volume = fmt.Sprintf("capdock-shim-%.8x", sha256.Sum256(binary))
	t.Cleanup(func() { docker.Must(t, "DELETE", "/volumes/"+volume+"?force=1", "", nil) })
	return func(c *primitives.Config) { c.Shim = path }, volume
}

func shimUploads(r *shimRig) (n int) {
	for _, event := range r.docker.Events(r.t, r.id) {
		if event.Action == "extract-to-dir" {
			n++
		}
	}
	return n
}

func TestShimRunsInASandboxWithNothingToStandOn(t *testing.T) {
	r := shimSandbox(t)
	out, err := r.run("confinement", nil)
	require.Error(t, err)
	assert.True(t, out.Supervised)
	assert.Equal(t, "uid=1000 gid=1000\n0000000000000000\n", string(out.Stdout))
	assert.Contains(t, string(out.Stderr), "read-only file system")
	assert.Contains(t, r.probe("read", shimMounted), "permission denied")
	assert.Contains(t, r.probe("write", "/.capdock/other", "x"), "read-only file system")
}

func TestShimVolumeIsFilledUnderConcurrentCreatesOfTwoFleets(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	build, volume := shimOwnBuild(t, docker, realtest.Shim(t))
	rigs := []*shimRig{newShimRig(t, docker, build), newShimRig(t, docker, build)}
	var creates sync.WaitGroup
	for i := range 4 {
		creates.Go(func() { rigs[i%2].from("sandbox").works("true", nil) })
	}
	creates.Wait()

	var users []realengine.Container
	docker.Must(t, "GET", `/containers/json?all=1&filters={"volume":["`+volume+`"]}`, "", &users)
	assert.Len(t, users, 4, "no container that filled the volume is left")
}

func TestShimVolumeIsMendedWhenPrunedOrCutShort(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	build, volume := shimOwnBuild(t, docker, realtest.Shim(t))
	rig := newShimRig(t, docker, build)
	require.NoError(t, docker.Remove(t.Context(), rig.from("sandbox").id))
	docker.Must(t, "DELETE", "/volumes/"+volume, "", nil)
	rig.from("sandbox").works("true", nil)

	vandal := rig.existing(`{"HostConfig": {"Binds": ["` + volume + `:/v"]}}`)
	r := rig.from("sandbox")
	vandal.probe("renew", "/v")
	require.Contains(t, r.probe("read", shimMounted), "no such file")
	r.works("true", nil)

	vandal.probe("renew", "/v")
	require.Empty(t, vandal.probe("write", "/v/shim", "cut short"))
	rig.from("sandbox").works("true", nil)
}

func TestShimIsAddedToAContainerMadeWithAnotherProtocol(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	// It gives an old greeting. The new one, in place of its usage, gets it past the fleet that has to install it.
	earlier, _ := shimOwnBuild(t, docker, shimWith(t, func(binary []byte) {
		overwrite := func(old, text string) {
			at := bytes.Index(binary, []byte(old))
			require.Positive(t, at, old)
			copy(binary[at:], text)
		}
		overwrite(wire.Greeting, wire.GreetingPrefix+"1\n")
		overwrite("it takes no arguments; the capdock library", wire.Greeting)
	}))
	made := newShimRig(t, docker, earlier).from("sandbox")
	_, err := made.run("true", nil)
	require.ErrorContains(t, err, "build the shim from this version", "a fleet's own shim has to fit")

	r := newShimRig(t, docker)
	r.name, r.id = made.name, made.id
	r.works("true", nil)
	r.works("id", primitives.Args{"user": "1001"})
}

func TestShimIsUploadedOnceForConcurrentUsers(t *testing.T) {
	t.Parallel()
	r := newShimRig(t, realtest.Local(t)).existing(shimWritableRoot)
	var calls sync.WaitGroup
	for _, user := range []string{"1000", "1001", "1002", "1003"} {
		calls.Go(func() {
			assert.Equal(t, fmt.Sprintf("uid=%[1]s gid=%[1]s\n", user), r.works("id", primitives.Args{"user": user}))
		})
	}
	calls.Wait()
	assert.Equal(t, 4, r.count("/.capdock-shim-"), "one session for each user")

	out, err := r.run("id", primitives.Args{"user": "nobody"})
	assert.ErrorIs(t, err, primitives.ErrNotStarted)
	assert.ErrorContains(t, err, "nobody")
	assert.Equal(t, primitives.Result{Outcome: primitives.Failed, RetrySafe: true, Container: out.Container}, out.Result)
	assert.Equal(t, "uid=1000 gid=1000\n", r.works("id", primitives.Args{"user": "app"}))
	assert.Equal(t, 1, shimUploads(r))
}

func TestShimUploadsOfSeveralFleetsDoNotBreakEachOther(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	first := newShimRig(t, docker).existing(shimWritableRoot)
	rigs := []*shimRig{first, newShimRig(t, docker), newShimRig(t, docker)}
	var calls sync.WaitGroup
	for _, r := range rigs {
		calls.Go(func() {
			_, err := r.Exec(t.Context(), first.name, "true", nil)
			assert.NoError(t, err)
		})
	}
	calls.Wait()
}

func TestShimUploadThatWasCutShortIsReplaced(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	build, name := shimOwnBuild(t, docker, realtest.Shim(t))
	r := newShimRig(t, docker, build).existing(`{}`)
	require.Empty(t, r.probe("run-from", "/", "true", "--then", "symlink", "/probe-copy", "/."+name)) // it starts, and is no shim
	r.works("true", nil)
	assert.Equal(t, 1, shimUploads(r))
}

func TestShimlessReadOnlyContainerGetsPlainExecAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	r := newShimRig(t, realtest.Local(t)).existing(`{"User": "1000", "HostConfig": {"ReadonlyRootfs": true}}`)
	for command, args := range map[string]primitives.Args{"server": nil, "pinned": nil, "show": {"file": "x"}, "fetch": {"host": "registry"}} {
		out, err := r.run(command, args)
		assert.ErrorIs(t, err, primitives.ErrNeedsShim, command)
		assert.Equal(t, primitives.Failed, out.Outcome, command)
	}
	_, err := r.ReadFile(t.Context(), r.name, "work", "x")
	assert.ErrorIs(t, err, primitives.ErrNeedsShim)
	assert.ErrorContains(t, err, "create it from a profile")
	assert.False(t, slices.ContainsFunc(r.docker.Events(t, r.id), func(e realengine.Event) bool { return e.Actor.Attributes["execID"] != "" }))

	out, err := r.run("true", nil)
	require.NoError(t, err)
	assert.False(t, out.Supervised)
}

func TestShimFromAPlainGoInstallIsUsable(t *testing.T) {
	shimSlow(t)
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("go install builds for this machine, which is not Linux")
	}
	docker, bin := realtest.Local(t), t.TempDir()
	install := exec.Command("go", "install", "../cmd/capdock-shim")
	install.Env = append(os.Environ(), "GOBIN="+bin)
	said, err := install.CombinedOutput()
	require.NoError(t, err, "%s", said)
	assert.NotContains(t, string(said), "warning")

	build, _ := shimOwnBuild(t, docker, filepath.Join(bin, "capdock-shim"))
	r := newShimRig(t, docker, build).from("sandbox")
	r.works("true", nil)
	r.put("file", "content")
}

// shimWith configures a real shim whose bytes were changed.
func shimWith(t *testing.T, change func(binary []byte)) string {
	path := realtest.Shim(t)
	binary, err := os.ReadFile(path)
	require.NoError(t, err)
	change(binary)
	require.NoError(t, os.WriteFile(path, binary, 0o755))
	return path
}

func TestShimForAnotherArchitectureIsRefusedWithTheBuildCommand(t *testing.T) {
	t.Parallel()
	const machineAt = 18 // in the ELF header
	path := shimWith(t, func(binary []byte) { binary[machineAt] = map[string]byte{"amd64": 183, "arm64": 62}[runtime.GOARCH] })
	r := newShimRig(t, realtest.Local(t), func(c *primitives.Config) { c.Shim = path }).existing(shimWritableRoot)

	_, err := r.run("true", nil)
	assert.ErrorContains(t, err, shim.BuildCommand(runtime.GOARCH))
	assert.Zero(t, shimUploads(r))

	name := realengine.UniqueName("shim")
	_, err = r.Create(t.Context(), name, "sandbox", nil)
	assert.ErrorContains(t, err, shim.BuildCommand(runtime.GOARCH))
	assert.Equal(t, realengine.Gone, r.docker.State(t, name))
}

func TestShimThatIsDynamicallyLinkedIsRefusedWithTheBuildCommand(t *testing.T) {
	t.Parallel()
	const firstProgramHeader, interpreter = 64, 3
	config := primitives.Config{
		Enforcer: primitivestest.New(t, primitivestest.Config{}).Enforcer,
		Nodes:    map[string]primitives.Node{shimNode: {Dial: primitivestest.NewEngine(t, primitivestest.EngineConfig{}).Dial}},
		Shim:     shimWith(t, func(binary []byte) { binary[firstProgramHeader] = interpreter }),
	}
	_, err := primitives.New(config)
	assert.ErrorContains(t, err, "dynamically linked; build it with: "+shim.BuildCommand(runtime.GOARCH))

	config.Shim = realtest.Shim(t)
	fleet, err := primitives.New(config)
	require.NoError(t, err)
	assert.NoError(t, fleet.Close())
}
