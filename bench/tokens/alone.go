package tokens

import (
	"fmt"
	"runtime"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// otherCalls shows what capdock costs away from the shared workload.
func otherCalls(report *interleave.Report, s capdock) error {
	enforcer, err := s.enforcer()
	if err != nil {
		return err
	}
	spec := s.spec(chain(1)[0])
	spec.Grants[0].Values = map[string][]string{"site": {"crm.example.com"}}
	stop := enforce.Request{Node: "n1", Verb: capability.Stop,
		Container: enforce.Container{Name: "bench-7", Labels: stopBench7().labels, Hazards: []capability.Hazard{}, Created: time.Now().Add(-time.Hour)}}
	exec := stop
	exec.Verb, exec.Command, exec.Args = capability.Exec, "log.tail", []enforce.Arg{
		{Name: "site", Values: []string{"crm.example.com"}},
		{Name: "lines", Type: enforce.IntArg, Values: []string{"500"}, Declared: true},
	}

	comparison := interleave.Comparison{Name: "capdock alone: same token again, 1 link, other caveats"}
	for _, variant := range []struct {
		name, caveat string
		request      enforce.Request
	}{
		{"the workload", spec.Caveats[0], stop},
		{"the container's age", `now - container.created > duration("15m")`, stop},
		{"a regular expression", `container.name.matches("^bench-[0-9]+$")`, stop},
		{"an exec's arguments", `args.lines <= 1000`, exec},
	} {
		spec.Caveats = []string{variant.caveat}
		token, err := capability.Mint(s.private, spec)
		if err != nil {
			return err
		}
		comparison.Contenders = append(comparison.Contenders,
			interleave.Repeat(variant.name, func() error { return authorize(enforcer, token.Encode(), variant.request) }))
	}
	return report.Compare(comparison)
}

const (
	// floodBursts of burstLen tokens fill the enforcer's caches about twice over.
	floodBursts, burstLen = 60, 500

	// missAllocs is far more than a known token costs, and far fewer than verifying one link does.
	missAllocs = 15
)

// flood checks one known token among a stream of new ones, each with a new caveat.
func flood(report *interleave.Report, s capdock) error {
	const name = "capdock alone: a known 3-link token under a stream of new ones"
	if !report.Wants(name) {
		return nil
	}
	c := stopBench7()
	known, err := issue(s, chain(3))
	if err != nil {
		return err
	}
	check, err := s.checker(true)
	if err != nil {
		return err
	}
	next := stream(s, "", chain(1), true)
	strangers := func(n int) error {
		for range n {
			token, err := next()
			if err == nil {
				err = check(token, c)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}

	// A median would hide the one slow call that follows each eviction, so count those first.
	misses, heaps := -1, []int64{liveHeap()} // the first call has to miss
	for burst := 1; burst <= floodBursts; burst++ {
		before := memory().Mallocs
		if err := check(known, c); err != nil {
			return err
		}
		if memory().Mallocs-before > missAllocs {
			misses++
		}
		if err := strangers(burstLen); err != nil {
			return err
		}
		if burst%(floodBursts/3) == 0 {
			heaps = append(heaps, liveHeap())
		}
	}

	quiet, err := again(chain(3), c)(s)
	if err != nil {
		return err
	}
	if err := report.Compare(interleave.Comparison{Name: name, Contenders: []interleave.Contender{
		{Name: "a quiet enforcer", Prepare: quiet},
		{Name: "a flooded enforcer", Prepare: func(int) (interleave.Op, error) {
			return func(int) error { return check(known, c) }, strangers(10)
		}},
	}}); err != nil {
		return err
	}
	fmt.Fprintf(report.Out, "  used once in every %d tokens, it was verified anew %d times in %d\n", burstLen, misses, floodBursts-1)
	for i, heap := range heaps[1:] {
		fmt.Fprintf(report.Out, "  live heap after %d tokens, the minter's cache of caveats included: %+d MiB\n",
			(i+1)*floodBursts/3*burstLen, (heap-heaps[0])>>20)
	}
	return nil
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func liveHeap() int64 {
	// The second collection frees what finalizers and pools held through the first.
	runtime.GC()
	runtime.GC()
	return int64(memory().HeapAlloc)
}
