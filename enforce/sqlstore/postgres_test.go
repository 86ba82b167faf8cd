package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

func TestTheStoreWorksThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), testdb.Pooled(t)
	replicas := make([]*replica, 4)
	together(len(replicas), func(i int) { replicas[i] = newReplica(t, db) })

	const uses = 20
	token, allowed := mint(t, capability.Spec{Uses: uses}), make(chan string, 2*uses)
	together(2*uses, func(i int) {
		id := fmt.Sprint("op-", i)
		p, err := replicas[i%len(replicas)].begin(ctx, token, id, migrate())
		if err != nil {
			assert.ErrorContains(t, err, string(enforce.CodeUsedUp))
			return
		}
		assert.NoError(t, p.Finish(done()))
		allowed <- id
	})
	close(allowed)
	assert.Len(t, allowed, uses)
	late := newReplica(t, db)
	for id := range allowed {
		assert.Equal(t, done(), late.replay(t, token, id, migrate()).Report)
	}

	free := mint(t, capability.Spec{})
	require.NoError(t, late.Authorize(ctx, free, stop()))
	require.NoError(t, replicas[0].Revoke(ctx, free.ID()))
	denial(t, late.Authorize(ctx, free, stop()), enforce.CodeRevoked)

	// The pooler is one that breaks pgx's default, and the store leaves that default to the pool's owner.
	pool := db.Open(t)
	_, err := sqlstore.New(ctx, pool)
	require.NoError(t, err)
	pool.SetMaxIdleConns(0) // each new connection prepares the statement again, under the same name
	for i := 0; i < 10 && err == nil; i++ {
		err = pool.QueryRowContext(ctx, "SELECT 1").Scan(new(int))
	}
	require.ErrorContains(t, err, "prepared statement")
}

// A wrapper hides pgx's connection, as a driver for tracing does.
type wrapper struct{ dsn string }

type wrappedConn struct{ *stdlib.Conn }

func (wrapper) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (w wrapper) Connect(context.Context) (driver.Conn, error) {
	conn, err := w.Driver().Open(w.dsn)
	if err != nil {
		return nil, err
	}
	return wrappedConn{conn.(*stdlib.Conn)}, nil
}

func TestTheStoreWorksWithAWrappedDriverAndWithEachModeOfPgx(t *testing.T) {
	t.Parallel()
	pooled := testdb.Pooled(t)
	pools := map[string]*sql.DB{
		"wrapped":         sql.OpenDB(wrapper{testdb.Postgres(t).DSN}),
		"wrapped, pooled": sql.OpenDB(wrapper{pooled.With("default_query_exec_mode=exec").DSN}),
	}
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		pools[mode] = pooled.With("default_query_exec_mode=" + mode).Open(t)
	}
	for name, pool := range pools {
		store, err := sqlstore.New(t.Context(), pool)
		require.NoError(t, err, name)
		s, report := inner.Of(store), ledger.Report{Outcome: "done", Result: []byte("\x00\xff\\x'")}
		finished(t, s, intent(name), report)
		assert.Equal(t, report, fetch(t, s, name).Report, name)
		require.NoError(t, pool.Close())
	}
}

func TestARunningEnforcerDeniesWhileItsServerIsAStandby(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	r, token := newReplica(t, cluster.DB()), mint(t, capability.Spec{})
	authorize := func() error { return r.Authorize(t.Context(), token, stop()) }
	require.NoError(t, authorize())

	cluster.Demote(t)
	require.NoError(t, cluster.DB().Open(t).PingContext(t.Context()), "a standby answers")
	time.Sleep(time.Second) // the copy of the revoked set runs out
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.ErrorContains(t, authorize(), "standby") }, patience, 50*time.Millisecond)
	unavailable(t, authorize(), "connect to the primary")

	cluster.Promote(t)
	assert.Eventually(t, func() bool { return authorize() == nil }, patience, 50*time.Millisecond)
}
