package sqlstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/testdb"
)

const shortLease = time.Second

func TestALiveExecutorKeepsItsLease(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		p := leasing(t, db, 2*shortLease).start(t, token, "op", stop())
		time.Sleep(2 * shortLease)
		_, err := r.begin(briefly(t), token, "op", stop())
		require.ErrorIs(t, err, enforce.ErrDenied)
		assert.NoError(t, p.Context().Err())
		assert.Equal(t, 1, r.record(t, token, "op").Attempts)
	})
}

func TestAnExecutorThatIsCutOffStopsAndIsFenced(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, old := mint(t, capability.Spec{Uses: 1}), leasing(t, db, shortLease)
		first := old.start(t, token, "op", stop())
		old.cutOff.Store(true)

		second := r.start(t, token, "op", stop())
		assert.Equal(t, stop().Container, second.Container())
		assert.ErrorContains(t, ended(t, first), "the store could not be reached")
		assert.ErrorIs(t, first.Finish(enforce.Report{Outcome: enforce.Cancelled}), enforce.ErrOperationTaken)
		require.NoError(t, second.Finish(done()))
		assert.Equal(t, done(), r.record(t, token, "op").Report)
	})
}

func TestALeaseLostDuringASlowAuditGivesNoPermit(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, slow := mint(t, capability.Spec{}), leasing(t, db, shortLease)
		slow.onAudit = func(record enforce.Record) error {
			if record.Event == enforce.EventAllowed {
				return r.start(t, token, "op", stop()).Finish(done())
			}
			return nil
		}
		p, err := slow.begin(t.Context(), token, "op", stop())
		require.ErrorIs(t, err, enforce.ErrOperationTaken)
		assert.Nil(t, p)
		assert.Equal(t, done(), r.record(t, token, "op").Report)
	})
}

func TestAKilledProcessLosesNothingAndLeavesItsWorkUnknown(t *testing.T) {
	if j, ok := asChild(t); ok {
		r, token := leasing(t, j.DB, shortLease), mint(t, capability.Spec{Uses: 1 << 20})
		r.start(t, token, "repeatable", stop())
		r.start(t, token, "unrepeatable", migrate())
		for i := 0; ; i++ {
			require.NoError(t, r.start(t, token, fmt.Sprint(i), migrate()).Finish(done()))
			fmt.Println(i)
		}
	}
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		c, token := spawn(t, job{DB: db}), mint(t, capability.Spec{})
		require.NoError(t, c.release.Close())
		var acknowledged []string
		for len(acknowledged) < 20 && c.output.Scan() {
			acknowledged = append(acknowledged, c.output.Text())
		}
		require.NoError(t, c.Process.Kill())
		acknowledged = append(acknowledged, c.rest()...)
		require.Error(t, c.Wait())
		for _, id := range acknowledged {
			assert.Equal(t, done(), r.record(t, token, id).Report)
		}

		require.NoError(t, r.start(t, token, "repeatable", stop()).Finish(done()))
		assert.Equal(t, enforce.Report{Outcome: enforce.Unknown}, r.replay(t, token, "unrepeatable", migrate()).Report)
		unknown, err := r.Operations(t.Context(), token, enforce.OperationFilter{Node: node, Outcome: enforce.Unknown})
		require.NoError(t, err)
		assert.Contains(t, ids(unknown), "unrepeatable")
		assert.NotContains(t, ids(unknown), "repeatable")
	})
}
