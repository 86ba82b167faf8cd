package engines_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/capdock/capdock/primitives"
)

const profiles = `
profiles:
  plain: {image: $IMAGE, labels: {team: blue}}
  absent: {image: "absent:1"}
  stateful:
    image: $IMAGE
    volumes: [{name: $PREFIX-own, target: /own, owned: true}, {name: $PREFIX-shared, target: /shared}]
  networked:
    image: $IMAGE
    networks: [{name: $PREFIX-inner, internal: true, subnet: 10.77.0.0/24}]
  service: {image: $IMAGE, networks: [$PREFIX-back]}
  attaching:
    image: $IMAGE
    networks: [{name: $PREFIX-outer, attach: [$PREFIX-service]}]
commands:
  confinement: {argv: [/probe, id, --then, caps, --then, status, NoNewPrivs, --then, interfaces], effect: read}
  write-root: {argv: [/probe, write, /work/f, text], effect: write}
  write-tmp: {argv: [/probe, write, /tmp/f, a, --then, write, /home/app/f, b, --then, run-from, /tmp, echo, ran], effect: write}
  save: {argv: [/probe, write, /own/f, own, --then, write, /shared/f, shared], effect: write}
  load: {argv: [/probe, read, /own/f, --then, read, /shared/f], effect: read}
`

func (contract) ADefaultProfileIsConfinedAndUsable(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{catalog: profiles, shim: true})
	c := w.launch(client, "a", "plain")

	assert.Equal(t, "uid=1000 gid=1000\n0000000000000000\n1\nlo\n", w.output(client, c, "confinement"))
	assert.Equal(t, "ran\n", w.output(client, c, "write-tmp"))
	res, err := client.Exec(ctx, c, "write-root", nil)
	require.Error(t, err)
	assert.Contains(t, string(res.Stderr), "read-only file system")
	assert.True(t, res.Supervised)

	findings, err := client.Hazards(ctx, c)
	require.NoError(t, err)
	assert.Empty(t, findings)
	stats, err := client.Stats(ctx, c)
	require.NoError(t, err)
	assert.EqualValues(t, 512<<20, stats.MemoryLimit)
}

func (contract) ACreateThatFailsMakesNothing(t *testing.T, w *world) {
	ctx, client, taken := t.Context(), w.client(setup{catalog: profiles}), w.run("taken", "")
	res, err := client.Create(ctx, taken.Name, "stateful", nil)
	require.ErrorIs(t, err, primitives.ErrNameTaken)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, "running", w.daemon.State(t, taken.ID))
	assert.False(t, w.exists("/volumes/"+w.name("own")))

	res, err = client.Create(ctx, w.name("a"), "absent", nil)
	require.ErrorIs(t, err, primitives.ErrNoImage)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.False(t, w.exists("/containers/"+w.name("a")+"/json"))

	made := w.is(primitives.Done)(client.Create(ctx, w.name("a"), "plain", nil))
	assert.Equal(t, []any{primitives.Created, "blue"}, []any{made.State, made.Labels["team"]})
}

func (contract) AnOwnedVolumeLastsUntilItIsRemovedWithItsContainer(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{catalog: profiles, shim: true})
	c := w.launch(client, "a", "stateful")
	w.output(client, c, "save")
	w.is(primitives.Done)(client.Remove(ctx, c, primitives.Force()))

	_, err := client.Create(ctx, w.name("b"), "stateful", nil)
	require.ErrorContains(t, err, "another container owns it")
	assert.Equal(t, "ownshared", w.output(client, w.launch(client, "a", "stateful"), "load"))

	w.is(primitives.Done)(client.Remove(ctx, c, primitives.Force(), primitives.Volumes()))
	assert.False(t, w.exists("/volumes/"+w.name("own")))
	assert.True(t, w.exists("/volumes/"+w.name("shared")))
}

func (contract) RacingCreatesAttachTheirService(t *testing.T, w *world) {
	ctx, client, service := t.Context(), w.client(setup{catalog: profiles}), w.name("service")
	w.is(primitives.Done)(client.Create(ctx, service, "service", nil))
	id := w.is(primitives.Done)(client.Start(ctx, service)).ID
	var callers errgroup.Group
	for _, name := range []string{w.name("a"), w.name("b"), w.name("c")} {
		callers.Go(func() error {
			_, err := client.Create(ctx, name, "attaching", nil)
			return err
		})
	}
	require.NoError(t, callers.Wait())
	w.is(primitives.Done)(client.Create(ctx, w.name("later"), "attaching", nil))
	var made struct{ Containers map[string]struct{} }
	w.daemon.Must(t, "GET", "/networks/"+w.name("outer"), "", &made)
	assert.Contains(t, made.Containers, id)
}

func (contract) ANetworkIsMadeOnceAsDeclared(t *testing.T, w *world) {
	ctx, client, network := t.Context(), w.client(setup{catalog: profiles}), w.name("inner")
	var addresses []netip.Addr
	for _, name := range []string{w.name("a"), w.name("b")} {
		w.is(primitives.Done)(client.Create(ctx, name, "networked", nil))
		address := w.is(primitives.Done)(client.Start(ctx, name, primitives.WaitAddress())).Addresses[network]
		assert.True(t, netip.MustParsePrefix("10.77.0.0/24").Contains(address), address)
		addresses = append(addresses, address)
	}
	assert.NotEqual(t, addresses[0], addresses[1])
	var made struct{ Internal bool }
	w.daemon.Must(t, "GET", "/networks/"+network, "", &made)
	assert.True(t, made.Internal)
}
