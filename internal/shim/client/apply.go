package shim

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Applied is the result of a batch.
type Applied struct {
	Versions []wire.Version // for each change, its file's version after the batch; Absent if deleted
	Sizes    []int64        // and its size
	Changed  bool           // false if every file was as asked already, as when deleting a missing one
}

// Apply makes all of the changes or none. A batch that a crash interrupts is undone before the
// next call on that root. Batches on roots that overlap exclude each other, also between shims; they
// do not exclude commands.
func (s *Session) Apply(ctx context.Context, root wire.Root, changes []wire.Change) (Applied, error) {
	batch, err := newBatch(root, changes)
	if err != nil {
		return Applied{}, err
	}
	c, err := s.begin(ctx, placeWait, wire.Apply, batch)
	if err != nil {
		return Applied{}, err
	}
	defer c.close()
	defer c.watch(ctx)()

	versions, sizes := make([]wire.Version, len(changes)), make([]int64, len(changes))
	for i := range versions {
		var left wire.Left
		if err := c.expect(wire.Found, &left); err != nil {
			return Applied{}, err
		}
		if left.Version == "" {
			return Applied{}, c.violation("a malformed version")
		}
		versions[i], sizes[i] = left.Version, left.Size
	}
	var applied wire.Applied
	if err := c.expect(wire.Done, &applied); err != nil {
		return Applied{}, err
	}
	return Applied{Versions: versions, Sizes: sizes, Changed: applied.Changed}, nil
}

// watch has a change cancelled when ctx ends, and gives up on a shim that does not answer then.
func (c *call) watch(ctx context.Context) (stop func()) {
	stopCancelling := c.cancelWith(ctx)
	stopWaiting := background(func(running context.Context) {
		select {
		case <-running.Done():
		case <-ctx.Done():
			if sleep(running, answerWait) {
				c.abort(errors.Join(context.Cause(ctx), errors.New("the shim did not answer")))
			}
		}
	})
	return func() { stopWaiting(); stopCancelling() }
}

func newBatch(root wire.Root, changes []wire.Change) (*wire.Batch, error) {
	switch {
	case len(changes) == 0:
		return nil, wire.Refuse(wire.Invalid, "", "a batch needs a change")
	case len(changes) > wire.MaxChanges:
		return nil, wire.Refuse(wire.TooLarge, "", "a batch may have %d changes; split it", wire.MaxChanges)
	case root.Mode == 0:
		return nil, wire.Refuse(wire.Invalid, root.Path, "the root needs a file mode, such as 0644")
	}
	for _, change := range changes {
		if err := change.Check(); err != nil {
			return nil, wire.At(change.Path, err)
		}
	}
	return &wire.Batch{Root: root, Changes: changes}, root.Check()
}
