// Package gate_test measures guarded calls beside Docker's own client, on a private daemon.
package gate_test

import (
	"bytes"
	"crypto/ed25519"
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	containers = 1000

	// listTarget is the raw client's time over ours, when ours is 1.15 times as long.
	listTarget = 0.87
)

var budget = flag.Duration("budget", 2*time.Second, "how long to run each comparison")

func BenchmarkGate(b *testing.B) {
	ctx, daemon := b.Context(), realtest.Private(b)
	populate(b, daemon.Engine)
	guarded := guardedClient(b, primitives.Node{Host: daemon.Host()})
	raw, err := client.New(client.WithHost(daemon.Host()))
	require.NoError(b, err)
	defer raw.Close()

	wire := realengine.Record(daemon.Dial)
	listed, err := guardedClient(b, primitives.Node{Dial: wire.Dial}).List(ctx)
	require.NoError(b, err)
	require.Len(b, listed, containers)
	require.Len(b, wire.Requests(), 2, "a ping and the list")

	versus := func(name string, target float64, ours, theirs func() error) interleave.Comparison {
		peer := interleave.Repeat("raw client", theirs)
		peer.Target = target
		return interleave.Comparison{Name: name, Contenders: []interleave.Contender{interleave.Repeat("capdock", ours), peer}}
	}
	b.ReportMetric(0, "ns/op")
	report := &interleave.Report{Out: os.Stdout, Budget: 6 * *budget}
	require.NoError(b, report.Compare(versus(fmt.Sprintf("list %d containers", containers), listTarget,
		func() error { return failure(guarded.List(ctx)) },
		func() error { return failure(raw.ContainerList(ctx, client.ContainerListOptions{All: true})) })))

	report.Budget = *budget
	require.NoError(b, report.Compare(
		versus("inspect", 0,
			func() error { return failure(guarded.Inspect(ctx, "bench-0")) },
			func() error { return failure(raw.ContainerInspect(ctx, "bench-0", client.ContainerInspectOptions{})) }),
		versus("stop, already stopped", 0,
			func() error { return failure(guarded.Stop(ctx, "bench-1")) },
			func() error { return failure(raw.ContainerStop(ctx, "bench-1", client.ContainerStopOptions{})) }),
		versus("plain exec of true", 0,
			func() error { return failure(guarded.Exec(ctx, "bench-0", "true", nil)) },
			func() error { return rawExec(b, raw) }),
	))
}

func failure[T any](_ T, err error) error { return err }

// populate starts bench-0. The others have an empty image, since the daemon copies it for each.
func populate(b *testing.B, engine *realtest.Engine) {
	const labels = `"Labels":{"managed":"true","team":"blue"}`
	engine.RunNamed(b, "bench-0", "{"+labels+"}")
	emptyTar := bytes.NewReader(make([]byte, 1024))
	progress, err := engine.Open(b.Context(), "POST", "/images/create?fromSrc=-&repo=empty", emptyTar)
	require.NoError(b, err)
	defer progress.Close()
	require.NoError(b, failure(io.Copy(io.Discard, progress)))
	for i := 1; i < containers; i++ {
		engine.CreateNamed(b, fmt.Sprint("bench-", i), `{"Image":"empty","Cmd":["/none"],`+labels+"}")
	}
}

// guardedClient has a token with a name pattern, a label and a caveat, all checked for each container.
func guardedClient(b *testing.B, node primitives.Node) *primitives.Client {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(b, err)
	token, err := capability.Mint(private, capability.Spec{
		TTL: time.Hour, Caveats: []string{`container.labels["team"] == "blue"`},
		Grants: []capability.Grant{{
			Nodes: []string{"n1"}, Containers: []string{"bench-*"}, Labels: map[string]string{"managed": "true"},
			Verbs: []capability.Verb{capability.List, capability.Inspect, capability.Stop, capability.Exec}, Commands: []string{"true"},
		}},
	})
	require.NoError(b, err)
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}})
	require.NoError(b, err)
	commands, err := catalog.Parse([]byte(`commands: {"true": {argv: [/probe, "true"], effect: read}}`))
	require.NoError(b, err)
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Catalog: commands, Nodes: map[string]primitives.Node{"n1": node}})
	require.NoError(b, err)
	b.Cleanup(func() { fleet.Close() })
	guarded, err := fleet.Client(b.Context(), token, "n1")
	require.NoError(b, err)
	return guarded
}

func rawExec(b *testing.B, raw *client.Client) error {
	exec, err := raw.ExecCreate(b.Context(), "bench-0", client.ExecCreateOptions{Cmd: []string{"/probe", "true"}, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	attached, err := raw.ExecAttach(b.Context(), exec.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	if _, err := stdcopy.StdCopy(io.Discard, io.Discard, attached.Reader); err != nil {
		return err
	}
	return failure(raw.ExecInspect(b.Context(), exec.ID, client.ExecInspectOptions{}))
}
