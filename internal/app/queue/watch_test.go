package queue_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/testdb"
)

func TestWatchYieldsEachUnansweredRequestOnceAndOutlastsAFault(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, pool := open(t, db)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		next, stop := iter.Pull2(q.Watch(ctx))
		defer stop()
		comes := func(name string) {
			t.Helper()
			e, err, more := next()
			require.NoError(t, err)
			require.True(t, more)
			require.Equal(t, name, e.Request.ContainerName)
		}
		require.NoError(t, q.Reject(ctx, add(t, q, "rejected").Digest, ""))
		add(t, q, "first")
		comes("first")
		add(t, q, "first")
		add(t, q, "second")
		comes("second")

		change(t, pool, `ALTER TABLE capdock_queue RENAME TO away`)
		_, err, _ := next()
		require.Error(t, err)
		change(t, pool, `ALTER TABLE away RENAME TO capdock_queue`)
		change(t, pool, `DELETE FROM capdock_queue`)
		add(t, q, "first") // it was made, and is asked for again
		comes("first")

		cancel()
		_, _, more := next()
		require.False(t, more)
	})
}
