package primitives

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A Change is one step of a batch. Make one with [Write], [Edit], [Patch] or [Delete].
type Change struct {
	steps []wire.Change
	err   error
}

// Write gives a file this content, making its folders if need be. A file that exists keeps its owner
// and extended attributes, and its mode unless the root declares one.
func Write(name string, data []byte) Change {
	return Change{steps: []wire.Change{{Op: wire.Write, Path: name, Data: slices.Clone(data)}}}
}

// Edit replaces the text before, which must occur exactly once, with the text after. Both take the
// line endings of the file, unless they differ in nothing else.
func Edit(name, before, after string) Change {
	return Change{steps: []wire.Change{{Op: wire.Edit, Path: name, Old: []byte(before), New: []byte(after)}}}
}

// EditAll is [Edit] for every occurrence, of which there must be at least one.
func EditAll(name, before, after string) Change {
	change := Edit(name, before, after)
	change.steps[0].All = true
	return change
}

// Patch applies a unified diff, which may change, add and delete several files. As git writes it, it may also
// rename and copy them, and change modes, links and binary files. Hunks must match exactly, but for
// line endings and the counts in their headers. A diff that tells of a change which it cannot make is refused whole.
func Patch(diff string) Change {
	steps, err := shim.SplitDiff(diff)
	return Change{steps, err}
}

// Delete removes a file or a link. One that does not exist is no error.
func Delete(name string) Change { return Change{steps: []wire.Change{{Op: wire.Delete, Path: name}}} }

// IfVersion makes the whole batch fail with [ErrStale] unless the change's one file has this
// version beforehand. It may be [Absent].
func (c Change) IfVersion(v Version) Change {
	switch {
	case c.err != nil:
	case len(c.steps) != 1 || v == "":
		c.err = errors.New("a version must not be empty, and applies to a change of exactly one file")
	default:
		c.steps = slices.Clone(c.steps)
		c.steps[0].IfVersion = wire.Version(v)
	}
	return c
}

// A FileResult says what became of a change to files. [Unchanged] means that they were so already.
// A write is always [Done] for a token that may not read the file.
type FileResult struct {
	Result

	// Versions holds each file's version afterwards, by its clean path.
	Versions map[string]Version `json:"versions,omitempty"`
}

// WriteFile applies one [Write], atomically. See [IfVersion].
func (c *Client) WriteFile(ctx context.Context, container, root, name string, data []byte, opts ...Option) (FileResult, error) {
	return c.apply(ctx, call{container: container, entry: root, given: opts, accepts: versioned}, Write(name, data))
}

// EditFile applies one [Edit], atomically. See [IfVersion].
func (c *Client) EditFile(ctx context.Context, container, root, name, before, after string, opts ...Option) (FileResult, error) {
	return c.apply(ctx, call{container: container, entry: root, given: opts, accepts: versioned}, Edit(name, before, after))
}

// DeleteFile applies one [Delete]. See [IfVersion].
func (c *Client) DeleteFile(ctx context.Context, container, root, name string, opts ...Option) (FileResult, error) {
	return c.apply(ctx, call{container: container, entry: root, given: opts, accepts: versioned}, Delete(name))
}

// PatchFiles applies one [Patch], wholly or not at all.
func (c *Client) PatchFiles(ctx context.Context, container, root, diff string, opts ...Option) (FileResult, error) {
	return c.apply(ctx, call{container: container, entry: root, given: opts, accepts: versioned}, Patch(diff))
}

// ChangeFiles applies a batch wholly or not at all, also if the shim is killed half way. The token
// must allow file-delete on each path that it deletes, and file-write on each of the others.
// An edit, a patch of an existing file and a check of a version other than [Absent] tell a file's
// content, so they need file-read on it too.
func (c *Client) ChangeFiles(ctx context.Context, container, root string, changes []Change, opts ...Option) (FileResult, error) {
	var batch Change
	for _, change := range changes {
		batch.steps, batch.err = append(batch.steps, change.steps...), errors.Join(batch.err, change.err)
	}
	return c.apply(ctx, call{container: container, entry: root, given: opts}, batch)
}

func (c *Client) apply(ctx context.Context, change call, batch Change) (res FileResult, err error) {
	change.verb, change.into = capability.FileWrite, &res
	if len(batch.steps) > 0 && !slices.ContainsFunc(batch.steps, func(step wire.Change) bool { return step.Op != wire.Delete }) {
		change.verb = capability.FileDelete
	}
	change.accepts |= changing
	change.bind = func(d *draft) error {
		if d.ifVersion != "" {
			batch = batch.IfVersion(d.ifVersion)
		}
		return d.bindChanges(batch)
	}
	err = c.guardFiles(ctx, fileCall{call: change}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		if err := t.keepSecrets(ctx, s, root, batch.steps); err != nil {
			return Failed, err
		}
		if err := t.findCarriedLinks(ctx, s, root, batch.steps); err != nil {
			return "", err
		}
		t.sparePrunedFolders(batch.steps)
		t.blindWrites(batch.steps)
		applied, err := s.Apply(ctx, root, batch.steps)
		if err != nil {
			return "", err
		}
		res.Versions = make(map[string]Version, len(batch.steps))
		for i, step := range batch.steps {
			if step.Op != wire.Hold {
				res.Versions[step.Path] = Version(applied.Versions[i])
				t.recordFile(step.Path, applied.Sizes[i], applied.Versions[i])
			}
		}
		return doneIf(applied.Changed), nil
	})
	return res, err
}

// bindChanges cleans the batch's paths in place, and puts them in the request.
func (d *draft) bindChanges(batch Change) (err error) {
	if batch.err != nil {
		return batch.err
	}
	if len(batch.steps) == 0 || len(batch.steps) > wire.MaxChanges {
		return fmt.Errorf("a batch has from 1 to %d changes", wire.MaxChanges)
	}
	r := &d.request
	for i := range batch.steps {
		step := &batch.steps[i]
		if step.Path, err = cleanPath(step.Path); err != nil {
			return err
		}
		if err := step.Check(); err != nil {
			return wire.At(step.Path, err)
		}
		switch {
		case step.Op == wire.Hold: // it only reads
		case step.Op == wire.Delete && r.Verb == capability.FileWrite:
			r.Deletes = append(r.Deletes, step.Path)
		default:
			r.Paths = append(r.Paths, step.Path)
		}
		if err := d.bindLink(step); err != nil {
			return err
		}
	}
	r.Reads = append(r.Reads, pathsRevealed(batch.steps)...)
	r.Details = func() []string { return previewChanges(batch.steps) }
	r.Data = func() (string, error) {
		hash := sha256.New()
		for _, s := range batch.steps {
			fmt.Fprintf(hash, "%d %q %q %q %q %t %q %x\n", s.Op, s.Path, s.IfVersion, s.Old, s.New, s.All, s.Diff, sha256.Sum256(s.Data))
		}
		return fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
	}
	return nil
}

// blindWrites makes a write report [Done] even if it changes nothing, where the token may not read the
// file. Otherwise [Unchanged] would confirm a guess at its content.
func (t *target) blindWrites(steps []wire.Change) {
	var written []string
	for _, step := range steps {
		if step.Op == wire.Write {
			written = append(written, step.Path)
		}
	}
	if len(written) > 0 && !inner.Of(t.permit).AllowsReading(written) {
		for i := range steps {
			steps[i].Blind = steps[i].Op == wire.Write
		}
	}
}

// pathsRevealed lists the files whose earlier content a batch's outcome reveals something about. A version
// check counts, since a wrong one fails and changes nothing, which lets a caller go on guessing.
func pathsRevealed(steps []wire.Change) (paths []string) {
	replaced, told := map[string]bool{}, map[string]bool{}
	for _, step := range steps {
		checksVersion := step.IfVersion != "" && step.IfVersion != wire.Absent
		if !told[step.Path] && (checksVersion || step.Matches() && !replaced[step.Path]) {
			told[step.Path], paths = true, append(paths, step.Path)
		}
		replaced[step.Path] = replaced[step.Path] || !step.Matches()
	}
	return paths
}
