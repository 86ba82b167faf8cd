package queue

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
)

// Conditions on a row, by how its answers are encoded.
const (
	isRejected = `answers LIKE '{"rejected":true%'`
	isUnsigned = `answers = '{}'`
)

// A lineage is the IDs of a token's links, from the first. A row's owner holds them with spaces
// between, and may hold only the first.
type lineage []string

// lineageOf also returns when the token expires. It leaves out a presentation, since the call may
// be repeated with another.
func lineageOf(token capability.Contents) (ids lineage, expires time.Time) {
	token.Links = slices.DeleteFunc(slices.Clone(token.Links), func(link capability.Link) bool { return link.Node != "" })
	for _, link := range token.Links {
		ids = append(ids, string(link.ID))
	}
	return ids, token.Expires()
}

func (l lineage) String() string { return strings.Join(l, " ") }

// at returns the link at a depth, or "" for a token that ends above it.
func (l lineage) at(depth int) string {
	if depth < len(l) {
		return l[depth]
	}
	return ""
}

// A place is a request that waits.
type place struct {
	digest   string
	owner    lineage
	unsigned bool
}

// makeRoom returns nil once there is a place for one more request of the asker's.
func makeRoom(ctx context.Context, tx *sql.Tx, asker lineage) error {
	var all, owned int
	family := asker.at(0) + "%"
	err := tx.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE owner LIKE $1) FROM capdock_queue WHERE NOT `+isRejected, family).Scan(&all, &owned)
	if err != nil || owned < maxPerOwner && all < maxEntries {
		return err
	}
	full := fmt.Errorf("%w: %d of this token's; wait for them to be answered or to expire", ErrFull, owned)
	if owned < maxPerOwner {
		family, full = "%", fmt.Errorf("%w: %d in all; try again later", ErrFull, all)
	}
	taken, err := places(ctx, tx, family)
	if err != nil {
		return err
	}
	digest, found := displaced(taken, asker)
	if !found {
		return full
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM capdock_queue WHERE digest = $1`, digest)
	return err
}

// places returns the newest first.
func places(ctx context.Context, tx *sql.Tx, owners string) (taken []place, err error) {
	rows, err := tx.QueryContext(ctx, `SELECT digest, owner, `+isUnsigned+` FROM capdock_queue
		WHERE owner LIKE $1 AND NOT `+isRejected+` ORDER BY added DESC, digest`, owners)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var p place
		var owner string
		if err := rows.Scan(&p.digest, &owner, &p.unsigned); err != nil {
			return nil, err
		}
		p.owner = strings.Fields(owner)
		taken = append(taken, p)
	}
	return taken, rows.Err()
}

// displaced picks the request that gives way to the asker's. At each link of the asker's chain it
// compares whole branches, so a token gains nothing by making children. A branch gives up its newest
// unsigned request, and only if it then still has as many as the asker's, so no two take turns.
func displaced(taken []place, asker lineage) (digest string, found bool) {
	for depth := range len(asker) + 1 {
		held := map[string]int{}
		for _, p := range taken {
			held[p.owner.at(depth)]++
		}
		most := held[asker.at(depth)] + 1
		for _, p := range taken {
			if n := held[p.owner.at(depth)]; p.unsigned && n > most {
				digest, found, most = p.digest, true, n
			}
		}
		if found {
			break
		}
		taken = slices.DeleteFunc(taken, func(p place) bool { return p.owner.at(depth) != asker.at(depth) })
	}
	return digest, found
}

// Withdraw removes the requests of a link that is revoked, and those of its descendants.
func (q *Queue) Withdraw(ctx context.Context, id capability.ID) error {
	if !id.Valid() {
		return fmt.Errorf("%.80q is no link's ID", id)
	}
	return q.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM capdock_queue WHERE owner LIKE $1`, "%"+string(id)+"%")
		return err
	})
}
