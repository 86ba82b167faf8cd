package enforce

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// hasLines reports whether text has more than one line, as a script does.
func hasLines(text string) bool { return strings.Contains(strings.TrimSuffix(text, "\n"), "\n") }

// writeLines shows text to an approver a line at a time, each behind its number. A line that could hide
// anything is quoted, and has another mark, so that it cannot be confused with one that only looks quoted.
func writeLines(b *strings.Builder, text string) {
	lines := strings.Split(text, "\n")
	fmt.Fprintf(b, " in %d lines:", len(lines))
	for i, line := range lines {
		mark := "|"
		if hidesText(line) {
			mark, line = ":", strconv.Quote(line)
		}
		b.WriteString(strings.TrimSuffix(fmt.Sprintf("\n%12d %s %s", i+1, mark, line), " "))
	}
}

// hidesText also counts blanks at a line's end, which change what a backslash before them means, and a run of
// blanks that could push the rest of the line to where the next one would begin.
func hidesText(line string) bool {
	const longBlank = "                                "
	return strings.TrimRight(line, " \t") != line ||
		strings.Contains(strings.ReplaceAll(line, "\t", "    "), longBlank) ||
		strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && (!strconv.IsPrint(r) || r == utf8.RuneError) })
}
