package primitives

import (
	"context"
	"errors"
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
	op, err := c.Operation(ctx, id)
	if err != nil {
		return Progress{}, err
	}
	p, kept := Progress{Next: Cursor{Retry: op.Attempts - 1}, Running: op.Running}, op.Result.Output
	if from.Retry != p.Next.Retry {
		from = Cursor{}
	}
	p.Stdout, p.StdoutGap, p.Next.Stdout = since(kept.Stdout, kept.StdoutGap, from.Stdout)
	p.Stderr, p.StderrGap, p.Next.Stderr = since(kept.Stderr, kept.StderrGap, from.Stderr)
	return p, nil
}

// since returns the kept bytes of a stream from a position on, what is missing among them, and the
// position of their end.
func since(kept []byte, gap Gap, from int64) ([]byte, Gap, int64) {
	head, end := int64(gap.At), int64(len(kept))+gap.Dropped
	switch tail := head + gap.Dropped; {
	case from >= tail:
		return kept[min(from, end)-gap.Dropped:], Gap{}, end
	case from >= head:
		return kept[head:], Gap{Dropped: tail - from}, end
	}
	return kept[from:], Gap{At: int(head - from), Dropped: gap.Dropped}, end
}
