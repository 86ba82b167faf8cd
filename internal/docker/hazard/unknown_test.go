package hazard_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/docker/hazard"
)

func TestSocketsAndOtherSystemsRootsAndHomesAreHazards(t *testing.T) {
	for want, sources := range map[string]string{
		"host-mount": `/tmp/.X11-unix /tmp/.X11-unix/X0 /tmp/.ICE-unix /private/tmp/com.apple.launchd.a1/Listeners /tmp/ssh-XXab/agent.7
			/tmp/tmux-1000 /tmp/dbus-ab /tmp/krb5cc_1000 /tmp/.s.PGSQL.5432 /var/lib/mysql/mysql.sock /srv/app/control.socket /srv/S.gpg-agent
			/srv/.Xauthority /srv/wayland-0 /mnt/wslg /mnt/wsl/shared /var/lib/libvirt /var/lib/incus /nix/var/nix/daemon-socket /var/folders/ab/cd/T
			/mnt/c /mnt/D/ /c /cygdrive/c /host_mnt/c /run/desktop/mnt/host/c /mnt/host/c /mnt/c/Users /mnt/c/users/Ann /c/Users/ann/AppData/Roaming
			/mnt/c/Windows/System32 /run/desktop/mnt/host/c/ProgramData /mnt/c/Users/ann/.SSH /run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/a/b
			/Volumes /Volumes/Backup /host_mnt/Volumes /Volumes/Backup/Users/ann /Volumes/Disk/private/etc /System/Volumes/Data/Users/ann /users/ann
			/Library/Keychains /Applications /private/var/root /var/db /media/ann /media/ann/disk /media/ann/disk/etc /run/media /run/media/ann/disk
			/mnt/old/etc /mnt/old/home/ann /mnt/sysimage /export/home/ann /volume1/homes /srv /var/mail /var/log/journal /home/ann/bin`,
		"engine-socket host-mount": `/host /rootfs/var/run /System/Volumes/Data`,
		"": `/mnt/c/Users/ann/code /mnt/d/project /mnt/d/dev /run/desktop/mnt/host/c/work/app /Volumes/Disk/project /mnt/data /mnt/data/lib
			/media/ann/disk/photos /run/media/ann/disk/photos /export/home/ann/project /var/folders/ab/cd/T/build /tmp/build/.git /srv/sockets.txt
			/var/www/home /System/Volumes/Data/Users/ann/code /nix/store/abc-tool`,
	} {
		for source := range strings.FieldsSeq(sources) {
			check(t, want, hazard.Settings{Binds: []hazard.Bind{{Source: source, ReadOnly: true}}})
		}
	}
}

func TestASettingThatIsNotKnownToBeSafeIsAHazard(t *testing.T) {
	const refusing = `seccomp={"defaultAction":"SCMP_ACT_ERRNO","syscalls":[{"action":"SCMP_ACT_ALLOW",`
	for want, options := range map[string]string{
		"unconfined": `not-yet-invented=1 apparmor=lenient label=type:container_runtime_t ` +
			refusing + `"names":["read","keyctl"]}]} ` + refusing + `"name":"mount"}]}`,
		"": `no-new-privileges:true label=level:s0:c1 label:type:container_t mask=/proc/a writable-cgroups=false apparmor=containers-default-0.50 ` +
			refusing + `"names":["read"]}]} ` + refusing + `"names":["mount"],"includes":{"caps":["CAP_SYS_ADMIN"]}}]}`,
	} {
		for option := range strings.FieldsSeq(options) {
			check(t, want, hazard.Settings{SecurityOpt: []string{option}})
		}
	}
	check(t, "host-network", hazard.Settings{NetworkMode: "ns:/proc/1/ns/net"})
	check(t, "host-namespace", hazard.Settings{PIDMode: "ns:/proc/1/ns/pid"})
}

func TestListsOfPathsMustKeepTheDefaults(t *testing.T) {
	masked := strings.Fields(`/proc/asound /proc/acpi /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list /proc/timer_stats
		/proc/sched_debug /proc/scsi /sys/firmware /more`)
	readOnly := strings.Fields("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger")
	assert.False(t, hazard.Unmasks(nil, nil))
	assert.False(t, hazard.Unmasks(masked, readOnly))
	assert.False(t, hazard.Unmasks(nil, []string{"/proc/"}))
	assert.True(t, hazard.Unmasks([]string{"/nothing"}, readOnly))
	assert.True(t, hazard.Unmasks(masked[3:], nil))
	assert.True(t, hazard.Unmasks(masked, readOnly[:4]))
	assert.True(t, hazard.Unmasks(nil, []string{}))
}

func TestAMountThatCannotBeSeenThroughIsAHazard(t *testing.T) {
	check(t, "host-mount", hazard.Settings{OpaqueMounts: []string{"local-persist"}})
}
