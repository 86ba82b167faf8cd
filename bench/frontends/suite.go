// Package frontends times the main calls through Go, MCP and the command, at the usual size and at ten
// times that. All three share one config and one token.
package frontends

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/primitives"
)

// A call is one job, as each front end asks for it.
type call struct {
	name   string
	inGo   func() (right bool, err error)
	mcp    func() (string, error)
	argv   []string // nil if the command has no such call
	answer string   // is in what MCP and the command say
}

// Suite runs every call at each size.
func Suite(report *interleave.Report) error {
	workloads := []*workload{{scale: 1}, {scale: 10}}
	var rows []string
	for _, w := range workloads {
		rows = append(rows, w.rows()...)
	}
	return site.With(report, rows, func(ctx context.Context, s *site.Site) error {
		for _, w := range workloads {
			if w.site = s; !slices.ContainsFunc(w.rows(), report.Wants) {
				continue
			}
			if err := errors.Join(w.run(ctx, report), w.close()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *workload) row(c call) string { return fmt.Sprintf("frontends, size %dx: %s", w.scale, c.name) }

func (w *workload) rows() (names []string) {
	for _, c := range w.calls(context.Background()) {
		names = append(names, w.row(c))
	}
	return names
}

func (w *workload) run(ctx context.Context, report *interleave.Report) error {
	if err := w.open(ctx); err != nil {
		return err
	}
	for _, c := range w.calls(ctx) {
		contenders := []interleave.Contender{interleave.Repeat("Go", func() error {
			right, err := c.inGo()
			if err == nil && !right {
				err = errors.New("the result is wrong")
			}
			return err
		}), interleave.Repeat("MCP, over HTTP", site.Expect(c.answer, c.mcp))}
		if c.argv != nil {
			argv := slices.Concat([]string{"./capdock", "--config", w.config, "--token-file", w.token.File}, c.argv)
			contenders = append(contenders, interleave.Repeat("the command", site.Expect(c.answer, func() (string, error) { return w.site.Run(argv...) })))
		}
		if err := report.Compare(interleave.Comparison{Name: w.row(c), Contenders: contenders}); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) calls(ctx context.Context) []call {
	type arguments = map[string]any
	tool := func(name string, given arguments) func() (string, error) {
		return func() (string, error) { return w.server.Call(w.token, name, given) }
	}
	return []call{{
		name: "inspect", answer: marker,
		argv: []string{"inspect", w.running}, mcp: tool("inspect", arguments{"container": w.running}),
		inGo: func() (bool, error) {
			found, err := w.client.Inspect(ctx, w.running)
			return found.Name == w.running, err
		},
	}, {
		name: fmt.Sprintf("list %d containers", containers*w.scale), answer: "bench-frontends",
		argv: []string{"ps"}, mcp: tool("ps", arguments{}),
		inGo: func() (bool, error) {
			found, err := w.client.List(ctx)
			return len(found) == containers*w.scale, err
		},
	}, {
		name: "stop, already stopped", answer: "unchanged",
		argv: []string{"stop", w.stopped, "--json"}, mcp: tool("stop", arguments{"container": w.stopped}),
		inGo: func() (bool, error) {
			result, err := w.client.Stop(ctx, w.stopped)
			return result.Outcome == primitives.Unchanged, err
		},
	}, {
		name: fmt.Sprintf("exec, with %d KiB of output", outputSize*w.scale>>10), answer: "0123456789",
		argv: []string{"exec", w.running, "emit"}, mcp: tool("exec_emit", arguments{"container": w.running}),
		inGo: func() (bool, error) {
			result, err := w.client.Exec(ctx, w.running, "emit", nil)
			return len(result.Stdout) == outputSize*w.scale, err
		},
	}, {
		name: fmt.Sprintf("read a file of %d KiB", fileSize*w.scale>>10), answer: marker,
		argv: []string{"file", "read", w.running, "work", "notes"}, mcp: tool("file_read", arguments{"container": w.running, "path": "notes"}),
		inGo: func() (bool, error) {
			file, err := w.client.ReadFile(ctx, w.running, "work", "notes")
			return len(file.Data) >= fileSize*w.scale, err
		},
	}, {
		name: fmt.Sprintf("grep %d files", files*w.scale), answer: marker,
		argv: []string{"file", "grep", w.running, "work", `needle_\w+`}, mcp: tool("file_grep", arguments{"container": w.running, "pattern": `needle_\w+`}),
		inGo: func() (bool, error) {
			found, err := w.client.Grep(ctx, w.running, "work", ".", primitives.Search{Pattern: `needle_\w+`})
			return len(found.Items) > w.scale, err
		},
	}, {
		name: fmt.Sprintf("list the tools of %d commands", commands*w.scale), answer: "exec_job_",
		mcp: func() (string, error) { return w.server.Tools(w.token) },
		inGo: func() (bool, error) {
			offers, err := w.client.Offers(ctx)
			return len(offers) > commands*w.scale, err
		},
	}}
}
