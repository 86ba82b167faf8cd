package config_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/testing/resave"
)

// Approvals and stored operations hold these digests, so a change that fails this test breaks them.
func TestTheFrozenServiceMeansTheSameHoweverItIsSaved(t *testing.T) {
	frozen, err := os.ReadFile("testdata/service.yaml")
	require.NoError(t, err)
	resave.Each(t, string(frozen), func(t *testing.T, text string) {
		c := newFolder(t).mustLoad(text)
		assert.Equal(t, map[string]config.Gateway{"worker": {
			Socket: config.Socket{Path: "/run/capdock/worker/docker.sock", Mode: 0o600, Group: config.NoGroup}, Node: "local",
			Allow: []capability.Grant{{
				Nodes: []string{"local"}, Containers: []string{"bench-*"},
				Verbs:    []capability.Verb{capability.Create, capability.Exec, capability.Kill, capability.Pause},
				Commands: []string{"site.setup", "test.*", "lint"}, Profiles: []string{"db", "job"}, Values: map[string][]string{"port": {"13306"}},
			}},
			Caveats: []string{`verb != "kill" || signal == "HUP"`},
		}}, c.Gateways)

		declared, digests := bound.Of(c.Catalog), map[string]string{}
		for name, args := range map[string]map[string]any{"site.setup": nil, "test.one": {"test": "a.py::b"}, "lint": {"path": "src"}} {
			command, err := declared.Command(name, args)
			require.NoError(t, err)
			assert.Equal(t, name == "site.setup", command.KeepChildren, name)
			digests[name] = command.Entry.Digest
		}
		for name, args := range map[string]map[string]any{"db": {"port": 13306}, "job": nil} {
			profile, err := declared.Profile(name, args)
			require.NoError(t, err)
			assert.Equal(t, name == "job", profile.Proposed.AutoRemove, name)
			digests[name] = profile.Entry.Digest
		}
		assert.Equal(t, map[string]string{
			"db":         "74c3ed4eea84eb85954690e9c5d846250894b83e11b59132aa2fc48d57abe8ac",
			"job":        "c1be8299ba3699d669e546436da6f9ac36c158c187d77e2edc89d873cdab4fac",
			"lint":       "bec450337366eb6c5c34447755408f4bc37adfaaaaff82ec358270e05099a38f",
			"site.setup": "1797fb23ede924fa3a04ddc77db06240541bdd61a703d0941fbe64499bfc6fa0",
			"test.one":   "d52ca1d28a0da466a5e6a68b89e02d9c60f7c5c78ac0f7a7e4a9463f4b60b793",
		}, digests)
	})
}
