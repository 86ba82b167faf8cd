package capability_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestATokenThatCannotBeReadShowsNothing(t *testing.T) {
	for want, token := range map[string]capability.Token{
		"there is none": {},
		"link 2":        must(capability.Parse(child.Without("exp").String())),
	} {
		contents, err := token.Contents()
		require.ErrorIs(t, err, capability.ErrMalformed)
		require.ErrorContains(t, err, want)
		assert.Zero(t, contents)
		assert.Empty(t, token.ID())
	}
	assert.Len(t, must(must(capability.Parse(child.String())).Contents()).Links, 2)
}

func TestTheNextKeyHasOneTypeAndOneSpelling(t *testing.T) {
	x := forge.Base64(forge.Public(holder))
	naming := func(old, changed string) string {
		return bound.Set("cnf", `{"jwk":`+strings.Replace(forge.JWK(forge.Public(holder)), old, changed, 1)+`}`).String()
	}
	shown := func(token string) string { return forge.Presentation(token, holder, "node-a", now).String() }
	open(t, shown(naming(x, x)))
	assert.ErrorContains(t, refusal(t, shown(naming("OKP", "EC"))), "must be an Ed25519 public key")
	for _, other := range respellings(x) {
		assert.ErrorContains(t, refusal(t, shown(naming(`"`+x+`"`, forge.JSON(other)))), "must be an Ed25519 public key", other)
	}
}

func TestAQuorumIsNotNegative(t *testing.T) {
	open(t, root.Set("approve", `{"secrets":true,"quorum":0}`).String())
	assert.ErrorContains(t, refusal(t, root.Set("approve", `{"secrets":true,"quorum":-1}`).String()), "quorum must be")
}

func TestATokenThatNamesNobodyHasNoSubjects(t *testing.T) {
	assert.Nil(t, open(t, child.String()).Subjects())
	assert.Equal(t, []string{"", "job"}, open(t, child.Set("sub", `"job"`).String()).Subjects())
}
