package files

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A plan works a batch out in memory, so that a refusal comes before anything is touched.
type plan struct {
	tree
	rules        wire.Root
	drafts       []*draft
	byPath       map[string]*draft
	sources      map[string]source // of renames and copies
	loaded, made int64             // bytes
	effort       effort
}

// A draft is one file, as it is and as it will be. A link's content is its target.
type draft struct {
	wire.Step
	before   Info
	original []byte // nil until it is needed

	exists bool
	link   bool
	data   []byte
	mode   fs.FileMode
	dirty  bool // a change has set data, which then takes the place of original
	parted bool // the batch deletes it, so a later write to its name inherits no owner, mode or attributes
	blind  bool // the caller may not learn whether it held this content already
	prune  int  // how many folders above it go if its deletion empties them
}

// A source is a file as it was when a change held it.
type source struct {
	data []byte
	mode fs.FileMode
}

func (p *plan) draft(path string) (*draft, error) {
	if d := p.byPath[path]; d != nil {
		return d, nil
	}
	d := &draft{Step: wire.Step{Path: path}}
	if !p.belowDeleted(path) {
		var err error
		if d.before, err = p.stat(path); err != nil && !errors.Is(err, wire.NotFound) {
			return nil, err
		}
	}
	switch d.before.Kind {
	case wire.File, wire.Link:
		d.Existed, d.exists, d.link, d.mode = true, true, d.before.Kind == wire.Link, d.before.Mode
	case wire.Directory: // only a patch that empties it can go on
		d.Existed, d.parted = true, true
	case wire.Special:
		return nil, wire.NotRegular
	}
	p.byPath[path], p.drafts = d, append(p.drafts, d)
	return d, nil
}

// justDeletes reports whether a change removes its file or link whatever that holds.
func justDeletes(change *wire.Change) bool {
	return change.Op == wire.Delete && !change.Held && len(change.Hunks) == 0 && change.Binary == wire.NotBinary
}

// admit refuses a change that is meant for another kind of file.
func (d *draft) admit(change *wire.Change) error {
	switch folder := d.before.Kind == wire.Directory; {
	case folder && justDeletes(change):
		return wire.Refuse(wire.NotRegular, "", "it is a folder, which only a recursive removal deletes")
	case folder && !d.exists && !change.Creates:
		return wire.NotRegular
	case !d.exists, justDeletes(change):
	case d.link && !change.Link:
		return wire.IsLink
	case !d.link && change.Link && !change.Creates:
		return wire.Refuse(wire.NoMatch, "", "the diff takes it for a link, and it is a file")
	}
	return nil
}

func (p *plan) original(d *draft) ([]byte, error) {
	if d.original != nil || !d.Existed {
		return d.original, nil
	}
	err := p.at(d.Path, func(dir Dir, name string) (err error) {
		d.original, err = content(dir, name, d.before.Kind, wire.MaxFileSize-p.loaded)
		return err
	})
	p.loaded += int64(len(d.original))
	return d.original, err
}

func content(dir Dir, name string, kind wire.Kind, limit int64) ([]byte, error) {
	if kind != wire.Link {
		return load(dir, name, limit)
	}
	target, err := dir.ReadLink(name)
	return []byte(target), err
}

// same reports whether the file is as the batch would leave it.
func (p *plan) same(d *draft) bool {
	if !d.exists || !d.Existed {
		return d.exists == d.Existed || d.before.Kind == wire.Directory
	}
	if d.mode != d.before.Mode || d.parted || d.blind || int64(len(d.data)) != d.before.Size {
		return false
	}
	original, err := p.original(d)
	return err == nil && bytes.Equal(original, d.data)
}

func (p *plan) checkVersion(d *draft, want wire.Version) error {
	switch {
	case want == "" || want == wire.Absent && !d.Existed:
		return nil
	case want == wire.Absent:
		return wire.Refuse(wire.Stale, "", "it exists")
	case !d.Existed:
		return wire.Refuse(wire.Stale, "", "it does not exist")
	}
	original, err := p.original(d)
	if err == nil && wire.VersionOf(original) != want {
		return wire.Stale
	}
	return err
}

func (p *plan) add(change *wire.Change) error {
	d, err := p.draft(change.Path)
	if err != nil {
		return err
	}
	if err := d.admit(change); err != nil {
		return err
	}
	if err := p.checkVersion(d, change.IfVersion); err != nil {
		return err
	}
	data, err := p.result(d, change)
	switch {
	case err != nil:
		return err
	case change.Link && change.Op == wire.Patch && string(data) != change.Target: // which is what caveats saw
		return wire.Refuse(wire.NoMatch, "", "the link does not lead where the diff says")
	}
	if p.made += int64(len(data) - len(d.data)); p.made > wire.MaxFileSize {
		return errTooLarge()
	}
	d.mode = p.modeAfter(d, change)
	d.parted, d.blind, d.prune = d.parted || change.Op == wire.Delete, d.blind || change.Blind, change.Prune
	d.data, d.dirty, d.exists, d.link = data, true, change.Op != wire.Delete, change.Link
	return nil
}

func (p *plan) modeAfter(d *draft, change *wire.Change) fs.FileMode {
	mode := d.mode
	switch {
	case change.From != "":
		mode = p.sources[change.From].mode
	case !d.exists, change.Op == wire.Write && p.rules.Impose:
		mode = p.rules.Mode
	}
	switch {
	case change.Executable:
		return executable(mode)
	case change.Plain:
		return plain(mode)
	}
	return mode
}

// result returns the file's content after one more change.
func (p *plan) result(d *draft, change *wire.Change) (data []byte, err error) {
	switch {
	case change.Op == wire.Write:
		return change.Data, nil
	case justDeletes(change):
		return nil, nil
	case change.Creates && d.exists:
		return nil, wire.Exists
	case !change.Creates && !d.exists:
		return nil, wire.NotFound
	case change.From != "":
		held, ok := p.sources[change.From]
		if !ok {
			return nil, wire.Refuse(wire.Invalid, "", "no earlier change holds its source")
		}
		data = held.data
	case d.dirty || change.Creates:
		data = d.data
	default:
		if data, err = p.original(d); err != nil {
			return nil, err
		}
	}
	if err := p.effort.spend(len(data)); err != nil {
		return nil, err
	}
	return p.transform(d, data, change)
}

func (p *plan) transform(d *draft, data []byte, change *wire.Change) (_ []byte, err error) {
	if change.Held {
		p.sources[d.Path] = source{data, d.mode}
	}
	switch {
	case change.Op == wire.Hold:
		return data, nil
	case change.Held:
		return nil, nil
	case change.Op == wire.Edit:
		return edit(data, change)
	case change.Binary != wire.NotBinary:
		data, err = patchBinary(data, change)
	default:
		data, err = p.effort.patchText(data, change)
	}
	if change.Op == wire.Delete && len(bytes.TrimPrefix(data, byteOrderMark)) > 0 {
		return nil, wire.Refuse(wire.NoMatch, "", "the file has lines that the diff does not remove")
	}
	return data, err
}
