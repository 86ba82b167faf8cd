package strictyaml

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxShown bounds the mistakes in one message. A file with more is the wrong file.
const maxShown = 200

// maxQuoted bounds a quoted piece of input: enough to recognise it by.
const maxQuoted = 64

// A Mistake is one thing that is wrong with a document, or with the same content as Go values.
type Mistake struct {
	File  string
	Line  int // 0 if it is not known
	Place Place
	Text  string
}

func (m Mistake) Error() string {
	where := m.File
	if m.Line > 0 {
		where += ":" + strconv.Itoa(m.Line)
	}
	entry, field := m.Place.words()
	return strings.Join(slices.DeleteFunc([]string{where, entry, field, m.Text}, func(part string) bool { return part == "" }), ": ")
}

// Mistakes is an error of one line for each mistake.
type Mistakes []Mistake

// Full reports whether there are more mistakes than a message shows, so that checking may stop.
func (ms Mistakes) Full() bool { return len(ms) > maxShown }

// Addf adds a mistake at a place.
func (ms *Mistakes) Addf(at Place, format string, args ...any) {
	if !ms.Full() {
		*ms = append(*ms, Mistake{Place: at, Text: fmt.Sprintf(format, args...)})
	}
}

func (ms Mistakes) Error() string {
	var lines []string
	for _, m := range ms[:min(len(ms), maxShown)] {
		lines = append(lines, m.Error())
	}
	if ms.Full() {
		lines = append(lines, "and more")
	}
	return strings.Join(lines, "\n")
}

// Quote returns s fit for a message: quoted, escaped, and cut short if it is long.
func Quote(s string) string {
	if len(s) > maxQuoted {
		return strconv.Quote(s[:maxQuoted]) + "..."
	}
	return strconv.Quote(s)
}

// Hint words the way out for a name that is not among the known ones: the nearest, or the first few.
func Hint(name string, known []string) string {
	const maxListed = 40
	if near := nearest(name, known); near != "" {
		return "did you mean " + Quote(near) + "?"
	}
	if len(known) == 0 {
		return "there are none"
	}
	listed := make([]string, min(len(known), maxListed))
	for i := range listed {
		listed[i] = Quote(known[i])
	}
	if len(known) > maxListed {
		listed = append(listed, "...")
	}
	return "use one of " + strings.Join(listed, ", ")
}

// nearest returns the known name that name is probably a slip for.
func nearest(name string, known []string) (best string) {
	// Past this many, searching for each of many wrong names would take quadratic time.
	const maxSearched = 200
	if len(name) > maxQuoted || len(known) > maxSearched {
		return ""
	}
	limit := min(2, len(name)/2) + 1
	for _, k := range known {
		if max(len(k)-len(name), len(name)-len(k)) >= limit {
			continue
		}
		if d := distance(strings.ToLower(name), strings.ToLower(k)); d < limit {
			best, limit = k, d
		}
	}
	return best
}

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
