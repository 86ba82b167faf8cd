package engine

import (
	"context"
	"errors"
	"strings"
	"time"
)

// sampleInterval is the pace of Docker's own stream of statistics.
const sampleInterval = time.Second

// ErrStopped means that a container stopped while it was measured.
var ErrStopped = errors.New("it stopped while it was measured")

// Usage is what a container is using.
type Usage struct {
	Time                      time.Time
	CPUPercent, MemoryPercent float64
	MemoryBytes, MemoryLimit  uint64
	Pids                      uint64
	ReceivedBytes, SentBytes  uint64
	Counters                  Counters
}

// Counters are the daemon's own figures. See primitives.Counters.
type Counters struct {
	CPU, PreviousCPU                    uint64
	HostCPU, PreviousHostCPU            uint64
	OnlineCPUs                          int
	CacheBytes, ReadBytes, WrittenBytes uint64
	ReceivedPackets, SentPackets        uint64
}

// A sample is the part of the daemon's statistics that is used.
type sample struct {
	Read        string
	CPUStats    cpuSample `json:"cpu_stats"`
	PreCPUStats cpuSample `json:"precpu_stats"`
	MemoryStats struct {
		Usage, Limit uint64
		Stats        struct {
			InactiveV1 uint64 `json:"total_inactive_file"`
			InactiveV2 uint64 `json:"inactive_file"`
		}
	} `json:"memory_stats"`
	PidsStats  struct{ Current uint64 } `json:"pids_stats"`
	BlkioStats struct {
		Bytes []struct {
			Op    string
			Value uint64
		} `json:"io_service_bytes_recursive"`
	} `json:"blkio_stats"`
	Networks map[string]struct {
		RxBytes   uint64 `json:"rx_bytes"`
		TxBytes   uint64 `json:"tx_bytes"`
		RxPackets uint64 `json:"rx_packets"`
		TxPackets uint64 `json:"tx_packets"`
	}
}

type cpuSample struct {
	CPUUsage struct {
		TotalUsage uint64 `json:"total_usage"`
	} `json:"cpu_usage"`
	SystemUsage uint64 `json:"system_cpu_usage"`
	OnlineCPUs  uint32 `json:"online_cpus"`
}

// Stats measures a running container. It takes a second or two, since CPU use needs two samples.
func (e *Engine) Stats(ctx context.Context, c *Container) (usage Usage, err error) {
	if e.onPodman() { // which takes only one
		measured := errors.New("measured")
		if err = e.WatchStats(ctx, c, func(u Usage) error { usage = u; return measured }); errors.Is(err, measured) {
			err = nil
		}
		return usage, err
	}
	s, err := e.sample(ctx, c, "stream=false")
	if err != nil {
		return Usage{}, err
	}
	return s.usage(), nil
}

// WatchStats measures a container about once a second. It returns only with an error, which is [ErrStopped]
// once the container has stopped.
//
// It asks for each sample, since the daemons' own streams differ in pace, and Docker's goes on with zeros
// after an exit. That way a slow handler also never falls behind.
func (e *Engine) WatchStats(ctx context.Context, c *Container, handle func(Usage) error) error {
	var previous *cpuSample
	for {
		began := time.Now()
		s, err := e.sample(ctx, c, "stream=false&one-shot=true")
		if errors.Is(err, ErrNoContainer) {
			return ErrStopped
		} else if err != nil {
			return err
		}
		// A restart between two samples sets the counters back.
		if previous != nil && previous.CPUUsage.TotalUsage <= s.CPUStats.CPUUsage.TotalUsage {
			s.PreCPUStats = *previous
			if err := handle(s.usage()); err != nil {
				return err
			}
		}
		previous = &s.CPUStats
		if err := sleep(ctx, sampleInterval-time.Since(began)); err != nil {
			return err
		}
	}
}

// sample tells a stop from a failure. For a container that has stopped Docker gives zeros, and Podman an error or nothing.
func (e *Engine) sample(ctx context.Context, c *Container, query string) (s sample, err error) {
	err = e.get(ctx, "/containers/"+c.ID+"/stats?"+query, &s)
	if err == nil && s.PidsStats.Current == 0 && s.MemoryStats.Usage == 0 {
		return s, ErrStopped
	}
	if err != nil && !errors.Is(err, ErrUnreachable) && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		if now, unseen := e.Inspect(ctx, c.ID); unseen == nil && now.endedSince(c) || errors.Is(unseen, ErrNoContainer) {
			return s, ErrStopped
		}
	}
	return s, err
}

func (s *sample) usage() Usage {
	now, before := s.CPUStats, s.PreCPUStats
	u := Usage{Time: parseTime(s.Read).UTC(), MemoryBytes: s.MemoryStats.Usage, MemoryLimit: s.MemoryStats.Limit, Pids: s.PidsStats.Current}
	u.Counters = Counters{
		CPU: now.CPUUsage.TotalUsage, PreviousCPU: before.CPUUsage.TotalUsage,
		HostCPU: now.SystemUsage, PreviousHostCPU: before.SystemUsage, OnlineCPUs: int(max(now.OnlineCPUs, 1)),
	}
	// The kernel can drop inactive file pages at will. Cgroups v1 and v2 name them differently.
	if idle := max(s.MemoryStats.Stats.InactiveV1, s.MemoryStats.Stats.InactiveV2); idle < u.MemoryBytes {
		u.MemoryBytes, u.Counters.CacheBytes = u.MemoryBytes-idle, idle
	}
	if u.MemoryLimit > 0 {
		u.MemoryPercent = 100 * float64(u.MemoryBytes) / float64(u.MemoryLimit)
	}
	if now.SystemUsage > before.SystemUsage && now.CPUUsage.TotalUsage > before.CPUUsage.TotalUsage {
		share := float64(now.CPUUsage.TotalUsage-before.CPUUsage.TotalUsage) / float64(now.SystemUsage-before.SystemUsage)
		u.CPUPercent = 100 * share * float64(u.Counters.OnlineCPUs)
	}
	for _, traffic := range s.Networks {
		u.ReceivedBytes += traffic.RxBytes
		u.SentBytes += traffic.TxBytes
		u.Counters.ReceivedPackets += traffic.RxPackets
		u.Counters.SentPackets += traffic.TxPackets
	}
	for _, moved := range s.BlkioStats.Bytes {
		switch strings.ToLower(moved.Op) {
		case "read":
			u.Counters.ReadBytes += moved.Value
		case "write":
			u.Counters.WrittenBytes += moved.Value
		}
	}
	return u
}
