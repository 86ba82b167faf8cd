package cli_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
)

func TestTheFrozenSpecMintsTheSameToken(t *testing.T) {
	t.Parallel()
	u := newUser(t, "")
	u.run("keygen", "key")
	frozen, err := filepath.Abs("testdata/spec/v1.yaml")
	require.NoError(t, err)
	token, err := capability.Parse(strings.TrimSpace(u.run("mint", "--key", "key", "--spec", frozen)))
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
}
