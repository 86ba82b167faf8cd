package sqlstore_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

// revokeMany adds n IDs, numbered from 1, to an empty store, faster than Revoke could.
func revokeMany(t testing.TB, db testdb.DB, n int) {
	t.Helper()
	id := map[string]string{"sqlite": "lower(hex(randomblob(32)))", "pgx": "encode(sha256(int4send(i)), 'hex')"}[db.Driver]
	execute(t, db, fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO capdock_revocations (id, seq) SELECT %s, i FROM n; ANALYZE capdock_revocations`, n, id))
}

func TestNoCallThatBeginsAfterRevokeIsAllowed(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		ctx, root := t.Context(), mint(t, capability.Spec{})
		token, sibling := attenuate(t, root, capability.Spec{}), attenuate(t, root, capability.Spec{Uses: 1 << 20})
		doomed := []capability.Token{token, attenuate(t, attenuate(t, token, capability.Spec{}), capability.Spec{})}
		replicas := []*replica{r, newReplica(t, db)}
		for i := range 4 {
			require.NoError(t, replicas[i%2].Authorize(ctx, doomed[i/2], stop()))
		}

		var revoked atomic.Bool
		together(9, func(i int) {
			if i == 8 {
				assert.NoError(t, r.Revoke(ctx, token.ID()))
				revoked.Store(true)
				return
			}
			for late := 0; late < 10; time.Sleep(time.Millisecond) {
				after := revoked.Load()
				if err := replicas[i%2].Authorize(ctx, doomed[i/2%2], stop()); after {
					late++
					assert.ErrorContains(t, err, "denied (revoked)")
				}
				if i >= 6 {
					assert.NoError(t, replicas[i%2].Authorize(ctx, sibling, stop()))
				}
			}
		})
		assert.NoError(t, r.Authorize(ctx, root, stop()))
	})
}

func TestRevocationEndsRunningWorkAndExpiryDoesNot(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		other, token := newReplica(t, db), mint(t, capability.Spec{})
		doomed := r.start(t, attenuate(t, token, capability.Spec{}), "op", migrate())
		spared := r.start(t, mint(t, capability.Spec{}), "", migrate())
		logs := stop()
		logs.Verb = capability.Logs
		stream := r.start(t, mint(t, capability.Spec{}), "", logs)
		waited := make(chan error, 1)
		go func() {
			_, err := other.AwaitOperation(t.Context(), token, node, "op")
			waited <- err
		}()

		r.ahead.Store(int64(2 * time.Hour))
		denial(t, ended(t, stream), enforce.CodeExpired)
		require.NoError(t, other.Revoke(t.Context(), token.ID()))
		denial(t, ended(t, doomed), enforce.CodeRevoked)
		denial(t, <-waited, enforce.CodeRevoked)
		assert.NoError(t, spared.Context().Err())
	})
}

func TestARevocationPastTheFirstPageCounts(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		require.NoError(t, r.Authorize(t.Context(), token, stop()))
		revokeMany(t, db, ledger.RevocationsPage)
		require.NoError(t, newReplica(t, db).Revoke(t.Context(), token.ID()))
		denial(t, r.Authorize(t.Context(), token, stop()), enforce.CodeRevoked)
		assert.NoError(t, r.Authorize(t.Context(), mint(t, capability.Spec{}), stop()))
	})
}

func TestRevokeRefusesATokenInPlaceOfItsID(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		encoded := mint(t, capability.Spec{}).Encode()
		err := r.Revoke(t.Context(), capability.ID(encoded))
		require.ErrorContains(t, err, "64 lower-case hex digits")
		assert.NotContains(t, err.Error(), encoded[:40])
		stored, _, err := open(t, db).Revocations(t.Context(), 0)
		require.NoError(t, err)
		assert.Empty(t, stored)
	})
}

func TestACursorSurvivesARestoreFromBackup(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		s := open(t, db)
		require.NoError(t, s.Revoke(t.Context(), linkID(1), forGood))
		_, cursor, err := s.Revocations(t.Context(), 0)
		require.NoError(t, err)
		execute(t, db, `DELETE FROM capdock_revocations; UPDATE capdock_revocation_seq SET seq = 0`)
		time.Sleep(2 * time.Millisecond)

		require.NoError(t, s.Revoke(t.Context(), linkID(2), forGood))
		got, _, err := s.Revocations(t.Context(), cursor)
		require.NoError(t, err)
		assert.Equal(t, []capability.ID{linkID(2)}, got)
	})
}

func TestASlowCommitIsNotOvertakenOnPostgres(t *testing.T) {
	db := testdb.Postgres(t)
	s, pool := open(t, db), db.Open(t)

	// A rival insert of the same ID stalls the first Revoke once it has its number.
	rival, err := pool.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	var pid int
	require.NoError(t, rival.QueryRow(`INSERT INTO capdock_revocations VALUES ($1, -1) RETURNING pg_backend_pid()`, linkID(1)).Scan(&pid))
	slow := make(chan error)
	go func() { slow <- s.Revoke(t.Context(), linkID(1), forGood) }()
	require.Eventually(t, func() (stalled bool) {
		assert.NoError(t, pool.QueryRow(`SELECT count(*) > 0 FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))`, pid).Scan(&stalled))
		return stalled
	}, patience, 5*time.Millisecond)

	assert.ErrorIs(t, s.Revoke(briefly(t), linkID(2), forGood), context.DeadlineExceeded)
	_, cursor, err := s.Revocations(t.Context(), 0)
	require.NoError(t, err)
	require.NoError(t, rival.Rollback())
	require.NoError(t, <-slow)
	require.NoError(t, s.Revoke(t.Context(), linkID(2), forGood))
	got, _, err := s.Revocations(t.Context(), cursor)
	require.NoError(t, err)
	assert.Equal(t, []capability.ID{linkID(1), linkID(2)}, got)
}

func TestOnlyAVerifiedTokensRevocationHasAnExpiry(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		stranger, err := capability.Mint(keyOf("stranger"), capability.Spec{TTL: time.Hour, Grants: grants("*")})
		require.NoError(t, err)
		bound := mint(t, capability.Spec{Holder: public("holder")[0]})
		presented, err := bound.Present(keyOf("holder"), node, capability.Spec{})
		require.NoError(t, err)
		byID := mint(t, capability.Spec{})
		together(3, func(i int) {
			if i == 2 {
				assert.NoError(t, r.Revoke(t.Context(), byID.ID()))
			} else {
				assert.NoError(t, r.RevokeToken(t.Context(), []capability.Token{stranger, presented}[i]))
			}
		})
		contents, err := bound.Contents()
		require.NoError(t, err)
		assert.Equal(t, 2, count(t, db, "capdock_revocations WHERE expires IS NULL"))
		assert.Equal(t, 1, count(t, db, fmt.Sprintf("capdock_revocations WHERE id = '%s' AND expires = %d", bound.ID(), contents.Expires().UnixMilli())))
	})
}
