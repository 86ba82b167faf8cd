package redact

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode"
)

// A Set is secrets made ready to be looked for in many places. It is safe for concurrent use.
type Set struct {
	matcher func() *matcher // a function, so that no verb of fmt can show the secrets
}

// NewSet returns a set that hides what [NewWriter] does.
func NewSet(secrets [][]byte) Set {
	m := newMatcher(secrets)
	return Set{func() *matcher { return m }}
}

// HostSet returns a set for host names in lower case. A URL's parser keeps only one stretch of a
// secret that holds a slash or an @, so each stretch is hidden too.
func HostSet(secrets [][]byte) Set {
	var forms [][]byte
	for _, secret := range secrets {
		secret = bytes.ToLower(secret)
		forms = append(forms, secret)
		for stretch := range bytes.FieldsFuncSeq(secret, endsHost) {
			if stretch = bytes.Trim(stretch, "."); len(stretch) >= telling {
				forms = append(forms, stretch)
			}
		}
	}
	return NewSet(forms)
}

func endsHost(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

func (s Set) writer(dst io.Writer) *writer { return &writer{dst: dst, matcher: s.matcher} }

// Line returns text with each secret replaced by [Marker]. If text may have been cut short, so is
// the start of a secret at its end.
func (s Set) Line(text string, cut bool) string {
	var b strings.Builder
	w := s.writer(&b)
	w.whole = !cut
	_, _ = io.WriteString(w, text) // a Builder does not fail
	_ = w.Close()
	return b.String()
}

// Reach is the length of the longest thing that the set hides. To mask a part of some data, give
// [Set.Mask] that much more on each side.
func (s Set) Reach() int { return s.matcher().longest }

// Mask returns data with each secret covered by text of the same length, so that every other byte
// keeps its offset. That is [Marker], cut short or padded with stars.
func (s Set) Mask(data []byte) []byte {
	m, w := s.matcher(), new(writer)
	m.search(0, data, 0, w.add)
	if len(w.found) > 0 {
		data = slices.Clone(data)
	}
	for _, found := range w.found {
		secret := data[found.start:found.end]
		for i := copy(secret, Marker); i < len(secret); i++ {
			secret[i] = '*'
		}
	}
	return data
}

// Holds reports whether there is a secret in data.
func (s Set) Holds(data []byte) (found bool) {
	s.matcher().search(0, data, 0, func(span) { found = true })
	return found
}

// MayBeMasked reports whether data holds something that [Set.Mask] could have put there.
func (s Set) MayBeMasked(data []byte) bool {
	m := s.matcher()
	return m.longest > 0 && bytes.Contains(data, []byte(Marker[:m.shortest]))
}
