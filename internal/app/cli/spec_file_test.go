package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/resave"
)

func TestTheFrozenSpecMintsTheSameTokenHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	resave.Each(t, readFile(t, "testdata/spec/v1.yaml"), func(t *testing.T, text string) {
		u := newUser(t, "")
		u.run("keygen", "key")
		require.NoError(t, os.Mkdir(filepath.Join(u.dir, "spec"), 0o700)) // the holder's path counts from there
		for name, content := range map[string]string{"v1.yaml": text, "holder.pub": readFile(t, "testdata/spec/holder.pub")} {
			require.NoError(t, os.WriteFile(filepath.Join(u.dir, "spec", name), []byte(content), 0o600))
		}
		token, err := capability.Parse(strings.TrimSpace(u.run("mint", "--key", "key", "--spec", "spec/v1.yaml")))
		require.NoError(t, err)
		contents, err := token.Contents()
		require.NoError(t, err)
		start := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
		assert.EqualExportedValues(t, []capability.Link{{
			ID: token.ID(), Subject: "agent", NotBefore: start, Expires: start.Add(2 * time.Hour), Uses: 500,
			Holder: "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k", Caveats: []string{`container.name != "web-9"`},
			Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}, Secrets: true, Egress: true, Quorum: 2},
			Grants: []capability.Grant{{
				Nodes: []string{"node-a"}, Containers: []string{"web-*"}, Labels: map[string]string{"team": "blue", "routed": "true"},
				Verbs: []capability.Verb{capability.Exec, capability.Logs}, Commands: []string{"greet"}, Values: map[string][]string{"who": {"ann", "007"}},
			}, {
				Nodes: []string{"node-a", "node-b"}, Containers: []string{"sandbox"}, Verbs: []capability.Verb{capability.Create, capability.FileRead},
				Profiles: []string{"sandbox"}, Roots: []string{"work"}, Hazards: []capability.Hazard{capability.HostNetwork},
			}},
		}}, contents.Links)
	})
}
