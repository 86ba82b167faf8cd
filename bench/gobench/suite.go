// Package gobench runs the benchmarks that need go test, for its private daemons and databases.
package gobench

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
)

// Suite runs each package's benchmarks, whatever becomes of the others.
func Suite(report *interleave.Report) (err error) {
	source, err := site.Source()
	if err != nil {
		return err
	}
	// A package may hold a dozen benchmarks, so each gets only a part of a comparison's time.
	share := "-benchtime=" + (report.Budget * 2 / 3).String()
	for _, b := range []struct{ name, dir, flag string }{
		{"store: revocations, refresh and operations", "enforce/sqlstore", share},
		{"audit file: appends", "enforce/auditfile", share},
		{"test kit: set-up and Reach", "primitives/primitivestest", share},
		{"gate: beside the raw client, among 1,000 containers", "bench/gate", "-budget=" + report.Budget.String()},
	} {
		if !report.Wants(b.name) {
			continue
		}
		fmt.Fprintf(report.Out, "\n%s\n", b.name)
		// Without -v, a benchmark that is skipped does not say so.
		printed, failure := exec.Command("go", "test", "-C", source+"/"+b.dir, "-v", "-run=^$", "-bench=.", b.flag).CombinedOutput()
		headings := regexp.MustCompile(`(?m)^(Benchmark\S+|PASS|(goos:|goarch:|pkg:|ok) .*)\n`)
		report.Relay(b.name, headings.ReplaceAllString(string(printed), ""))
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", b.name, failure))
		}
	}
	return err
}
