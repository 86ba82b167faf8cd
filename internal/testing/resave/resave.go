// Package resave gives a test a text file in each form that an editor may save it in.
package resave

import (
	"strings"
	"testing"
)

// Each runs a subtest on the text as it is, and on each form that must mean the same. The text has LF line ends.
func Each(t *testing.T, text string, test func(t *testing.T, saved string)) {
	t.Helper()
	const bom = "\ufeff"
	for name, saved := range map[string]string{
		"as it is":          text,
		"CRLF":              strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":               bom + text,
		"blank lines":       "\n" + strings.ReplaceAll(text, "\n", "\n\n"),
		"trailing newlines": text + "\n\n",
		"no last newline":   strings.TrimRight(text, "\n"),
		"all at once":       bom + "\r\n" + strings.ReplaceAll(text, "\n", " \r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) { test(t, saved) })
	}
}
