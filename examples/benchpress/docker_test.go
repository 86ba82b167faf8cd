package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

// dockerCalls is two real nodes, on which each method tests one kind of Docker call that the service makes.
type dockerCalls struct {
	*service
	a, b             realNode
	workerA, workerB *Worker
}

func TestDockerCalls(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts two daemons and restarts one")
	}
	t.Parallel()
	d := dockerCalls{service: newService(t, testdb.SQLite(t)), a: newRealNode(t, "node-a"), b: newRealNode(t, "node-b")}
	d.workerA, d.workerB = d.worker(t, d.a.node), d.worker(t, d.b.node)
	t.Run("create", d.testCreate)
	t.Run("create, with settings that not every machine can start", d.testSpecialCreate)
	t.Run("start, restart, stop", d.testLifecycle)
	t.Run("remove", d.testRemove)
	t.Run("a job on the wrong node", d.testWrongNode)
	t.Run("list and sweep", d.testSweep)
	t.Run("stats, logs, events, inspect", d.testObserve)
}

func (d dockerCalls) testCreate(t *testing.T) {
	b := newBench("node-a", d.a.machine.Image)
	c, args := client(t, d.workerA, d.issuer.Deploy, b), profileArgs(b)
	for param, tooMuch := range map[string]int{"megabytes": 8193, "millicores": 4001, "pids": 4097, "network": 16} {
		args := maps.Clone(args)
		args[param] = tooMuch
		requireDenied(t, enforce.CodeArgument, errorOf(c.Create(t.Context(), b.Name, "bench", args)))
	}
	require.Equal(t, realengine.Gone, d.a.State(t, b.Name))

	maps.Copy(args, primitives.Args{"megabytes": 256, "millicores": 1500, "pids": 200, "network": 15})
	made, err := c.Create(t.Context(), b.Name, "bench", args)
	require.NoError(t, err)
	d.a.RemoveLater(t, made.Container.ID)
	var got container.InspectResponse
	d.a.Must(t, "GET", "/containers/"+made.Container.ID+"/json", "", &got)
	host := got.HostConfig
	assert.Equal(t, []string{"/" + b.Name, b.Name, b.Image, "runc"}, []string{got.Name, got.Config.Hostname, got.Config.Image, host.Runtime})
	assert.Subset(t, got.Config.Labels, map[string]string{nodeLabel: "node-a", "benchpress.bench": b.Name})
	assert.Equal(t, []int64{256 << 20, 1.5e9, 200}, []int64{host.Memory, host.NanoCPUs, *host.PidsLimit})
	assert.Contains(t, strings.Join(host.CapAdd, " "), "NET_ADMIN")
	assert.Equal(t, "/dev/net/tun", host.Devices[0].PathOnHost)
	assert.Equal(t, []string{"CMD", "bench-healthy"}, got.Config.Healthcheck.Test)
	assert.True(t, d.a.hasVolume(t, b))
	assert.EqualValues(t, "benchpress-15", host.NetworkMode)
	for _, service := range []string{databaseServer, gateway, "benchpress-cache"} {
		d.a.Must(t, "GET", "/containers/"+service+"/json", "", &got)
		assert.Contains(t, got.NetworkSettings.Networks, "benchpress-15", service)
	}
}

// Sysbox and the disk may be missing, so this checks what the engine is told.
func (d dockerCalls) testSpecialCreate(t *testing.T) {
	b, node, recorder := newBench("node-a", d.a.machine.Image), d.a.node, realengine.Record(d.a.Dial)
	node.Docker = primitives.Node{Dial: recorder.Dial}
	args := profileArgs(b)
	maps.Copy(args, primitives.Args{"runtime": "sysbox-runc", "disk": "nvme0n1", "disk_megabytes": 40})
	made, err := client(t, d.worker(t, node), d.operator, b).Create(t.Context(), b.Name, "bench.throttled", args)

	// The private daemon knows only runc.
	require.ErrorContains(t, err, "sysbox-runc")
	assert.Equal(t, primitives.Failed, made.Outcome)
	assert.False(t, d.a.hasVolume(t, b))
	requests := recorder.Changes()
	// A create may first make a helper container, to read the image's accounts.
	i := slices.IndexFunc(requests, func(r realengine.Request) bool {
		return r.Path == "/containers/create" && r.Query.Get("name") == b.Name
	})
	require.NotEqual(t, -1, i)
	var told container.CreateRequest
	require.NoError(t, json.Unmarshal(requests[i].Body, &told))
	assert.Equal(t, "sysbox-runc", told.HostConfig.Runtime)
	assert.Equal(t, "[/dev/nvme0n1:41943040]", fmt.Sprint(told.HostConfig.BlkioDeviceReadBps))
	assert.Equal(t, "[/dev/nvme0n1:41943040]", fmt.Sprint(told.HostConfig.BlkioDeviceWriteBps))
}

func (d dockerCalls) testLifecycle(t *testing.T) {
	require.NoError(t, d.a.machine.FillNetwork(t.Context(), "benchpress-0"))
	b := newBench("node-a", d.a.machine.Image)
	deploy := client(t, d.workerA, d.issuer.Deploy, b)
	var log strings.Builder
	placed, err := place(t.Context(), deploy, b, &log)
	require.NoError(t, err)
	d.a.RemoveLater(t, placed.ID)
	assert.Contains(t, log.String(), "network 0: failed")
	assert.NotContains(t, log.String(), placed.ID, "the container that failed was another")
	assert.Equal(t, primitives.Healthy, placed.Health)
	assert.True(t, placed.Addresses["benchpress-1"].IsValid())
	requireDenied(t, enforce.CodeCaveat, errorOf(deploy.Remove(t.Context(), b.Name, primitives.Force())))

	c := client(t, d.workerA, d.operator, b)
	restarted, err := c.Restart(t.Context(), b.Name, primitives.Grace(5*time.Second), primitives.WaitAddress())
	require.NoError(t, err)
	assert.True(t, restarted.Container.Started.After(placed.Started))
	assert.NotEmpty(t, restarted.Container.Addresses)
	for _, want := range []primitives.Outcome{primitives.Done, primitives.Unchanged} {
		stopped, err := c.Stop(t.Context(), b.Name, primitives.Grace(5*time.Second))
		require.NoError(t, err)
		assert.Equal(t, want, stopped.Outcome)
		assert.Equal(t, "exited", d.a.State(t, placed.ID))
	}
}

func (d dockerCalls) testRemove(t *testing.T) {
	b := newBench("node-a", d.a.machine.Image)
	d.create(t, d.workerA, &b, true)
	c := client(t, d.workerA, d.operator, b)
	require.Error(t, errorOf(c.Remove(t.Context(), b.Name)))
	require.Equal(t, "running", d.a.State(t, b.ID))
	require.NoError(t, errorOf(c.Remove(t.Context(), b.Name, primitives.Force())))
	assert.Equal(t, realengine.Gone, d.a.State(t, b.ID))
	assert.True(t, d.a.hasVolume(t, b))

	d.create(t, d.workerA, &b, false)
	require.NoError(t, errorOf(c.Remove(t.Context(), b.Name, primitives.Volumes())))
	assert.False(t, d.a.hasVolume(t, b))
}

func (d dockerCalls) testWrongNode(t *testing.T) {
	b := newBench("node-a", d.a.machine.Image)
	d.create(t, d.workerA, &b, true)
	token, err := d.issuer.Teardown(b)
	require.NoError(t, err)
	assert.ErrorIs(t, d.workerB.Teardown(t.Context(), token, b), enforce.ErrDenied)
	misfiled := b
	misfiled.Node = "node-b"
	requireDenied(t, enforce.CodeNode, d.workerB.Teardown(t.Context(), token, misfiled))
	require.Equal(t, "running", d.a.State(t, b.ID))

	require.NoError(t, d.workerA.Teardown(t.Context(), token, b))
	assert.Equal(t, realengine.Gone, d.a.State(t, b.ID))
}

func (d dockerCalls) testSweep(t *testing.T) {
	kept, running, stopped := newBench("node-b", d.b.machine.Image), newBench("node-b", d.b.machine.Image), newBench("node-b", d.b.machine.Image)
	d.create(t, d.workerB, &kept, false)
	d.b.RemoveLater(t, kept.ID)
	d.create(t, d.workerB, &running, true)
	d.create(t, d.workerB, &stopped, false)
	unlabelled := d.b.Create(t, "bench", "")
	listed, err := client(t, d.workerB, d.operator, kept).List(t.Context(), primitives.Labels(map[string]string{nodeLabel: "node-b"}))
	require.NoError(t, err)
	assert.Len(t, listed, 3)

	token, err := d.issuer.Sweep("node-b")
	require.NoError(t, err)
	removed, err := d.workerB.Sweep(t.Context(), token, "node-b", []Bench{kept})
	require.NoError(t, err)
	assert.Empty(t, removed, "they are all young")

	d.skipped.Store(int64(16 * time.Minute))
	defer d.skipped.Store(0)
	removed, err = d.workerB.Sweep(t.Context(), token, "node-b", []Bench{kept})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{running.Name, stopped.Name}, removed)
	for id, want := range map[string]string{
		running.ID: realengine.Gone, stopped.ID: realengine.Gone, kept.ID: "created", unlabelled.ID: "created", databaseServer: "running",
	} {
		assert.Equal(t, want, d.b.State(t, id))
	}
	assert.False(t, d.b.hasVolume(t, running))
	assert.True(t, d.b.hasVolume(t, kept))
}

func (d dockerCalls) testObserve(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	c, began := client(t, d.workerB, d.operator, newBench("node-b", "none")), time.Now()
	const labels = `"Labels": {"watched": "yes"}`
	talker := d.b.Run(t, "bench", `{`+labels+`, "Image": "`+d.b.machine.Image+`", "Cmd": ["sh", "-c", "seq 9; while :; do :; done"],
		"HostConfig": {"Memory": 67108864, "NanoCpus": 100000000}}`)
	stats, err := c.Stats(ctx, talker.Name)
	require.NoError(t, err)
	assert.Positive(t, stats.CPUPercent)
	assert.InDelta(t, 100*float64(stats.MemoryBytes)/(64<<20), stats.MemoryPercent, 0.01)
	assert.Positive(t, stats.MemoryPercent)
	logs, err := c.Logs(ctx, talker.Name, primitives.Tail(2))
	require.NoError(t, err)
	assert.Equal(t, []string{"8", "9"}, logs.Lines())
	found, err := c.Inspect(ctx, talker.Name)
	require.NoError(t, err)
	assert.Equal(t, primitives.Running, found.State)
	assert.Equal(t, "yes", found.Labels["watched"])
	assert.WithinRange(t, found.Created, began, time.Now())
	require.NoError(t, d.b.Remove(ctx, talker.ID))

	events, ended := make(chan primitives.Event, 1000), make(chan error, 1)
	go func() {
		defer close(events)
		ended <- c.Events(ctx, func(e primitives.Event) error { events <- e; return nil },
			primitives.Since(began), primitives.Labels(map[string]string{"watched": "yes"}))
	}()
	await := func(id string, actions ...primitives.Action) (last primitives.Event) {
		for last = range events {
			actions = slices.DeleteFunc(actions, func(a primitives.Action) bool { return a == last.Action && last.Container.ID == id })
			if len(actions) == 0 {
				return last
			}
		}
		t.Fatalf("no %v: %v", actions, <-ended)
		return last
	}
	hog := d.b.Run(t, "bench", `{`+labels+`, "Cmd": ["/probe", "hog"], "HostConfig": {"Memory": 33554432, "MemorySwap": 33554432}}`)
	await(hog.ID, primitives.ActionOOM, primitives.ActionDie)

	_, err = c.Inspect(ctx, talker.Name)
	require.ErrorIs(t, err, primitives.ErrNotFound)
	d.b.Stop(t)
	_, err = c.Inspect(ctx, talker.Name)
	assert.True(t, errors.Is(err, primitives.ErrUnreachable) && !errors.Is(err, primitives.ErrNotFound), err)
	d.b.Start(t)
	await("", primitives.ActionReconnected)
	quitter := d.b.Run(t, "bench", `{`+labels+`, "Cmd": ["/probe", "exit", "3"]}`)
	assert.Equal(t, 3, await(quitter.ID, primitives.ActionDie).Container.ExitCode)
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
}
