package sqlstore_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

const day = 24 * time.Hour

func count(t *testing.T, db testdb.DB, table string) (rows int) {
	t.Helper()
	pool := db.Open(t)
	defer pool.Close()
	require.NoError(t, pool.QueryRow("SELECT count(*) FROM "+table).Scan(&rows))
	return rows
}

func TestManyCanCreateTheSchemaAtOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		together(8, func(i int) {
			if s, err := sqlstore.New(t.Context(), db.Open(t)); assert.NoError(t, err) {
				assert.NoError(t, inner.Of(s).Revoke(t.Context(), linkID(i), forGood))
			}
		})
		assert.Equal(t, 8, count(t, db, "capdock_revocations"))
	})
}

func TestANewerSchemaIsRefusedAndLeftAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		running := newReplica(t, db)
		require.NoError(t, open(t, db).Revoke(t.Context(), linkID(1), forGood))
		execute(t, db, "INSERT INTO capdock_schema VALUES (99)")
		unavailable(t, running.Check(t.Context(), mint(t, capability.Spec{}), stop()), "upgrade capdock")
		_, err := sqlstore.New(t.Context(), db.Open(t))
		require.ErrorIs(t, err, sqlstore.ErrNewerSchema)
		assert.ErrorContains(t, err, "version 99")
		assert.Equal(t, 1, count(t, db, "capdock_revocations"))
		assert.Equal(t, 1, count(t, db, "capdock_schema WHERE version = 99"))
	})
}

func TestAFailedMigrationLeavesNothingBehind(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		execute(t, db, "CREATE TABLE capdock_operations (mine INTEGER)")
		_, err := sqlstore.New(t.Context(), db.Open(t))
		require.ErrorContains(t, err, "migrating to version 1")
		execute(t, db, "DROP TABLE capdock_operations")
		assert.NoError(t, open(t, db).Revoke(t.Context(), linkID(1), forGood))
	})
}

func TestSQLiteInMemoryNeedsAPoolOfOne(t *testing.T) {
	for _, dsn := range []string{":memory:", "", "file:test?mode=memory&cache=shared"} {
		pool := testdb.DB{Driver: "sqlite", DSN: dsn}.Open(t)
		_, err := sqlstore.New(t.Context(), pool)
		require.ErrorContains(t, err, "SetMaxOpenConns(1)")

		pool.SetMaxOpenConns(1)
		store, err := sqlstore.New(t.Context(), pool)
		require.NoError(t, err)
		s := inner.Of(store)
		together(4, func(int) { assert.NoError(t, s.Spend(t.Context(), counter("c", 4), nil, 0)) })
		for range 2 {
			assert.Equal(t, &ledger.SpentError{ID: "c"}, s.Spend(t.Context(), counter("c", 4), nil, 0))
		}
	}
}

func TestNewSaysWhatIsWrongWithItsInput(t *testing.T) {
	_, err := sqlstore.New(t.Context(), nil)
	assert.ErrorContains(t, err, "nil")
	db := testdb.SQLite(t)
	_, err = sqlstore.New(t.Context(), db.Open(t), sqlstore.WithRetention(0))
	assert.ErrorContains(t, err, "retention")

	const text = "commands: {} # a catalog, and no database\n"
	require.NoError(t, os.WriteFile(db.DSN, []byte(text), 0o600))
	_, err = sqlstore.New(t.Context(), db.Open(t))
	assert.ErrorContains(t, err, "not a database")
	left, err := os.ReadFile(db.DSN)
	require.NoError(t, err)
	assert.Equal(t, text, string(left))
}

func TestAVersion1StoreOpensWhole(t *testing.T) {
	dump, err := os.ReadFile("testdata/v1.sqlite.sql")
	require.NoError(t, err)
	ctx, db := t.Context(), testdb.SQLite(t)
	execute(t, db, string(dump))
	s := open(t, db)

	revoked, _, err := s.Revocations(ctx, 0)
	require.NoError(t, err)
	assert.Equal(t, []capability.ID{linkID(1), linkID(2)}, revoked)
	assert.NoError(t, s.CanSpend(ctx, counter("twice", 3)))
	assert.Equal(t, &ledger.SpentError{ID: "twice"}, s.CanSpend(ctx, counter("twice", 2)))

	// Through an enforcer, since the digests of scope and input are part of the format.
	r, token := newReplica(t, db), mint(t, capability.Spec{Subject: "reaper"})
	op := r.replay(t, token, "done", confirmed())
	assert.Equal(t, done(), op.Report)
	want := confirmed()
	want.Operation = "done"
	assert.Equal(t, want, op.Request)
	assert.Equal(t, enforce.Report{Outcome: enforce.Failed, Error: "exit code 1"}, r.replay(t, token, "failed", migrate()).Report)
	assert.Equal(t, enforce.Unknown, r.replay(t, token, "crashed", migrate()).Outcome)
	assert.Equal(t, enforce.Unchanged, r.replay(t, token, "absent", stop()).Outcome)
	assert.Equal(t, 2, inner.Of(r.start(t, token, "resumable", stop())).Operation().Attempts)
}

// age moves all that is stored into the past.
func age(t *testing.T, db testdb.DB, by time.Duration) {
	execute(t, db, fmt.Sprintf(`UPDATE capdock_counters SET expires = expires - %d;
		UPDATE capdock_revocations SET expires = expires - %[1]d;
		UPDATE capdock_operations SET started = started - %[1]d, updated = updated - %[1]d, settled = settled - %[1]d`, by.Milliseconds()))
}

func TestPruningTakesOnlyWhatCanNoLongerMatter(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		ctx, s := t.Context(), open(t, db)
		// By the database's clock this expired years ago, but an enforcer has just accepted it.
		skewed := []ledger.Counter{{ID: "skewed", Limit: 1, Expires: time.Unix(1e9, 0)}}
		require.NoError(t, s.Spend(ctx, append(counter("used", 1), skewed...), nil, 0))
		require.NoError(t, s.Revoke(ctx, linkID(1), forGood))
		require.NoError(t, s.Revoke(ctx, linkID(2), time.Now().Add(time.Hour)))
		require.NoError(t, s.Revoke(ctx, linkID(3), time.Unix(1e9, 0)))
		require.NoError(t, s.Spend(ctx, nil, intent("done"), time.Hour))
		require.NoError(t, s.Finish(ctx, "done", ledger.Report{Outcome: "done"}, ledger.Update{Add: []ledger.Piece{{Data: []byte("out")}}}))
		finished(t, s, intent("lost"), ledger.Report{Outcome: "unknown"})
		finished(t, s, intent("resumed"), ledger.Report{Outcome: "failed", RetrySafe: true})
		require.NoError(t, s.Resume(ctx, nil, retry("resumed"), time.Hour))
		lapsed(t, s, "crashed")

		all, undecided := []string{"crashed", "done", "lost", "resumed"}, []string{"crashed", "lost", "resumed"}
		for _, step := range []struct {
			passes     time.Duration
			options    []sqlstore.Option
			counters   int
			operations []string
		}{
			{6 * day, nil, 2, all},
			{23 * day, nil, 0, all},
			{2 * day, []sqlstore.Option{sqlstore.WithRetention(90 * day)}, 0, all},
			{0, nil, 0, undecided},
			{1000 * day, nil, 0, undecided},
		} {
			age(t, db, step.passes)
			require.NoError(t, open(t, db, step.options...).Spend(ctx, nil, nil, 0))
			assert.Equal(t, step.operations, listed(t, s, ledger.Filter{Limit: 9}))
			assert.Equal(t, len(step.operations)-len(undecided), count(t, db, "capdock_output"))
			assert.Equal(t, 1+step.counters, count(t, db, "capdock_revocations"))
			assert.Equal(t, step.counters, count(t, db, "capdock_counters"))
		}
		assert.Equal(t, 1, count(t, db, "capdock_revocations WHERE id = '"+string(linkID(1))+"'"))
	})
}

func TestABacklogIsPrunedABatchAtATime(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		s := open(t, db)
		execute(t, db, `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 450)
			INSERT INTO capdock_counters SELECT CAST(i AS TEXT), 1, 0 FROM n`)
		for _, left := range []int{250, 50, 0} {
			require.NoError(t, s.Spend(t.Context(), nil, nil, 0))
			assert.Equal(t, left, count(t, db, "capdock_counters"))
		}
	})
}
