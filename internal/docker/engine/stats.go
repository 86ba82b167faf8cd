package engine

import "context"

// Usage is what a container is using.
type Usage struct {
	CPUPercent    float64
	MemoryPercent float64
	MemoryBytes   uint64
	MemoryLimit   uint64
	Pids          uint64
	ReceivedBytes uint64
	SentBytes     uint64
}

// A sample is the part of the daemon's statistics that is used.
type sample struct {
	CPUStats    cpuSample `json:"cpu_stats"`
	PreCPUStats cpuSample `json:"precpu_stats"`
	MemoryStats struct {
		Usage, Limit uint64
		Stats        struct {
			InactiveV1 uint64 `json:"total_inactive_file"`
			InactiveV2 uint64 `json:"inactive_file"`
		}
	} `json:"memory_stats"`
	PidsStats struct{ Current uint64 } `json:"pids_stats"`
	Networks  map[string]struct {
		RxBytes uint64 `json:"rx_bytes"`
		TxBytes uint64 `json:"tx_bytes"`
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
func (e *Engine) Stats(ctx context.Context, c *Container) (Usage, error) {
	var s sample
	if err := e.get(ctx, "/containers/"+c.ID+"/stats?stream=false", &s); err != nil {
		return Usage{}, err
	}
	u := Usage{MemoryBytes: s.MemoryStats.Usage, MemoryLimit: s.MemoryStats.Limit, Pids: s.PidsStats.Current}
	// The kernel can drop inactive file pages at will. Cgroups v1 and v2 name them differently.
	if idle := max(s.MemoryStats.Stats.InactiveV1, s.MemoryStats.Stats.InactiveV2); idle < u.MemoryBytes {
		u.MemoryBytes -= idle
	}
	if u.MemoryLimit > 0 {
		u.MemoryPercent = 100 * float64(u.MemoryBytes) / float64(u.MemoryLimit)
	}
	now, before := s.CPUStats, s.PreCPUStats
	if now.SystemUsage > before.SystemUsage && now.CPUUsage.TotalUsage > before.CPUUsage.TotalUsage {
		share := float64(now.CPUUsage.TotalUsage-before.CPUUsage.TotalUsage) / float64(now.SystemUsage-before.SystemUsage)
		u.CPUPercent = 100 * share * float64(max(now.OnlineCPUs, 1))
	}
	for _, traffic := range s.Networks {
		u.ReceivedBytes += traffic.RxBytes
		u.SentBytes += traffic.TxBytes
	}
	return u, nil
}
