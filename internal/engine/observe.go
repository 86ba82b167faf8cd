package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// LogQuery selects a container's logs.
type LogQuery struct {
	Tail   *int // lines; nil means all
	Since  time.Time
	Follow bool
}

// Logs copies a container's logs. A container with a TTY has only a standard output.
func (e *Engine) Logs(ctx context.Context, c *Container, query LogQuery, stdout, stderr io.Writer) error {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: query.Follow, Since: timestamp(query.Since)}
	if query.Tail != nil {
		options.Tail = strconv.Itoa(*query.Tail)
	}
	var body io.ReadCloser
	_, err := e.stream(ctx, func(ctx context.Context) (err error) {
		body, err = e.docker.ContainerLogs(ctx, c.ID, options)
		return err
	})
	if body != nil {
		defer body.Close()
	}
	if hasStatus(err, http.StatusNotImplemented) || hasStatus(err, http.StatusInternalServerError) || hasStatus(err, http.StatusConflict) {
		return fmt.Errorf("%w: %w", ErrLogsUnreadable, err)
	}
	if err != nil {
		return err
	}
	var source io.Reader = body
	if !c.tty {
		source = &frames{source: body, stderr: stderr}
	}
	if _, err = io.Copy(stdout, source); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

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

// Stats measures a running container. It takes a second or two, since CPU use needs two samples.
func (e *Engine) Stats(ctx context.Context, c *Container) (Usage, error) {
	var s container.StatsResponse
	_, err := e.call(ctx, 0, func(ctx context.Context) error {
		result, err := e.docker.ContainerStats(ctx, c.ID, client.ContainerStatsOptions{IncludePreviousSample: true})
		if err != nil {
			return err
		}
		defer result.Body.Close()
		return json.NewDecoder(result.Body).Decode(&s)
	})
	if err != nil {
		return Usage{}, err
	}
	u := Usage{MemoryBytes: s.MemoryStats.Usage, MemoryLimit: s.MemoryStats.Limit, Pids: s.PidsStats.Current}
	// The kernel can drop inactive file pages at will. Cgroups v1 and v2 name them differently.
	if idle := max(s.MemoryStats.Stats["total_inactive_file"], s.MemoryStats.Stats["inactive_file"]); idle < u.MemoryBytes {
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
