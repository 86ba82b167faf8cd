package shim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The parser is strict where people and models are not, so a diff is mended before it is parsed.

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// mend corrects the counts in hunks' headers, and gives prefixes to the names that git wrote without.
// It adds and removes no line, so the result can be read beside the diff.
func mend(diff string) string {
	lines, mended := slices.Collect(strings.Lines(diff)), false
	var from, to string // the names in this header, where they are known to have no prefix
	for i := 0; i < len(lines); i++ {
		at, line := i, lines[i]
		switch {
		case strings.HasPrefix(line, "@@ -"):
			var length int
			lines[at], length = recount(line, lines[i+1:])
			i, from, to = i+length, "", ""
		case strings.HasPrefix(line, "diff "):
			from, to = "", ""
			names, isGit := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "diff --git ")
			if name, twice := repeated(names); isGit && twice {
				from, to, lines[at] = name, name, "diff --git "+withPrefix(name)+" "+withPrefix(name)+"\n"
			}
		case startsWithAny(line, "rename from ", "copy from "):
			_, from, _ = strings.Cut(strings.TrimSuffix(line, "\n"), " from ")
		case startsWithAny(line, "rename to ", "copy to "):
			_, to, _ = strings.Cut(strings.TrimSuffix(line, "\n"), " to ")
		case spells(line, "--- ", from), spells(line, "+++ ", to):
			marker, name, _ := strings.Cut(line, " ")
			lines[at] = marker + " " + withPrefix(name)
		}
		mended = mended || lines[at] != line
	}
	if !mended {
		return diff
	}
	return strings.Join(lines, "")
}

func spells(line, marker, name string) bool {
	side, marked := strings.CutPrefix(strings.TrimSuffix(line, "\n"), marker)
	return marked && name != "" && spelling(side) == name
}

func withPrefix(name string) string {
	if rest, quoted := strings.CutPrefix(name, `"`); quoted {
		return `"a/` + rest
	}
	return "a/" + name
}

// lineCounts are a hunk's old and new lines.
type lineCounts struct{ before, after int }

// add counts a line, unless it cannot be in a hunk. Some editors strip the space from a blank line.
func (c *lineCounts) add(line string) bool {
	switch line[0] {
	case ' ', '\n':
		c.before, c.after = c.before+1, c.after+1
	case '-':
		c.before++
	case '+':
		c.after++
	default:
		return line[0] == '\\'
	}
	return true
}

// recount returns a hunk's header with its true counts, and how many of the lines after it are the hunk's.
// Counts that fit are believed, since only they can tell a removed "-- " from a signature.
func recount(header string, lines []string) (string, int) {
	parts := hunkHeader.FindStringSubmatch(header)
	if parts == nil {
		return header, 0
	}
	stated := lineCounts{statedCount(parts[2]), statedCount(parts[4])}
	var got lineCounts
	end := 0
	for got != stated && end < len(lines) && got.before <= stated.before && got.after <= stated.after &&
		!beginsFile(lines[end:], got, stated) && got.add(lines[end]) {
		end++
	}
	if got == stated && !goesOn(lines[end:]) {
		return header, end
	}

	got, end = lineCounts{}, 0
	for running, n := got, 0; n < len(lines) && !endsHunk(lines[n:]) && running.add(lines[n]); n++ {
		if lines[n] != "\n" { // blank lines at the end only part it from what follows
			got, end = running, n+1
		}
	}
	if got.before == 0 && stated.before > 0 && parts[1] != "0" {
		return header, end // with no line to match, its place would be a guess
	}
	return fmt.Sprintf("@@ -%s,%d +%s,%d @@%s", parts[1], got.before, parts[3], got.after, header[len(parts[0]):]), end
}

func statedCount(digits string) int {
	if digits == "" {
		return 1
	}
	n, _ := strconv.Atoi(digits) // one that is too large is as wrong as any other
	return n
}

// beginsFile reports whether the next file's header comes here, and is not this hunk's last two lines.
func beginsFile(lines []string, got, stated lineCounts) bool {
	return isFileHeader(lines) && (lineCounts{got.before + 1, got.after + 1}) != stated
}

func isFileHeader(lines []string) bool {
	return len(lines) > 2 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ") && strings.HasPrefix(lines[2], "@@ -")
}

// endsHunk finds the next file, or the signature of git format-patch, which is git's version.
func endsHunk(lines []string) bool {
	return isFileHeader(lines) || len(lines) > 1 && lines[0] == "-- \n" && strings.ContainsAny(lines[1][:1], "0123456789")
}

// goesOn reports whether more changes follow a hunk whose counts are used up. If a blank line comes first they
// could be a list in some commentary, so they are left for the outline to refuse.
func goesOn(lines []string) bool {
	inContext := false
	for i, line := range lines {
		switch {
		case isFileHeader(lines[i:]), i+1 < len(lines) && isSignature(strings.TrimSuffix(line, "\n"), strings.TrimSuffix(lines[i+1], "\n")):
			return false
		case startsWithAny(line, "+", "-"):
			return true
		case line == "\n" && !inContext, !startsWithAny(line, " ", "\n", `\`):
			return false
		case line[0] == ' ':
			inContext = true
		}
	}
	return false
}
