package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/primitives"
)

// showSettings adds how a container is run and reached.
func showSettings(t table, c primitives.Container) {
	policy := string(c.RestartPolicy)
	if c.MaxRestarts > 0 {
		policy += fmt.Sprintf(", at most %d times", c.MaxRestarts)
	}
	t.field("restart policy", policy)
	if c.RestartCount > 0 {
		t.field("restarts", c.RestartCount)
	}
	if c.AutoRemove {
		t.field("removes itself", true)
	}
	if c.TTY {
		t.field("tty", true)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Networks)) {
		parts := []string{name}
		if gateway := c.Networks[name].Gateway; gateway.IsValid() {
			parts = append(parts, "gateway "+gateway.String())
		}
		for _, alias := range c.Networks[name].Aliases {
			parts = append(parts, "alias "+alias)
		}
		t.field("network", strings.Join(parts, ", "))
	}
	for _, port := range c.Ports {
		text := fmt.Sprintf("%d/%s", port.Number, port.Protocol)
		if port.Host.IsValid() {
			text += " on " + port.Host.String()
		}
		t.field("port", text)
	}
}

// showStats has columns of fixed widths, since a stream's rows come one at a time.
func (a *app) showStats(s primitives.Stats, first bool) {
	const row = "%-8s  %-9s  %-9s  %-9s  %-9s  %v\n"
	if first {
		a.stdout.printf(row, "CPU", "MEMORY", "LIMIT", "RECEIVED", "SENT", "PIDS")
	}
	a.stdout.printf(row, fmt.Sprintf("%.1f%%", s.CPUPercent), size(s.MemoryBytes), size(s.MemoryLimit), size(s.ReceivedBytes), size(s.SentBytes), s.Pids)
}
