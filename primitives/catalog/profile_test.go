package catalog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
)

func TestAProfileIsHardenedByDefault(t *testing.T) {
	b, err := sample(t).Profile("sandbox", nil)
	require.NoError(t, err)
	const tmpfs = "rw,exec,nosuid,nodev,mode=1777,uid=1000,gid=1000"
	assert.Equal(t, bound.Container{
		Process: bound.Process{Argv: []string{"sleep", "infinity"}, User: "1000:1000"},
		Image:   "agent:1", Labels: map[string]string{}, Shim: true, Init: true, Memory: 1 << 30, NanoCPUs: 1e9, Pids: 256,
		Tmpfs: map[string]string{"/work": tmpfs, "/tmp": tmpfs}, SecurityOpt: []string{"no-new-privileges"},
	}, b.Proposed)
	assert.Empty(t, hazard.Names(b.Proposed.Hazards()))
	assert.False(t, b.Entry.Secrets)
}

func TestAProfileFillsEverySlot(t *testing.T) {
	b, err := sample(t).Profile("bench", args{"bench": "b1", "mb": 512})
	require.NoError(t, err)
	assert.Equal(t, bound.Container{
		Process: bound.Process{Argv: []string{}, User: "frappe"},
		Image:   "bench:b1", Hostname: "b1", Runtime: "sysbox-runc", Labels: map[string]string{"managed": "true", "bench": "b1"},
		Healthcheck: &bound.Healthcheck{Argv: []string{"check", "b1"}, Interval: 10 * time.Second},
		Init:        true, Memory: 512 << 20, NanoCPUs: 1.5e9, Pids: 500, Tmpfs: map[string]string{},
		DiskIO:       []bound.DiskRate{{Device: "/dev/sda", WriteBPS: 512 << 10, ReadIOPS: 100}},
		Volumes:      []bound.Volume{{Name: "b1-data", Target: "/data", Owned: true}},
		Binds:        []bound.Bind{{Source: "/srv/assets", Target: "/assets"}},
		Networks:     []bound.Network{{Name: "benches-3", Subnet: "10.30.3.0/24", Attach: []string{"mariadb"}}},
		WritableRoot: true, Capabilities: []string{"NET_ADMIN"}, Devices: []string{"/dev/net/tun"},
	}, b.Proposed)
	assert.Empty(t, hazard.Names(b.Proposed.Hazards()))

	c, err := b.Render(t.Context(), resolver)
	require.NoError(t, err)
	assert.Equal(t, []string{"BENCH=b1", "KEY=hunter2/benches/b1"}, c.Private().Env)
	assert.Equal(t, "frappe", c.User)
	c.Labels["added"] = "later"
	assert.NotContains(t, b.Proposed.Labels, "added")
}

func TestAProfileMustNameItsHazards(t *testing.T) {
	for keys, want := range map[string]capability.Hazard{
		"privileged: true": capability.Privileged, "host_network: true": capability.HostNetwork,
		"host_pid: true": capability.HostNamespace, "host_ipc: true": capability.HostNamespace,
		"capabilities: [sys_admin]": capability.Capabilities, "devices: [/dev/kvm]": capability.Devices,
		"unconfined: [seccomp]":                               capability.Unconfined,
		"binds: [{source: /etc, target: /a}]":                 capability.HostMount,
		"binds: [{source: /var/run/docker.sock, target: /a}]": capability.EngineSocket,
	} {
		loads(t, profile(keys), "add "+string(want)+" to hazards:")
		b, err := parse(t, profile(keys+", hazards: ["+string(want)+"]")).Profile("p", nil)
		require.NoError(t, err)
		assert.Equal(t, []capability.Hazard{want}, hazard.Names(b.Proposed.Hazards()))
	}
}

func TestArgumentsCannotLoosenAProfile(t *testing.T) {
	for keys, bad := range map[string]string{
		`binds: [{source: "/{name}", target: /a}]`:     "etc",
		`binds: [{source: "/srv/{name}", target: /a}]`: "docker.sock",
		`networks: ["{name}"]`:                         "host",
		`user: "{name}"`:                               "root",
		`tmpfs: ["/{name}", /a]`:                       "a",
	} {
		c := parse(t, profile(keys))
		_, err := c.Profile("p", args{"name": "app"})
		require.NoError(t, err, keys)
		b, err := c.Profile("p", args{"name": bad})
		refused(t, err, "name")
		assert.Nil(t, b)
	}
}

func TestProfilesAreCheckedAtLoad(t *testing.T) {
	for keys, want := range map[string]string{
		`cpus: "{int}", labels: {a: "{text}"}, networks: [bridge]`: "",
		`binds: [{source: "/home/{name}", target: /a}]`:            "a whole home",
		`binds: [{source: "/{who}", target: /a}]`:                  "a whole home",
		`binds: [{source: "/a:/b", target: /a}]`:                   "no colon",
		`binds: [{target: /a}]`:                                    "is required",
		`volumes: [{name: /etc, target: /a}]`:                      "letters, digits",
		`networks: [{name: a, subnet: 10.0.0.1/8}]`:                "a subnet",
		`networks: [{name: a, attach: ["{name}"]}]`:                "fixed name",
		`networks: [a], host_network: true`:                        "cannot be combined",
		`healthcheck: {argv: [sh, -c, "{name}"]}`:                  "interpreter's code",

		`memory: "{endless}m"`:      "with a max",
		`memory: "{int}m"`:          `can become "1m"`,
		`memory: 512`:               "at least 6m",
		`pids: 0`:                   "from 1",
		`pids: "{name}"`:            "in a limit",
		`cpus: NaN`:                 "cores",
		`tmpfs: [/]`:                "below /",
		`tmpfs: [/a, /a/]`:          "twice",
		`networks: [host]`:          "modes",
		`networks: ["container:a"]`: "letters, digits",
		`capabilities: [NET_ADMN]`:  `did you mean "NET_ADMIN"`,
		`devices: ["/dev/{name}"]`:  "not allowed here",
		`unconfined: [all]`:         "seccomp or apparmor",
		`hazards: [everything]`:     "unknown hazard",
		`disk_io: [{device: /a}]`:   "limits nothing",
		`hostname: "a b"`:           "host name",
		`labels: {"a=b": c}`:        "label's name",
		`labels: {capdock.a: b}`:    "capdock's own",
		`labels: {capdock-a: b}`:    "",
		`healthcheck: {retries: 1}`: "is required",
		`argv: [x, "{script}"]`:     "only for commands",
		`argv: [sh, "/{name}"]`:     "picks the code",
	} {
		loads(t, profile(keys), want)
	}
	loads(t, "profiles: {p: {memory: 1g}}", "image: is required")
}
