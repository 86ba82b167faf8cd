// Package shim compares commands and files through the gate and the shim with the raw Docker client,
// on the local engine, in a container made from a default profile.
package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

const (
	// slice is one caller's share of a turn, and about what a plain exec takes.
	slice = 60 * time.Millisecond

	bulk      = 256 << 20
	grepFiles = 10_000
)

// A row sets a guarded call against the plain exec that does the same.
type row struct {
	name    string
	target  float64 // how many times faster the guarded call should be
	callers int
	slice   time.Duration // in place of the usual one
	pair    func(*rig) (guarded interleave.Contender, raw func() error, err error)
	floor   floor // if the row has one
}

// comparison sets the row up. What it makes is on the rig's list of things to undo.
func (row row) comparison(r *rig) (interleave.Comparison, error) {
	callers := max(1, row.callers)
	guarded, raw, err := row.pair(r)
	peer := interleave.Repeat("raw Docker client", raw)
	peer.Target = row.target
	c := interleave.Comparison{
		Name: row.name, Contenders: []interleave.Contender{guarded, peer},
		Callers: row.callers, Slice: cmp.Or(row.slice, slice*time.Duration(callers)),
	}
	if err == nil && row.floor != nil && r.noBusybox == nil {
		var least interleave.Contender
		least, err = row.floor(r, callers)
		c.Contenders = append(c.Contenders, least)
	}
	return c, err
}

// Suite runs the comparisons, or says why it cannot.
func Suite(report *interleave.Report) (err error) {
	busyboxFloor, probeFloor := openShell((*rig).withBusybox, "/bin/true"), openShell((*rig).withBusybox, "/probe true")
	rows := slices.DeleteFunc([]row{
		{name: "shim: true, of busybox", target: 25, pair: busyboxTrue, floor: busyboxFloor},
		{
			name: "shim: true, of busybox, in a container that no profile made, call by call", target: 16, slice: time.Microsecond,
			pair: foreignTrue, floor: openShell((*rig).foreignBusybox, "/bin/true"),
		},
		{name: "shim: true, of busybox, 8 callers", target: 40, callers: 8, pair: busyboxTrue, floor: busyboxFloor},
		{name: "shim: true, written in Go", target: 8, pair: probeTrue, floor: probeFloor},
		{name: "shim: true, written in Go, 8 callers", target: 15, callers: 8, pair: probeTrue, floor: probeFloor},
		{name: "shim: read 4 KB", target: 20, pair: read},
		{name: "shim: write 4 KB", target: 20, pair: write},
		{name: "shim: 256 MiB of stdout", target: 1.1, pair: bulkOutput, floor: throughCat},
		{name: "shim: first call, mounted", target: 1, pair: firstCall},
		{name: "shim: first call ever, uploaded", target: 0.7, pair: firstUpload, floor: copyThenExec},
		{name: "shim: grep 10,000 files for a word", target: 1, pair: grep("needle 9999")},
		{name: "shim: grep 10,000 files for a pattern with no word", target: 1, pair: grep("[89]{2}[7-9][89]")},
		{name: "shim: grep Go's source for a word, beside ripgrep", target: 1.5, pair: ripgrep("ErrShortWrite")},
		{name: "shim: grep Go's source for (?i)a(b|c), beside ripgrep", target: 1, pair: ripgrep("(?i)a(b|c)")},
		{name: "shim: grep Go's source for [A-Z]{12}[0-9]{4}, beside ripgrep", target: 0.3, pair: ripgrep("[A-Z]{12}[0-9]{4}")},
	}, func(r row) bool { return !report.Wants(r.name) })
	if len(rows) == 0 {
		return nil
	}
	ctx := context.Background()
	docker, missing := realengine.Find(ctx)
	if missing != nil {
		report.Skip("shim", missing)
		return nil
	}
	r := &rig{ctx: ctx, docker: docker}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(); err != nil {
		return err
	}
	for _, row := range rows {
		kept := len(r.undo)
		comparison, err := row.comparison(r)
		if errors.Is(err, realengine.ErrNoBusybox) || errors.Is(err, exec.ErrNotFound) {
			report.Skip(row.name, err)
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		if err := errors.Join(report.Compare(comparison), r.unwind(kept)); err != nil {
			return err
		}
		if load, err := os.ReadFile("/proc/loadavg"); err == nil {
			fmt.Fprintln(report.Out, "  load average", strings.Fields(string(load))[0])
		}
	}
	return nil
}

func capdock(op func() error) interleave.Contender { return interleave.Repeat("capdock", op) }

func busyboxTrue(r *rig) (interleave.Contender, func() error, error) {
	return r.trueIn(r.withBusybox())
}

func foreignTrue(r *rig) (interleave.Contender, func() error, error) {
	return r.trueIn(r.foreignBusybox())
}

func (r *rig) trueIn(box string, err error) (interleave.Contender, func() error, error) {
	guarded := func() error {
		_, err := r.client.Exec(r.ctx, box, "busybox.true", nil)
		return err
	}
	return capdock(guarded), func() error { return r.rawExec(box, nil, io.Discard, "/bin/true") }, err
}

// probeTrue runs in the image with no shell. Both sides pay for the start of Go's runtime, which
// takes longer than all that the gate and the shim do.
func probeTrue(r *rig) (interleave.Contender, func() error, error) {
	return capdock(func() error { return r.runTrue(r.client, r.box) }), r.rawTrue, nil
}

func read(r *rig) (interleave.Contender, func() error, error) {
	data := make([]byte, 4096)
	_, err := r.client.WriteFile(r.ctx, r.box, "work", "small", data)
	guarded := func() error {
		file, err := r.client.ReadFile(r.ctx, r.box, "work", "small")
		return expect(len(file.Data), len(data), err)
	}
	return capdock(guarded), func() error { return r.rawOutput(len(data), "/probe", "read", "/work/small") }, err
}

func write(r *rig) (interleave.Contender, func() error, error) {
	var count int
	// Each content is new, or the shim would find the file unchanged and write nothing.
	next := func() []byte { count++; return fmt.Appendf(nil, "%4096d", count) }
	guarded := func() error {
		_, err := r.client.WriteFile(r.ctx, r.box, "work", "written", next())
		return err
	}
	return capdock(guarded), func() error { return r.rawExec(r.box, next(), io.Discard, "/probe", "write", "/work/written") }, nil
}

func bulkOutput(r *rig) (interleave.Contender, func() error, error) {
	guarded := func() error {
		var got counter
		_, err := r.client.Exec(r.ctx, r.box, "emit", primitives.Args{"bytes": bulk}, primitives.Stdout(&got))
		return expect(int(got), bulk, err)
	}
	return capdock(guarded), func() error { return r.rawOutput(bulk, "/probe", "emit", fmt.Sprint(bulk)) }, nil
}

// firstCall gives each call a fleet that is connected, as the raw client is, but has no session.
func firstCall(r *rig) (interleave.Contender, func() error, error) {
	return fresh(r, func() (*primitives.Client, string, error) {
		client, err := r.connect()
		if err == nil {
			_, err = client.Inspect(r.ctx, r.box)
		}
		return client, r.box, err
	}), r.rawTrue, nil
}

// firstUpload gives each call a container that has never had the shim.
func firstUpload(r *rig) (interleave.Contender, func() error, error) {
	return fresh(r, func() (*primitives.Client, string, error) {
		name, err := r.start("bare")
		return r.client, name, err
	}), r.rawTrue, nil
}

// fresh runs true in what prepare makes, and clears that away before its next turn.
func fresh(r *rig, prepare func() (*primitives.Client, string, error)) interleave.Contender {
	kept := sync.OnceValue(func() int { return len(r.undo) }) // by the first turn, the whole row is set up
	return interleave.Contender{Name: "capdock", Prepare: func(n int) (interleave.Op, error) {
		err := r.unwind(kept())
		clients, names := make([]*primitives.Client, n), make([]string, n)
		for i := 0; i < n && err == nil; i++ {
			clients[i], names[i], err = prepare()
		}
		return func(i int) error { return r.runTrue(clients[i], names[i]) }, err
	}}
}

func grep(pattern string) func(*rig) (interleave.Contender, func() error, error) {
	return func(r *rig) (interleave.Contender, func() error, error) {
		box, err := r.sources()
		search := func() (int, error) {
			found, err := r.client.Grep(r.ctx, box, "work", ".", primitives.Search{Pattern: pattern})
			return len(found.Items), err
		}
		var want int
		if err == nil {
			want, err = search()
		}
		guarded := func() error {
			got, err := search()
			return expect(got, want, err)
		}
		return capdock(guarded), func() error {
			var lines strings.Builder
			err := r.rawExec(box, nil, &lines, "grep", "-rnE", pattern, "/work")
			return expect(strings.Count(lines.String(), "\n"), want, err)
		}, err
	}
}

func expect(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %d, and not %d", got, want)
	}
	return err
}

// A counter counts the bytes that are written to it.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
