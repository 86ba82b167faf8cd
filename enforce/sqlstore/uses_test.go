package sqlstore_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/testdb"
)

// The processes also race to create the tables.
func TestOf64CallersIn4ProcessesExactlyOneActs(t *testing.T) {
	if j, ok := asChild(t); ok {
		r := newReplica(t, j.DB)
		together(16, func(i int) {
			token, err := capability.Parse(j.Tokens[i%len(j.Tokens)])
			if err == nil {
				err = r.Authorize(t.Context(), token, stop())
			}
			if d, ok := errors.AsType[*enforce.Denial](err); ok && d.Code == enforce.CodeUsedUp {
				fmt.Println("used up")
			} else {
				fmt.Println("error:", err)
			}
		})
		return
	}
	token := mint(t, capability.Spec{Uses: 1})
	for name, tokens := range map[string][]string{
		"one token":    {token.Encode()},
		"two children": {attenuate(t, token, capability.Spec{Uses: 1}).Encode(), attenuate(t, token, capability.Spec{}).Encode()},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.DB) {
				children := make([]child, 4)
				for i := range children {
					children[i] = spawn(t, job{db, tokens})
				}
				for _, c := range children {
					require.NoError(t, c.release.Close())
				}
				said := map[string]int{}
				for _, c := range children {
					for _, line := range c.rest() {
						said[line]++
					}
					require.NoError(t, c.Wait(), "%v", said)
				}
				assert.Equal(t, 1, said["error: <nil>"], "%v", said)
				assert.Equal(t, 63, said["used up"], "%v", said)
			})
		})
	}
}

func TestUsesAreCountedForEachLinkAndOnlyForCallsMade(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		ctx, parent := t.Context(), mint(t, capability.Spec{Uses: 2})
		once := attenuate(t, parent, capability.Spec{Uses: 1})
		outside := stop()
		outside.Container.Name = "db"
		denial(t, r.Authorize(ctx, once, outside), enforce.CodeContainer)
		require.NoError(t, r.Check(ctx, once, stop()))

		require.NoError(t, r.Authorize(ctx, once, stop()))
		assert.Equal(t, 2, denial(t, r.Authorize(ctx, once, stop()), enforce.CodeUsedUp).Link)
		require.NoError(t, r.Authorize(ctx, parent, stop()))
		d := denial(t, r.Check(ctx, attenuate(t, parent, capability.Spec{Uses: 5}), stop()), enforce.CodeUsedUp)
		assert.Equal(t, 1, d.Link)
		assert.False(t, d.Retryable)
	})
}
