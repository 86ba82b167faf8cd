package hazard

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
)

const unmasked = "the kernel's files under /proc and /sys that are usually masked"

func (f *findings) confinement(s Settings) {
	const why, alternative = "a barrier between the container and the host's kernel is gone", "keep the engine's default"
	// The engine itself turns labels off for these, and they are findings already.
	implied := s.Privileged || isHost(s.PIDMode) || isHost(s.IPCMode)
	for _, option := range s.SecurityOpt {
		if what := loosens(option, implied); what != "" {
			f.add(capability.Unconfined, what, why, alternative)
		}
	}
	if s.PathsUnmasked && !s.Privileged {
		f.add(capability.Unconfined, unmasked, why, alternative)
	}
}

// loosens says what a security option opens, or nothing. It lists the harmless ones, so that one
// which a later engine adds counts as a hazard.
func loosens(option string, labelsOff bool) string {
	key, value := option, ""
	if i := strings.IndexAny(option, "=:"); i >= 0 {
		key, value = option[:i], option[i+1:]
	}
	var harmless bool
	what := fmt.Sprintf("whatever the security option %.40q opens", key)
	switch strings.ToLower(key) {
	case "no-new-privileges", "mask":
		harmless = true
	case "seccomp":
		harmless, what = filters(value), "system calls that the default seccomp profile refuses"
	case "apparmor": // another profile is a file on the host, and may allow anything
		harmless = value == "" || value == "docker-default" || strings.HasPrefix(value, "containers-default")
		what = "files and mounts that the default AppArmor profile refuses"
	case "disable", "label":
		field, name, _ := strings.Cut(value, ":")
		harmless = slices.Contains([]string{"level", "user", "role", "filetype"}, field) ||
			field == "type" && slices.Contains([]string{"container_t", "container_init_t", "svirt_lxc_net_t"}, name) ||
			labelsOff && (field == "" || field == "disable")
		what = "files that SELinux would refuse"
	case "systempaths", "unmask":
		what = unmasked
	case "writable-cgroups":
		harmless, what = value == "false", "its control group, writable"
	}
	if harmless {
		return ""
	}
	return what
}

// refusedCalls lead to parts of the kernel that no namespace divides, or to new namespaces. The default
// profile allows them only with a capability, if at all.
var refusedCalls = strings.Fields(`add_key keyctl request_key bpf perf_event_open userfaultfd mount umount2 fsopen move_mount pivot_root
	unshare setns open_by_handle_at init_module finit_module kexec_load kexec_file_load`)

// filters reports whether a seccomp setting refuses the calls that it does not list, and lists none of refusedCalls.
func filters(setting string) bool {
	if setting == "builtin" {
		return true
	}
	var profile struct {
		DefaultAction string
		Syscalls      []struct {
			Action, Name string
			Names        []string
			Includes     struct{ Caps []string }
		}
	}
	if json.Unmarshal([]byte(setting), &profile) != nil {
		return false
	}
	for _, rule := range profile.Syscalls {
		risky := slices.ContainsFunc(append(rule.Names, rule.Name), func(call string) bool { return slices.Contains(refusedCalls, call) })
		needsHazard := slices.ContainsFunc(rule.Includes.Caps, func(c string) bool { return escape(Capability(c), false) != "" })
		if risky && !refuses(rule.Action) && !needsHazard {
			return false
		}
	}
	return refuses(profile.DefaultAction)
}

func refuses(action string) bool {
	return action == "SCMP_ACT_ERRNO" || action == "SCMP_ACT_TRAP" || strings.HasPrefix(action, "SCMP_ACT_KILL")
}

// Unmasks reports whether a container's lists of masked and read-only paths leave out any that every
// supported engine has by default. A list replaces the default, and a nil one keeps it.
func Unmasks(masked, readOnly []string) bool {
	lacks := func(list []string, defaults string) bool {
		return slices.ContainsFunc(strings.Fields(defaults), func(p string) bool {
			return !slices.ContainsFunc(list, func(listed string) bool { return within(p, path.Clean(listed)) })
		})
	}
	return masked != nil && lacks(masked, "/proc/acpi /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list "+
		"/proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware") ||
		readOnly != nil && lacks(slices.Concat(readOnly, masked), "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger")
}
