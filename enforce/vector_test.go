package enforce_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	memstore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/testing/forge"
)

func formatSection(t *testing.T, heading string) string {
	page, err := os.ReadFile("../docs/token-format.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "# "+heading+"\n")
	require.True(t, found)
	section, _, _ = strings.Cut(section, "\n#")
	return section
}

func TestTheDocumentedTestVectorHolds(t *testing.T) {
	v := map[string]string{}
	for line := range strings.Lines(formatSection(t, "Test vector")) {
		name, value, _ := strings.Cut(line, ":")
		v[name] = strings.TrimSpace(value)
	}
	key := func(n byte) ed25519.PrivateKey {
		return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{n}, ed25519.SeedSize))
	}
	links := []string{forge.Sign(key(1), v["header 1"], v["claims 1"]), forge.Sign(key(2), v["header 2"], v["claims 2"])}
	assert.Equal(t, []string{v["ID 1"], v["ID 2"]}, []string{forge.ID(links[0]), forge.ID(links[1])})
	require.Equal(t, v["token"], forge.Join(links, forge.Base64(key(3).Seed())))
	require.Equal(t, v["approval"], forge.Sign(key(4), v["header 3"], v["claims 3"]))

	keys := func(name string) []ed25519.PublicKey {
		keys, err := capability.ParsePublicKeys([]byte(v[name]))
		require.NoError(t, err)
		return keys
	}
	e, err := enforce.New(enforce.Config{
		Keys: keys("issuer key"), Approvers: keys("approver key"), Store: memstore.New(),
		Now: func() time.Time { return time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC) },
	})
	require.NoError(t, err)
	call := enforce.Request{Node: "node-a", Verb: capability.Stop, Container: enforce.Container{ID: strings.Repeat("ab", 32), Name: "web-1"}}
	denial, ok := errors.AsType[*enforce.Denial](e.Authorize(t.Context(), parse(v["token"]), call))
	require.True(t, ok)
	require.NotNil(t, denial.Approval, denial)
	asked, err := json.Marshal(denial.Approval)
	require.NoError(t, err)
	assert.JSONEq(t, v["request"], string(asked))

	call.Approvals = []enforce.Approval{enforce.Approval(v["approval"])}
	assert.NoError(t, e.Authorize(t.Context(), parse(v["token"]), call))
}

func TestTheDocsGiveEachMemberOfAnApprovalRequest(t *testing.T) {
	section := formatSection(t, "The request")
	for _, kind := range []reflect.Type{reflect.TypeFor[enforce.ApprovalRequest](), reflect.TypeFor[enforce.Entry](), reflect.TypeFor[enforce.Arg]()} {
		for field := range kind.Fields() {
			if member, _, _ := strings.Cut(field.Tag.Get("json"), ","); member != "-" && member != "shared" { // which a request never has
				assert.True(t, strings.Contains(section, "`"+member+"`"), "docs/token-format.md lacks %s of %s", member, kind)
			}
		}
	}
}
