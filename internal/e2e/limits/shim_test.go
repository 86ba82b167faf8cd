//go:build linux && !race

package limits_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func (b box) put(content string, names ...string) box {
	files := b.node.Files("box")
	for _, name := range names {
		require.NoError(b.t, files.WriteFile("/work/"+name, []byte(content), 0o644))
	}
	return b
}

// batch applies changes, after which the file f must hold what build wants.
func batch(build func(b box, n int) (want string, changes []primitives.Change)) attempt {
	return func(t *testing.T, n int) error {
		b := plainBox(t)
		want, changes := build(b, n)
		_, err := b.ChangeFiles(t.Context(), "box", "work", changes)
		if err == nil {
			require.True(t, want == string(must(b.node.Files("box").ReadFile("/work/f"))), "the file is wrong")
		}
		return b.changed(err)
	}
}

func writes(content string, names ...string) (changes []primitives.Change) {
	data := []byte(content)
	for _, name := range names {
		changes = append(changes, primitives.Write(name, data))
	}
	return changes
}

// grepped searches a file with one line, which must match.
func grepped(search func(n int) (line string, query primitives.Search)) attempt {
	return func(t *testing.T, n int) error {
		line, query := search(n)
		found, err := plainBox(t).put(line, "f").Grep(t.Context(), "box", "work", ".", query)
		if err != nil {
			return err
		}
		require.Len(t, found.Items, 1)
		require.Equal(t, line[:min(len(line), KiB)], found.Items[0].Text)
		return cutIf(found.Items[0].Cut && query.Pattern == "^x")
	}
}

// matched searches a file of n lines, and must get the most that are allowed.
func matched(most int, opts ...primitives.Option) attempt {
	return func(t *testing.T, n int) error {
		b := plainBox(t).put(strings.Repeat("x\n", n), "f")
		found := must(b.Grep(t.Context(), "box", "work", ".", primitives.Search{Pattern: "x"}, opts...))
		require.Equal(t, most, len(found.Items))
		return cutIf(found.Truncated)
	}
}

func TestFiles(t *testing.T) {
	type changes = []primitives.Change
	read := func(t *testing.T, size, want int, opts ...primitives.Option) (primitives.File, error) {
		file, err := plainBox(t).put(x(size), "f").ReadFile(t.Context(), "box", "work", "f", opts...)
		require.Equal(t, err == nil, string(file.Data) == x(want))
		return file, err
	}
	check(t, []limit{
		{name: "read by default", at: MiB, refusal: cut, try: func(t *testing.T, n int) error { return cutIf(must(read(t, n, MiB)).Truncated) }},
		{name: "read at most", at: 32 * MiB, refusal: "32 MiB", mib: 512, try: func(t *testing.T, n int) error {
			_, err := read(t, n, n, primitives.Range(0, int64(n)))
			return err
		}},
		{name: "version", at: 32 * MiB, refusal: cut, mib: 384, try: func(t *testing.T, n int) error { return cutIf(must(read(t, n, MiB)).Version == "") }},
		{name: "write", at: 32 * MiB, refusal: "32 MiB", mib: 640, try: batch(func(_ box, n int) (string, changes) { return x(n), writes(x(n), "f") })},
		{name: "edit that grows", at: 32 * MiB, far: 1 << 34, refusal: "32 MiB", mib: 640, try: batch(func(b box, n int) (string, changes) {
			b.put(strings.Repeat("y", 64*KiB)+x(n%(64*KiB)), "f")
			return x(min(n, 32*MiB)), changes{primitives.EditAll("f", "y", x(n/(64*KiB)))}
		})},
		{name: "files of a batch", at: 32 * MiB, refusal: "32 MiB", mib: 640, try: batch(func(_ box, n int) (string, changes) {
			return x(n - 4095*8*KiB), append(writes(x(8*KiB), each(4095, x(240)+"/%d")...), writes(x(n-4095*8*KiB), "f")...)
		})},
		{name: "changes", at: 4096, far: 20_000, refusal: "4096 changes", try: batch(func(_ box, n int) (string, changes) {
			return "x", writes("x", append(each(n-1, "%d/f"), "f")...)
		})},
		{name: "path", at: 4096, far: huge, refusal: "4096 bytes", try: batch(func(_ box, n int) (string, changes) {
			return "x", writes("x", "f", strings.Repeat(x(127)+"/", n/128-1)+x(128+n%128))
		})},
		{name: "patch", at: 32 * MiB, refusal: "32 MiB", mib: 1024, cpu: 5 * time.Second, try: batch(func(_ box, n int) (string, changes) {
			const lines = 32*KiB - 1
			hunk := fmt.Sprintf("--- /dev/null\n+++ b/f\n@@ -0,0 +1,%d @@\n%s", lines, strings.Repeat("+"+x(KiB-2)+"\n", lines))
			return strings.Repeat(x(KiB-2)+"\n", lines), changes{primitives.Patch(fill(n, "", "\n", hunk))}
		})},
		{name: "patch in lines", at: 1_000_000, refusal: "1000000 lines", mib: 384, cpu: 5 * time.Second, try: batch(func(_ box, n int) (string, changes) {
			return strings.Repeat("\n", n-3), changes{primitives.Patch(fmt.Sprintf("--- /dev/null\n+++ b/f\n@@ -0,0 +1,%d @@\n%s", n-3, strings.Repeat("+\n", n-3)))}
		})},
		{name: "edits of one large file", at: 512, far: 4096, refusal: "search over 1 GiB", try: batch(func(b box, n int) (string, changes) {
			b.put(x(2*MiB-1)+"a", "f")
			return x(2*MiB-1) + "c", append(slices.Repeat(changes{primitives.Edit("f", "a", "a")}, n-1), primitives.Edit("f", "a", "c"))
		})},
		{name: "misplaced hunks", at: 6000, past: 8000, far: 40_000, refusal: "search over 1 GiB", try: batch(func(b box, n int) (string, changes) {
			b.put(strings.Join(each(n, "%05d\n"+strings.Repeat("c\n", 20)), ""), "f")
			var diff strings.Builder
			for i := range n {
				fmt.Fprintf(&diff, "@@ -%d,2 +%[1]d,2 @@\n-%05d\n+n%05[2]d\n c\n", 3*i+2, i)
			}
			return strings.Join(each(n, "n%05d\n"+strings.Repeat("c\n", 20)), ""), changes{primitives.Patch("--- a/f\n+++ b/f\n" + diff.String())}
		})},
		{name: "folders of a written file", at: 64, far: 2047, refusal: "64 folders deep", try: batch(func(_ box, n int) (string, changes) {
			return "x", writes("x", "f", strings.Repeat("d/", n)+"f")
		})},
		{name: "results by default", at: 1000, far: 4_000_000, refusal: cut, try: matched(1000)},
		{name: "results at most", at: 200_000, refusal: cut, mib: 256, cpu: 5 * time.Second, try: matched(200_000, primitives.Limit(200_000))},
		{name: "results asked for", at: 200_000, refusal: "200000", try: func(t *testing.T, n int) error {
			_, err := plainBox(t).ListFiles(t.Context(), "box", "work", ".", primitives.Limit(n))
			return err
		}},
		{name: "bytes of results", at: 31 * MiB, past: 33 * MiB, refusal: cut, mib: 512, try: func(t *testing.T, n int) error {
			b := plainBox(t).put(strings.Repeat(x(KiB-1)+"\n", n/KiB), "f")
			found := must(b.Grep(t.Context(), "box", "work", ".", primitives.Search{Pattern: "x"}, primitives.Limit(200_000)))
			require.InDelta(t, 31.5*KiB, len(found.Items), KiB/2)
			return cutIf(found.Truncated)
		}},
		{name: "paths under a caveat", at: 200_000, refusal: cut, mib: 640, cpu: 10 * time.Second, try: func(t *testing.T, n int) error {
			b := newBox(t, primitivestest.Config{}, capability.Spec{Caveats: []string{`path != ".env"`}}).put("", each(n-1, "%d")...).put("x", "z")
			found := must(b.Grep(t.Context(), "box", "work", ".", primitives.Search{Pattern: "x"}))
			require.Equal(t, found.Truncated, len(found.Items) == 0)
			return cutIf(found.Truncated)
		}},
		{name: "folders deep", at: 255, refusal: cut, try: func(t *testing.T, n int) error {
			found := must(plainBox(t).put("", strings.Repeat("d/", n)+"f").FindFiles(t.Context(), "box", "work", ".", "**/f"))
			require.Equal(t, 1, len(found.Items)+len(found.Skipped))
			return cutIf(len(found.Skipped) == 1)
		}},
		{name: "text of a match", at: KiB, far: 4 * MiB, refusal: cut, try: grepped(func(n int) (string, primitives.Search) {
			return x(n), primitives.Search{Pattern: "^x"}
		})},
		{name: "pattern in bytes", at: 4 * KiB, far: huge, refusal: "4096 bytes", try: grepped(func(n int) (string, primitives.Search) {
			return x(4 * KiB), primitives.Search{Pattern: x(n), IgnoreCase: true}
		})},
		{name: "pattern in parts", at: 5000, refusal: "5000 instructions", try: grepped(func(n int) (string, primitives.Search) {
			return x(n), primitives.Search{Pattern: "x{1000}.{1000}" + x(n-4000-1)} // a repeat counts twice, and the sequence one
		})},
		{name: "glob in bytes", at: 4 * KiB, far: huge, refusal: "4096 bytes", try: grepped(func(n int) (string, primitives.Search) {
			return "x", primitives.Search{Pattern: "x", Glob: "[" + x(n-3) + "f]"}
		})},
		{name: "glob in groups", at: 6, refusal: "6 groups", try: grepped(func(n int) (string, primitives.Search) {
			return "x", primitives.Search{Pattern: "x", Glob: strings.Repeat("{a,}", n) + "f"}
		})},
		{name: "glob in choices", at: 16, far: 1000, refusal: "256 choices", try: grepped(func(n int) (string, primitives.Search) {
			return "x", primitives.Search{Pattern: "x", Glob: strings.Repeat("{"+strings.Repeat("a,", n-1)+"}", 2) + "f"}
		})},
		{name: "pattern in Unicode classes", at: 32, far: 250, refusal: "32 Unicode classes", try: grepped(func(n int) (string, primitives.Search) {
			return x(n), primitives.Search{Pattern: strings.Repeat(`[B-\x{1E942}]`, n), IgnoreCase: true}
		})},
		{name: "text that an approver sees", at: 64 * KiB, far: 2 * MiB, refusal: cut, try: func(t *testing.T, n int) error {
			b := newBox(t, primitivestest.Config{}, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
			_, err := b.EditFile(t.Context(), "box", "work", "f", "\n", strings.Repeat("\n", n-1))
			shown := askedOf(t, b.changed(err)).String()
			require.Equal(t, 64*KiB-1, strings.Count(shown, "new: "))
			return cutIf(strings.Contains(shown, fmt.Sprint(n-64*KiB, " more bytes, not shown")))
		}},
	})
}

// slow has a call take n ms on a fake clock. wait returns when that is over, or its context ends.
func slow(call func(b box, wait func(context.Context)) error) attempt {
	return inBubble(func(t *testing.T, n int) error {
		return call(newBox(t, primitivestest.Config{CatalogYAML: command("a]")}, capability.Spec{}), func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(n)*time.Millisecond)
			defer cancel()
			<-ctx.Done()
		})
	})
}

// connecting runs script as a command that may reach allowed.example, which the kit plays in memory.
func connecting(t *testing.T, host http.HandlerFunc, script func(client *http.Client)) box {
	b := newBox(t, primitivestest.Config{
		CatalogYAML: command(`a], egress: ["allowed.example:80"]`), Hosts: map[string]http.Handler{"allowed.example": host},
	}, capability.Spec{})
	b.node.Handle(nil, func(_ context.Context, p primitivestest.Process) int { script(p.HTTPClient()); return 0 })
	must(b.Exec(t.Context(), "box", "c", nil))
	return b
}

func get(t *testing.T, client *http.Client, host string) {
	if response, err := client.Get("http://" + host); assert.NoError(t, err) {
		response.Body.Close()
	}
}

func TestCommands(t *testing.T) {
	check(t, []limit{
		{name: "default timeout in ms", at: 299_999, past: 300_001, refusal: "timed-out", try: slow(func(b box, wait func(context.Context)) error {
			b.node.Handle(nil, func(ctx context.Context, _ primitivestest.Process) int { wait(ctx); return 0 })
			if out, err := b.Exec(b.t.Context(), "box", "c", nil); err != nil {
				return fmt.Errorf("%s: %w", out.Outcome, err)
			}
			return nil
		})},
		{name: "file call in ms", at: 299_999, past: 360_000, refusal: "5m", try: slow(func(b box, wait func(context.Context)) error {
			b.node.Before(primitivestest.OpWriteFile, func(primitivestest.Request) { wait(b.t.Context()) })
			_, err := b.WriteFile(b.t.Context(), "box", "work", "f", nil)
			return err
		})},
		{name: "recorded refusals of egress", at: 1000, far: 2000, refusal: cut, try: func(t *testing.T, n int) error {
			records := connecting(t, http.NotFound, func(client *http.Client) {
				for range n {
					get(t, client, "other.example")
				}
			}).Audit()
			records = slices.DeleteFunc(records, func(r enforce.Record) bool { return r.Event != enforce.EventEgress })
			require.Equal(t, min(n, 1001), len(records))
			return cutIf(records[len(records)-1].Reason != records[0].Reason)
		}},
		{name: "connections at once", at: 64, far: 1000, refusal: cut, try: inBubble(func(t *testing.T, n int) error {
			var first, served atomic.Int32
			connecting(t, func(http.ResponseWriter, *http.Request) { served.Add(1); time.Sleep(time.Second) }, func(client *http.Client) {
				var all sync.WaitGroup
				for range n {
					all.Go(func() { get(t, client, "allowed.example"); client.CloseIdleConnections() })
				}
				time.Sleep(time.Second / 2)
				first.Store(served.Load())
				all.Wait()
			})
			require.Equal(t, []int32{64, int32(n)}, []int32{first.Load(), served.Load()}, "the rest must wait, and then pass")
			return cutIf(n > int(first.Load()))
		})},
	})
}
