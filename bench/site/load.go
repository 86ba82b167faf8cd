package site

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/capdock/capdock/bench/interleave"
)

const (
	clients = 200
	seconds = 60

	// maxGrowth is how much more memory the last quarter may take than the second. The first warms up.
	maxGrowth = 1.1

	cpuMetric, memoryMetric = "process_cpu_seconds_total", "process_resident_memory_bytes"
)

// Load has 200 clients call with no pause for a minute, and judges the errors and the server's memory.
func (s *Server) Load(report *interleave.Report, row string, client func() (call func() error, err error)) error {
	calls := make([]func() error, clients)
	for i := range calls {
		var err error
		if calls[i], err = client(); err != nil {
			return err
		}
	}
	idleCPU, err := s.metric(cpuMetric)
	if err != nil {
		return err
	}
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		took    []time.Duration
		faults  []error
	)
	end := time.Now().Add(seconds * time.Second)
	for _, call := range calls {
		running.Go(func() {
			for began := time.Now(); began.Before(end); began = time.Now() {
				err := call()
				mu.Lock()
				if took = append(took, time.Since(began)); err != nil {
					faults = append(faults, err)
				}
				mu.Unlock()
			}
		})
	}
	resident, err := s.watchMemory(end)
	running.Wait()
	if err != nil {
		return err
	}
	busyCPU, err := s.metric(cpuMetric)
	if err != nil {
		return err
	}

	slices.Sort(took)
	quarter := len(resident) / 4
	early, late := median(resident[quarter:2*quarter]), median(resident[3*quarter:])
	fmt.Fprintf(report.Out, "\n%s\n  %d calls, %d a second; median %v, 99th percentile %v\n  resident: %.0f MB in the second quarter, %.0f MB in the last\n",
		row, len(took), len(took)/seconds, took[len(took)/2].Round(time.Millisecond), took[len(took)*99/100].Round(time.Millisecond), early/1e6, late/1e6)
	fmt.Fprintf(report.Out, "  the server itself took %.0f%% of the machine's CPU time\n", 100*(busyCPU-idleCPU)/float64(seconds*runtime.NumCPU()))
	if len(faults) > 0 {
		fmt.Fprintf(report.Out, "  %d errors; the first: %v\n", len(faults), faults[0])
	}
	fmt.Fprintf(report.Out, "  %s\n  %s\n", report.Judge(row, "no error", len(faults) == 0), report.Judge(row, "flat memory", late <= early*maxGrowth))
	return nil
}

// watchMemory reads the server's resident bytes from its metrics, every second.
func (s *Server) watchMemory(end time.Time) (samples []float64, err error) {
	for ; time.Now().Before(end); time.Sleep(time.Second) {
		sample, err := s.metric(memoryMetric)
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	if len(samples) < 4 {
		err = errors.New("the server hardly answered for its metrics")
	}
	return samples, err
}

func (s *Server) metric(name string) (float64, error) {
	metrics, err := s.Metrics()
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)
	if found == nil {
		return 0, errors.Join(fmt.Errorf("the server's metrics do not give %s", name), err)
	}
	return strconv.ParseFloat(found[1], 64)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
