package queue_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

var owner = capability.ID(strings.Repeat("a", 64))

// chain is a token with these links, which outlasts every request.
func chain(ids ...capability.ID) (token capability.Contents) {
	for _, id := range ids {
		token.Links = append(token.Links, capability.Link{ID: id, Expires: time.Now().Add(24 * time.Hour)})
	}
	return token
}

func request(name string) *enforce.ApprovalRequest {
	return &enforce.ApprovalRequest{Token: owner, Quorum: 2, Node: "a", Verb: capability.Remove, ContainerName: name, Paths: []string{"\x00é"}}
}

// open returns a queue beside a store, as a config has it.
func open(t *testing.T, db testdb.DB) (*queue.Queue, *sql.DB) {
	pool := db.Open(t)
	_, err := sqlstore.New(t.Context(), pool)
	require.NoError(t, err)
	return queue.New(pool), pool
}

func add(t *testing.T, q *queue.Queue, name string) queue.Entry {
	entry, err := q.Add(t.Context(), chain(owner), request(name))
	require.NoError(t, err)
	return entry
}

func change(t *testing.T, pool *sql.DB, statement string) {
	_, err := pool.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func TestApprovalsPassBetweenProcessesUntilTheQuorum(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		server, _ := open(t, db)
		approver, _ := open(t, db)
		entry := add(t, server, "web")
		assert.Equal(t, request("web"), entry.Request)

		require.NoError(t, approver.Approve(t.Context(), entry.Digest, "ann", "first"))
		require.NoError(t, approver.Approve(t.Context(), entry.Digest, "ann", "again"))
		assert.Equal(t, map[string]enforce.Approval{"ann": "again"}, add(t, server, "web").Approvals)
		brief, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		defer cancel()
		entry, err := server.Wait(brief, entry)
		require.NoError(t, err)
		require.False(t, entry.Answered())

		require.NoError(t, approver.Approve(t.Context(), entry.Digest, "bob", "second"))
		entry, err = server.Wait(t.Context(), entry)
		require.NoError(t, err)
		assert.Equal(t, map[string]enforce.Approval{"ann": "again", "bob": "second"}, entry.Approvals)

		redeem(t, server, entry, calls.Reply{Status: calls.Done})
		assert.ErrorIs(t, approver.Approve(t.Context(), entry.Digest, "ann", "late"), queue.ErrNotFound)
		assert.ErrorIs(t, approver.Reject(t.Context(), entry.Digest, ""), queue.ErrNotFound)
		assert.Empty(t, add(t, server, "web").Approvals)
	})
}

func redeem(t *testing.T, q *queue.Queue, entry queue.Entry, reply calls.Reply) {
	_, err := q.UseApprovals(t.Context(), []queue.Entry{entry}, func(approvals []enforce.Approval) calls.Reply {
		assert.ElementsMatch(t, slices.Collect(maps.Values(entry.Approvals)), approvals)
		return reply
	})
	require.NoError(t, err)
}

func approved(t *testing.T, q *queue.Queue, name string, approval enforce.Approval) queue.Entry {
	require.NoError(t, q.Approve(t.Context(), add(t, q, name).Digest, "ann", approval))
	return add(t, q, name)
}

func TestOnlyApprovalsThatWereSpentOrRefusedAreForgotten(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		ran := calls.Classify(assert.AnError)
		ran.Result = primitives.Result{Container: primitives.Container{ID: "checked"}}
		for name, c := range map[string]struct {
			reply calls.Reply
			kept  bool
		}{
			"done":         {calls.Reply{Status: calls.Done}, false},
			"failed":       {ran, false},
			"refused":      {calls.Classify(&enforce.Denial{Code: enforce.CodeApproval, Approval: request("refused")}), false},
			"another call": {calls.Classify(&enforce.Denial{Code: enforce.CodeApproval, Approval: request("other")}), true},
			"denied":       {calls.Classify(&enforce.Denial{Code: enforce.CodeArgument}), true},
			"node down":    {calls.Classify(primitives.ErrUnreachable), true},
		} {
			redeem(t, q, approved(t, q, name, "yes"), c.reply)
			assert.Equal(t, c.kept, len(add(t, q, name).Approvals) == 1, name)
		}
	})
}

func TestACallThatEndsLateLeavesAnIdenticalCallsEntryAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		slow, done := approved(t, q, "web", "old"), calls.Reply{Status: calls.Done}
		redeem(t, q, slow, done)
		survives := func() {
			want := add(t, q, "web")
			redeem(t, q, slow, done)
			got, err := q.List(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []queue.Entry{want}, got)
		}
		survives()
		approved(t, q, "web", "new")
		survives()
		require.NoError(t, q.Reject(t.Context(), slow.Digest, "no"))
		survives()
	})
}

func TestACallWhoseApprovalAnIdenticalOneUsesIsQueuedAgain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		waits := 0
		denied := calls.Classify(&enforce.Denial{Code: enforce.CodeApproval, Approval: request("web")})
		reply, err := q.Submit(t.Context(), denied, queue.Call{
			Token: chain(owner),
			Wait: func(e queue.Entry) (queue.Entry, error) {
				require.NoError(t, q.Approve(t.Context(), e.Digest, "bob", "second"))
				signed := approved(t, q, "web", enforce.Approval(fmt.Sprint("wait ", waits)))
				if waits++; waits == 1 {
					redeem(t, q, signed, calls.Reply{Status: calls.Done})
				}
				return q.Wait(t.Context(), e)
			},
			Again: func(approvals []enforce.Approval) calls.Reply {
				assert.ElementsMatch(t, []enforce.Approval{"wait 1", "second"}, approvals)
				return calls.Reply{Status: calls.Done}
			},
		})
		require.NoError(t, err)
		assert.Equal(t, calls.Reply{Status: calls.Done}, reply)
	})
}

func TestAddingSucceedsWhileIdenticalCallsUseTheEntryUp(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		var identical sync.WaitGroup
		for i := range 4 {
			q, _ := open(t, db)
			identical.Go(func() {
				for j := range 50 {
					e, err := q.Add(t.Context(), chain(owner), request("web"))
					e.Approvals = map[string]enforce.Approval{"ann": enforce.Approval(fmt.Sprint(i, "-", j))}
					if assert.NoError(t, err) && q.Approve(t.Context(), e.Digest, "ann", e.Approvals["ann"]) == nil {
						redeem(t, q, e, calls.Reply{Status: calls.Done})
					}
				}
			})
		}
		identical.Wait()
	})
}

func TestARequestTakesNoMoreApprovalsThanACallCanNeed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, _ := open(t, db)
		digest := add(t, q, "web").Digest
		for i := range capability.MaxQuorum {
			require.NoError(t, q.Approve(t.Context(), digest, fmt.Sprint(i), "yes"))
		}
		require.ErrorContains(t, q.Approve(t.Context(), digest, "late", "yes"), "as many as")
		require.NoError(t, q.Approve(t.Context(), digest, "0", "anew"))
		assert.Len(t, add(t, q, "web").Approvals, capability.MaxQuorum)
	})
}

func TestARejectionStandsUntilItExpires(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, pool := open(t, db)
		waiting := add(t, q, "web")
		digest := waiting.Digest
		require.NoError(t, q.Approve(t.Context(), digest, "ann", "yes"))
		require.NoError(t, q.Reject(t.Context(), digest, "no\x00"))
		require.ErrorContains(t, q.Approve(t.Context(), digest, "bob", "yes"), "rejected")
		entry := add(t, q, "web")
		assert.True(t, entry.Rejected && entry.Answered())
		assert.Equal(t, "no\x00", entry.Reason)
		assert.Empty(t, entry.Approvals)

		change(t, pool, `UPDATE capdock_queue SET expires = 1`)
		_, err := q.Wait(t.Context(), waiting)
		require.ErrorIs(t, err, queue.ErrNotFound)
		assert.False(t, add(t, q, "web").Rejected)
	})
}

func TestARequestThatWasEditedInTheDatabaseIsNotShown(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, pool := open(t, db)
		add(t, q, "production")
		untouched := add(t, q, "other")
		change(t, pool, `UPDATE capdock_queue SET request = replace(request, 'production', 'scratch')`)
		listed, err := q.List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []queue.Entry{untouched}, listed)
		assert.Equal(t, "production", add(t, q, "production").Request.ContainerName)
	})
}

func TestTheBoundsHoldAmongProcessesThatStartTogether(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		var racers sync.WaitGroup
		var added atomic.Int32
		for i := range 4 {
			q, _ := open(t, db)
			racers.Go(func() {
				for j := range queue.MaxPerOwner / 2 {
					if _, err := q.Add(t.Context(), chain(owner), request(fmt.Sprint(i, "-", j))); err == nil {
						added.Add(1)
					} else {
						assert.ErrorIs(t, err, queue.ErrFull)
					}
				}
			})
		}
		racers.Wait()
		assert.EqualValues(t, queue.MaxPerOwner, added.Load())

		q, pool := open(t, db)
		change(t, pool, fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			INSERT INTO capdock_queue SELECT 'd' || i, 'o' || i, 0, 99999999999999, '{}', '' FROM n`, queue.MaxEntries-queue.MaxPerOwner-1))
		_, err := q.Add(t.Context(), chain("another"), request("last"))
		require.NoError(t, err)
		for i := 0; err == nil; i++ { // each takes a place from the owner, until the two are level
			_, err = q.Add(t.Context(), chain("another"), request(fmt.Sprint("more-", i)))
		}
		assert.ErrorContains(t, err, "in all")
		var all, owned int
		require.NoError(t, pool.QueryRowContext(t.Context(), `SELECT count(*), count(*) FILTER (WHERE owner = 'another') FROM capdock_queue`).Scan(&all, &owned))
		assert.Equal(t, []int{queue.MaxEntries, queue.MaxPerOwner / 2}, []int{all, owned})
		_, err = q.Add(t.Context(), chain("another"), request(strings.Repeat("x", queue.MaxRequestSize)))
		assert.ErrorContains(t, err, "too large")
	})
}

func TestALaterSchemaIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		q, pool := open(t, db)
		add(t, q, "web")
		change(t, pool, `INSERT INTO capdock_queue_schema VALUES (2)`)
		_, err := queue.New(pool).List(t.Context())
		assert.ErrorContains(t, err, "upgrade capdock")
	})
}

func TestAVersion1QueueOpensWhole(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		dump, err := os.ReadFile(map[string]string{"sqlite": "testdata/v1.sqlite.sql", "pgx": "testdata/v1.postgres.sql"}[db.Driver])
		require.NoError(t, err)
		q, pool := open(t, db)
		change(t, pool, string(dump))
		entries, err := q.List(t.Context())
		require.NoError(t, err)
		require.Len(t, entries, 2)
		assert.Equal(t, []*enforce.ApprovalRequest{request("web"), request("db")}, []*enforce.ApprovalRequest{entries[0].Request, entries[1].Request})
		assert.Equal(t, map[string]enforce.Approval{"ann": "first"}, entries[0].Approvals)
		assert.True(t, entries[1].Rejected)
		assert.Equal(t, "not today", entries[1].Reason)

		// The one that waits counts against its token, and can be answered.
		assert.Equal(t, queue.MaxPerOwner-1, fill(t, q, "more", owner))
		require.NoError(t, q.Approve(t.Context(), entries[0].Digest, "bob", "second"))
		assert.True(t, add(t, q, "web").Answered())
	})
}
