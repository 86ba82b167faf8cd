package primitives_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/treetest"
)

func TestTreesAreGotUnderTheCaveatsOfARenewedToken(t *testing.T) {
	r := newTreeRig(t)
	spec := capability.Spec{Subject: "job", Grants: []capability.Grant{shimGrant()}}
	var err error
	r.client, err = r.Fleet.ClientFrom(t.Context(), func(ctx context.Context) (capability.Token, error) { return r.Source(spec)(ctx) }, shimNode)
	require.NoError(t, err)
	assert.Contains(t, r.holds("."), ".env")

	spec.Caveats = []string{`path != ".env"`}
	r.Advance(2 * time.Hour)
	got, res := r.get(".")
	assert.Equal(t, treetest.Tree{"src/a.go": "word\n", "src/b.go": "word\n"}, got)
	assert.True(t, res.Filtered)
}
