package learn_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/testing/seeded"
)

// An act is a request, with others that differ from it in one way that no run has.
type act struct {
	request
	near []request
}

var (
	word      = rapid.SampledFrom([]string{"crm", "shop", "blog", "3", "7", "20", "/tmp/a", "--all", "--depth=1", "--depth=4", "a b", "{x}", ""})
	container = rapid.SampledFrom([]string{"web", "db"})

	execAct = rapid.Custom(func(t *rapid.T) act {
		name := container.Draw(t, "container")
		argv := append([]string{rapid.SampledFrom([]string{"echo", "bench", "sh"}).Draw(t, "program")}, rapid.SliceOfN(word, 1, 3).Draw(t, "words")...)
		if argv[0] == "sh" {
			argv = slices.Insert(argv, 1, "-c")
		}
		a := act{execIn(name, "", argv...), []request{
			execIn("cache", "", argv...), execIn(name, `, "Env": ["ADDED=1"]`, argv...), execIn(name, `, "User": "root"`, argv...),
			execIn(name, "", append(slices.Clone(argv), "unseen")...),
		}}
		for i := range argv {
			for _, other := range []string{"unseen", "21", "--depth=5"} {
				a.near = append(a.near, execIn(name, "", slices.Replace(slices.Clone(argv), i, i+1, other)...))
			}
		}
		return a
	})

	createAct = rapid.Custom(func(t *rapid.T) act {
		name := rapid.SampledFrom([]string{"", "worker", "job-1", "job-2", "run-5f3a9c"}).Draw(t, "name")
		cmd := `, "Cmd": ` + quoted("work", word.Draw(t, "word")) + fmt.Sprintf(`, "HostConfig": {"Memory": %d`, rapid.IntRange(1, 3).Draw(t, "memory")<<26)
		return act{create(name, cmd+"}"), []request{
			create("unseen", cmd+"}"), create(name, cmd+`, "Binds": ["/srv:/srv"]}`), create(name, cmd+`, "Binds": ["data:/data"]}`),
			create(name, cmd+`}, "Env": ["ADDED=1"]`), create(name, strings.Replace(cmd, `"work"`, `"unseen"`, 1)+"}"), create(name, cmd+`, "Privileged": true}`),
		}}
	})

	verbAct = rapid.Custom(func(t *rapid.T) act {
		name := container.Draw(t, "container")
		on := rapid.SampledFrom([]request{post("/containers/%s/restart"), post("/containers/%s/start"), get("/containers/%s/logs?stdout=1")}).Draw(t, "call")
		return act{request{on.method, fmt.Sprintf(on.path, name), ""}, []request{{on.method, fmt.Sprintf(on.path, "cache"), ""}, post("/containers/" + name + "/stop")}}
	})
)

func TestARandomRunPassesAgainAndLittleElseDoes(t *testing.T) {
	s := newSchool(t)
	folder, runs := s.options.Dir, 0
	seeded.Check(t, func(t *rapid.T) {
		runs++
		s.TestingT, s.options.Dir = t, fmt.Sprint(folder, "/", runs)
		var done, last, near []request
		for _, acts := range rapid.SliceOfN(rapid.SliceOfN(rapid.OneOf(execAct, execAct, createAct, verbAct), 1, 12), 1, 3).Draw(t, "runs") {
			before := len(done)
			for _, a := range acts {
				done, near = append(done, a.request), append(near, a.near...)
			}
			last = done[before:]
			s.learn(last...)
		}
		s.allows(done...)
		s.denies(near...)
		s.learn(last...)
		require.False(t, s.report.Changed, s.draft())
	})
}
