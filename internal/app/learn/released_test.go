package learn_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/resave"
)

// frozenRun is what testdata/v1.yaml was learned from.
func frozenRun() []request {
	return []request{
		exec("bench", "--site", "crm", "migrate"), exec("bench", "--site", "shop", "migrate"), exec("sleep", "1"), exec("sleep", "9"),
		execIn("web", `, "Env": ["ADMIN_PASSWORD=long-enough-password"]`, "setup"),
		create("job-1234", `, "Cmd": ["work"], "Labels": {"app": "jobs"}`), post("/containers/job-1234/start"),
		post("/containers/db/kill?signal=HUP"), get("/containers/json"),
	}
}

// Every release must serve and widen testdata/v1.yaml, so never change or regenerate it.
func TestTheFrozenDraftStillServesItsRunAndCanBeWidened(t *testing.T) {
	frozen, err := os.ReadFile("testdata/v1.yaml")
	require.NoError(t, err)
	s := newSchool(t)
	draft := strings.Replace(string(frozen), "nodes: {local: \"unix://./engine.sock\"}\n", s.options.Head, 1)
	require.Contains(t, draft, s.options.Head)
	require.NoError(t, os.WriteFile(s.path(), []byte(draft), 0o600))

	blog := exec("bench", "--site", "blog", "migrate")
	never := []request{exec("sleep", "10"), post("/containers/db/kill?signal=KILL"), post("/containers/cache/kill?signal=HUP"), create("other", `, "Cmd": ["work"]`)}
	s.allows(frozenRun()...)
	s.denies(append(never, blog)...)

	s.learn(frozenRun()...)
	assert.Equal(t, draft, s.draft())

	s.learn(blog)
	assert.Contains(t, s.draft(), "choices: [crm, shop, blog]")
	s.allows(append(frozenRun(), blog)...)
	s.denies(never...)
}

func TestADraftIsWidenedAlikeHoweverItIsSaved(t *testing.T) {
	s := newSchool(t)
	first := append(frozenRun(), execIn("monitor", "", "uptime"), create("agent", `, "HostConfig": {"Privileged": true}`)) // these become comments
	added := []request{exec("bench", "--site", "blog", "migrate"), exec("df"), post("/containers/db/kill?signal=USR1"), post("/containers/cache/stop")}
	s.learn(first...)
	s.edit("  sleep:\n", "  # Ours.\n  sleep:\n")
	draft := s.draft() + "# The end.\n"

	// widen returns the lines without their white space, since the file is indented anew.
	widen := func(t *testing.T, saved string) (lines []string) {
		s := *s
		s.TestingT = t
		require.NoError(t, os.WriteFile(s.path(), []byte(saved), 0o600))
		s.learn(first...)
		require.Equal(t, saved, s.draft(), "nothing was new")
		s.learn(append(added, first...)...)
		s.allows(append(frozenRun(), added...)...)
		s.denies(exec("sleep", "10"), post("/containers/db/kill?signal=KILL"), execIn("monitor", "", "uptime"))
		for line := range strings.Lines(s.draft()) {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, line)
			}
		}
		return lines
	}
	want := widen(t, draft)
	require.Subset(t, want, []string{"# Ours.", "# The end."})
	resave.Each(t, draft, func(t *testing.T, saved string) { assert.Equal(t, want, widen(t, saved)) })
}
