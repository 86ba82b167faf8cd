// Package trail goes from folder to folder of a tree, one name at a time. It keeps the folders above the
// current one open, so that a depth-first visit opens each only once.
package trail

import "strings"

// A Trail holds open folders of type D. It is not safe for concurrent use.
type Trail[D any] struct {
	open    func(parent D, path string) (D, error)
	release func(D)
	held    []folder[D] // the top, and each folder from there to the current one
}

type folder[D any] struct {
	path   string
	handle D
}

// New starts a trail at top, which stays the caller's. open is given a folder's whole path, and its parent.
func New[D any](top D, open func(parent D, path string) (D, error), release func(D)) *Trail[D] {
	return &Trail[D]{open: open, release: release, held: []folder[D]{{".", top}}}
}

// To returns the folder at a clean relative path. It stays open until the next call.
func (t *Trail[D]) To(path string) (handle D, err error) {
	for len(t.held) > 1 && !within(t.here().path, path) {
		t.release(t.here().handle)
		t.held = t.held[:len(t.held)-1]
	}
	for t.here().path != path {
		start := 0
		if len(t.held) > 1 {
			start = len(t.here().path) + 1
		}
		name, _, _ := strings.Cut(path[start:], "/")
		next := path[:start+len(name)]
		if handle, err = t.open(t.here().handle, next); err != nil {
			return handle, err
		}
		t.held = append(t.held, folder[D]{next, handle})
	}
	return t.here().handle, nil
}

// Close goes back to the top.
func (t *Trail[D]) Close() { _, _ = t.To(".") } // it opens nothing, and so cannot fail

func (t *Trail[D]) here() folder[D] { return t.held[len(t.held)-1] }

func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/')
}
