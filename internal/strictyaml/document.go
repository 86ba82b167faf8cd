// Package strictyaml decodes YAML into structs, and reports every mistake at once, each with its
// file and line. It guesses nothing: a string field gets the text as written, so 010 and no stay
// what they are, and unknown keys, repeated keys and missing values are mistakes.
//
// Fields are named by `yaml:"key"` tags, and `yaml:",inline"` lifts a struct's keys into its parent.
// A map field tagged `noun:"command"` has its entries called so in messages. A struct with a field
// tagged `short:"true"` may be written as that field's value alone. A field of type any receives a
// string or a []string.
package strictyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize bounds a document. Ten thousand commands fit in it.
	MaxSize = 4 << 20
	// maxDepth bounds nesting, and so ends an alias that contains itself.
	maxDepth = 32
	// maxKeyLength leaves room for a long path. To find a mistake's line, each value below a key is
	// filed under a copy of it.
	maxKeyLength = 512
	// maxExpanded bounds the document with its aliases written out, counting nodeCost for each
	// value beside its text.
	maxExpanded = 8 * MaxSize
	nodeCost    = 32
)

// A Document is a decoded file: the mistakes found so far, and the line of each place in it.
type Document struct {
	file     string
	places   []Place
	broken   map[string]bool // the paths of places that did not decode
	mistakes Mistakes
	structs  map[reflect.Type]fields
}

// ReadFile reads a file for [Decode], stopping once it is known to be too large.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Decode fills the struct that into points to with all of data that it can. Check the values, pass
// what is wrong with them to [Document.Add], and then call [Document.Err].
func Decode(file string, data []byte, into any) *Document {
	d := &Document{file: file, broken: map[string]bool{}, structs: map[reflect.Type]fields{}}
	if root := d.parse(data); root != nil {
		d.decode(root, reflect.ValueOf(into).Elem(), Place{}, "")
	}
	return d
}

// Add takes the result of checking the decoded values. [Mistakes] get their lines, except those
// that merely follow from a value that did not decode. A nil error adds nothing.
func (d *Document) Add(err error) {
	if err == nil {
		return
	}
	found, ok := errors.AsType[Mistakes](err)
	if !ok {
		found = Mistakes{{Text: err.Error()}}
	}
	lines := map[string]int{}
	for _, at := range d.places {
		lines[at.path()] = int(at.line)
	}
	for _, m := range found {
		if m.File != "" { // it is of another file, which this one names
			d.mistakes = append(d.mistakes, m)
			continue
		}
		follows := d.broken[""]
		for at := m.Place; at.step != nil; at = at.above {
			m.Line = cmp.Or(m.Line, lines[at.path()])
			follows = follows || d.broken[at.path()]
		}
		if m.File = d.file; !follows {
			d.mistakes = append(d.mistakes, m)
		}
	}
}

// Err returns the [Mistakes] in the order of their lines, or nil if there are none.
func (d *Document) Err() error {
	if len(d.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(d.mistakes, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return slices.Clone(d.mistakes)
}

func (d *Document) note(line int, at Place, format string, args ...any) {
	if d.mistakes.Full() {
		d.broken[""] = true // decoding stops here
		return
	}
	d.mistakes = append(d.mistakes, Mistake{d.file, line, at, fmt.Sprintf(format, args...)})
}

// fail notes a mistake that leaves the value at a place undecoded.
func (d *Document) fail(line int, at Place, format string, args ...any) {
	d.note(line, at, format, args...)
	d.broken[at.path()] = true
}

// reach notes the line of a place.
func (d *Document) reach(at Place, line int) Place {
	at.line = int32(line)
	d.places = append(d.places, at)
	return at
}

// parse returns the top node of the only document, or nil if there is nothing to decode.
func (d *Document) parse(data []byte) (root *yaml.Node) {
	if len(data) > MaxSize {
		d.fail(0, Place{}, "larger than %d MiB; is this the right file?", MaxSize>>20)
		return nil
	}
	// Pasted from a web page, it looks like a space, and YAML and shells take it for a letter.
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found && utf8.Valid(data) {
		d.fail(bytes.Count(before, []byte("\n"))+1, Place{}, `a no-break space (U+00A0); type a plain space, or write \u00a0 in double quotes`)
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			if root == nil {
				d.fail(0, Place{}, "is empty; write {} if it is meant to declare nothing")
			}
			return root
		case err != nil:
			d.syntax(err)
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
			continue
		case root != nil:
			d.fail(doc.Line, Place{}, "a second YAML document begins here; remove the --- and join the two")
			return nil
		}
		root = doc.Content[0]
		if budget := maxExpanded; !d.fits(root, 0, &budget) {
			return nil
		}
	}
}

func (d *Document) syntax(err error) {
	m := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.{0,200})`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1]) // 0 where the parser names none
	remedy := "check the indentation (spaces, not tabs) and brackets here and below, and quote text that holds any of {}[]:,#"
	switch {
	case strings.Contains(m[2], "UTF-"), strings.Contains(m[2], "control characters"):
		remedy = "save the file as plain UTF-8 text"
	case strings.Contains(m[2], "cannot start any token"):
		line, remedy = max(line, 1), "indent with spaces and not tabs, remove any ``` fence, and quote text that begins with @, % or `"
	}
	d.fail(line, Place{}, "not valid YAML: %s; %s", m[2], remedy)
}

// fits reports whether n, with its aliases written out, is within the limits.
func (d *Document) fits(n *yaml.Node, depth int, budget *int) bool {
	switch *budget -= nodeCost + len(n.Value); {
	case depth > maxDepth:
		d.fail(n.Line, Place{}, "nested more than %d deep; does an alias contain itself?", maxDepth)
		return false
	case *budget < 0:
		d.fail(n.Line, Place{}, "too large once its aliases are written out; use fewer values or aliases")
		return false
	case n.Alias != nil:
		return d.fits(n.Alias, depth+1, budget)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !d.fits(child, depth+1, budget) })
}
