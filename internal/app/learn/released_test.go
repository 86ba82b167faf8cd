package learn_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
