package strictyaml

import (
	"strconv"
	"strings"
	"unicode"
)

// A Place is a position in a document, by keys and indexes. The zero Place is the top. Every value
// has one and few have a mistake, so it is put into words only when that is needed.
type Place struct{ *step }

type step struct {
	above Place
	key   string
	noun  string // what messages call the key, if they do
	line  int32  // if the decoder came this way
	index bool   // whether the key counts in a list
}

// Key returns the place of a key below p.
func (p Place) Key(key string) Place { return p.Entry("", key) }

// Index returns the place of an element of the list at p.
func (p Place) Index(i int) Place { return Place{&step{above: p, key: strconv.Itoa(i), index: true}} }

// Entry is [Place.Key], for a key that messages call by a noun.
func (p Place) Entry(noun, key string) Place { return Place{&step{above: p, key: key, noun: noun}} }

// path is the same for all that name one position.
func (p Place) path() string {
	if p.step == nil {
		return ""
	}
	return p.above.path() + "\x00" + p.key
}

// words returns the entry that p is in, as in `command "db.drop"`, and the steps below it, as in argv[2].
func (p Place) words() (entry, field string) {
	switch {
	case p.step == nil:
		return "", ""
	case p.noun != "":
		return p.noun + " " + Quote(p.key), ""
	}
	entry, field = p.above.words()
	key := p.key
	if key == "" || len(key) > maxQuoted || strings.ContainsFunc(key, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		key = Quote(key)
	}
	switch {
	case p.index:
		key = "[" + key + "]"
	case field != "":
		key = "." + key
	}
	return entry, field + key
}
