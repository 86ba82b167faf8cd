package soak_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/realengine"
)

// Nothing in this file asks the library.

// A sighting is a container as its daemon describes it. It is zero if there is none.
type sighting struct {
	ID    string
	State struct {
		Running, Paused bool
		StartedAt       string
	}
}

func (w *world) look(n *node, name string) (seen sighting) {
	if err := w.ask(n, http.MethodGet, "/containers/"+name+"/json", &seen); !realengine.IsNotFound(err) {
		assert.NoError(w.t, err)
	}
	return seen
}

func (w *world) ask(n *node, method, path string, reply any) error {
	n.up.RLock()
	defer n.up.RUnlock()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return n.Call(ctx, method, path, "", reply)
}

// file returns the content of a file under /soak, or "" if there is none.
func (w *world) file(name string) string {
	content, err := os.ReadFile(filepath.Join(w.dir, name))
	if !os.IsNotExist(err) {
		assert.NoError(w.t, err)
	}
	return string(content)
}

// guests returns the command lines in our containers, apart from the containers' own programs.
// A plain exec that is cut off may run for ever, as its outcome says, so the caller can leave those out.
func (w *world) guests(withPlain bool) (found []string) {
	ours, err := os.Stat(w.dir)
	assert.NoError(w.t, err)
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for _, process := range processes {
		if theirs, err := os.Stat(process + "/root/soak"); err != nil || !os.SameFile(ours, theirs) {
			continue
		}
		host, _ := os.ReadFile(process + "/root/etc/hostname") // it may have just ended
		if string(host) == plain+"\n" && !withPlain {
			continue
		}
		argv, _ := os.ReadFile(process + "/cmdline")
		if line := strings.ReplaceAll(string(argv), "\x00", " "); line != "" && !strings.HasSuffix(line, "--then sleep ") {
			w.checkSecret("a command line", line)
			found = append(found, line)
		}
	}
	return found
}

func pattern(size int) string {
	text, _ := io.ReadAll(program.Pattern(int64(size))) // it cannot fail
	return string(text)
}

func (w *world) checkSecret(where, text string) {
	if strings.Contains(text, marker) {
		w.t.Errorf("leak: the secret is in %s: %.500s", where, text)
	}
}

// checkBooks runs while the callers rest. It finds what happened late, or behind their backs.
func (w *world) checkBooks() {
	for _, n := range w.nodes {
		w.checkRequests(n)
		w.await("containers leak", func(c *assert.CollectT) { assert.Equal(c, n.ids, w.sweep(n)) })
	}
	w.await("commands run on, or shims pile up", func(c *assert.CollectT) {
		guests := strings.Join(w.guests(false), "\n")
		assert.NotContains(c, guests, "/probe")
		// Each replica keeps one shim on each node, and that may keep a few reapers.
		shims := strings.Count(guests, "capdock-shim") - strings.Count(guests, "--reaper")
		assert.LessOrEqual(c, shims, len(w.nodes)*len(w.replicas), guests)
	})
	for counter, why := range w.unrun.Range {
		assert.Empty(w.t, w.file(counter.(string)), "false outcome: %s ran after all: %s", counter, why)
	}
	files, err := os.ReadDir(w.dir)
	require.NoError(w.t, err)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "runs-") {
			assert.LessOrEqual(w.t, len(w.file(file.Name())), 1, "%s ran more than once", file.Name())
		}
		require.NoError(w.t, os.RemoveAll(filepath.Join(w.dir, file.Name())))
	}
	w.unrun.Clear()
	w.abandoned.Clear()
}

func (w *world) checkRequests(n *node) {
	for _, r := range n.recorder.Requests() {
		target := r.Path + "?" + r.Query.Encode()
		aimed := strings.Contains(target, bystander) || strings.Contains(target, n.ids[bystander])
		if inspect := r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/json"); aimed && !inspect {
			w.t.Errorf("wrong pass: %s was sent %s %s", n.name, r.Method, target)
		}
		var exec struct{ Cmd []string }
		_ = json.Unmarshal(r.Body, &exec) // other requests have no argv
		w.checkSecret("a request's address or argv", fmt.Sprint(target, exec.Cmd))
	}
	n.recorder.Reset()
}

// sweep removes the containers that callers have abandoned, and returns the IDs of all it found, by name.
func (w *world) sweep(n *node) map[string]string {
	var all []struct {
		ID    string
		Names []string
	}
	assert.NoError(w.t, w.ask(n, http.MethodGet, "/containers/json?all=1", &all))
	found := map[string]string{}
	for _, c := range all {
		name := strings.TrimPrefix(strings.Join(c.Names, ""), "/")
		if _, ok := w.abandoned.Load(name); ok {
			w.abandon(n, name)
		}
		found[name] = c.ID
	}
	return found
}

func (w *world) abandon(n *node, name string) {
	w.abandoned.Store(name, nil)
	_ = w.ask(n, http.MethodDelete, "/containers/"+name+"?force=1", nil) // the sweep tries again
}

// checkStore looks for the secret in the operations' records and output, where bytes print as hex or base64.
func (w *world) checkStore() {
	count := func(text string) (rows int) {
		const query = `SELECT count(*) FROM (SELECT o::text AS whole FROM capdock_operations o UNION ALL SELECT p::text FROM capdock_output p) stored
			WHERE strpos(whole, $1) > 0 OR strpos(whole, $2) > 0`
		require.NoError(w.t, w.replicas[0].db.QueryRowContext(w.t.Context(), query, text, hex.EncodeToString([]byte(text))).Scan(&rows))
		return rows
	}
	encode := base64.StdEncoding.EncodeToString
	assert.Positive(w.t, count(pattern(len(marker))), "the search cannot see stored output")
	assert.Zero(w.t, count(marker)+count(encode([]byte(marker))), "leak: the secret is in the store")
}

// A tally counts the calls of each kind by how they ended.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func (t *tally) add(kind, end string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]map[string]int{}
	}
	if t.counts[kind] == nil {
		t.counts[kind] = map[string]int{}
	}
	t.counts[kind][end]++
}

// scarce lists what has been seen too seldom: it takes one, and one more for every 20 seconds of soak.
func (t *tally) scarce() (lacking []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for end, kinds := range map[string][]string{
		"done": {
			"list", "inspect", "logs", "events", "create", "start", "restart", "stop", "remove",
			"file-write", "file-edit", "file-read", "file-delete", "count plain", "count supervised",
			"background count", "single-use", "replay", "record",
			"pause", "unpause", "kill", "file-move", "gateway inspect", "gateway exec", "tenant",
		},
		"timed-out":      {"hang supervised"},
		"unknown":        {"hang plain"},
		"cancelled":      {"background stay"},
		"denied-used-up": {"single-use"},
		"refused":        flaws,
	} {
		for _, kind := range kinds {
			if t.counts[kind][end] <= int(*length/(20*time.Second)) {
				lacking = append(lacking, kind+" "+end)
			}
		}
	}
	return lacking
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var table strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&table, "%-18s%s\n", kind, strings.TrimPrefix(fmt.Sprint(t.counts[kind]), "map"))
	}
	return table.String()
}
