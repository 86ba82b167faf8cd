package catalog

import (
	"errors"
	"regexp"

	"github.com/capdock/capdock/internal/pattern"
)

// maxPatternLength is room for any rule that a person can read.
const maxPatternLength = 1024

// patternLimit bounds all of a catalog's different patterns together, to some tens of megabytes.
var patternLimit = pattern.Cost{Instructions: 1_000_000, WideClasses: 256}

// pattern compiles a regular expression that must match a whole value. None gives nil.
func (k *compiler) pattern(at place, expr string) *regexp.Regexp {
	if known := k.catalog.patterns[expr]; known != nil || expr == "" || k.Full() {
		return known
	}
	if len(expr) > maxPatternLength {
		k.Addf(at, "is longer than %d bytes; use a choice for a long list of values", maxPatternLength)
		return nil
	}
	// It must parse alone too, or a)|(b would slip out from between the anchors.
	_, _, err := k.catalog.budget.Parse(expr)
	if err == nil {
		k.catalog.patterns[expr], err = regexp.Compile(pattern.Lean(anchored(expr)))
	}
	if errors.Is(err, pattern.ErrTooLarge) {
		k.Addf(at, "makes the catalog's patterns %v", err)
	} else if err != nil {
		k.Addf(at, "is not a regular expression in Go's syntax: %q", err.Error())
	}
	return k.catalog.patterns[expr]
}

func anchored(expr string) string { return "^(?:" + expr + ")$" }
