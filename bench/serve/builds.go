package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/capability"
)

const (
	buildsRow = "serve: 100 background builds"

	builds, buildsInABox = 100, 10
	buildsLast           = 45 * time.Second
	firstOutput          = 1 << 20

	// A build prints 1 MiB at once, and then two lines a second.
	declaredBuild = "  build: {argv: [/probe, emit, \"1048576\", --then, lines, \"1000\", 500ms], effect: write, max_output: 1m, timeout: 10m}\n"

	// The other token calls this often, so that its own records add little to what is written.
	callEvery = 250 * time.Millisecond
	idleLasts = 10 * time.Second

	maxWritten, maxSlowdown = 3, 3 // times the output, and times the idle latency
	maxResident             = 400e6
)

// builds starts one token's builds on a server of their own, and times another token's recorded commands beside them.
func (r *rig) builds(ctx context.Context, report *interleave.Report, config string) error {
	server, err := r.site.Serve(config)
	if err != nil {
		return err
	}
	var boxes []string
	for range builds / buildsInABox {
		box, err := r.site.Add(ctx, r.site.Docker.Run, "bench-build", "")
		if err != nil {
			return err
		}
		boxes = append(boxes, box)
	}
	exec := []capability.Verb{capability.Exec}
	builder, err := r.site.Mint(capability.Grant{Containers: boxes, Verbs: exec, Commands: []string{"build"}})
	if err != nil {
		return err
	}
	other, err := r.site.Mint(capability.Grant{Containers: []string{r.box}, Verbs: exec, Commands: []string{"nothing"}})
	if err != nil {
		return err
	}
	idle, err := r.timeRecorded(server, other, "idle", idleLasts)
	if err != nil {
		return err
	}

	before, err := server.Usage()
	for i := 0; i < builds && err == nil; i++ {
		_, err = server.Call(builder, "exec_build", map[string]any{"container": boxes[i%len(boxes)], "background": true, "operation": fmt.Sprint("build-", i)})
	}
	if err != nil {
		return err
	}
	busy, err := r.timeRecorded(server, other, "busy", buildsLast)
	if err != nil {
		return err
	}
	// Their ends are written too. A build that had ended early would not be cancelled now.
	cancelled := 0
	for i := range builds {
		answer, err := server.Call(builder, "op_cancel", map[string]any{"operation": fmt.Sprint("build-", i)})
		if strings.Contains(answer, `"cancelled"`) {
			cancelled++
		} else if err != nil {
			return err
		}
	}
	after, err := server.Usage()
	if err != nil {
		return err
	}

	written, slowdown := float64(after.Written-before.Written)/(builds*firstOutput), float64(busy)/float64(idle)
	fmt.Fprintf(report.Out, "\n%s\n  written: %.2f times the output\n  peak resident: %.0f MB\n  another token's command: %v idle, %v beside them (%.2fx)\n",
		buildsRow, written, float64(after.PeakResident)/1e6, idle.Round(10*time.Microsecond), busy.Round(10*time.Microsecond), slowdown)
	fmt.Fprintf(report.Out, "  %s\n  %s\n  %s\n  %s\n",
		report.Judge(buildsRow, "all run until they are cancelled", cancelled == builds),
		report.Judge(buildsRow, "writes within 3x the output", written <= maxWritten),
		report.Judge(buildsRow, "under 400 MB", after.PeakResident < maxResident),
		report.Judge(buildsRow, "another token within 3x its idle time", slowdown <= maxSlowdown))
	return nil
}

// timeRecorded returns the median time of a command under an operation ID, which needs the store twice.
func (r *rig) timeRecorded(server *site.Server, token site.Token, prefix string, period time.Duration) (time.Duration, error) {
	var took []time.Duration
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(callEvery) {
		began := time.Now()
		if _, err := server.Call(token, "exec_nothing", map[string]any{"container": r.box, "operation": fmt.Sprint(prefix, len(took))}); err != nil {
			return 0, errors.Join(errors.New("another token's command failed"), err)
		}
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	return took[len(took)/2], nil
}
