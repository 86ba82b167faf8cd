package queue

import (
	"context"
	"database/sql"
	"slices"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
)

// Redeem makes a call with the approvals of the entries that it may be, and forgets those that it spent
// or that were refused for it. In doubt it keeps them: if they are spent, the next call finds that out.
// The error is about the queue, and the reply stands either way.
func (q *Queue) Redeem(ctx context.Context, entries []Entry, call func([]enforce.Approval) calls.Reply) (calls.Reply, error) {
	var approvals []enforce.Approval
	for _, e := range entries {
		approvals = append(approvals, e.Approvals...)
	}
	reply, tried := call(approvals), -1
	if request := reply.Approval(); request != nil {
		digest, _ := request.Digest() // the enforcer has computed it before
		tried = slices.IndexFunc(entries, func(e Entry) bool { return e.Digest == digest })
	} else if reply.Admitted() && len(entries) == 1 {
		tried = 0
	}
	if tried < 0 {
		return reply, nil
	}
	return reply, q.forget(context.WithoutCancel(ctx), entries[tried])
}

// forget deletes e's approvals, and the entry if they were all that it had. While the call ran, a twin
// may have made a new entry under the same digest, which may have been answered.
func (q *Queue) forget(ctx context.Context, e Entry) error {
	return q.write(ctx, func(tx *sql.Tx) error {
		var deleted int64
		for _, approval := range e.Approvals {
			result, err := tx.ExecContext(ctx, `DELETE FROM capdock_queue_approvals WHERE digest = $1 AND approval = $2`, e.Digest, string(approval))
			if err != nil {
				return err
			}
			rows, err := result.RowsAffected()
			if err != nil {
				return err
			}
			deleted += rows
		}
		if deleted == 0 {
			return nil
		}
		return remove(ctx, tx, "digest = $1 AND NOT EXISTS (SELECT 1 FROM capdock_queue_approvals WHERE digest = $1)", e.Digest)
	})
}
