package files

import (
	"bytes"
	"crypto/rand"
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// markerPrefix starts the name of a folder in the root that stands for a put. The put holds its lock, so
	// one that is not locked was left by a crash.
	markerPrefix = wire.ReservedPrefix + "put."
	markerList   = "paths"
	markerMode   = 0o700
)

// A staging is all that one put keeps under reserved names.
type staging struct {
	wire.Staging
	id     string
	marker Dir
}

type stagingNames struct{ next, old string }

func (s *staging) names(i int) stagingNames {
	base := wire.ReservedPrefix + s.id + "." + strconv.Itoa(i)
	return stagingNames{next: base + ".new", old: base + ".old"}
}

// beginStaging notes where a put will stage. The caller holds the root's lock, and closes the marker.
func (t tree) beginStaging(placings []placing) (*staging, error) {
	s := &staging{id: rand.Text()[:idLength]}
	for _, m := range placings {
		s.Paths = append(s.Paths, m.Path)
	}
	name := markerPrefix + s.id
	err := t.root.Mkdir(name, markerMode)
	if err != nil {
		return nil, wire.Refuse(wire.ReasonOf(err), "", "a put must create a folder %s… in its root", markerPrefix)
	}
	if err = s.lock(t); err == nil {
		if err = s.marker.Stage(markerList, bytes.NewReader(wire.Encode(nil, &s.Staging)), journalMode, ""); err != nil {
			s.marker.Close()
		}
	}
	if err != nil {
		_ = discardStaged(t.root, name, 0) // or else the next put does
		return nil, err
	}
	return s, nil
}

func (s *staging) lock(t tree) (err error) {
	if s.marker, err = t.root.OpenDir(markerPrefix + s.id); err != nil {
		return err
	}
	if err = s.marker.TryLock(); err != nil {
		s.marker.Close()
	}
	return err
}

// sweepStagings clears away what puts that crashed have staged. The caller holds the root's lock. A forged
// marker can have nothing removed but reserved names below the root.
func (t tree) sweepStagings() {
	children, _ := t.root.Children() // what cannot be swept only takes up space
	for _, child := range children {
		id, isMarker := strings.CutPrefix(child.Name, markerPrefix)
		s := &staging{id: id}
		if !isMarker || len(id) != idLength || s.lock(t) != nil {
			continue
		}
		// A put stages nothing until its list is whole.
		if list, err := load(s.marker, markerList, wire.MaxFileSize); err != nil || wire.Decode(list, &s.Staging) != nil {
			s.Paths = nil
		}
		s.clear(t)
		s.marker.Close()
	}
}

// clear removes what is staged and what was replaced. If some of that stays, so does the marker.
func (s *staging) clear(t tree) {
	folders := t.visitor(path.Base)
	defer folders.Close()
	cleared := true
	for i, p := range s.Paths {
		err := folders.at(p, func(dir Dir, _ string) error {
			names := s.names(i)
			return errors.Join(discardStaged(dir, names.next, 0), discardStaged(dir, names.old, 0))
		})
		cleared = cleared && (err == nil || errors.Is(err, wire.NotFound))
	}
	if cleared {
		_ = discardStaged(t.root, markerPrefix+s.id, 0) // or else the next put does
	}
}

// discardStaged removes a name, with all that is below it.
func discardStaged(parent Dir, name string, depth int) error {
	removed := parent.Remove(name)
	if removed == nil || errors.Is(removed, wire.NotFound) {
		return nil
	}
	if depth > maxDepth {
		return wire.TooLarge
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	children, err := dir.Children()
	for i := 0; i < len(children) && err == nil; i++ {
		err = discardStaged(dir, children[i].Name, depth+1)
	}
	if err != nil {
		return err
	}
	return parent.RemoveDir(name)
}
