package interleave

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
)

// A Suite adds its comparisons to a report.
type Suite func(*Report) error

// A Report runs comparisons, prints each as a table, and keeps count of the targets.
type Report struct {
	Out    io.Writer
	Budget time.Duration  // for each comparison
	Only   *regexp.Regexp // nil runs everything

	Met    int
	Missed []string
}

// Wants reports whether the comparison of that name is to run. Ask before a costly set-up.
func (r *Report) Wants(name string) bool { return r.Only == nil || r.Only.MatchString(name) }

// Compare runs and prints each comparison that is wanted.
func (r *Report) Compare(comparisons ...Comparison) error {
	for _, c := range comparisons {
		if !r.Wants(c.Name) {
			continue
		}
		result, err := c.Run(r.Budget * time.Duration(max(1, c.Weight)))
		if err != nil {
			return err
		}
		if err := r.Print(result); err != nil {
			return err
		}
	}
	return nil
}

// Print shows a result beside its targets. A ratio is a contender's time over the first one's.
func (r *Report) Print(result Result) error {
	fmt.Fprintf(r.Out, "\n%s (%d rounds", result.Name, result.Rounds)
	if unit := result.Unit; unit != nil {
		fmt.Fprintf(r.Out, "; %s = %s", unit.Name, duration(unit.Nanos))
	}
	fmt.Fprintln(r.Out, ")")

	table := tabwriter.NewWriter(r.Out, 0, 0, 2, ' ', 0)
	for _, score := range result.Scores {
		fmt.Fprintf(table, "  %s\t%s\t", score.Name, duration(score.Nanos))
		if unit := result.Unit; unit != nil {
			fmt.Fprintf(table, "%.2f %s\t", score.Nanos/unit.Nanos, unit.Name)
		}
		ratio, allocs := score.Nanos/result.Scores[0].Nanos, math.Round(score.Allocs)
		var targets []string
		if score.Target > 0 {
			targets = append(targets, r.Judge(result.Name, fmt.Sprintf("%gx %s", score.Target, score.Name), ratio >= score.Target))
		}
		if score.MaxAllocs > 0 {
			targets = append(targets, r.Judge(result.Name, fmt.Sprintf("at most %g allocs", score.MaxAllocs), allocs <= score.MaxAllocs))
		}
		fmt.Fprintf(table, "%.0f allocs\t%.0f B\t%.2fx\t%s\n", allocs, score.Bytes, ratio, strings.Join(targets, "; "))
	}
	return table.Flush()
}

// Judge counts a target of the named row, and returns the verdict to print.
func (r *Report) Judge(row, target string, met bool) string {
	if met {
		r.Met++
		return "target " + target + ": met"
	}
	r.Missed = append(r.Missed, row+": "+target)
	return "target " + target + ": NOT MET"
}

// Relay prints what another process has printed, and counts the verdicts in it.
func (r *Report) Relay(row, printed string) {
	fmt.Fprint(r.Out, printed)
	for _, verdict := range regexp.MustCompile(`target (.+?): (met|NOT MET)`).FindAllStringSubmatch(printed, -1) {
		r.Judge(row, verdict[1], verdict[2] == "met")
	}
}

// Skip says what this machine cannot run, and why.
func (r *Report) Skip(what string, why error) { fmt.Fprintf(r.Out, "\n%s: skipped: %v\n", what, why) }

func duration(nanos float64) string {
	if nanos >= float64(time.Millisecond) {
		return fmt.Sprintf("%.2f ms", nanos/float64(time.Millisecond))
	}
	return fmt.Sprintf("%.2f µs", nanos/float64(time.Microsecond))
}
