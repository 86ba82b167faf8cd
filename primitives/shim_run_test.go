package primitives_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

func TestShimTellsEndingsApart(t *testing.T) {
	r := shimSandbox(t)
	out, err := r.run("exit", nil)
	require.Error(t, err)
	assert.Equal(t, []int{137, 0}, []int{out.ExitCode, out.Signal})

	out, err = r.run("suicide", nil)
	assert.ErrorContains(t, err, "killed by signal 9")
	assert.Equal(t, []int{-1, 9}, []int{out.ExitCode, out.Signal})
	assert.Equal(t, primitives.Failed, out.Outcome)

	out, err = r.run("missing", nil)
	assert.ErrorIs(t, err, primitives.ErrNotStarted)
	assert.Equal(t, -1, out.ExitCode)
	assert.Equal(t, 1, r.count(shimMounted), "one session served them all")
}

func TestShimTimeoutLeavesNoneOfTheTree(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	out, err := r.run("tree.timed", nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, primitives.TimedOut, out.Outcome)
	assert.Equal(t, "ready\n", string(out.Stdout), "the whole tree had grown")
	assert.Zero(t, r.count("tree"))
}

func TestShimCancelLeavesNoneOfTheTreeAndSparesOtherCommands(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	r.works("server", nil)
	ctx, cancel := context.WithCancel(t.Context())
	wait := r.begin(ctx, "tree")
	require.Equal(t, 6, r.count("tree"))
	cancel()
	out, err := wait()
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, primitives.Cancelled, out.Outcome)
	assert.Zero(t, r.count("tree"))
	assert.Equal(t, 1, r.count("lines"))
}

func TestShimDetachLeavesAServerThatOutlivesTheFleet(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	out, err := r.run("server.broken", nil)
	require.Error(t, err)
	assert.Equal(t, 3, out.ExitCode)
	assert.False(t, out.Detached)

	out, err = r.run("server", nil)
	require.NoError(t, err)
	assert.True(t, out.Detached)
	require.NoError(t, r.kit.Fleet.Close())
	r.awaitNone(shimMounted)
	time.Sleep(100 * time.Millisecond) // for it to write again
	assert.Equal(t, 1, r.count("lines"))
}

func TestShimChecksPinnedFilesBeforeTheRun(t *testing.T) {
	r := shimSandbox(t)
	r.put("lock", "v2")
	out, err := r.run("pinned", nil)
	assert.ErrorContains(t, err, "pinned SHA-256")
	assert.Equal(t, primitives.Failed, out.Outcome)
	assert.True(t, out.RetrySafe)
	assert.Contains(t, r.holds("ran"), "no such file")

	r.put("lock", "v1")
	r.works("pinned", nil)
	assert.Equal(t, "yes", r.holds("ran"))
}

func TestShimPassesAPathOnlyIfItIsARealFileUnderItsRoot(t *testing.T) {
	r := shimSandbox(t)
	r.put("src/-rf", "")
	assert.JSONEq(t, `["/work/src/-rf"]`, r.works("show", primitives.Args{"file": "src/-rf"}))

	require.Empty(t, r.probe("symlink", "/etc", "/work/etc"))
	for file, want := range map[string]error{
		"absent": primitives.ErrNoFile, "etc": primitives.ErrIsLink, "etc/passwd": primitives.ErrIsLink,
		"../etc/passwd": enforce.ErrDenied, "/etc/passwd": enforce.ErrDenied,
	} {
		out, err := r.run("show", primitives.Args{"file": file})
		assert.ErrorIs(t, err, want, file)
		assert.Empty(t, out.Stdout, file)
	}
}

func TestShimEntersAWorkingDirectoryThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	r := newShimRig(t, realtest.Local(t)).existing(`{"WorkingDir": "/work/app"}`)
	r.works("here", nil)
	require.Empty(t, r.probe("renew", "/work/app"))
	r.works("here", nil)
	assert.Equal(t, "x", r.holds("app/file"))
}

func TestShimKeepsOneCommandsSecretFromTheNext(t *testing.T) {
	t.Parallel()
	rig := newShimRig(t, realtest.Local(t))
	for name, r := range map[string]*shimRig{"mounted, as a user": rig.from("sandbox"), "uploaded, as root": rig.existing(`{}`)} {
		assert.NotEmpty(t, r.works("secret", nil), name)
		seen := r.works("snoop", nil)
		assert.NotContains(t, seen, shimPassword, name)
		assert.Regexp(t, `/probe sleep: fd=true mem=true environ=".*PATH=`, seen, "%s: an ordinary process is open", name)
		assert.Regexp(t, `(?m)^/.capdock\S+: fd=\w+ mem=false environ=""$`, seen, name)
		assert.Regexp(t, `(?m)--reaper: fd=\w+ mem=false environ=""$`, seen, name)
	}
}

func TestShimGivesEgressOnlyToDeclaredHostsAndAuditsEachConnection(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
	defer server.Close()
	var lookups, dials atomic.Int32
	r := newShimRig(t, realtest.Local(t), func(c *primitives.Config) {
		c.Egress.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
			if lookups.Add(1); host == "inside.example.com" {
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		}
		c.Egress.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
			dials.Add(1)
			return net.Dial("tcp", server.Listener.Addr().String())
		}
	}).from("sandbox")

	assert.Equal(t, "registry.example.com", r.works("fetch", primitives.Args{"host": "registry"}))
	assert.Equal(t, "eu.cdn.example.com", r.works("fetch", primitives.Args{"host": "eu.cdn"}))
	for _, host := range []string{"inside", "other"} {
		out, err := r.run("fetch", primitives.Args{"host": host})
		require.Error(t, err)
		assert.Contains(t, string(out.Stderr), "403")
	}
	out, err := r.run("offline", nil)
	require.Error(t, err)
	assert.Equal(t, "lo\nprobe: no http_proxy is set\n", string(out.Stdout)+string(out.Stderr))

	var audited [][2]string
	for _, record := range r.kit.Audit() {
		if record.Event == enforce.EventEgress {
			assert.Equal(t, []string{"fetch", r.id}, []string{record.Command, record.ContainerID})
			audited = append(audited, [2]string{record.Destination, record.Reason})
		}
	}
	assert.Equal(t, [][2]string{
		{"registry.example.com:80 at 192.0.2.1", ""},
		{"eu.cdn.example.com:80 at 192.0.2.1", ""},
		{"inside.example.com:80 at 10.0.0.1", "not-public"},
		{"other.example.com:80", "undeclared"},
	}, audited)
	assert.Equal(t, []int32{3, 2}, []int32{lookups.Load(), dials.Load()})
}

func TestShimHoldsUnderTenMegabytesWhenIdle(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	for range 190 { // a supervisor is at its largest just before it is retired
		r.works("true", nil)
	}
	r.put("large", string(make([]byte, 16<<20)))
	processes := regexp.MustCompile(`(\d+) \S*capdock`).FindAllStringSubmatch(r.probe("ps"), -1)
	require.Len(t, processes, 2, "the shim, and a supervisor that waits for the next command")
	for deadline := time.Now().Add(shimPatience); ; time.Sleep(500 * time.Millisecond) {
		var resident int
		for _, process := range processes {
			size, err := strconv.Atoi(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindStringSubmatch(r.probe("read", "/proc/"+process[1]+"/status"))[1])
			require.NoError(t, err)
			resident += size
		}
		if resident<<10 < 10e6 {
			t.Logf("resident: %d KiB", resident)
			return
		}
		require.True(t, time.Now().Before(deadline), "%d KiB", resident)
	}
}

func TestShimLeavesNoGoroutineAndNoProcessAfterClose(t *testing.T) {
	shimSlow(t)
	docker := realtest.Local(t)
	before := goleak.IgnoreCurrent()
	r := newShimRig(t, docker).from("sandbox")
	r.put("file", "content")
	_, err := r.run("fetch", primitives.Args{"host": "other"})
	require.Error(t, err)
	wait := r.begin(t.Context(), "tree")

	require.NoError(t, r.kit.Fleet.Close())
	out, err := wait()
	assert.ErrorIs(t, err, primitives.ErrClosed)
	assert.Equal(t, primitives.Cancelled, out.Outcome)
	goleak.VerifyNone(t, before)
	assert.Zero(t, r.count("tree"))
	r.awaitNone("capdock")
}
