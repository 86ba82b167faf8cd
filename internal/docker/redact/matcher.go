package redact

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode"
)

// telling is the length from which a piece of a secret is hidden. Shorter pieces are too common in
// ordinary output, and tell little.
const telling = 4

// distinctive is the length from which a secret in lower case is unlikely to be an ordinary word.
const distinctive = 12

// pieces returns the strings to hide for one secret: each of its lines, so that it does not matter
// how a program ends or indents them, each as Go and JSON would quote it, and a long one in lower
// case, as a program prints what it took for a host name.
func pieces(secret []byte) (list [][]byte) {
	for line := range bytes.Lines(secret) {
		line = bytes.TrimSpace(line)
		// A line such as a lone brace would take every brace out of the output.
		if len(line) < telling && !bytes.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
			continue
		}
		quoted := strconv.AppendQuote(nil, string(line))
		encoded, _ := json.Marshal(string(line)) // a string always encodes
		encoded = encoded[1 : len(encoded)-1]
		list = append(list, line, quoted[1:len(quoted)-1], encoded, bytes.ReplaceAll(encoded, []byte("/"), []byte(`\/`)))
		if len(line) >= distinctive {
			list = append(list, bytes.ToLower(line))
		}
	}
	if len(list) == 0 && len(secret) > 0 {
		if trimmed := bytes.TrimSpace(secret); len(trimmed) > 0 {
			secret = trimmed
		}
		return [][]byte{secret}
	}
	return list
}

// A matcher is an Aho-Corasick automaton. Its states are the prefixes of the pieces, and state 0 is
// the empty one.
type matcher struct {
	states []state
	first  [256]int32
	// The lengths of the longest piece, and of the shortest if that is shorter than Marker.
	longest, shortest int
	// pairs has a bit for each two bytes at which a piece can begin. It lets most input be skipped.
	pairs [1 << 16 / 64]uint64
}

type state struct {
	prefix         []byte
	child, sibling int32
	fail           int32 // the longest proper suffix that is a state
	open           int32 // the longest suffix that could still grow into a piece
	match          int32 // the length of the longest piece that ends here
	telling        bool  // a stream that ends here would give too much away
}

func newMatcher(secrets [][]byte) *matcher {
	m := &matcher{states: make([]state, 1), shortest: len(Marker)}
	for _, secret := range secrets {
		for _, piece := range pieces(bytes.Clone(secret)) {
			m.insert(piece)
			m.longest, m.shortest = max(m.longest, len(piece)), min(m.shortest, len(piece))
		}
	}
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for i := m.states[parent].child; i != 0; i = m.states[i].sibling {
			s := &m.states[i]
			if parent != 0 {
				s.fail = m.step(m.states[parent].fail, s.prefix[len(s.prefix)-1])
			}
			fail := m.states[s.fail]
			s.match, s.open = max(s.match, fail.match), fail.open
			if s.child != 0 {
				s.open, s.telling = i, s.telling || m.states[fail.open].telling
			}
			queue = append(queue, i)
		}
	}
	return m
}

func (m *matcher) insert(piece []byte) {
	at := int32(0)
	for i, c := range piece {
		next := m.child(at, c)
		if next == 0 {
			next = int32(len(m.states))
			m.states = append(m.states, state{prefix: piece[:i+1], sibling: m.states[at].child})
			if m.states[at].child = next; at == 0 {
				m.first[c] = next
			}
		}
		if at = next; i+1 < len(piece) && (i+1 >= telling || 2*(i+1) > len(piece)) {
			m.states[at].telling = true
		}
	}
	m.states[at].match = int32(len(piece))
	for second := range 256 {
		if pair := int(piece[0])<<8 | second; len(piece) == 1 || int(piece[1]) == second {
			m.pairs[pair/64] |= 1 << (pair % 64)
		}
	}
}

func (m *matcher) child(at int32, c byte) int32 {
	if at == 0 {
		return m.first[c]
	}
	for i := m.states[at].child; i != 0; i = m.states[i].sibling {
		if prefix := m.states[i].prefix; prefix[len(prefix)-1] == c {
			return i
		}
	}
	return 0
}

func (m *matcher) step(at int32, c byte) int32 {
	for {
		if next := m.child(at, c); next != 0 || at == 0 {
			return next
		}
		at = m.states[at].fail
	}
}

// search reads p, which begins at offset in its stream, and returns the state after it.
func (m *matcher) search(at int32, p []byte, offset int64, found func(span)) int32 {
	for i := 0; i < len(p); i++ {
		if at == 0 {
			i = m.skip(p, i)
		}
		at = m.step(at, p[i])
		if length, end := m.states[at].match, offset+int64(i)+1; length > 0 {
			found(span{end - int64(length), end})
		}
	}
	return at
}

// skip returns the first index from i on at which a piece could begin, or else the last index.
func (m *matcher) skip(p []byte, i int) int {
	if m.longest == 0 { // most commands have no secrets
		return len(p) - 1
	}
	for ; i+1 < len(p); i++ {
		if pair := uint(p[i])<<8 | uint(p[i+1]); m.pairs[pair/64]&(1<<(pair%64)) != 0 {
			break
		}
	}
	return i
}
