//go:build linux && !race

package limits_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/alone"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	KiB, MiB = 1 << 10, 1 << 20

	// usualMiB and usualCPU cap every case that names no more, and every refusal far past a limit.
	usualMiB, usualCPU = 160, 3 * time.Second

	// huge is far past every limit on text, and leaves room in usualMiB for a few copies.
	huge = 8 * MiB
)

// A limit is tried with n at its value, where try must succeed, and then past it, where try must give
// an error that holds refusal. Where the product truncates, try checks how, and returns errCut.
type limit struct {
	name    string
	at      int
	past    int // at+1 by default
	far     int // not tried by default
	refusal string
	mib     int // the caps at the limit and just past it
	cpu     time.Duration
	try     attempt
}

type attempt = func(t *testing.T, n int) error

const cut = "cut as documented"

var errCut = errors.New(cut)

func cutIf(truncated bool) error {
	if truncated {
		return errCut
	}
	return nil
}

func check(t *testing.T, limits []limit) {
	if testing.Short() {
		t.Skip("starts a process for each limit")
	}
	t.Parallel()
	for _, l := range limits {
		require.NotEmpty(t, l.refusal, l.name)
		step := func(where string, n, mib int, cpu time.Duration) {
			t.Run(l.name+" "+where, func(t *testing.T) {
				t.Parallel()
				require.NoError(t, capped(t, cmp.Or(mib, usualMiB), cmp.Or(cpu, usualCPU), func(t *testing.T) {
					if err := l.try(t, n); n == l.at {
						require.NoError(t, err)
					} else {
						require.ErrorContains(t, err, l.refusal)
						require.Less(t, len(err.Error()), 64*KiB, "the error repeats the input")
					}
				}))
			})
		}
		step("at", l.at, l.mib, l.cpu)
		step("past", cmp.Or(l.past, l.at+1), l.mib, l.cpu)
		if l.far != 0 {
			step("far past", l.far, usualMiB, usualCPU)
		}
	}
}

// capped runs test in a process of its own, and fails if its peak memory or its CPU time is over the
// cap. The kernel ends a process that goes far over. Time in the kernel is left out of the cap: it is
// mostly page faults, whose price on a virtual machine varies tenfold.
func capped(t *testing.T, mib int, cpu time.Duration, test func(*testing.T)) error {
	process, err := alone.Try(t, func(t *testing.T) {
		runtime.GOMAXPROCS(2) // the collector would spend the time of every idle core
		var pages int
		must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages))
		for resource, most := range map[int]int{
			// Go's heap slips past RLIMIT_DATA. Each thread reserves address space that it never touches.
			syscall.RLIMIT_AS:  pages*os.Getpagesize() + (mib+2048)*MiB,
			syscall.RLIMIT_CPU: int(2*cpu/time.Second) + mib/32,
		} {
			require.NoError(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: uint64(most), Max: uint64(most)}))
		}
		test(t)
	})
	if process == nil {
		return err
	}
	// Linux starts a child's peak at its parent's, so the tables build no large input outside try.
	peak, spent := int(process.SysUsage().(*syscall.Rusage).Maxrss)/KiB, process.UserTime()
	t.Logf("%d of %d MiB, %v of %v", peak, mib, spent.Round(time.Millisecond), cpu)
	if peak > mib {
		err = errors.Join(fmt.Errorf("%d MiB is over the cap on memory", peak), err)
	}
	if spent > cpu {
		err = errors.Join(fmt.Errorf("%v is over the cap on CPU time", spent), err)
	}
	return err
}

func TestTheCapsCanFail(t *testing.T) {
	for name, c := range map[string]struct {
		test func(*testing.T)
		want string
	}{
		"much memory":    {func(*testing.T) { runtime.KeepAlive(x(48 * MiB)) }, "over the cap on memory"},
		"runaway memory": {func(*testing.T) { runtime.KeepAlive(make([]byte, 3072*MiB)) }, "out of memory"},
		"runaway time": {func(t *testing.T) {
			for t.Context().Err() == nil {
				sha256.Sum256(nil)
			}
		}, `(?s)over the cap on CPU time.*signal: killed`},
		"a wrong result": {func(t *testing.T) { t.Error("it is wrong") }, "it is wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ran := false // only in the capped process, whose own verdict must not add a failure
			if err := capped(t, 48, 250*time.Millisecond, func(t *testing.T) { ran = true; c.test(t) }); !ran {
				assert.Regexp(t, c.want, fmt.Sprint(err))
			}
		})
	}
}

// inBubble runs try on a fake clock. It has the process to itself, as a shim's session needs.
func inBubble(try attempt) attempt {
	return func(t *testing.T, n int) (err error) {
		synctest.Test(t, func(t *testing.T) { err = try(t, n) })
		return err
	}
}

func x(n int) string { return strings.Repeat("x", n) }

// each returns the format filled in with 0 to n-1.
func each(n int, format string) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return items
}

// fill returns n bytes: head, as many units as fit, spaces, and tail.
func fill(n int, head, unit, tail string) string {
	room := n - len(head) - len(tail)
	return head + strings.Repeat(unit, room/len(unit)) + strings.Repeat(" ", room%len(unit)) + tail
}

// fileOf returns the path of a file of n bytes that begins with text. The rest takes no room.
func fileOf(t *testing.T, text string, n int) string {
	name := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	require.NoError(t, os.Truncate(name, int64(n)))
	return name
}

// must stops the test's process if a step that leads up to the limit fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A box is a kit with one container, "box" on "node-a", and a client that may do anything there.
type box struct {
	*primitivestest.Kit
	*primitives.Client
	t    *testing.T
	node *primitivestest.Engine
}

func anything() capability.Grant {
	all := []string{"*"}
	return capability.Grant{Nodes: all, Containers: all, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all}
}

func newBox(t *testing.T, config primitivestest.Config, spec capability.Spec) box {
	config.Nodes = primitivestest.Nodes{"node-a": {{Name: "box"}}}
	config.CatalogYAML += "\nroots: {work: {path: /work}}"
	kit := primitivestest.New(t, config)
	spec.Grants = []capability.Grant{anything()}
	return box{kit, kit.Client(kit.Mint(spec), "node-a"), t, kit.Node("node-a")}
}

func plainBox(t *testing.T) box { return newBox(t, primitivestest.Config{}, capability.Spec{}) }

// changed checks that something changed if, and only if, the call succeeded.
func (b box) changed(err error) error {
	require.Equal(b.t, err == nil, len(b.Changes()) > 0, "the call gave: %v", err)
	return err
}
