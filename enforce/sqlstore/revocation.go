package sqlstore

import (
	"context"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// Revoke implements [enforce.Store]. A revocation is kept for good, since an ID does not say when its
// token ends.
func (s *Store) Revoke(ctx context.Context, id capability.ID) error {
	return s.write(ctx, func(c conn) error {
		// The row stays locked until the commit, so numbers become visible in order, as those of a
		// sequence would not. They keep up with the clock, so that a database restored from a backup
		// gives out none that a running enforcer's cursor has passed.
		var seq int64
		if err := c.row(`UPDATE capdock_revocation_seq SET seq = {greatest}(seq + 1, {now} * 1000) RETURNING seq`).Scan(&seq); err != nil {
			return err
		}
		_, err := c.exec(`INSERT INTO capdock_revocations (id, seq) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING`, string(id), seq)
		return err
	})
}

// Revocations implements [enforce.Store].
func (s *Store) Revocations(ctx context.Context, after int64) (ids []capability.ID, next int64, err error) {
	err = s.read(ctx, func(c conn) (err error) {
		next = after
		ids, err = collect(c, func(row scanner) (id capability.ID, err error) {
			err = row.Scan(&id, &next)
			return id, err
		}, `SELECT id, seq FROM capdock_revocations WHERE seq > $1 ORDER BY seq LIMIT $2`, after, enforce.RevocationsPage)
		return err
	})
	if err != nil {
		return nil, after, err
	}
	return ids, next, nil
}
