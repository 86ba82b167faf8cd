package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

func (s *tables) Revoke(ctx context.Context, id capability.ID, expires time.Time) error {
	return s.write(ctx, func(c conn) error {
		// The row stays locked until the commit, so numbers become visible in order, as those of a
		// sequence would not. They keep up with the clock, so that a database restored from a backup
		// gives out none that a running enforcer's cursor has passed.
		var seq, now int64
		if err := c.Row(`UPDATE capdock_revocation_seq SET seq = {greatest}(seq + 1, {now} * 1000) RETURNING seq, {now}`).Scan(&seq, &now); err != nil {
			return err
		}
		// As with a counter, an enforcer with a slow clock may still accept what has expired here.
		end := sql.NullInt64{Int64: max(expires.UnixMilli(), now), Valid: !expires.IsZero()}
		_, err := c.Exec(`INSERT INTO capdock_revocations (id, seq, expires) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING`, string(id), seq, end)
		return err
	})
}

func (s *tables) Revoked(ctx context.Context, ids []capability.ID) (revoked []capability.ID, err error) {
	list, args := sqldb.Among(ids)
	err = s.read(ctx, func(c conn) (err error) {
		revoked, err = sqldb.Collect(c.Conn, sqldb.ScanOne[capability.ID], `SELECT id FROM capdock_revocations WHERE id IN `+list, args...)
		return err
	})
	return revoked, err
}

// Revocations also looks for an upgrade or a failover, since no call is allowed without a recent answer from it.
func (s *tables) Revocations(ctx context.Context, after int64) (ids []capability.ID, latest int64, err error) {
	err = s.read(ctx, func(c conn) (err error) {
		var version int
		var standby bool
		err = c.Row(`SELECT (SELECT coalesce(max(seq), 0) FROM capdock_revocations), max(version), {standby} FROM capdock_schema`).
			Scan(&latest, &version, &standby)
		switch {
		case err != nil:
			return err
		case standby:
			return errStandby
		}
		if err := checkVersion(version); err != nil || latest <= after {
			return err
		}
		ids, err = sqldb.Collect(c.Conn, sqldb.ScanOne[capability.ID],
			`SELECT id FROM capdock_revocations WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3`, after, latest, ledger.RevocationsPage)
		return err
	})
	if err != nil {
		return nil, after, err
	}
	return ids, latest, nil
}
