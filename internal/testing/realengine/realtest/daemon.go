package realtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// LiveRestore is the flag for a daemon whose containers outlive it.
const LiveRestore = "--live-restore"

// A Daemon is a dockerd that belongs to one test. It has its own network namespace, because a
// daemon rearranges the bridges that it finds, and its own folders and containerd namespaces.
type Daemon struct {
	*Engine
	dir   string
	build Dockerd
	flags []string
	netns *os.File // keeps the namespace across a restart

	process *os.Process // nil while stopped
	exited  chan struct{}
}

// Private starts a daemon with any further dockerd flags, and removes every trace of it when the
// test ends. It needs Linux and root.
func Private(t testing.TB, flags ...string) *Daemon {
	t.Helper()
	build, err := chosen()
	require.NoError(t, err)
	return build.Start(t, flags...)
}

// Need skips the test, or with CI=true fails it, unless this machine can run the build.
func (build Dockerd) Need(t testing.TB) {
	t.Helper()
	SkipIfShort(t)
	_, err := build.find()
	if err = errors.Join(err, canIsolate()); err != nil {
		Unavailable(t, fmt.Errorf("cannot start a private Docker daemon: %w", err))
	}
}

// Start is [Private] for this build.
func (build Dockerd) Start(t testing.TB, flags ...string) *Daemon {
	t.Helper()
	build.Need(t)
	dir, err := os.MkdirTemp("", "capdockd") //nolint:usetesting // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	in := func(name string) string { return filepath.Join(dir, name) }
	d := &Daemon{Engine: Wrap(&realengine.Engine{Socket: in("docker.sock")}), dir: dir, build: build}
	d.flags = append([]string{
		"--host", d.Host(), "--config-file", in("daemon.json"),
		"--data-root", in("data"), "--exec-root", in("run"), "--pidfile", in("pid"),
		"--containerd-namespace", filepath.Base(dir), "--containerd-plugins-namespace", filepath.Base(dir) + "-plugins",
		"--iptables=false", "--ip-masq=false",
	}, flags...)
	t.Cleanup(func() { d.destroy(t) })
	require.NoError(t, os.WriteFile(in("daemon.json"), []byte("{}"), 0o600))
	d.Start(t)
	return d
}

// Start starts a daemon that was stopped, and returns once it answers.
func (d *Daemon) Start(t testing.TB) {
	t.Helper()
	require.Nil(t, d.process, "the daemon is running already")
	log, err := os.Create(filepath.Join(d.dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	program, err := d.build.find()
	require.NoError(t, err)
	cmd := isolated(d.netns, slices.Concat([]string{program}, d.build.flags, d.flags))
	cmd.Env = append(os.Environ(), d.build.env...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log says more than the status
	}()
	if err := d.await(); err != nil {
		text, _ := os.ReadFile(log.Name())
		t.Fatalf("%v; its log:\n%s", err, text)
	}
	if d.netns == nil {
		d.netns, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", d.process.Pid))
		require.NoError(t, err)
		require.NoError(t, onNetworkOf(d.Socket, raiseLoopback)) // for published ports
	}
}

func (d *Daemon) await() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for d.Ping(ctx) != nil {
		select {
		case <-d.exited:
			d.process = nil
			return errors.New("dockerd exited")
		case <-ctx.Done():
			return errors.New("dockerd does not answer")
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Stop shuts the daemon down. Without [LiveRestore] that stops its containers.
func (d *Daemon) Stop(t testing.TB) {
	t.Helper()
	if d.process == nil {
		return
	}
	assert.NoError(t, d.process.Signal(syscall.SIGTERM))
	select {
	case <-d.exited:
	case <-time.After(patience):
		t.Errorf("dockerd ignored TERM; killing it: %v", d.process.Kill())
		<-d.exited
	}
	d.process = nil
}

// Restart is [Daemon.Stop] and [Daemon.Start].
func (d *Daemon) Restart(t testing.TB) {
	t.Helper()
	d.Stop(t)
	d.Start(t)
}

// Upgrade stops the daemon, and starts another build on the same socket and data.
func (d *Daemon) Upgrade(t testing.TB, build Dockerd) {
	t.Helper()
	build.Need(t)
	d.Stop(t)
	d.build = build
	d.Start(t)
}

// endOrphans ends the containerd shims that a daemon leaves if it is stopped while it starts a
// container. Only those that this daemon started name its namespace.
func (d *Daemon) endOrphans() {
	own := []byte("\x00-namespace\x00" + filepath.Base(d.dir) + "\x00")
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
	for _, file := range commands {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		// The handle is taken before the look, so that it cannot come to mean another process.
		if process, err := os.FindProcess(pid); err == nil {
			if argv, _ := os.ReadFile(file); bytes.Contains(argv, own) {
				_ = process.Kill() // it may have ended by itself
			}
			_ = process.Release()
		}
	}
}

func (d *Daemon) destroy(t testing.TB) {
	defer func() {
		d.Stop(t)
		d.endOrphans()
		assert.NoError(t, unmountUnder(d.dir))
		assert.NoError(t, os.RemoveAll(d.dir))
	}()
	if d.netns == nil {
		return // it never ran
	}
	defer d.netns.Close()
	// Only the daemon can end the containers that a live restore kept.
	if d.process == nil {
		d.Start(t)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	defer cancel()
	var left []realengine.Container
	assert.NoError(t, d.Call(ctx, "GET", "/containers/json?all=1", "", &left))
	for _, c := range left {
		assert.NoError(t, d.Remove(ctx, c.ID))
	}
}
