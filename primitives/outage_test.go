package primitives_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

func TestAnOutcomeSurvivesAShortOutageOfTheStore(t *testing.T) {
	slow(t)
	cluster := testdb.NewCluster(t)
	w, ended := opsNewWorld(t, cluster.DB()), make(chan error, 1)
	id := w.launch(t, "job", primitives.OnEnd(func(_ primitives.ExecResult, err error) { ended <- err }))
	cluster.Crash(t)
	w.says <- "built"
	w.says <- "succeed"
	time.Sleep(3 * time.Second)
	cluster.Start(t)

	require.NoError(t, receive(t, ended))
	var op primitives.Operation
	require.Eventually(t, func() bool { // its pool has connections to the server that crashed
		var err error
		op, err = w.there.Wait(t.Context(), id)
		return err == nil
	}, patience, tick)
	assert.Equal(t, []any{primitives.Done, "built"}, []any{op.Result.Outcome, string(op.Result.Stdout)})
}

func TestACommandThatCannotBeRetriedOutlastsALockedStore(t *testing.T) {
	slow(t)
	db := testdb.SQLite(t)
	w := opsNewWorld(t, db)
	id := w.launch(t, "job")
	holder, err := testdb.DB{Driver: db.Driver, DSN: db.DSN + "?_pragma=busy_timeout(30000)"}.Open(t).Conn(t.Context())
	require.NoError(t, err)
	defer holder.Close()
	_, err = holder.ExecContext(t.Context(), "BEGIN EXCLUSIVE")
	require.NoError(t, err)
	time.Sleep(12 * time.Second)

	op, err := w.here.Operation(t.Context(), id)
	require.NoError(t, err)
	require.True(t, op.Running)
	_, err = holder.ExecContext(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	w.says <- "succeed"
	op, err = w.here.Wait(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, op.Result.Outcome)
}

func TestStoringOutputCostsOnlyWhatIsNew(t *testing.T) {
	slow(t)
	db := testdb.Postgres(t)
	w, pool := opsNewWorld(t, db), db.Open(t)
	// Each version of a row is a write. The trigger adds up their sizes, in whichever table they are.
	_, err := pool.Exec(`
		CREATE TABLE written (bytes BIGINT);
		CREATE FUNCTION weigh() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO written VALUES (length(NEW::text) / 2);
			RETURN NULL;
		END $$;
		DO $$ DECLARE name TEXT; BEGIN
			FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename LIKE 'capdock%' LOOP
				EXECUTE format('CREATE TRIGGER weigh AFTER INSERT OR UPDATE ON %I FOR EACH ROW EXECUTE FUNCTION weigh()', name);
			END LOOP;
		END $$`)
	require.NoError(t, err)

	id, printed := w.launch(t, "job.again"), 0
	for _, text := range []string{strings.Repeat("x", 200<<10), "one\n", "two\n", "three\n"} {
		w.says <- text
		printed += len(text)
		w.output(t, id, primitives.Cursor{}, int64(printed))
	}
	w.says <- "succeed"
	op, err := w.there.Wait(t.Context(), id)
	require.NoError(t, err)
	assert.Len(t, op.Result.Stdout, printed)
	var written int
	require.NoError(t, pool.QueryRow(`SELECT sum(bytes) FROM written`).Scan(&written))
	assert.InDelta(t, printed, written, float64(printed)/4)
}
