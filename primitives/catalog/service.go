package catalog

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

// maxStopGrace is longer than any service takes to shut down.
const maxStopGrace = 24 * time.Hour

// args compiles what follows the image's entrypoint. The catalog cannot see that, and most run their
// arguments as a program, so these are linted as an argv is.
func (k *compiler) args(s Profile) []template {
	at := k.at.Key("args")
	if len(s.Args) == 0 {
		return nil
	}
	if len(s.Argv) > 0 {
		k.Addf(at, "cannot be combined with argv, which replaces the entrypoint; add these to argv")
	}
	args := k.arguments(at, s.Args)
	if !strings.HasPrefix(s.Args[0], "-") {
		k.programAlone(at, s.Args[0])
	}
	if !args[0].constant() {
		k.Addf(at.Index(0), "must be a constant, since an entrypoint may run it; begin with the program's name, or with a fixed option")
		return args
	}
	// Numbers and choices pass, since to a server such as PostgreSQL, -c is a setting.
	if has("-c -e -ec -lc --eval", s.Args[0]) && anyFree(args[1:min(2, len(args))]) {
		k.Addf(at.Index(1), "is code if the entrypoint is an interpreter; use a choice, or write the program out under argv")
	}
	k.constantCode(at, args)
	return args
}

// life compiles how the container is restarted, stopped, logged and removed.
func (k *compiler) life(s Profile) bound.Life {
	life := bound.Life{AutoRemove: s.AutoRemove, StopGrace: s.StopGrace, LogDriver: s.Log}
	policy, retries, limited := strings.Cut(s.Restart, ":")
	limit, err := count(retries)
	switch {
	case s.Restart == "" || s.Restart == "no":
	case !slices.Contains([]string{"always", "unless-stopped", "on-failure"}, policy) || limited && (policy != "on-failure" || err != nil):
		k.Addf(k.at.Key("restart"), "must be no, always, unless-stopped, on-failure, or that with a number of tries, as in on-failure:3")
	case s.AutoRemove:
		k.Addf(k.at.Key("auto_remove"), "cannot be combined with restart, since a removed container cannot start again; keep one of them")
	default:
		life.Restart, life.Retries = policy, int(limit)
	}
	if signal := names.Signal(s.StopSignal); signal != "" {
		life.StopSignal = "SIG" + signal
	} else if s.StopSignal != "" {
		k.Addf(k.at.Key("stop_signal"), "Linux has no signal %s; use one such as TERM, INT or QUIT", quote(s.StopSignal))
	}
	if s.StopGrace < 0 || s.StopGrace > maxStopGrace || s.StopGrace%time.Second != 0 {
		k.Addf(k.at.Key("stop_grace"), "must be whole seconds from 1s to 24h, such as 30s")
	}
	if !slices.Contains([]string{"", "json-file", "local", "none"}, s.Log) {
		k.Addf(k.at.Key("log"), "must be json-file, local or none, since other drivers dial from the host; leave it out for the daemon's own")
	}
	return life
}

func (k *compiler) shmSize(s Profile) setting[int64] {
	if s.ShmSize != "" && s.HostIPC {
		k.Addf(k.at.Key("shm_size"), "cannot be combined with host_ipc, which shares the host's /dev/shm; keep one of them")
	}
	return optional(k, k.at, "shm_size", s.ShmSize, inNumber, size)
}

type ulimit struct {
	name       string
	soft, hard setting[int64]
}

const ulimitNames = "core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack"

func (k *compiler) ulimits(s Profile) (list []ulimit) {
	for _, name := range sortedKeys(s.Ulimits) {
		at, given := k.at.Key("ulimits").Key(name), s.Ulimits[name]
		if !slices.Contains(strings.Fields(ulimitNames), name) {
			k.Addf(at, "unknown limit; %s", strictyaml.Hint(name, strings.Fields(ulimitNames)))
		}
		rule := ulimitValue
		if name == "nofile" {
			rule = openFiles
		}
		before := len(*k.Mistakes)
		u := ulimit{name, required(k, at, "soft", given.Soft, inNumber, rule), optional(k, at, "hard", given.Hard, inNumber, rule)}
		if given.Hard == "" {
			u.hard = u.soft
		}
		if len(*k.Mistakes) == before && u.soft.constant() && u.hard.constant() && inverted(u.fill(&filler{binding: binding{entry: k.entry}})) {
			k.Addf(at, "soft is above hard; lower soft or raise hard")
		}
		list = append(list, u)
	}
	return list
}

func ulimitValue(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < bound.Unlimited || strconv.FormatInt(n, 10) != s {
		return 0, errors.New("must be a whole number, or -1 for no limit; write two as {soft: 1024, hard: 4096}")
	}
	return n, nil
}

func openFiles(s string) (int64, error) {
	n, err := ulimitValue(s)
	if err == nil && n < 1 {
		return 0, errors.New("must be a number of files such as 65536, since Linux cannot lift this limit")
	}
	return n, err
}

func (u ulimit) fill(f *filler) bound.Ulimit {
	filled := bound.Ulimit{Name: u.name, Soft: u.soft.fill(f), Hard: u.hard.fill(f)}
	if inverted(filled) {
		f.refuse(slices.Concat(u.soft.template, u.hard.template), "is refused: the soft limit on "+u.name+" would be above the hard one")
	}
	return filled
}

func inverted(u bound.Ulimit) bool {
	return u.Hard != bound.Unlimited && (u.Soft == bound.Unlimited || u.Soft > u.Hard)
}
