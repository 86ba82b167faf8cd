package gateway

import (
	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/primitives"
)

func (x *exchange) stats() error {
	stream := x.query.BoolOr("stream", true)
	x.query.Bool("one-shot") // two samples are taken even so
	if err := x.query.End(); err != nil {
		return err
	}
	found, err := x.Client.Resolve(x.ctx, x.endpoint.Name)
	if err != nil {
		return err
	}
	tell := func(s primitives.Stats) error { return send(x, statsOf(&found, &s)) }
	return x.call(func(approvals primitives.Option) error {
		if stream {
			return x.Client.WatchStats(x.ctx, found.ID, tell, approvals)
		}
		s, err := x.Client.Stats(x.ctx, found.ID, approvals)
		if err != nil {
			return err
		}
		return tell(s)
	})
}

// statsOf gives the figures from which clients work out the same percentages. All networks are added up as eth0, and all
// disks as one.
func statsOf(c *primitives.Container, s *primitives.Stats) container.StatsResponse {
	raw := &s.Counters
	cpu := func(used, host uint64) container.CPUStats {
		return container.CPUStats{CPUUsage: container.CPUUsage{TotalUsage: used}, SystemUsage: host, OnlineCPUs: uint32(raw.OnlineCPUs)}
	}
	return container.StatsResponse{
		ID: c.ID, Name: "/" + c.Name, Read: s.Time, PidsStats: container.PidsStats{Current: s.Pids},
		CPUStats: cpu(raw.CPU, raw.HostCPU), PreCPUStats: cpu(raw.PreviousCPU, raw.PreviousHostCPU),
		MemoryStats: container.MemoryStats{
			Usage: s.MemoryBytes + raw.CacheBytes, Limit: s.MemoryLimit,
			// Clients look for the cache under the name of either version of cgroups.
			Stats: map[string]uint64{"inactive_file": raw.CacheBytes, "total_inactive_file": raw.CacheBytes},
		},
		BlkioStats: container.BlkioStats{IoServiceBytesRecursive: []container.BlkioStatEntry{
			{Op: "read", Value: raw.ReadBytes}, {Op: "write", Value: raw.WrittenBytes},
		}},
		Networks: map[string]container.NetworkStats{
			"eth0": {RxBytes: s.ReceivedBytes, RxPackets: raw.ReceivedPackets, TxBytes: s.SentBytes, TxPackets: raw.SentPackets},
		},
	}
}
