package learn

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// codeAt returns the index of the word that a shell or another interpreter runs, or -1. The catalog knows which that is:
// it takes no slot there.
func (s *section) codeAt(entry *yaml.Node) int {
	argv := words(entry)
	for i := 1; i < len(argv); i++ {
		if !strings.HasPrefix(argv[i-1], "-") || !strings.Contains(argv[i], " ") {
			continue
		}
		slotted := newBox(entry, nil)
		at := slices.IndexFunc(leavesOf(entry), func(l leaf) bool { return l.isWord() && l.path[1] == strconv.Itoa(i) })
		constant := s.usable(slotted.node(false))
		if slotted.values[at] = []string{"a", "b"}; constant && !s.usable(slotted.node(false)) {
			return i
		}
	}
	return -1
}

// adviseOnCode reports code that the program seems to build from values, and shows how to pass those apart.
func (d *drafter) adviseOnCode(s *section, boxes []*box) {
	type line struct {
		argv []string
		at   int
	}
	var lines []line
	for _, b := range boxes {
		if at := s.codeAt(b.entry); at >= 0 {
			lines = append(lines, line{words(b.entry), at})
		}
	}
	alike := func(l line) string {
		code := strings.Fields(l.argv[l.at])
		return fmt.Sprintf("%q %q %d", l.argv[:l.at], code[:min(1, len(code))], len(token.FindAllString(l.argv[l.at], -1)))
	}
	for _, group := range groupBy(lines, alike) {
		first, codes := group[0], set[string]{}
		for _, l := range group {
			codes[l.argv[l.at]] = true
		}
		if len(codes) > 1 {
			d.reportf(Dangerous, "It builds code for %s from values, in %d ways. A value with a quote or a ; in it would run as code.\n"+
				"Each way stays a constant in the draft. To make them one command, have the program pass the values after the code, and learn again:\n  %s",
				quote(strings.Join(first.argv[:first.at], " ")), len(codes), positional(first.argv[:first.at], slices.Sorted(maps.Keys(codes))))
		} else if first.at == len(first.argv)-1 { // or else it passes its values apart
			d.reportf(ToChange, "The code in %s stays a constant. If the program builds it from values, other values will be denied.\n"+
				`Then pass those after the code, as in [sh, -c, 'echo "$1"', _, VALUE].`, quote(strings.Join(first.argv, " ")))
		}
	}
}

// token splits code into the runs that a value may be, and single other characters.
var token = regexp.MustCompile(`(?s)[\w.@-]+|.`)

// positional shows strings of code that have as many tokens as one, with an argument for each value that differs.
func positional(runner, codes []string) string {
	isShell := slices.ContainsFunc(runner, func(word string) bool { return strings.HasSuffix(word, "sh") })
	columns := make([][]string, len(token.FindAllString(codes[0], -1)))
	for _, code := range codes {
		for i, part := range token.FindAllString(code, -1) {
			columns[i] = append(columns[i], part)
		}
	}
	var code strings.Builder
	var values [][]string
	argv := slices.Concat(runner, []string{""})
	if isShell {
		argv = append(argv, "_") // which is $0
	}
	var open rune // the quote that the code is in
	for _, column := range columns {
		if len(sortedSet(column)) == 1 {
			if c := rune(column[0][0]); c == open {
				open = 0
			} else if open == 0 && (c == '"' || c == '\'') {
				open = c
			}
			code.WriteString(column[0])
			continue
		}
		i := slices.IndexFunc(values, func(other []string) bool { return slices.Equal(other, column) })
		if i < 0 {
			i, values, argv = len(values), append(values, column), append(argv, column[0])
		}
		form := map[rune]string{0: `"$%d"`, '"': `${%d}`, '\'': `'"$%d"'`}[open]
		if !isShell {
			form = "<argument %d>"
		}
		fmt.Fprintf(&code, form, i+1)
	}
	argv[len(runner)] = code.String()
	line := nodeOf(argv)
	line.Style, line.Content[len(runner)].Style = yaml.FlowStyle, cmp.Or(line.Content[len(runner)].Style, yaml.SingleQuotedStyle)
	written, _ := encode(line) // these words have been encoded before
	return strings.TrimSpace(written)
}
