package shim

import (
	"context"
	"errors"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxNewDepth is twice as deep as package managers nest. Each new folder is reached from the root,
// so their cost grows with the square of their depth.
const maxNewDepth = 64

// A Change is one step of a batch. Changes to one path build on each other.
type Change struct {
	Op   wire.Op
	Path string
	// IfVersion, if set, is the version that the file must have before the batch. It may be Absent.
	IfVersion Version

	// Data is the content for Write, which makes missing parents. With Blind the file is replaced even
	// if it has that content, so that the outcome does not tell whether it had.
	Data  []byte
	Blind bool

	// Edit replaces Old with New. Old must occur exactly once, or with All at least once.
	Old, New string
	All      bool

	// Diff is one file's part of a diff, for people and digests. [SplitDiff] sets it, and the fields
	// below, for a Patch or a Delete. Each hunk must match, at its line or at one other place.
	Diff                string
	hunks               []wire.Hunk
	creates, executable bool
}

// Matches reports whether the change looks for text in its file, so that its outcome tells the content.
func (c *Change) Matches() bool { return c.Op == Edit || c.Diff != "" && !c.creates }

// Applied is the result of a batch.
type Applied struct {
	Versions []Version // for each change, its file's version after the batch; Absent if deleted
	Changed  bool      // false if every file was as asked already, as when deleting a missing one
}

// Apply makes all of the changes or none. A batch that a crash interrupts is undone before the
// next call on that root. Batches on roots that overlap exclude each other, also between shims; they
// do not exclude commands.
func (s *Session) Apply(ctx context.Context, root Root, changes []Change) (Applied, error) {
	batch, err := newBatch(root, changes)
	if err != nil {
		return Applied{}, err
	}
	c, err := s.begin(ctx, placeWait, wire.Apply, batch)
	if err != nil {
		return Applied{}, err
	}
	defer c.close()
	defer c.cancelWith(ctx)()
	defer background(func(running context.Context) {
		select {
		case <-running.Done():
		case <-ctx.Done():
			if sleep(running, answerWait) {
				c.abort(errors.Join(context.Cause(ctx), errors.New("the shim did not answer")))
			}
		}
	})()

	versions := make([]Version, len(changes))
	for i := range versions {
		if err := c.expect(wire.Found, (*wire.Text)(&versions[i])); err != nil {
			return Applied{}, err
		}
		if versions[i] == "" || !versions[i].Valid() {
			return Applied{}, c.violation("a malformed version")
		}
	}
	var applied wire.Applied
	if err := c.expect(wire.Done, &applied); err != nil {
		return Applied{}, err
	}
	return Applied{Versions: versions, Changed: applied.Changed}, nil
}

func newBatch(root Root, changes []Change) (*wire.Batch, error) {
	switch {
	case len(changes) == 0:
		return nil, wire.Refuse(wire.Invalid, "", "a batch needs a change")
	case len(changes) > wire.MaxChanges:
		return nil, wire.Refuse(wire.TooLarge, "", "a batch may have %d changes; split it", wire.MaxChanges)
	case root.Mode == 0:
		return nil, wire.Refuse(wire.Invalid, root.Path, "the root needs a file mode, such as 0644")
	}
	batch := &wire.Batch{Root: root, Changes: make([]wire.Change, len(changes))}
	for i, change := range changes {
		if err := change.Check(); err != nil {
			return nil, wire.At(change.Path, err)
		}
		batch.Changes[i] = change.encode()
	}
	return batch, root.Check()
}

// Check refuses a change that could not work on any files.
func (c *Change) Check() error {
	switch {
	case c.Op != Write && c.Op != Edit && c.Op != Patch && c.Op != Delete:
		return wire.Refuse(wire.Invalid, "", "a change is a write, an edit, a patch or a delete")
	case !c.IfVersion.Valid():
		return wire.Refuse(wire.Invalid, "", "a version is one that a read returned, or %q", Absent)
	case c.Op == Edit && c.Old == "":
		return wire.Refuse(wire.Invalid, "", "an edit needs the text to replace")
	case (c.Op == Write || c.Op == Patch) && strings.Count(c.Path, "/") > maxNewDepth:
		return wire.Refuse(wire.TooLarge, "", "a file that is written may be %d folders deep", maxNewDepth)
	}
	return wire.CheckPath(c.Path)
}

func (c *Change) encode() wire.Change {
	out := wire.Change{
		Op: c.Op, Path: c.Path, IfVersion: c.IfVersion, Data: c.Data, Blind: c.Blind,
		Hunks: c.hunks, Creates: c.creates, Executable: c.executable,
	}
	if c.Op == Edit {
		out.Old, out.Data, out.All = []byte(c.Old), []byte(c.New), c.All
	}
	return out
}
