package realtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// healthInterval is how often health checks run, whatever interval they ask for.
const healthInterval = 500 * time.Millisecond

// These settings need no systemd, and work on every filesystem.
const (
	podmanConfig = `[containers]
default_ulimits = []
log_driver = "k8s-file"
[network]
network_backend = "cni"
network_config_dir = "DIR/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "DIR/tmp"
image_copy_tmp_dir = "DIR"
`
	podmanStorage = `[storage]
driver = "vfs"
graphroot = "DIR/root"
runroot = "DIR/run"
`
	// Docker speaks plain HTTP to a registry on loopback. Podman has to be told.
	podmanRegistries = `[[registry]]
location = "127.0.0.1"
insecure = true
`
	// No setting moves all that Podman and its plugins write under these folders.
	podmanScript = `mount -n -t tmpfs tmpfs /run && mount -n -t tmpfs tmpfs /var/lib && exec podman system service --time 0 "$0"`
)

// A Podman is a Podman service that belongs to one test, with its own folders, mounts and network namespace.
type Podman struct {
	*Engine
	dir     string
	service *exec.Cmd
}

// StartPodman starts a service, and removes every trace of it when the test ends. It needs Linux and root.
func StartPodman(t testing.TB) *Podman {
	t.Helper()
	SkipIfShort(t)
	_, err := exec.LookPath("podman")
	if err = errors.Join(err, canIsolate()); err != nil {
		Unavailable(t, fmt.Errorf("cannot start a private Podman service: %w", err))
	}
	dir, err := os.MkdirTemp("", "cappod") //nolint:usetesting // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	for name, text := range map[string]string{"containers.conf": podmanConfig, "storage.conf": podmanStorage, "registries.conf": podmanRegistries} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "DIR", dir)), 0o600))
	}
	p := &Podman{Engine: Wrap(&realengine.Engine{Socket: filepath.Join(dir, "podman.sock")}), dir: dir}
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	p.service = isolated(nil, []string{"unshare", "--mount", "sh", "-c", podmanScript, p.Host()})
	p.service.Env, p.service.Stdout, p.service.Stderr = p.environment(), log, log
	p.service.Dir = dir // conmon leaves a file named oom where it runs
	require.NoError(t, p.service.Start())
	t.Cleanup(func() { p.end(t) })
	if !assert.Eventually(t, func() bool { return p.Ping(t.Context()) == nil }, patience, 20*time.Millisecond) {
		text, _ := os.ReadFile(log.Name())
		t.Fatalf("Podman does not answer; its log:\n%s", text)
	}
	require.NoError(t, onNetworkOf(p.Socket, raiseLoopback)) // for published ports
	var checks sync.WaitGroup
	checks.Go(func() { p.runHealthChecks(t.Context()) })
	t.Cleanup(checks.Wait)
	return p
}

func (p *Podman) environment() []string {
	return append(os.Environ(), "CONTAINERS_CONF="+p.dir+"/containers.conf", "CONTAINERS_STORAGE_CONF="+p.dir+"/storage.conf",
		"CONTAINERS_REGISTRIES_CONF="+p.dir+"/registries.conf")
}

// Command runs the podman program beside the service, for the settings that Docker's API lacks.
func (p *Podman) Command(t testing.TB, args ...string) {
	t.Helper()
	enter := []string{"--target", strconv.Itoa(p.service.Process.Pid), "--net", "--mount", "podman"}
	cmd := exec.CommandContext(t.Context(), "nsenter", slices.Concat(enter, args)...)
	cmd.Env = p.environment()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// runHealthChecks does the work of systemd's timers. A container may go at any moment, so errors mean nothing.
func (p *Podman) runHealthChecks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(healthInterval):
		}
		var checked []realengine.Container
		_ = p.Call(ctx, "GET", `/containers/json?filters={"health":["starting","healthy","unhealthy"]}`, "", &checked)
		for _, c := range checked {
			_ = p.Call(ctx, "GET", "/v4.0.0/libpod/containers/"+c.ID+"/healthcheck", "", nil)
		}
	}
}

func (p *Podman) end(t testing.TB) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	defer cancel()
	var left []realengine.Container
	assert.NoError(t, p.Call(ctx, "GET", "/containers/json?all=1", "", &left))
	for _, c := range left {
		assert.NoError(t, p.Remove(ctx, c.ID))
	}
	assert.NoError(t, p.service.Process.Kill())
	_ = p.service.Wait() // it reports the kill
	assert.Eventually(t, func() bool { return p.endMonitors() == 0 }, patience, 20*time.Millisecond)

	// The kernel refuses to remove a cgroup that another Podman uses.
	for _, pattern := range []string{"*/libpod_parent/conmon", "*/libpod_parent", "libpod_parent/conmon", "libpod_parent"} {
		groups, _ := filepath.Glob("/sys/fs/cgroup/" + pattern) // the pattern is well formed
		for _, group := range groups {
			_ = os.Remove(group)
		}
	}
}

// endMonitors ends each conmon that outlives its exec, and each clean-up that one has begun, and counts
// them. Only those of this service name its folder.
func (p *Podman) endMonitors() (found int) {
	own := []byte("\x00" + p.dir + "/root\x00")
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
	for _, file := range commands {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		// The handle is taken before the look, so that it cannot come to mean another process.
		if process, err := os.FindProcess(pid); err == nil {
			if argv, _ := os.ReadFile(file); bytes.Contains(argv, own) {
				_ = process.Kill() // it may have ended by itself
				found++
			}
			_ = process.Release()
		}
	}
	return found
}
