package engines_test

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func (contract) PingAnswers(t *testing.T, w *world) {
	client := w.client(setup{})
	for range 2 { // the first also agrees on a version
		require.NoError(t, client.Ping(t.Context()))
	}
}

func (contract) ContainerShowsItsPortsNetworksAndPolicy(t *testing.T, w *world) {
	ctx, client, network := t.Context(), w.client(setup{}), w.name("net")
	free, err := w.daemon.Listen("127.0.0.1:0")
	require.NoError(t, err)
	host := netip.MustParseAddrPort(free.Addr().String())
	require.NoError(t, free.Close())
	w.daemon.Must(t, "POST", "/networks/create", `{"Name":"`+network+`"}`, nil)
	t.Cleanup(func() {
		assert.NoError(t, w.daemon.Call(context.WithoutCancel(ctx), "DELETE", "/networks/"+network, "", nil))
	})
	c := w.run("a", `{"Tty":true,"ExposedPorts":{"80/tcp":{},"53/udp":{}},
		"NetworkingConfig":{"EndpointsConfig":{"`+network+`":{"Aliases":["db"]}}},
		"HostConfig":{"NetworkMode":"`+network+`","Memory":67108864,"NanoCpus":500000000,"RestartPolicy":{"Name":"on-failure","MaximumRetryCount":3},
			"PortBindings":{"80/tcp":[{"HostIp":"127.0.0.1","HostPort":"`+strconv.Itoa(int(host.Port()))+`"}]}}}`)

	full, err := client.Inspect(ctx, c.Name)
	require.NoError(t, err)
	assert.Equal(t, []any{true, primitives.RestartOnFailure, 3, int64(64 << 20), 0.5}, []any{full.TTY, full.RestartPolicy, full.MaxRestarts, full.MemoryLimit, full.CPULimit})
	assert.Equal(t, []string{"db"}, full.Networks[network].Aliases)
	assert.NotEmpty(t, full.LogDriver)
	listed, err := client.List(ctx)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	for _, seen := range []primitives.Container{full, listed[0]} {
		assert.Contains(t, seen.Ports, primitives.Port{Number: 80, Protocol: "tcp", Host: host})
		assert.NotEmpty(t, seen.Networks[network].ID)
		assert.True(t, seen.Networks[network].Gateway.IsValid(), "%+v", seen.Networks)
	}
	assert.Contains(t, full.Ports, primitives.Port{Number: 53, Protocol: "udp"})

	joined, err := client.Inspect(ctx, w.daemon.CreateNamed(t, w.name("b"), `{"HostConfig":{"NetworkMode":"container:`+c.ID+`"}}`).Name)
	require.NoError(t, err)
	assert.Equal(t, []any{"container", primitives.RestartNo, false}, []any{joined.NetworkMode, joined.RestartPolicy, joined.TTY})
}

func (contract) RestartsAreCounted(t *testing.T, w *world) {
	client := w.client(setup{})
	c := w.run("a", `{"Cmd":["/probe","exit","5"],"HostConfig":{"RestartPolicy":{"Name":"on-failure","MaximumRetryCount":2}}}`)
	assert.Equal(t, 5, w.exitOf(client, c.Name))
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		seen, err := client.Inspect(t.Context(), c.Name)
		require.NoError(collect, err)
		assert.Equal(collect, []any{primitives.Exited, 2}, []any{seen.State, seen.RestartCount})
	}, patience, poll)
}

func (contract) LogsHaveTimesAndAnEnd(t *testing.T, w *world) {
	ctx, client, began := t.Context(), w.client(setup{}), time.Now()
	for ending, tty := range map[string]string{"plain": "false", "tty": "true"} {
		c := w.run(ending, `{"Tty":`+tty+`,"Cmd":["/probe","lines","2","3s"]}`)
		var lines []primitives.LogLine
		out, err := client.Logs(ctx, c.Name, primitives.Follow(), primitives.Timestamps(), primitives.OnLine(func(line primitives.LogLine) error {
			lines = append(lines, line)
			return nil
		}))
		require.NoError(t, err)
		require.Len(t, lines, 2, "%q", out.Stdout)
		for i, want := range []string{"line 1", "line 2"} {
			assert.Equal(t, want, strings.TrimSpace(lines[i].Text))
			assert.WithinRange(t, lines[i].Time, began.Add(-time.Second), time.Now())
			assert.Equal(t, lines[i].Time.Format("2006-01-02T15:04:05.000000000Z ")+want, out.Lines()[i])
		}
		out, err = client.Logs(ctx, c.Name, primitives.Until(lines[0].Time.Add(lines[1].Time.Sub(lines[0].Time)/2)))
		require.NoError(t, err)
		assert.Equal(t, []string{"line 1"}, out.Lines())
	}
}

func (contract) TimesDoNotSplitASecretInALongLine(t *testing.T, w *world) {
	// Engines cut a line into messages of 8 or 16 KiB, and give each a time.
	const secret = "s3cret-0123456789"
	before := strings.Repeat("x", 16<<10-8)
	c := w.run("a", `{"Labels":{"capdock.secrets":"PASSWORD"},"Env":["PASSWORD=`+secret+`"],"Cmd":["/probe","echo","`+before+secret+`"]}`)
	client := w.client(setup{})
	w.exitOf(client, c.Name)
	out, err := client.Logs(t.Context(), c.Name, primitives.Timestamps())
	require.NoError(t, err)
	_, text, _ := strings.Cut(string(out.Stdout), " ")
	assert.Equal(t, "[redacted]\n", strings.TrimPrefix(text, before))
}

func (contract) StatsAreWatchedUntilTheContainerStops(t *testing.T, w *world) {
	client, c := w.client(setup{}), w.run("a", `{"Cmd":["/probe","await","/nowhere","x"],"HostConfig":{"NanoCpus":200000000}}`)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	once, err := client.Stats(ctx, c.Name)
	require.NoError(t, err)
	seen := []primitives.Stats{once}
	require.NoError(t, client.WatchStats(ctx, c.Name, func(s primitives.Stats) error {
		if seen = append(seen, s); len(seen) == 3 {
			w.is(primitives.Done)(client.Kill(ctx, c.Name, primitives.SIGKILL))
		}
		return nil
	}))
	require.Len(t, seen, 3)
	assert.True(t, slices.IsSortedFunc(seen, func(a, b primitives.Stats) int { return a.Time.Compare(b.Time) }))
	for _, s := range seen {
		n := s.Counters
		assert.WithinDuration(t, time.Now(), s.Time, 2*patience)
		assert.True(t, n.PreviousCPU > 0 && n.CPU > n.PreviousCPU && n.HostCPU > n.PreviousHostCPU, "%+v", n)
		assert.InDelta(t, 100*float64(n.OnlineCPUs)*float64(n.CPU-n.PreviousCPU)/float64(n.HostCPU-n.PreviousHostCPU), s.CPUPercent, 0.01)
		assert.Less(t, s.CPUPercent, 40.0, "its limit is 20")
		assert.NotZero(t, s.MemoryBytes)
	}
}
