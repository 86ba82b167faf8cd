package primitives_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func TestOneTenantCannotJoinAnothersNetworkByItsNumber(t *testing.T) {
	t.Parallel()
	kit, _, _ := createInMemory(t)
	silent, own := createGrant(), createGrant()
	silent.Values, own.Values = nil, map[string][]string{"n": {"1"}}

	_, err := kit.Client(kit.Token(silent), "node-a").Create(t.Context(), "guest", "member", primitives.Args{"n": 2})
	requireDenied(t, err, enforce.CodeApproval)
	tenant := kit.Client(kit.Token(own), "node-a")
	_, err = tenant.Create(t.Context(), "guest", "member", primitives.Args{"n": 2})
	requireDenied(t, err, enforce.CodeArgument)
	_, err = tenant.Inspect(t.Context(), "guest")
	require.ErrorIs(t, err, primitives.ErrNotFound)

	made, err := tenant.Create(t.Context(), "guest", "member", primitives.Args{"n": 1})
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, made.Outcome)
}
