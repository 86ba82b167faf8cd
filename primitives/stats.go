package primitives

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
)

// Stats is what a container is using.
type Stats struct {
	Time          time.Time `json:"time,omitzero"`
	CPUPercent    float64   `json:"cpu_percent"` // 100 is one whole CPU
	MemoryPercent float64   `json:"memory_percent"`
	MemoryBytes   uint64    `json:"memory_bytes"` // less the file cache that the kernel can drop
	MemoryLimit   uint64    `json:"memory_limit"`
	Pids          uint64    `json:"pids"`
	ReceivedBytes uint64    `json:"received_bytes"` // on all of its networks
	SentBytes     uint64    `json:"sent_bytes"`
	Counters      Counters  `json:"counters,omitzero"`
}

// Counters are the engine's raw figures, for a dashboard that does its own arithmetic.
type Counters struct {
	// These are nanoseconds of CPU time: what the container has used, and what has passed on all of the host's
	// CPUs. CPUPercent compares them with the previous sample, about a second before.
	CPU             uint64 `json:"cpu_ns"`
	PreviousCPU     uint64 `json:"previous_cpu_ns"`
	HostCPU         uint64 `json:"host_cpu_ns"`
	PreviousHostCPU uint64 `json:"previous_host_cpu_ns"`
	OnlineCPUs      int    `json:"online_cpus"`

	CacheBytes      uint64 `json:"cache_bytes,omitzero"` // what MemoryBytes leaves out
	ReadBytes       uint64 `json:"read_bytes,omitzero"`  // from block devices
	WrittenBytes    uint64 `json:"written_bytes,omitzero"`
	ReceivedPackets uint64 `json:"received_packets,omitzero"`
	SentPackets     uint64 `json:"sent_packets,omitzero"`
}

// Stats measures the container, or returns [ErrNotRunning]. It takes a second or two, since CPU use
// needs two samples.
func (c *Client) Stats(ctx context.Context, container string, opts ...Option) (stats Stats, err error) {
	measure := call{verb: capability.Stats, container: container, given: opts}
	err = c.guard(ctx, measure, func(ctx context.Context, t *target) (Outcome, error) {
		if err := t.measurable(); err != nil {
			return Failed, err
		}
		usage, err := t.engine.Stats(ctx, t.container)
		if errors.Is(err, engine.ErrStopped) {
			return Failed, fmt.Errorf("%w: %w", ErrNotRunning, err)
		}
		stats = statsOf(usage)
		return Done, err
	})
	return stats, err
}

// WatchStats calls handle with what [Client.Stats] gives, about once a second, and returns nil when the
// container stops. Otherwise it ends with the error of handle or of ctx, or with a denial once the token has
// expired or been revoked.
func (c *Client) WatchStats(ctx context.Context, container string, handle func(Stats) error, opts ...Option) error {
	watch := call{verb: capability.Stats, container: container, given: withDetail(opts, "follow", "true")}
	watch.bind = func(*draft) error {
		if handle == nil {
			return errors.New("there is no function to handle the stats")
		}
		return nil
	}
	return c.guard(ctx, watch, func(ctx context.Context, t *target) (Outcome, error) {
		if err := t.measurable(); err != nil {
			return Failed, err
		}
		var handled error
		err := t.engine.WatchStats(ctx, t.container, func(usage engine.Usage) error {
			if handled = live(t.permit); handled == nil {
				handled = handle(statsOf(usage))
			}
			return handled
		})
		if handled == nil && errors.Is(err, engine.ErrStopped) {
			return Done, nil
		}
		return Failed, err
	})
}

// measurable refuses a container for which Docker would answer with zeros.
func (t *target) measurable() error {
	if State(t.container.State) == Paused {
		return nil
	}
	return t.running()
}

func statsOf(u engine.Usage) Stats {
	return Stats{
		Time: u.Time, CPUPercent: u.CPUPercent, MemoryPercent: u.MemoryPercent, MemoryBytes: u.MemoryBytes, MemoryLimit: u.MemoryLimit,
		Pids: u.Pids, ReceivedBytes: u.ReceivedBytes, SentBytes: u.SentBytes, Counters: Counters(u.Counters),
	}
}
