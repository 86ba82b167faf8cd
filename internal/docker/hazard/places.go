package hazard

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// canonical cleans p, and follows the links that nearly every host has. The result is in lower
// case, since macOS and Windows take any.
func canonical(p string) string {
	p = path.Clean(strings.ToLower(p))
	// Docker Desktop and nested engines show the host under the first ones, and macOS keeps its files under the last two.
	for _, prefix := range []string{"/host_mnt", "/run/desktop/mnt/host", "/mnt/host", "/host", "/hostfs", "/rootfs", "/system/volumes/data", "/private"} {
		if within(p, prefix) {
			p = path.Clean("/" + p[len(prefix):])
		}
	}
	if within(p, "/var/run") || within(p, "/var/home") || within(p, "/var/root") {
		return p[len("/var"):]
	}
	return p
}

// within reports whether the clean path p is dir or lies under it.
func within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(p string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(p, dir) })
}

// homes matches the start of a path up to somebody's home. File servers keep theirs one folder down.
var homes = regexp.MustCompile(`^/(root|(users|documents and settings|([^/]+/)??homes?)(/[^/]+)?)(/|$)`)

// home splits a path in somebody's home into its first element below that home, and all of them.
func home(p string) (first, rest string, ok bool) {
	start := homes.FindString(p)
	rest = p[len(start):]
	first, _, _ = strings.Cut(rest, "/")
	return first, rest, start != ""
}

var (
	// disks matches where Windows drives, and the disks of macOS and of Linux desktops, are mounted.
	disks = regexp.MustCompile(`^(/(mnt/|cygdrive/)?[a-z]|/mnt/sys(image|root)|/sysroot|/cygdrive|/volumes(/[^/]+)?|(/run)?/media(/[^/]+){0,2})(/|$)`)

	// mounted matches any other mount point, which holds a project as often as a system.
	mounted = regexp.MustCompile(`^/(mnt|media)/[^/]+/`)

	// sockets matches the usual names of sockets, and the hidden and per-session folders of /tmp that hold them.
	sockets = regexp.MustCompile(`\.(sock|socket)$|/(\.s\.pgsql\.\d+|s\.gpg-agent[^/]*|wayland-\d+|\.x11-unix)(/|$)|` +
		`^(/var)?/tmp/(\.|(ssh|tmux|dbus|pulse|gpg|screen|systemd-private|runtime|vscode-ipc)-|com\.apple\.|krb5cc)|^/(mnt/)?wslg?(/|$)|` +
		`^/var/folders(/[^/]+){0,3}$`)

	credentials = regexp.MustCompile(`/\.(ssh|gnupg|aws|azure|kube|docker|netrc|git-credentials|xauthority|pgpass|vault-token)(/|$)`)
)

// sensitive says what kind of place the canonical path p is, or nothing for a project folder.
func sensitive(p string, readOnly bool) string {
	switch disk := disks.FindString(p); {
	case !path.IsAbs(p):
		return "a host path that is not absolute"
	case p == "/":
		return "the host's whole file system"
	case credentials.MatchString(p):
		return "a store of credentials"
	case sockets.MatchString(p):
		return "sockets of the host's programs"
	case disk == p:
		return "a whole disk, which may be another system's root"
	}
	for _, mountPoint := range []*regexp.Regexp{mounted, disks} {
		if start := mountPoint.FindString(p); start != "" {
			if kind := onAnySystem(canonical("/" + p[len(start):])); kind != "" || mountPoint == disks {
				return kind
			}
		}
	}
	if kind := onAnySystem(p); kind != "" && !harmless(p, readOnly) {
		return kind
	}
	if isSystem(p) && !harmless(p, readOnly) {
		return "a system folder or file"
	}
	return ""
}

// onAnySystem knows the places that no project is named after, and so can be told on any disk.
func onAnySystem(p string) string {
	switch first, _, inHome := home(p); {
	case inHome && first == "":
		return "a whole home"
	case inHome && (first[0] == '.' && first != ".cache" || slices.Contains([]string{"library", "appdata", "ntuser.dat", "snap", "bin"}, first)):
		return "a user's settings and credentials"
	case withinAny(p, "/etc", "/boot", "/windows", "/programdata", "/program files", "/program files (x86)", "/system", "/library/keychains"):
		return "a system folder or file"
	}
	return ""
}

func harmless(p string, readOnly bool) bool {
	return harmlessDevice(p) || withinAny(p, "/usr/src", "/usr/local/src") ||
		readOnly && withinAny(p, "/etc/localtime", "/etc/timezone", "/etc/ssl/certs", "/usr/share", "/nix/store")
}

func isSystem(p string) bool {
	return slices.Contains([]string{"/var", "/var/lib", "/var/log", "/var/cache", "/var/tmp", "/tmp", "/opt", "/srv", "/mnt"}, p) ||
		withinAny(p, "/proc", "/sys", "/dev", "/run", "/efi", "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
			"/snap", "/nix", "/library", "/applications", "/opt/homebrew", "/opt/cni", "/opt/containerd",
			"/var/snap", "/var/spool", "/var/backups", "/var/mail", "/var/db", "/var/lock", "/var/log/journal", "/var/log/audit",
			"/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet", "/var/lib/rancher", "/var/lib/k0s",
			"/var/lib/etcd", "/var/lib/lxd", "/var/lib/lxc", "/var/lib/incus", "/var/lib/libvirt", "/var/lib/machines", "/var/lib/snapd",
			"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/systemd", "/var/lib/cloud", "/var/lib/sss", "/var/lib/tailscale")
}
