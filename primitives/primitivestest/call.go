package primitivestest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
)

const approvalWord = "approval"

// A Call is one that a token can make. For list and events, it is a container that the token is shown.
type Call struct {
	Verb            capability.Verb
	Node, Container string
	Entry           string            // the command, profile or root
	Args            primitives.Args   // each a string, or a []string for a list
	Path            string            // of a file verb
	Signal          primitives.Signal // of a kill
	Force           bool
	Approvals       int // how many it needs
}

// String returns the call as words: the verb, the place, any entry, and then the details.
//
//	remove node-a/bench-7 force
//	kill node-a/web signal=HUP
//	exec node-a/bench-7 db.drop db=crm approval
//	file-read node-a/box work path=src/main.go
//
// The assertions of [Reach] take patterns in the same form, in which * stands for any run of
// characters. What a pattern leaves off its end may be anything. Its details may come in any order,
// and one that begins with ! must be absent, as in "remove node-a/* !force".
func (c Call) String() string {
	return strings.Join(slices.Concat([]string{string(c.Verb), c.place()}, c.rest()), " ")
}

func (c Call) place() string { return c.Node + "/" + c.Container }

// rest returns the words that follow the place.
func (c Call) rest() (words []string) {
	if c.Entry != "" {
		words = append(words, c.Entry)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Args)) {
		value := fmt.Sprint(c.Args[name])
		if list, ok := c.Args[name].([]string); ok {
			value = strings.Join(list, ",")
		}
		words = append(words, name+"="+oneWord(value))
	}
	if c.Path != "" {
		words = append(words, "path="+oneWord(c.Path))
	}
	if c.Signal != "" {
		words = append(words, "signal="+string(c.Signal))
	}
	if c.Force {
		words = append(words, "force")
	}
	if c.Approvals > 0 {
		words = append(words, approvalWord)
	}
	return words
}

// oneWord escapes what would split a word or drive a terminal, as Go would in a string.
func oneWord(text string) string {
	escaped := strconv.Quote(text)
	return strings.ReplaceAll(escaped[1:len(escaped)-1], " ", `\x20`)
}

// A pattern is the words of a call, with wildcards.
type pattern []string

func (p pattern) matches(c Call) bool {
	if len(p) == 0 || !names.Match(p[0], string(c.Verb)) || len(p) > 1 && !names.Match(p[1], c.place()) {
		return false
	}
	rest := c.rest()
	for _, word := range p[min(2, len(p)):] {
		word, absent := strings.CutPrefix(word, "!")
		if slices.ContainsFunc(rest, func(has string) bool { return names.Match(word, has) }) == absent {
			return false
		}
	}
	return true
}

// describes is matches for [Reach.Exactly], where a need for approval may not go unsaid.
func (p pattern) describes(c Call) bool {
	return p.matches(c) && slices.Contains(p, approvalWord) == (c.Approvals > 0)
}

// asked leaves out what only the gate's answer can tell.
func (p pattern) asked() pattern {
	return slices.DeleteFunc(slices.Clone(p), func(word string) bool { return strings.TrimPrefix(word, "!") == approvalWord })
}
