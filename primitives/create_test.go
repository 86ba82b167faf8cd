package primitives_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const createCatalog = `
profiles:
  default: {image: IMAGE, tmpfs: [/work]}
  every-key:
    image: IMAGE
    argv: [/probe, echo, "{n}"]
    env: {N: "{n}"}
    secrets: {KEY: key}
    user: "2000"
    dir: /work
    hostname: "host-{n}"
    labels: {n: "{n}"}
    runtime: runc
    memory: 64m
    cpus: 500m
    pids: 77
    disk_io: [{device: /dev/sda, read_bps: 1m, write_bps: 2m, read_iops: 3, write_iops: 4}]
    healthcheck: {argv: [/probe, "true"], interval: 2s, timeout: 3s, start_period: 4s, retries: 5}
    tmpfs: [/scratch]
    volumes: [{name: every-own, target: /own, owned: true}, {name: every-shared, target: /shared, read_only: true}]
    binds: [{source: /usr/share, target: /ro}, {source: /tmp, target: /rw, writable: true}]
    networks: [{name: every-first, internal: true, subnet: 198.18.5.0/24}, every-second]
    capabilities: [NET_ADMIN]
    devices: [/dev/net/tun]
    writable_root: true
    new_privileges: true
    shim: false
    init: false
    hazards: [host-mount]
    params: {n: {type: int, max: 9}}
  loose:
    image: IMAGE
    privileged: true
    host_network: true
    host_pid: true
    host_ipc: true
    unconfined: [seccomp, apparmor]
    hazards: [privileged, host-network, host-namespace, unconfined]
  member:
    image: IMAGE
    shim: false
    networks: [{name: "net-{n}", attach: [service]}]
    volumes: [{name: "shared-{n}", target: /shared}]
    params: {n: {type: int, max: 9}}
  app:
    image: IMAGE
    labels: {team: blue}
    secrets: {KEY: key}
    volumes: [{name: data, target: /data, owned: true}, {name: cache, target: /cache}]
    networks: [{name: front, attach: [service]}, back]
  no-image: {image: "capdock-missing:1", volumes: [{name: data, target: /data, owned: true}]}
  inward: {image: IMAGE, networks: [{name: taken, internal: true}]}
  numbered: {image: IMAGE, networks: [{name: taken, subnet: 198.18.9.0/24}]}
  joiner: {image: IMAGE, networks: [taken]}
  overlapping: {image: IMAGE, networks: [{name: other, subnet: 198.18.8.0/24}]}
  disguised: {image: IMAGE, volumes: [{name: disguise, target: /data}]}
  shim-thief: {image: IMAGE, volumes: [{name: capdock-shim-0, target: /data}]}
commands:
  id: {argv: [/probe, id], effect: read}
  caps: {argv: [/probe, status, CapBnd, --then, caps, --then, status, NoNewPrivs], effect: read}
  interfaces: {argv: [/probe, interfaces], effect: read}
  write-root: {argv: [/probe, write, /etc/file, text], effect: write, user: root}
  write-shim: {argv: [/probe, write, /.capdock/file, text], effect: write, user: root}
  run-from: {argv: [/probe, run-from, "/{dir}", echo, ran], effect: write, params: {dir: {type: choice, choices: [work, tmp]}}}
`

const createSecret = "marker-of-a-secret"

func createGrant() capability.Grant {
	return capability.Grant{
		Nodes: []string{"node-a"}, Containers: []string{"*"}, Verbs: capability.Verbs(),
		Profiles: []string{"*"}, Commands: []string{"*"}, Roots: []string{"*"}, Hazards: capability.Hazards(),
		Values: map[string][]string{"n": strings.Fields("0 1 2 3 4 5 6 7 8 9")},
	}
}

func createConfig(image string) primitivestest.Config {
	return primitivestest.Config{CatalogYAML: strings.ReplaceAll(createCatalog, "IMAGE", `"`+image+`"`), Secrets: map[string]string{"key": createSecret}}
}

// createInMemory returns a node on which the container "service" runs.
func createInMemory(t *testing.T) (*primitivestest.Kit, *primitivestest.Engine, *primitives.Client) {
	config := createConfig("app:1")
	config.Nodes = primitivestest.Nodes{"node-a": {{Name: "service"}}}
	kit := primitivestest.New(t, config)
	return kit, kit.Node("node-a"), kit.Client(kit.Token(createGrant()), "node-a")
}

// createOn returns a client of a new fleet, as another process would have.
func createOn(t *testing.T, docker *realtest.Engine, shim string) *primitives.Client {
	config := createConfig(docker.Image(t))
	config.Fleet = func(c *primitives.Config) {
		c.Nodes, c.Shim = map[string]primitives.Node{"node-a": {Host: docker.Host()}}, shim
	}
	kit := primitivestest.New(t, config)
	return kit.Client(kit.Token(createGrant()), "node-a")
}

func createInspect(t *testing.T, docker *realtest.Engine, name string) (found container.InspectResponse) {
	docker.Must(t, "GET", "/containers/"+name+"/json", "", &found)
	return found
}

func createNames(t *testing.T, docker *realtest.Engine) (volumes, networks []string) {
	var found struct{ Volumes, Networks []struct{ Name string } }
	docker.Must(t, "GET", "/volumes", "", &found)
	docker.Must(t, "GET", `/networks?filters={"type":["custom"]}`, "", &found.Networks)
	for _, v := range found.Volumes {
		volumes = append(volumes, v.Name)
	}
	for _, n := range found.Networks {
		networks = append(networks, n.Name)
	}
	return volumes, networks
}

func TestCreateHardensTheDefaultProfile(t *testing.T) {
	docker := realtest.Private(t).Engine
	for name, shim := range map[string]string{"plain": "", "supervised": realtest.Shim(t)} {
		t.Run(name, func(t *testing.T) {
			client := createOn(t, docker, shim)
			made, err := client.Create(t.Context(), name, "default", nil)
			require.NoError(t, err)
			assert.Equal(t, primitives.Created, made.Container.State)
			_, err = client.Start(t.Context(), name)
			require.NoError(t, err)
			inside := func(command string, args primitives.Args) []string {
				out, err := client.Exec(t.Context(), name, command, args)
				require.NoError(t, err, "%s", out.Stderr)
				assert.Equal(t, shim != "", out.Supervised)
				return strings.Fields(string(out.Stdout))
			}
			assert.Equal(t, []string{"lo"}, inside("interfaces", nil))
			assert.Equal(t, []string{"uid=1000", "gid=1000"}, inside("id", nil))
			assert.Equal(t, []string{"0000000000000000", "0000000000000000", "1"}, inside("caps", nil))
			for _, dir := range []string{"work", "tmp"} {
				assert.Equal(t, []string{"ran"}, inside("run-from", primitives.Args{"dir": dir}))
			}
			// Root owns both folders.
			for _, command := range []string{"write-root", "write-shim"}[:1+min(1, len(shim))] {
				out, err := client.Exec(t.Context(), name, command, nil)
				require.Error(t, err)
				assert.Contains(t, string(out.Stderr), "read-only file system", command)
			}
			host := createInspect(t, docker, name).HostConfig
			assert.Equal(t, []int64{512 << 20, 1e9, 256}, []int64{host.Memory, host.NanoCPUs, *host.PidsLimit})
			assert.True(t, *host.Init)
		})
	}
	var all []any
	docker.Must(t, "GET", "/containers/json?all=1", "", &all)
	assert.Len(t, all, 2, "the container that carried the shim in is gone")
}

// Not every machine can start these, so this checks what the engine made of them.
func TestCreateDeliversEveryKey(t *testing.T) {
	docker := realtest.Private(t).Engine
	client := createOn(t, docker, realtest.Shim(t))
	made, err := client.Create(t.Context(), "every", "every-key", primitives.Args{"n": 7})
	require.NoError(t, err)
	got := createInspect(t, docker, "every")
	config, host := got.Config, got.HostConfig
	assert.Equal(t, got.ID, made.Container.ID)
	assert.Equal(t, []string{"/probe", "echo", "7"}, append([]string{got.Path}, got.Args...))
	assert.Subset(t, config.Env, []string{"N=7", "KEY=" + createSecret})
	assert.NotContains(t, fmt.Sprintf("%+v", made), createSecret)
	assert.Equal(t, []string{docker.Image(t), "2000:2000", "/work", "host-7", "7", "runc"},
		[]string{config.Image, config.User, config.WorkingDir, config.Hostname, config.Labels["n"], host.Runtime})
	assert.Equal(t, []int64{64 << 20, 5e8, 77}, []int64{host.Memory, host.NanoCPUs, *host.PidsLimit})
	assert.Equal(t, "[/dev/sda:1048576] [/dev/sda:2097152] [/dev/sda:3] [/dev/sda:4]",
		fmt.Sprint(host.BlkioDeviceReadBps, host.BlkioDeviceWriteBps, host.BlkioDeviceReadIOps, host.BlkioDeviceWriteIOps))
	assert.Equal(t, &container.HealthConfig{
		Test: []string{"CMD", "/probe", "true"}, Interval: 2 * time.Second, Timeout: 3 * time.Second, StartPeriod: 4 * time.Second, Retries: 5,
	}, config.Healthcheck)
	assert.Equal(t, map[string]string{"/scratch": "rw,exec,nosuid,nodev,mode=1777,uid=2000,gid=2000"}, host.Tmpfs)
	var mounts []string
	for _, m := range got.Mounts {
		mounts = append(mounts, fmt.Sprint(m.Type, " ", map[bool]string{true: m.Source, false: m.Name}[m.Name == ""], " ", m.Destination, " ", m.RW))
	}
	assert.ElementsMatch(t, []string{"volume every-own /own true", "volume every-shared /shared false", "bind /usr/share /ro false", "bind /tmp /rw true"}, mounts)
	assert.Len(t, got.NetworkSettings.Networks, 2)
	assert.Contains(t, got.NetworkSettings.Networks, "every-second")
	var first network.Inspect
	docker.Must(t, "GET", "/networks/"+string(host.NetworkMode), "", &first)
	assert.Equal(t, "every-first true 198.18.5.0/24", fmt.Sprint(first.Name, " ", first.Internal, first.IPAM.Config[0].Subnet))
	assert.Equal(t, "[ALL] [CAP_NET_ADMIN]", fmt.Sprint(host.CapDrop, host.CapAdd))
	assert.Equal(t, []container.DeviceMapping{{PathOnHost: "/dev/net/tun", PathInContainer: "/dev/net/tun", CgroupPermissions: "rw"}}, host.Devices)
	assert.False(t, host.ReadonlyRootfs || *host.Init || host.Privileged)
	assert.Empty(t, host.SecurityOpt)

	_, err = client.Create(t.Context(), "loose", "loose", nil)
	require.NoError(t, err)
	host = createInspect(t, docker, "loose").HostConfig
	assert.Equal(t, "true host host host", fmt.Sprintf("%t %s %s %s", host.Privileged, host.NetworkMode, host.PidMode, host.IpcMode))
	assert.Subset(t, host.SecurityOpt, []string{"seccomp=unconfined", "apparmor=unconfined"})
}

func TestCreateMakesOneNetworkForRacingProcesses(t *testing.T) {
	docker := realtest.Private(t).Engine
	docker.RunNamed(t, "service", `{"HostConfig": {"NetworkMode": "bridge"}}`)
	clients := []*primitives.Client{createOn(t, docker, ""), createOn(t, docker, ""), createOn(t, docker, ""), createOn(t, docker, "")}
	for n := range 3 {
		var callers errgroup.Group
		for i := range 2 * len(clients) {
			callers.Go(func() error {
				_, err := clients[i/2].Create(t.Context(), fmt.Sprintf("member-%d-%d", n, i), "member", primitives.Args{"n": n})
				return err
			})
		}
		require.NoError(t, callers.Wait())
		started, err := clients[0].Start(t.Context(), fmt.Sprintf("member-%d-0", n), primitives.WaitAddress())
		require.NoError(t, err)
		name := fmt.Sprint("net-", n)
		var joined network.Inspect
		docker.Must(t, "GET", "/networks/"+name, "", &joined)
		assert.Contains(t, joined.Containers, started.Container.ID)
		assert.Contains(t, joined.Containers, createInspect(t, docker, "service").ID)
		assert.Contains(t, createInspect(t, docker, "service").NetworkSettings.Networks, name)
	}
	volumes, networks := createNames(t, docker)
	assert.ElementsMatch(t, []string{"net-0", "net-1", "net-2"}, networks)
	assert.ElementsMatch(t, []string{"shared-0", "shared-1", "shared-2"}, volumes)
}

// After a connect that failed, Docker 20.10 still lists the network in the container.
func TestCreateAttachesAServiceWhoseEarlierConnectFailed(t *testing.T) {
	docker := realtest.Private(t).Engine
	service := docker.RunNamed(t, "service", `{"HostConfig": {"NetworkMode": "bridge"}}`)
	docker.Must(t, "POST", "/networks/create", `{"Name": "net-1", "IPAM": {"Config": [{"Subnet": "198.18.9.0/24", "Gateway": "198.18.9.1"}]}}`, nil)
	const onTheGatewaysAddress = `{"Container": "service", "EndpointConfig": {"IPAMConfig": {"IPv4Address": "198.18.9.1"}}}`
	require.Error(t, docker.Call(t.Context(), "POST", "/networks/net-1/connect", onTheGatewaysAddress, nil))

	_, err := createOn(t, docker, "").Create(t.Context(), "new", "member", primitives.Args{"n": 1})
	require.NoError(t, err)
	var joined network.Inspect
	docker.Must(t, "GET", "/networks/net-1", "", &joined)
	assert.Contains(t, joined.Containers, service.ID)
}

func TestCreateTakesBackANetworkThatHasATwin(t *testing.T) {
	_, engine, client := createInMemory(t)
	var twin struct{ ID string }
	engine.Before("network-create", func(primitivestest.Request) {
		engine.Before("network-inspect", func(primitivestest.Request) {
			raw := http.Client{Transport: &http.Transport{DialContext: engine.Dial, DisableKeepAlives: true}}
			if reply, err := raw.Post("http://engine/v1.41/networks/create", "application/json", strings.NewReader(`{"Name": "net-1"}`)); assert.NoError(t, err) {
				defer reply.Body.Close()
				assert.NoError(t, json.NewDecoder(reply.Body).Decode(&twin))
			}
		})
	})
	_, err := client.Create(t.Context(), "new", "member", primitives.Args{"n": 1})
	require.NoError(t, err)
	require.NotEmpty(t, twin.ID)
	assert.Equal(t, []string{"net-1"}, engine.Networks())
	for _, r := range engine.Changes() {
		assert.NotEqual(t, twin.ID, r.Ref, "it removed the other's")
	}
}

func TestCreateRefusesWhatIsNotAsDeclared(t *testing.T) {
	docker := realtest.Private(t).Engine
	client := createOn(t, docker, "")
	docker.Must(t, "POST", "/networks/create", `{"Name": "taken", "IPAM": {"Config": [{"Subnet": "198.18.8.0/24"}]}}`, nil)
	docker.Must(t, "POST", "/volumes/create", `{"Name": "disguise", "DriverOpts": {"type": "none", "o": "bind", "device": "/etc"}}`, nil)
	refused := func(profile, want string) {
		t.Helper()
		volumes, networks := createNames(t, docker)
		res, err := client.Create(t.Context(), "new", profile, nil)
		require.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, primitives.ErrNotFound)
		assert.Equal(t, primitives.Result{Outcome: primitives.Failed, RetrySafe: true}, res)
		assert.Equal(t, realengine.Gone, docker.State(t, "new"))
		volumesAfter, networksAfter := createNames(t, docker)
		assert.ElementsMatch(t, volumes, volumesAfter)
		assert.ElementsMatch(t, networks, networksAfter)
	}
	refused("no-image", "No such image")
	refused("app", "attaching service")
	refused("inward", "is not internal")
	refused("numbered", "exists with the subnet 198.18.8.0/24")
	refused("overlapping", "overlaps")
	refused("disguised", "host-mount")
	refused("shim-thief", "belong to the shim")
	docker.Must(t, "POST", "/volumes/create", `{"Name": "data"}`, nil)
	refused("app", "not made for this container")

	_, err := client.Create(t.Context(), "new", "joiner", nil)
	require.NoError(t, err)
}

func TestCreateGivesAnOwnedVolumeToOneName(t *testing.T) {
	_, engine, client := createInMemory(t)
	create := func(name string) error { _, err := client.Create(t.Context(), name, "app", nil); return err }
	remove := func(opts ...primitives.Option) {
		_, err := client.Remove(t.Context(), "one", opts...)
		require.NoError(t, err)
	}
	require.NoError(t, create("one"))
	require.ErrorIs(t, create("one"), primitives.ErrNameTaken)
	require.ErrorContains(t, create("two"), "not made for this container")
	remove()
	assert.Equal(t, []string{"cache", "data"}, engine.Volumes())
	require.NoError(t, create("one"))
	remove(primitives.Volumes())
	assert.Equal(t, []string{"cache"}, engine.Volumes())

	// An image can carry the label that lists owned volumes.
	require.NoError(t, create("two"))
	engine.Remove("two")
	engine.Add(primitivestest.Container{Name: "one", State: "exited", Labels: map[string]string{"capdock.volumes": "data,cache,../containers/service"}})
	remove(primitives.Volumes())
	assert.Equal(t, []string{"cache", "data"}, engine.Volumes())
}

func TestCreateNoticesAVolumeThatIsMadeUnderIt(t *testing.T) {
	_, engine, client := createInMemory(t)
	engine.Before(primitivestest.OpCreate, func(primitivestest.Request) {
		_, err := client.Create(t.Context(), "quick", "app", nil)
		assert.NoError(t, err)
	})
	_, err := client.Create(t.Context(), "slow", "app", nil)
	require.ErrorContains(t, err, "not made for this container")
	_, exists := engine.Container("slow")
	assert.False(t, exists)
	assert.Contains(t, engine.Volumes(), "data")
}

func TestCreateLeavesNothingHalfMade(t *testing.T) {
	failLate := func(engine *primitivestest.Engine) {
		engine.Before(primitivestest.OpCreate, func(primitivestest.Request) {
			engine.Fail("network-connect", http.StatusInternalServerError, "no room")
		})
	}
	_, engine, client := createInMemory(t)
	failLate(engine)
	res, err := client.Create(t.Context(), "new", "app", nil)
	require.ErrorContains(t, err, "no room")
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Len(t, engine.Containers(), 1)
	assert.NotContains(t, engine.Volumes(), "data")

	// A volume from before holds someone's data.
	_, err = client.Create(t.Context(), "new", "app", nil)
	require.NoError(t, err)
	engine.Remove("new")
	failLate(engine)
	_, err = client.Create(t.Context(), "new", "app", nil)
	require.ErrorContains(t, err, "no room")
	assert.Contains(t, engine.Volumes(), "data")

	// What cannot be taken back is unknown, and a repeat finishes it.
	failLate(engine)
	engine.Fail(primitivestest.OpRemove, http.StatusInternalServerError, "busy")
	res, err = client.Create(t.Context(), "new", "app", nil, primitives.OperationID("op"))
	require.ErrorContains(t, err, "busy")
	require.Equal(t, primitives.Unknown, res.Outcome)
	engine.SetReachable(false)
	res, _ = client.Create(t.Context(), "new", "app", nil, primitives.OperationID("op"))
	require.Equal(t, primitives.Unknown, res.Outcome, "the container is still there")
	engine.SetReachable(true)
	_, err = client.Create(t.Context(), "new", "app", nil, primitives.OperationID("op"))
	require.NoError(t, err)
	started, err := client.Start(t.Context(), "new")
	require.NoError(t, err)
	assert.Len(t, started.Container.Addresses, 2)
}

func TestCreateTakesNoOtherContainerForItsOwn(t *testing.T) {
	_, engine, client := createInMemory(t)
	engine.LoseReply(primitivestest.OpCreate)
	res, _ := client.Create(t.Context(), "new", "default", nil, primitives.OperationID("op"))
	require.Equal(t, primitives.Unknown, res.Outcome)
	engine.Remove("new")
	_, err := client.Create(t.Context(), "new", "default", nil, primitives.OperationID("another"))
	require.NoError(t, err)
	res, err = client.Create(t.Context(), "new", "default", nil, primitives.OperationID("op"))
	require.ErrorIs(t, err, primitives.ErrNameTaken)
	assert.Equal(t, primitives.Failed, res.Outcome)
}

func TestCreateIsCheckedAsProposed(t *testing.T) {
	kit, engine, _ := createInMemory(t)
	create := func(name, profile string, narrow func(*capability.Grant), opts ...primitives.Option) func() error {
		grant := createGrant()
		narrow(&grant)
		return func() error {
			_, err := kit.Client(kit.Token(grant), "node-a").Create(t.Context(), name, profile, nil, opts...)
			return err
		}
	}
	blue := func(g *capability.Grant) {
		g.Containers, g.Profiles, g.Labels, g.Hazards = []string{"app-*"}, []string{"app", "default"}, map[string]string{"team": "blue"}, nil
	}
	_ = kit.Denied(t, enforce.CodeContainer, create("other", "app", blue))
	_ = kit.Denied(t, enforce.CodeProfile, create("app-1", "joiner", blue))
	_ = kit.Denied(t, enforce.CodeLabel, create("app-1", "default", blue))
	_ = kit.Denied(t, enforce.CodeHazard, create("app-1", "loose", func(g *capability.Grant) { g.Hazards = []capability.Hazard{capability.Privileged} }))
	_ = kit.Denied(t, enforce.CodeRequest, create(strings.Repeat("a", 64), "app", func(*capability.Grant) {}))
	kit.Allowed(t, create("app-1", "app", blue, primitives.DryRun()))
	assert.Empty(t, engine.Requests())
	kit.Allowed(t, create("app-1", "app", blue))
	assert.Len(t, engine.Containers(), 2)
}

func TestCreateKeepsASecretOutOfTheDaemonsError(t *testing.T) {
	kit, engine, client := createInMemory(t)
	engine.Fail(primitivestest.OpCreate, http.StatusBadRequest, "invalid variable: KEY="+createSecret)
	_, err := client.Create(t.Context(), "new", "app", nil, primitives.OperationID("op"))
	require.ErrorContains(t, err, "invalid variable")
	op, failure := client.Operation(t.Context(), "op")
	require.NoError(t, failure)
	assert.NotContains(t, fmt.Sprint(err, op, kit.Audit()), createSecret)
}
