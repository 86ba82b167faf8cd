package queue

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/sqldb"
)

// Conditions on a row, by how its answers are encoded.
const (
	isRejected = `answers LIKE '{"rejected":true%'`
	isUnsigned = `answers = '{}'`
)

// linkIDs are the IDs of a token's links, from the first. The column owner holds them with spaces
// between. In a row that an earlier release wrote, it holds only the first.
type linkIDs []string

// linkIDsOf returns the IDs of a token, and when it expires. It leaves out a presentation, since the call may
// be repeated with another.
func linkIDsOf(token capability.Contents) (ids linkIDs, expires time.Time) {
	token.Links = slices.DeleteFunc(slices.Clone(token.Links), func(link capability.Link) bool { return link.Node != "" })
	for _, link := range token.Links {
		ids = append(ids, string(link.ID))
	}
	return ids, token.Expires()
}

func (l linkIDs) String() string { return strings.Join(l, " ") }

// at returns the link at a depth, or "" for a token that ends above it.
func (l linkIDs) at(depth int) string {
	if depth < len(l) {
		return l[depth]
	}
	return ""
}

// A place is what makeRoom needs to know of a request that waits.
type place struct {
	digest   string
	owner    linkIDs
	unsigned bool
}

// makeRoom returns nil once there is a place for one more request of the asker's.
func makeRoom(c sqldb.Conn, asker linkIDs) error {
	var all, owned int
	owners := asker.at(0) + "%"
	err := c.Row(`SELECT count(*), count(*) FILTER (WHERE owner LIKE $1) FROM capdock_queue WHERE NOT `+isRejected, owners).Scan(&all, &owned)
	if err != nil || owned < maxPerOwner && all < maxEntries {
		return err
	}
	full := fmt.Errorf("%w: %d of this token's; wait for them to be answered or to expire", ErrFull, owned)
	if owned < maxPerOwner {
		owners, full = "%", fmt.Errorf("%w: %d in all; try again later", ErrFull, all)
	}
	taken, err := places(c, owners)
	if err != nil {
		return err
	}
	digest, found := displaced(taken, asker)
	if !found {
		return full
	}
	_, err = c.Exec(`DELETE FROM capdock_queue WHERE digest = $1`, digest)
	return err
}

// places returns the requests that wait, of the owners that match a LIKE pattern, the newest first.
func places(c sqldb.Conn, owners string) ([]place, error) {
	return sqldb.Collect(c, func(row sqldb.Scanner) (p place, err error) {
		var owner string
		err = row.Scan(&p.digest, &owner, &p.unsigned)
		p.owner = strings.Fields(owner)
		return p, err
	}, `SELECT digest, owner, `+isUnsigned+` FROM capdock_queue WHERE owner LIKE $1 AND NOT `+isRejected+` ORDER BY added DESC, digest`, owners)
}

// displaced picks the request to drop from a full queue, to make room for the asker's.
//
// It walks down the asker's chain. At each depth it counts the requests of each link together with those
// of its descendants, so a token gains nothing by making children. The link with the most loses its newest
// unsigned request, but only if it has at least two more than the asker's link. Otherwise two tokens
// could push each other out for ever.
func displaced(taken []place, asker linkIDs) (digest string, found bool) {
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
	return q.write(ctx, func(c sqldb.Conn) error {
		_, err := c.Exec(`DELETE FROM capdock_queue WHERE owner LIKE $1`, "%"+string(id)+"%")
		return err
	})
}
