package hazard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/docker/hazard"
)

func check(t *testing.T, want string, s hazard.Settings) {
	t.Helper()
	found := hazard.Find(s)
	assert.Equal(t, "["+want+"]", fmt.Sprint(hazard.Names(found)), "%+v", s)
	for _, f := range found {
		assert.NotContains(t, []string{f.What, f.Why, f.Alternative}, "")
		assert.NotContains(t, f.What, "\n")
	}
}

func TestBindsAreJudgedByWhatTheyHold(t *testing.T) {
	for want, sources := range map[string]string{
		"": `/home/ann/project /root/project /srv/app /opt/app /var/www /tmp/build-1 /etcetera /runner /usr/src/app
			/home/ann/.cache/go /home/ann/project/.git /Users/ann/code /host_mnt/Users/ann/code /dev/null /var/lib/app`,
		"engine-socket": `/var/run/docker.sock /run/docker.sock //var/./run/x/../docker.sock /run/user/1000/docker.sock
			/run/podman/podman.sock /run/containerd/containerd.sock /srv/custom/docker.sock /data/engine/api`,
		"engine-socket host-mount": `/ /.. /var /run /var/run/ /run/containerd /run/podman /run/user /run/user/1000
			/run/user/1000/podman /home/ann/.docker/run /host_mnt`,
		"host-mount": `/etc /etc/shadow /srv/../etc /private/etc /proc/1 /sys /dev /boot /usr/bin /var/lib/docker/volumes /home
			/home/ann /home/ann/ /var/home/ann /root /Users/ann /home/ann/.ssh /home/ann/.config/gcloud /home/ann/.bashrc
			/srv/deploy/.aws /run/user/1000/keyring /tmp /etc/localtime relative`,
	} {
		for source := range strings.FieldsSeq(sources) {
			check(t, want, hazard.Settings{Binds: []hazard.Bind{{Source: source}}, EngineSockets: []string{"/data/engine/api"}})
		}
	}
	check(t, "engine-socket", hazard.Settings{Binds: []hazard.Bind{{Source: "/data"}}, EngineSockets: []string{"/data/engine/api"}})
	check(t, "host-mount", hazard.Settings{Binds: []hazard.Bind{{Source: "/etc/a\nb"}}})
	for source, want := range map[string]string{"/etc/localtime": "", "/etc": "host-mount", "/run/docker.sock": "engine-socket"} {
		check(t, want, hazard.Settings{Binds: []hazard.Bind{{Source: source, ReadOnly: true}}})
	}
}

func TestVolumesAreSeenThrough(t *testing.T) {
	for _, c := range [][4]string{
		{"", "", "", ""},
		{"tmpfs", "size=1g", "tmpfs", ""},
		{"nfs", "addr=192.0.2.1", ":/export", ""},
		{"none", "bind", "/srv/app", ""},
		{"none", "ro,rbind", "/etc", "host-mount"},
		{"tmpfs", "bind", "/run/docker.sock", "engine-socket"},
		{"overlay", "lowerdir=/srv/a:/etc,upperdir=/srv/b", "overlay", "host-mount"},
		{"ext4", "", "/dev/sda1", "devices"},
		{"proc", "", "proc", "host-mount"},
	} {
		check(t, c[3], hazard.Settings{Volumes: []hazard.Volume{{Name: "v", Options: map[string]string{"type": c[0], "o": c[1], "device": c[2]}}}})
	}
}

func TestSettingsThatReachTheHost(t *testing.T) {
	type settings = hazard.Settings
	list := strings.Fields
	for want, cases := range map[string][]settings{
		"": {
			{}, {NetworkMode: "bridge", IPCMode: "private", CgroupnsMode: "host"},
			{CapAdd: list("NET_ADMIN cap_chown"), Devices: list("/dev/net/tun")},
			{SecurityOpt: list(`no-new-privileges apparmor=docker-default seccomp=builtin seccomp={"defaultAction":"SCMP_ACT_ERRNO"}`)},
		},
		"privileged":                {{Privileged: true}, {Privileged: true, PathsUnmasked: true, SecurityOpt: list("label=disable")}},
		"host-network":              {{NetworkMode: "host"}},
		"host-network capabilities": {{NetworkMode: "host", CapAdd: list("NET_ADMIN")}},
		"host-namespace":            {{PIDMode: "host", SecurityOpt: list("label=disable")}, {IPCMode: "host"}, {UTSMode: "host"}, {UsernsMode: "host"}},
		"host-namespace host-mount": {{CgroupnsMode: "host", Binds: []hazard.Bind{{Source: "/sys/fs/cgroup"}}}},
		"capabilities": {
			{CapAdd: list("all")}, {CapAdd: list("Cap_Sys_Admin")}, {CapAdd: list("SYS_MODULE")}, {CapAdd: list("SYS_PTRACE")},
			{CapAdd: list("DAC_READ_SEARCH")}, {CapAdd: list("NOT_YET_INVENTED")},
		},
		"devices": {{Devices: list("/dev/net/tun/../../sda")}, {DeviceCgroupRules: []string{"b *:* rwm"}}, {DeviceRequests: []string{""}}},
		"unconfined": {
			{PathsUnmasked: true}, {SecurityOpt: list("seccomp=unconfined")}, {SecurityOpt: list("apparmor:unconfined")},
			{SecurityOpt: list("label=disable")}, {SecurityOpt: list("label=type:spc_t")}, {SecurityOpt: list("systempaths=unconfined")},
			{SecurityOpt: list("writable-cgroups=true")}, {SecurityOpt: list(`seccomp={"defaultAction":"SCMP_ACT_ALLOW"}`)},
		},
	} {
		for _, s := range cases {
			check(t, want, s)
		}
	}
}
