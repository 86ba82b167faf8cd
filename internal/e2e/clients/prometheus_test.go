package clients_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const discovery = `
scrape_configs:
  - job_name: docker
    docker_sd_configs:
      - host: %q
        filters: [{name: label, values: ["team=%s"]}]
`

// discover returns the labels of each target, in the order of their addresses. Nothing is scraped.
func (w *world) discover(host string) (targets []map[string]string) {
	w.t.Helper()
	file := filepath.Join(w.home, "prometheus.yaml")
	require.NoError(w.t, os.WriteFile(file, fmt.Appendf(nil, discovery, host, w.team), 0o600))
	// promtool always takes all of its time, and then prints what it has.
	var last ran
	for wait := 2 * time.Second; len(targets) == 0; wait *= 2 {
		require.Less(w.t, wait, patience, "no target was found: %+v", last)
		require.NotContains(w.t, last.Stderr, "capdock: ")
		last = w.run("", "", "promtool", "check", "service-discovery", "--timeout", wait.String(), file, "docker")
		var found []struct{ DiscoveredLabels map[string]string }
		require.NoError(w.t, json.Unmarshal([]byte(w.ok(last)), &found), "%+v", last)
		for _, target := range found {
			targets = append(targets, target.DiscoveredLabels)
		}
	}
	slices.SortFunc(targets, func(a, b map[string]string) int { return strings.Compare(a["__address__"], b["__address__"]) })
	return targets
}

func TestPrometheusDiscoversTheSameTargets(t *testing.T) {
	need(t, "prometheus", "promtool", "--version")
	w := newWorld(t)
	web := w.start("web", service)
	want := w.discover(w.raw)
	require.Len(t, want, 2, "one for each port")
	assert.Equal(t, "/"+web.Name, want[0]["__meta_docker_container_name"])

	w.engine.Run(t, "clients-of-another-team", strings.ReplaceAll(service, "$TEAM", w.team))
	for _, host := range w.gateways() {
		assert.Equal(t, want, w.discover(host), host)
	}
}
