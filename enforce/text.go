package enforce

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/names"
)

// maxQuoted is how many characters of one field a denial or its record repeats. It holds any valid
// name, and stops short of the secret of a token that was pasted into the wrong field.
const maxQuoted = names.MaxLen

func clip[S ~string](s S) S {
	if len(s) <= maxQuoted {
		return s
	}
	return S(fmt.Sprintf("%.*s...", maxQuoted, s))
}

// plain returns a name as it is, and anything else quoted, so that it stays text in a log.
func plain(s string) string {
	if names.Valid(s) {
		return s
	}
	return fmt.Sprintf("%.80q", s)
}

// printable escapes whatever could start a new line, drive a terminal or reorder the text.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// list shows the first few items.
func list[S ~string](items []S) string {
	const most = 6
	shown := make([]string, 0, most+1)
	for _, item := range items[:min(len(items), most)] {
		shown = append(shown, string(item))
	}
	if len(items) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(shown, ", ")
}
