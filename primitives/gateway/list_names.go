package gateway

import (
	"errors"
	"regexp"
	"regexp/syntax"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/internal/pattern"
)

// nameLimit bounds a list's name filters. It holds some hundreds of names, none of which needs a Unicode class. Without
// it, each KiB of a query could compile to 200 MiB.
var nameLimit = pattern.Cost{Instructions: 16 << 10}

var (
	errNoPattern    = dockerapi.Badf("the filter name must be a regular expression")
	errLargePattern = dockerapi.Badf("the filter name is too large; give fewer names, smaller counts in {}, and no Unicode classes or ranges")
)

func namePatterns(texts []string) (patterns []*regexp.Regexp, err error) {
	const overhead = 8 // of each pattern, however short
	budget := pattern.Budget{Limit: nameLimit}
	for _, text := range texts {
		budget.Spent.Instructions += overhead
		if _, _, err := budget.Parse(text); tooLarge(err) {
			return nil, errLargePattern
		} else if err != nil {
			return nil, errNoPattern
		}
		compiled, err := regexp.Compile(pattern.Lean(text))
		if err != nil {
			return nil, errNoPattern
		}
		patterns = append(patterns, compiled)
	}
	return patterns, nil
}

// tooLarge says whether a pattern is over the budget, or over the parser's own limits, which it meets first.
func tooLarge(err error) bool {
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return bad.Code == syntax.ErrLarge || bad.Code == syntax.ErrNestingDepth
	}
	return errors.Is(err, pattern.ErrTooLarge)
}
