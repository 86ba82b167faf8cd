package gateway

import (
	"regexp"
	"regexp/syntax"

	"github.com/capdock/capdock/internal/dockerapi"
)

// maxPatternSize bounds a list's name filters, with their repeats written out. It holds some hundreds of names. Without
// it, each KiB of a query could compile to 200 MiB.
const maxPatternSize = 16 << 10

// beyondASCII finds the ways to write a class that is costly even to parse. No container's name needs one.
var beyondASCII = regexp.MustCompile(`\\[pPx]|[^ -~]`)

func namePatterns(texts []string) (patterns []*regexp.Regexp, err error) {
	const overhead = 8 // of each pattern, however short
	size := 0
	for _, text := range texts {
		if beyondASCII.MatchString(text) {
			return nil, dockerapi.Badf(`the filter name must be printable ASCII, with no \p or \x`)
		}
		parsed, err := syntax.Parse(text, syntax.Perl)
		if err != nil {
			return nil, errNoPattern
		}
		if size += overhead + patternSize(parsed); size > maxPatternSize {
			return nil, dockerapi.Badf("the filter name is too large; give fewer names, or smaller counts in {}")
		}
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, errNoPattern
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

var errNoPattern = dockerapi.Badf("the filter name must be a regular expression")

// patternSize is about how many instructions a pattern compiles to.
func patternSize(re *syntax.Regexp) int {
	size := max(1, len(re.Rune))
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return min(size, maxPatternSize) * max(1, re.Min, re.Max)
}
