package queue_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/testing/testdb"
)

var child, sibling = capability.ID(strings.Repeat("b", 64)), capability.ID(strings.Repeat("c", 64))

// fill adds requests until one is refused, each from a new child of the token, and counts them.
func fill(t *testing.T, q *queue.Queue, prefix string, ids ...capability.ID) (added int) {
	for ; ; added++ {
		links := ids
		if len(ids) > 1 {
			links = append(links, capability.ID(fmt.Sprint(prefix, added)))
		}
		if _, err := q.Add(t.Context(), chain(links...), request(fmt.Sprint(prefix, added))); err != nil {
			require.ErrorIs(t, err, queue.ErrFull)
			return added
		}
	}
}

func waiting(t *testing.T, q *queue.Queue) []queue.Entry {
	entries, err := q.List(t.Context())
	require.NoError(t, err)
	return entries
}

func TestSiblingsShareTheirParentsPlacesAndNoSignedRequestGivesWay(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		require.Equal(t, queue.MaxPerOwner, fill(t, q, "greedy", owner, child))
		newest := waiting(t, q)[queue.MaxPerOwner-1].Digest
		require.NoError(t, q.Approve(t.Context(), newest, "ann", "first"))

		assert.Equal(t, queue.MaxPerOwner/2, fill(t, q, "late", owner, sibling))
		assert.Zero(t, fill(t, q, "again", owner, child))
		assert.Len(t, waiting(t, q), queue.MaxPerOwner)
		assert.NoError(t, q.Approve(t.Context(), newest, "bob", "second"))
	})
}

func TestARequestThatIsRejectedOrWithdrawnGivesUpItsPlace(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		add(t, q, "parent")
		fill(t, q, "first", owner, child)
		for _, e := range waiting(t, q)[5:10] {
			require.NoError(t, q.Reject(t.Context(), e.Digest, ""))
		}
		assert.Equal(t, 5, fill(t, q, "second", owner, child))
		require.NoError(t, q.Withdraw(t.Context(), child))
		require.Error(t, q.Withdraw(t.Context(), ""))
		assert.Len(t, waiting(t, q), 1)
	})
}

func TestARequestEndsWithItsTokenButNotWithAPresentation(t *testing.T) {
	q, _ := open(t, testdb.SQLite(t))
	token, soon := chain(owner, child), time.Now().Add(5*time.Minute).Truncate(time.Second)
	token.Links[0].Expires, token.Links[1].Expires, token.Links[1].Node = soon, time.Now().Add(time.Minute), "a"
	e, err := q.Add(t.Context(), token, request("web"))
	require.NoError(t, err)
	assert.True(t, e.Expires.Equal(soon), e.Expires)
}

func TestAnExpiredTokenAddsNoRequest(t *testing.T) {
	q, pool := open(t, testdb.SQLite(t))
	add(t, q, "web")
	token := chain(owner, child)
	token.Links[1].Expires = time.Now().Add(-time.Second)
	_, err := q.Add(t.Context(), token, request("late"))
	require.ErrorIs(t, err, queue.ErrExpired)
	var rows int
	require.NoError(t, pool.QueryRowContext(t.Context(), `SELECT count(*) FROM capdock_queue`).Scan(&rows))
	assert.Equal(t, 1, rows)
}

func TestCallsThatWaitOnASlowDatabaseShareAFewConnections(t *testing.T) {
	db := testdb.Postgres(t)
	q, pool := open(t, db)
	entry := add(t, q, "web")
	slow, err := db.Open(t).BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = slow.ExecContext(t.Context(), `LOCK TABLE capdock_queue`)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var waiters sync.WaitGroup
	for range 20 {
		waiters.Go(func() { _, _ = q.Wait(ctx, entry) })
	}
	assert.Eventually(t, func() bool { return pool.Stats().InUse > 0 }, time.Minute, 10*time.Millisecond)
	assert.Never(t, func() bool { return pool.Stats().OpenConnections > 5 }, 500*time.Millisecond, 10*time.Millisecond)
	cancel()
	require.NoError(t, slow.Rollback())
	waiters.Wait()
}

func TestAReplicaThatFreezesCannotKeepTheQueuesLock(t *testing.T) {
	q, pool := open(t, testdb.Postgres(t))
	waiting(t, q)
	change(t, pool, `ALTER TABLE capdock_queue ADD COLUMN timeout TEXT DEFAULT current_setting('idle_in_transaction_session_timeout')`)
	add(t, q, "web")
	var timeout string
	require.NoError(t, pool.QueryRowContext(t.Context(), `SELECT timeout FROM capdock_queue`).Scan(&timeout))
	assert.Equal(t, "10s", timeout)
}
