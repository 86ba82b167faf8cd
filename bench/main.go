// Command bench measures capdock beside its peers, and prints each target with whether it is met.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/capdock/capdock/bench/command"
	"github.com/capdock/capdock/bench/frontends"
	"github.com/capdock/capdock/bench/gateway"
	"github.com/capdock/capdock/bench/gobench"
	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/serve"
	"github.com/capdock/capdock/bench/shim"
	"github.com/capdock/capdock/bench/tokens"
	"github.com/capdock/capdock/bench/trees"
)

func suites() []interleave.Suite {
	return []interleave.Suite{tokens.Suite, command.Suite, shim.Suite, trees.Suite, frontends.Suite, serve.Suite, gateway.Suite, gobench.Suite}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	report := &interleave.Report{Out: os.Stdout}
	flag.DurationVar(&report.Budget, "time", 1500*time.Millisecond, "how long to run each comparison")
	flag.Func("only", "run the comparisons whose names match this `regexp`", func(pattern string) (err error) {
		report.Only, err = regexp.Compile(pattern)
		return err
	})
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()

	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%s %s/%s, %d CPUs. Medians per operation; each ratio is a row's time over the first row's.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	var failures []error
	start := time.Now()
	for _, suite := range suites() {
		if err := suite(report); err != nil {
			fmt.Println("\nFAILED, with the rest of its suite:", err)
			failures = append(failures, err)
		}
	}
	fmt.Printf("\n%d of %d targets met, in %v\n", report.Met, report.Met+len(report.Missed), time.Since(start).Round(time.Second))
	for _, target := range report.Missed {
		fmt.Println("  not met:", target)
	}
	return errors.Join(failures...)
}
