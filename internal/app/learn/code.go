package learn

import (
	"fmt"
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
		return fmt.Sprintf("%q %q %d", l.argv[:l.at], code[:min(1, len(code))], len(code))
	}
	for _, group := range groupBy(lines, alike) {
		first, codes := group[0], set[string]{}
		for _, l := range group {
			codes[l.argv[l.at]] = true
		}
		runner := quote(strings.Join(first.argv[:first.at], " "))
		if len(codes) == 1 && first.at < len(first.argv)-1 {
			continue // it passes its values apart
		} else if len(codes) == 1 {
			d.reportf(ToChange, "It passes code to %s. Each string stays a constant, so one with another value in it will be denied.\n"+
				"Pass values after the code instead, as in:\n  %s", runner, `argv: [sh, -c, 'grep -c "$1" log', _, "{word}"]`)
			continue
		}
		d.reportf(Dangerous, "It builds code for %s from values, in %d ways. A value with a quote or a ; in it would run as code.\n"+
			"Each way stays a constant in the draft. To make them one command, have the program pass the values after the code:\n  %s",
			runner, len(codes), positional(first.argv[:first.at], codes))
	}
}

// positional shows strings of code with as many words each as one, with an argument for each word that differs.
func positional(runner []string, codes set[string]) string {
	var code, slots []string
	differs := set[int]{}
	for text := range codes {
		for i, word := range strings.Fields(text) {
			if len(code) == i {
				code = append(code, word)
			}
			differs[i] = differs[i] || code[i] != word
		}
	}
	isShell := slices.ContainsFunc(runner, func(word string) bool { return strings.HasSuffix(word, "sh") })
	for i := range code {
		if !differs[i] {
			continue
		}
		slots = append(slots, fmt.Sprintf("{value%d}", len(slots)+1))
		if code[i] = fmt.Sprintf("<argument %d>", len(slots)); isShell {
			code[i] = fmt.Sprintf(`"$%d"`, len(slots))
		}
	}
	if isShell {
		slots = slices.Insert(slots, 0, "_") // which is $0
	}
	argv := nodeOf(slices.Concat(runner, []string{strings.Join(code, " ")}, slots))
	argv.Style = yaml.FlowStyle
	written, _ := encode(mapping(text("argv"), argv)) // these words have been encoded before
	return strings.TrimSpace(written)
}
