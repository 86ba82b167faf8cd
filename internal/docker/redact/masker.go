package redact

import (
	"bytes"
	"io"
	"slices"
)

// A Masker is [Set.Mask] for a stream.
type Masker struct {
	// Found says that a secret has been masked so far, and Marked that [Set.MayBeMasked] held for the input.
	Found, Marked bool

	set    Set
	source io.Reader
	window []byte // input: what was given out last, as far as a secret reaches, and all that came after it
	given  int    // how much of window that is
	ready  []byte
	err    error
}

// NewMasker returns a Masker with nothing to read yet.
func (s Set) NewMasker() *Masker { return &Masker{set: s, err: io.EOF} }

// Reset starts on another stream.
func (m *Masker) Reset(source io.Reader) {
	*m = Masker{set: m.set, source: source, window: m.window[:0]}
}

func (m *Masker) Read(p []byte) (int, error) {
	for len(m.ready) == 0 {
		if m.err != nil {
			return 0, m.err
		}
		m.advance()
	}
	n := copy(p, m.ready)
	m.ready = m.ready[n:]
	return n, nil
}

// advance holds back as much as a secret is long, until it knows what follows.
func (m *Masker) advance() {
	reach := m.set.Reach()
	stale := max(m.given-reach, 0)
	m.window, m.given = slices.Grow(slices.Delete(m.window, 0, stale), chunkSize), m.given-stale
	var n int
	n, m.err = m.source.Read(m.window[len(m.window):cap(m.window)])
	m.window = m.window[:len(m.window)+n]
	end := len(m.window)
	if m.err != io.EOF { //nolint:errorlint // a wrapped EOF means that the input failed
		end = max(end-reach, m.given)
	}
	m.ready = m.set.Mask(m.window)[m.given:end]
	m.Found = m.Found || !bytes.Equal(m.ready, m.window[m.given:end])
	m.Marked = m.Marked || m.set.MayBeMasked(m.window)
	m.given = end
}
