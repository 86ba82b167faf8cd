package queue

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/sqldb"
)

// watchInterval is too short for a person to notice.
const watchInterval = 250 * time.Millisecond

// An arrival is one stay of a request in the queue. The same call may come again once it has been made.
type arrival struct {
	digest string
	added  int64
}

// Watch yields each request that waits for an answer, once, and then those that come, until ctx ends. It
// goes on after an error, so a store that restarts does not end it.
func (q *Queue) Watch(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for seen := map[arrival]bool{}; ; {
			e, err := q.next(ctx, seen)
			switch found := e.Request != nil; {
			case ctx.Err() != nil, (found || err != nil) && !yield(e, err):
				return
			case !found:
				select {
				case <-ctx.Done():
				case <-time.After(watchInterval):
				}
			}
		}
	}
}

// next returns the oldest unanswered entry that has not been seen, or the zero Entry. It loads no other,
// since requests may be large, and it forgets those that have left.
func (q *Queue) next(ctx context.Context, seen map[arrival]bool) (found Entry, err error) {
	err = q.read(ctx, func(c sqldb.Conn) error {
		scan := func(row sqldb.Scanner) (a arrival, err error) {
			err = row.Scan(&a.digest, &a.added)
			return a, err
		}
		present, err := sqldb.Collect(c, scan, `SELECT digest, added FROM capdock_queue WHERE expires > $1 ORDER BY added, digest`, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		fresh := slices.DeleteFunc(slices.Clone(present), func(a arrival) bool { return seen[a] })
		if len(seen) > len(present)-len(fresh) {
			maps.DeleteFunc(seen, func(a arrival, _ bool) bool { return !slices.Contains(present, a) })
		}
		for _, a := range fresh {
			e, err := get(c, a.digest)
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			if seen[a] = true; err == nil && !e.Answered() {
				found = e
				break
			}
		}
		return nil
	})
	return found, err
}
