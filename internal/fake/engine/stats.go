package fakeengine

import (
	"cmp"
	"net/http"
	"time"

	"github.com/moby/moby/api/types/container"
)

// The machine that the engine claims to run on.
const (
	hostCPUs   = 2
	hostMemory = 8 << 30
)

// Usage is what a running container's stats report.
type Usage struct {
	CPUPercent  float64 // 100 is one whole CPU
	MemoryBytes uint64
	MemoryLimit uint64 // by default the container's limit, or else 8 GiB
	Pids        uint64 // 1 by default
}

func (e *Engine) containerStats(c *instance, r Request) reply {
	if !r.Query.Has("stream") || r.flag("stream") {
		return refusal(http.StatusNotImplemented, "the in-memory engine does not stream stats; pass stream=false")
	}
	stats := container.StatsResponse{ID: c.id, Name: "/" + c.name}
	if !c.running() {
		return jsonReply(http.StatusOK, stats)
	}
	cpuAfter := func(d time.Duration) container.CPUStats {
		return container.CPUStats{
			CPUUsage:    container.CPUUsage{TotalUsage: uint64(float64(d) * c.usage.CPUPercent / 100)},
			SystemUsage: uint64(d) * hostCPUs, OnlineCPUs: hostCPUs,
		}
	}
	// Each request counts as one more second, whatever the clock says.
	c.measured += time.Second
	stats.Read, stats.CPUStats = e.config.Now(), cpuAfter(c.measured+time.Second)
	if !r.flag("one-shot") {
		stats.PreRead, stats.PreCPUStats = stats.Read.Add(-time.Second), cpuAfter(c.measured)
	}
	stats.MemoryStats = container.MemoryStats{
		Usage: c.usage.MemoryBytes, Limit: cmp.Or(c.usage.MemoryLimit, uint64(max(c.host.Memory, 0)), hostMemory),
	}
	stats.PidsStats.Current = cmp.Or(c.usage.Pids, 1)
	return jsonReply(http.StatusOK, stats)
}
