package sqlstore

import (
	"context"
	"maps"
	"slices"

	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

func (s *tables) Append(ctx context.Context, updates map[ledger.Executor]ledger.Update) error {
	return s.write(ctx, func(c conn) error {
		holds, err := c.held(slices.Collect(maps.Keys(updates)))
		for executor := range holds {
			if err == nil {
				err = c.update(executor, updates[executor])
			}
		}
		return err
	})
}

// update drops before it adds, so that the new pieces can take the room of the old.
func (c conn) update(executor ledger.Executor, update ledger.Update) error {
	for _, span := range update.Drop {
		if _, err := c.Exec(`
			DELETE FROM capdock_output WHERE executor = $1 AND stream = $2 AND start >= $3 AND start < $4 AND start + length(data) <= $4`,
			string(executor), int(span.Stream), span.Start, span.End); err != nil {
			return err
		}
	}
	for _, piece := range update.Add {
		if _, err := c.Exec(`
			INSERT INTO capdock_output AS o (executor, stream, start, data) VALUES ($1, $2, $3, $4)
			ON CONFLICT (executor, stream, start) DO UPDATE SET data = excluded.data WHERE length(excluded.data) > length(o.data)`,
			string(executor), int(piece.Stream), piece.Start, piece.Data); err != nil {
			return err
		}
	}
	return nil
}

// output is one query, so that it sees each update whole or not at all.
func (c conn) output(executor ledger.Executor, from *ledger.Position) ([]ledger.Piece, error) {
	stream := func(number, position string) string {
		ofStream := `FROM capdock_output WHERE executor = $1 AND stream = ` + number
		return `SELECT stream, start, data ` + ofStream + ` AND start >= (SELECT coalesce(max(start), 0) ` + ofStream + ` AND start <= ` + position + `)`
	}
	return sqldb.Collect(c.Conn, func(row sqldb.Scanner) (p ledger.Piece, err error) {
		err = row.Scan(&p.Stream, &p.Start, &p.Data)
		return p, err
	}, stream("0", "$2")+` UNION ALL `+stream("1", "$3")+` UNION ALL `+stream("2", "$4")+` ORDER BY 1, 2`,
		string(executor), from[ledger.Stdout], from[ledger.Stderr], from[ledger.Summary])
}

func (c conn) deleteOutput(executor ledger.Executor) (pieces int64, err error) {
	return c.Exec(`DELETE FROM capdock_output WHERE executor = $1`, string(executor))
}
