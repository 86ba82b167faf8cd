// Package interleave compares the speed of contenders on a machine whose own speed drifts.
//
// The contenders take turns in slices of a few milliseconds, so that each meets the same noise, and
// are compared by their median slices. The ratios carry over to other machines; the times do not.
package interleave

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// defaultSlice is long against the clock's resolution and short against the scheduler's quantum.
	defaultSlice = 2 * time.Millisecond

	// minRounds gives a slow operation enough slices for a median, whatever the budget.
	minRounds = 9
)

// An Op is the operation that is timed. Within a slice, i counts from 0. An error ends the comparison.
type Op func(i int) error

// A Contender is one way to do the job.
type Contender struct {
	Name string

	// Prepare sets up a slice of n operations. It is not timed.
	Prepare func(n int) (Op, error)

	// Target is how many times faster than this contender the first one should be. Zero sets none.
	Target float64

	// MaxAllocs is the most allocations that one operation should make. Zero sets no target.
	MaxAllocs float64
}

// Repeat returns a contender that needs no preparation.
func Repeat(name string, op func() error) Contender {
	return Contender{Name: name, Prepare: func(int) (Op, error) {
		return func(int) error { return op() }, nil
	}}
}

// A Comparison sets its first contender against the others.
type Comparison struct {
	Name       string
	Contenders []Contender

	// Unit, if set, takes its turn too, and each time is also given as a multiple of its time.
	Unit *Contender

	// Callers is how many goroutines share each slice. Zero means one.
	Callers int

	// Slice is about how long one turn lasts. Zero means 2 ms. A turn is at least one operation a caller.
	Slice time.Duration

	// Weight is how many of a report's budgets it gets. Zero means one.
	Weight int
}

// A Score holds one contender's medians, per operation.
type Score struct {
	Contender
	Nanos, Allocs, Bytes float64
}

// A Result is a comparison that has been run. Its scores are in the order of the contenders.
type Result struct {
	Name   string
	Rounds int
	Scores []Score
	Unit   *Score
}

// Run has the contenders take turns for about as long as budget.
func (c Comparison) Run(budget time.Duration) (Result, error) {
	contenders := slices.Clone(c.Contenders)
	if c.Unit != nil {
		contenders = append(contenders, *c.Unit)
	}
	lanes := make([]lane, len(contenders))
	for i, contender := range contenders {
		lanes[i] = lane{Contender: contender, callers: max(c.Callers, 1)}
		if err := lanes[i].calibrate(cmp.Or(c.Slice, defaultSlice)); err != nil {
			return Result{}, fmt.Errorf("%s: %w", c.Name, err)
		}
	}
	result := Result{Name: c.Name}
	for start := time.Now(); result.Rounds < minRounds || time.Since(start) < budget; result.Rounds++ {
		// A fixed order would always leave the same contender with another's garbage to collect.
		for _, i := range rand.Perm(len(lanes)) {
			if _, err := lanes[i].turn(); err != nil {
				return Result{}, fmt.Errorf("%s: %w", c.Name, err)
			}
		}
	}
	for _, l := range lanes {
		result.Scores = append(result.Scores, Score{l.Contender, median(l.nanos), median(l.allocs), median(l.bytes)})
	}
	if c.Unit != nil {
		result.Scores, result.Unit = result.Scores[:len(c.Contenders)], &result.Scores[len(c.Contenders)]
	}
	return result, nil
}

// A lane collects one contender's slices.
type lane struct {
	Contender
	callers, n           int
	nanos, allocs, bytes []float64
}

// calibrate warms the contender up, and finds how many operations fill a slice.
func (l *lane) calibrate(slice time.Duration) error {
	const steps, maxGrowth = 8, 8
	l.n = l.callers
	for range steps {
		took, err := l.turn()
		if err != nil {
			return err
		}
		// The fastest slice is the one that was disturbed least.
		l.n = max(l.callers, min(l.n*maxGrowth, int(float64(slice)/max(slices.Min(l.nanos), 1))))
		if took > slice*maxGrowth && l.n == l.callers && len(l.nanos) > 1 {
			break
		}
	}
	l.nanos, l.allocs, l.bytes = nil, nil, nil
	return nil
}

func (l *lane) turn() (time.Duration, error) {
	op, err := l.Prepare(l.n)
	if err != nil {
		return 0, fmt.Errorf("preparing %s: %w", l.Name, err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	err = l.share(op)
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", l.Name, err)
	}
	n := float64(l.n)
	l.nanos = append(l.nanos, float64(took)/n)
	l.allocs = append(l.allocs, float64(after.Mallocs-before.Mallocs)/n)
	l.bytes = append(l.bytes, float64(after.TotalAlloc-before.TotalAlloc)/n)
	return took, nil
}

// share divides a slice among the callers.
func (l *lane) share(op Op) error {
	if l.callers == 1 {
		return l.run(op, 0)
	}
	errs := make([]error, l.callers)
	var callers sync.WaitGroup
	for caller := range l.callers {
		callers.Go(func() { errs[caller] = l.run(op, caller) })
	}
	callers.Wait()
	return errors.Join(errs...)
}

func (l *lane) run(op Op, caller int) error {
	for i := caller; i < l.n; i += l.callers {
		if err := op(i); err != nil {
			return err
		}
	}
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
