package sqlstore_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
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

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func unavailable(t *testing.T, err error, why string) {
	t.Helper()
	d := denial(t, err, enforce.CodeStore)
	assert.True(t, d.Retryable)
	assert.Contains(t, d.Reason, "the store is unavailable")
	assert.Contains(t, d.Reason, why)
}

func TestALockedStoreDeniesAndSpendsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token := mint(t, capability.Spec{Uses: 1})
		holder, err := db.Open(t).Conn(t.Context())
		require.NoError(t, err)
		defer holder.Close()
		_, err = holder.ExecContext(t.Context(), map[string]string{
			"sqlite": "BEGIN EXCLUSIVE",
			"pgx":    "BEGIN; LOCK capdock_counters, capdock_revocations IN EXCLUSIVE MODE",
		}[db.Driver])
		require.NoError(t, err)

		assert.NoError(t, newReplica(t, db).Authorize(t.Context(), mint(t, capability.Spec{}), stop()), "reading needs no lock")
		unavailable(t, r.Authorize(briefly(t), token, stop()), "locked")
		_, err = r.begin(briefly(t), token, "op", stop())
		unavailable(t, err, "locked")
		assert.ErrorIs(t, r.Revoke(briefly(t), token.ID()), context.DeadlineExceeded)

		_, err = holder.ExecContext(t.Context(), "ROLLBACK")
		require.NoError(t, err)
		assert.Equal(t, 1, inner.Of(r.start(t, token, "op", stop())).Operation().Attempts)
	})
}

func TestASQLiteBusyTimeoutDoesNotOutlastTheDeadline(t *testing.T) {
	db := testdb.SQLite(t)
	s := open(t, testdb.DB{Driver: db.Driver, DSN: db.DSN + "?_pragma=busy_timeout(3600000)"})
	holder := db.Open(t)
	_, err := holder.Exec("BEGIN EXCLUSIVE")
	require.NoError(t, err)
	assert.ErrorIs(t, s.Revoke(briefly(t), linkID(1), forGood), context.DeadlineExceeded)
	require.NoError(t, holder.Close())
	assert.NoError(t, s.Revoke(t.Context(), linkID(1), forGood))
}

func TestAFullStoreDeniesAndKeepsWhatItHad(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, large := mint(t, capability.Spec{Uses: 2}), stop()
		large.Options = map[string]string{"note": strings.Repeat("x", 1<<20)}
		require.NoError(t, r.start(t, token, "before", stop()).Finish(done()))

		full := db
		if db.Driver == "sqlite" {
			full.DSN += "?_pragma=max_page_count(40)"
		} else {
			// PostgreSQL has no quota, so a trigger raises its error, and at the worst moment: the commit.
			execute(t, db, `
				CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
					IF current_setting('application_name') = 'full' THEN RAISE disk_full; END IF;
					RETURN NULL;
				END $$;
				CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON capdock_operations INITIALLY DEFERRED
					FOR EACH ROW EXECUTE FUNCTION no_room()`)
			full = db.With("application_name=full")
		}
		cramped := newReplica(t, full)
		_, err := cramped.begin(t.Context(), token, "large", large)
		unavailable(t, err, "full")

		assert.Equal(t, done(), cramped.record(t, token, "before").Report)
		assert.Equal(t, 1, inner.Of(r.start(t, token, "large", large)).Operation().Attempts)
	})
}

func TestAStoreThatIsDownDeniesAndLosesNothing(t *testing.T) {
	t.Parallel()
	outage := func(t *testing.T, db testdb.DB, begin, end func()) {
		ctx, r := t.Context(), newReplica(t, db)
		free, spent, unspent, revoked := mint(t, capability.Spec{}), mint(t, capability.Spec{Uses: 1}), mint(t, capability.Spec{Uses: 1}), mint(t, capability.Spec{})
		require.NoError(t, r.start(t, spent, "op", migrate()).Finish(done()))
		require.NoError(t, open(t, db).Revoke(ctx, revoked.ID(), forGood))
		logs := stop()
		logs.Verb = capability.Logs
		running, stream := r.start(t, free, "", migrate()), r.start(t, free, "", logs)

		begin()
		unavailable(t, r.Authorize(ctx, unspent, stop()), "")
		assert.ErrorContains(t, r.Revoke(ctx, free.ID()), "unavailable")
		time.Sleep(time.Second) // the copy of the revoked set runs out
		unavailable(t, r.Authorize(ctx, free, stop()), "")
		_, err := r.Operation(ctx, free, node, "op")
		unavailable(t, err, "")
		unavailable(t, ended(t, stream), "")
		assert.NoError(t, running.Context().Err(), "an outage is no revocation")

		end()
		assert.NoError(t, r.Authorize(ctx, unspent, stop()))
		denial(t, r.Authorize(ctx, spent, stop()), enforce.CodeUsedUp)
		denial(t, r.Authorize(ctx, revoked, stop()), enforce.CodeRevoked)
		assert.Equal(t, done(), r.replay(t, free, "op", migrate()).Report)
	}
	t.Run("postgres crashes", func(t *testing.T) {
		cluster := testdb.NewCluster(t)
		outage(t, cluster.DB(), func() { cluster.Crash(t) }, func() { cluster.Start(t) })
	})
	t.Run("sqlite loses its tables", func(t *testing.T) {
		db := testdb.SQLite(t)
		patient := testdb.DB{Driver: db.Driver, DSN: db.DSN + "?_pragma=busy_timeout(30000)"}
		rename := func(from, to string) {
			for _, table := range []string{"revocations", "counters", "operations"} {
				execute(t, patient, fmt.Sprintf("ALTER TABLE %s_%s RENAME TO %s_%[2]s", from, table, to))
			}
		}
		outage(t, db, func() { rename("capdock", "away") }, func() { rename("away", "capdock") })
	})
}

func TestAPostgresStandbyIsRefused(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	open(t, cluster.DB())
	cluster.Demote(t)
	_, err := sqlstore.New(t.Context(), cluster.DB().Open(t))
	assert.ErrorContains(t, err, "connect to the primary")
}

func TestErrorsHoldNoPassword(t *testing.T) {
	// This server accepts connections and never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	nowhere := filepath.Join(t.TempDir(), "nowhere")
	for dsn, want := range map[string]string{
		"postgres://user:hunter2@" + silent.Addr().String() + "/db": "out of reach",
		"host='" + nowhere + "' password=hunter2":                   "failed to connect",
		"host='" + nowhere + "' password = hunter2 port=bad":        "not valid",
	} {
		ctx := t.Context()
		if want == "out of reach" {
			ctx = briefly(t)
		}
		_, err := sqlstore.New(ctx, testdb.DB{Driver: "pgx", DSN: dsn}.Open(t))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v", err), "hunter2")
	}
}

func TestCallsGivenUpAtAnyMomentLeaveNoLockAndCountTruly(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		s, spent := open(t, db), 0
		for i := range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Duration(i*i)*time.Microsecond, cancel)
			if s.Spend(ctx, counter("c", 1000), nil, 0) == nil {
				spent++
			}
		}
		other := open(t, db)
		require.NoError(t, other.Spend(t.Context(), counter("c", spent+1), nil, 0))
		assert.Equal(t, &ledger.SpentError{ID: "c"}, other.CanSpend(t.Context(), counter("c", spent+1)))
	})
}
