package primitives

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// A Cursor is a position in a command's two streams, in bytes. Its zero value is their start.
type Cursor struct {
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`

	// Retry counts the attempts before the one that the position is in. If the operation has been
	// tried again since, the output is that of the new attempt, from its start.
	Retry int `json:"retry,omitzero"`
}

// Progress is a command's output from a cursor on.
type Progress struct {
	// Output has a gap where the reader fell further behind than the command's max_output keeps.
	Output

	// Next is where to go on from. Once Running is false, there is nothing more.
	Next    Cursor `json:"next"`
	Running bool   `json:"running"`
}

// ReadOutput returns what an operation's command has written since the cursor.
func (c *Client) ReadOutput(ctx context.Context, id string, from Cursor) (Progress, error) {
	if from.Stdout < 0 || from.Stderr < 0 {
		return Progress{}, errors.New("the cursor is negative; start from the zero cursor, and go on from Next")
	}
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return Progress{}, err
	}
	defer leave()
	for {
		record, err := inner.Of(c.fleet.enforcer).Operation(ctx, held.token, c.node, id, ledger.Position{from.Stdout, from.Stderr})
		if err != nil {
			return Progress{}, err
		}
		retry := record.Attempts - 1
		if from.Retry != retry && from.Stdout+from.Stderr != 0 {
			from = Cursor{}
			continue
		}
		var res ExecResult
		next, err := restore(&record, &res, from)
		if next.Retry = retry; err != nil {
			return Progress{}, err
		}
		return Progress{Output: res.Output, Next: next, Running: record.Running}, nil
	}
}
