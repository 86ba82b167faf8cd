package auditfile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
)

func record(call string) enforce.Record {
	return enforce.Record{Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Event: enforce.EventAllowed, Call: call, Node: "node-a"}
}

// fileOf returns the path of a new file that holds content.
func fileOf(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// appendTo adds a record for each call, and returns the whole file.
func appendTo(t testing.TB, path string, calls ...string) []byte {
	t.Helper()
	f, err := auditfile.Open(path)
	require.NoError(t, err)
	for _, call := range calls {
		require.NoError(t, f.Append(t.Context(), record(call)))
	}
	return contents(t, path)
}

func verified(t testing.TB, content []byte, kept ...auditfile.Hash) auditfile.Summary {
	t.Helper()
	summary, err := auditfile.Verify(bytes.NewReader(content), kept...)
	require.NoError(t, err)
	return summary
}

// child runs the current test again in another process, which finds the path in its environment.
func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "CAPDOCK_TEST_AUDIT="+path)
	return cmd
}

func childPath() string { return os.Getenv("CAPDOCK_TEST_AUDIT") }

func TestAnyTextStaysInOneLineOfJSON(t *testing.T) {
	calls := []string{"a\nb\r\x00\x1b[2J\u2028😀", `","torn":true}`, strings.Repeat("long ", 100_000), "after"}
	content := appendTo(t, fileOf(t, nil), calls...)

	lines := bytes.Split(bytes.TrimSuffix(content, []byte("\n")), []byte("\n"))
	require.Len(t, lines, len(calls))
	for i, line := range lines {
		var got enforce.Record
		require.NoError(t, json.Unmarshal(line, &got))
		assert.Equal(t, record(calls[i]), got)
	}
	assert.Equal(t, len(calls), verified(t, content).Records)
}

func TestACallThatWasGivenUpIsStillRecorded(t *testing.T) {
	path := fileOf(t, nil)
	f, err := auditfile.Open(path)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, f.Append(ctx, record("late")))
	assert.Contains(t, string(contents(t, path)), "late")
}

func TestAnOversizedRecordIsRefusedAndTheLargestIsKept(t *testing.T) {
	path := fileOf(t, nil)
	f, err := auditfile.Open(path)
	require.NoError(t, err)
	require.ErrorContains(t, f.Append(t.Context(), record(strings.Repeat("x", 16<<20))), "limit")
	assert.Empty(t, contents(t, path))

	assert.Equal(t, 2, verified(t, appendTo(t, path, strings.Repeat("x", 16<<20-200), "next")).Records)
}

func TestProcessesAndGoroutinesShareOneChain(t *testing.T) {
	const processes, goroutines, each = 4, 8, 25
	var wg sync.WaitGroup
	if childPath() != "" {
		f, err := auditfile.Open(childPath())
		require.NoError(t, err)
		for g := range goroutines {
			wg.Go(func() {
				for i := range each {
					assert.NoError(t, f.Append(t.Context(), record(fmt.Sprint(os.Getpid(), g, i))))
				}
			})
		}
		wg.Wait()
		return
	}
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	for range processes {
		wg.Go(func() {
			output, err := child(t, path).CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
	wg.Wait()

	content := contents(t, path)
	assert.Empty(t, verified(t, content).Torn)
	times := map[string]int{}
	for line := range bytes.Lines(content) {
		var r enforce.Record
		require.NoError(t, json.Unmarshal(line, &r))
		times[r.Call]++
		require.Equal(t, 1, times[r.Call])
	}
	assert.Len(t, times, processes*goroutines*each)
}

func TestAWriteTornAtAnyByteLosesNothingElse(t *testing.T) {
	whole := appendTo(t, fileOf(t, nil), "one", "two")
	path := fileOf(t, nil)
	for cut := range len(whole) {
		left := whole[:cut]
		records := bytes.Count(left, []byte("\n"))
		var torn []int
		if cut > 0 && left[cut-1] != '\n' {
			torn = []int{records + 1}
		}
		before := verified(t, left)
		require.Equal(t, records, before.Records)
		require.Equal(t, torn, before.Torn)

		require.NoError(t, os.WriteFile(path, left, 0o600))
		mended := appendTo(t, path, "three")
		require.Equal(t, left, mended[:cut])
		after := verified(t, mended, before.Head)
		require.Equal(t, records+1, after.Records)
		require.Equal(t, torn, after.Torn)
	}
}

func TestTheMarkOnATornLineMayBeTornToo(t *testing.T) {
	const left = 4
	path := fileOf(t, appendTo(t, fileOf(t, nil), "one")[:left])
	mended := appendTo(t, path, "two")
	for cut := left; cut <= bytes.IndexByte(mended, '\n')+1; cut++ {
		require.NoError(t, os.WriteFile(path, mended[:cut], 0o600))
		summary := verified(t, appendTo(t, path, "three"))
		require.Equal(t, 1, summary.Records)
		require.Equal(t, []int{1}, summary.Torn)
	}
}

func TestZerosAfterAPowerCutAreATornLine(t *testing.T) {
	path := fileOf(t, append(appendTo(t, fileOf(t, nil), "one"), make([]byte, 8192)...))
	summary := verified(t, appendTo(t, path, "two"))
	assert.Equal(t, 2, summary.Records)
	assert.Equal(t, []int{2}, summary.Torn)
}

func TestAnotherKindOfFileIsLeftAlone(t *testing.T) {
	for _, content := range []string{"commands: {}\n", `{"keys":[]}`, "\nname: x\n\n", "\nname: x", strings.Repeat("x", 35<<20)} {
		path := fileOf(t, []byte(content))
		_, err := auditfile.Open(path)
		require.ErrorContains(t, err, "no audit record")
		assert.Len(t, contents(t, path), len(content))
	}
	_, err := auditfile.Open(filepath.Join(t.TempDir(), "missing", "audit.jsonl"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAFileThatIsMovedAwayIsFollowedByANewChain(t *testing.T) {
	path := fileOf(t, nil)
	f, err := auditfile.Open(path)
	require.NoError(t, err)
	require.NoError(t, f.Append(t.Context(), record("old")))
	require.NoError(t, os.Rename(path, path+".1"))
	require.NoError(t, f.Append(t.Context(), record("new")))

	assert.Equal(t, 1, verified(t, contents(t, path+".1")).Records)
	assert.Equal(t, 1, verified(t, contents(t, path)).Records)
}

func BenchmarkAppend(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprint("writers=", writers), func(b *testing.B) {
			f, err := auditfile.Open(fileOf(b, nil))
			require.NoError(b, err)
			var wg sync.WaitGroup
			for w := range writers {
				wg.Go(func() {
					for i := w; i < b.N; i += writers {
						assert.NoError(b, f.Append(b.Context(), record("call")))
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
