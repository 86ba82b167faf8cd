package auditlog

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/names"
)

// A Filter selects the entries that match every field that is set. A list matches if any of its items does.
type Filter struct {
	// Nodes, Containers and Subjects hold names, or patterns with *. A container may also be an ID, or its beginning.
	Nodes, Containers, Subjects []string

	// VouchedOnly keeps Subjects from matching a name that a holder gave itself.
	VouchedOnly bool

	Links    []string // the beginnings of IDs
	Verbs    []capability.Verb
	Statuses []Status
	Digests  []string // of a file that a change left

	// A call is selected if it began or ended at Since or later, and before Until, or ran all through.
	Since, Until time.Time
}

func anyOf[T any](wanted []T, match func(T) bool) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, match)
}

// matches tests all but the time.
func (f *Filter) matches(e *Entry) bool {
	named := func(pattern, name string) bool { return name != "" && names.Match(pattern, name) }
	return anyOf(f.Nodes, func(node string) bool { return named(node, e.Node) }) &&
		anyOf(f.Containers, func(c string) bool {
			return named(c, e.ContainerName) || len(c) >= names.ShortIDLen && strings.HasPrefix(e.ContainerID, c)
		}) &&
		anyOf(f.Subjects, func(subject string) bool {
			return named(subject, e.Vouched) || !f.VouchedOnly && slices.ContainsFunc(e.Claimed, func(s string) bool { return named(subject, s) })
		}) &&
		anyOf(f.Links, func(id string) bool {
			return slices.ContainsFunc(e.Links, func(l enforce.RecordLink) bool { return strings.HasPrefix(string(l.ID), id) })
		}) &&
		anyOf(f.Digests, func(digest string) bool {
			return slices.ContainsFunc(e.Files, func(file enforce.RecordFile) bool { return file.Digest == digest })
		}) &&
		anyOf(f.Verbs, func(verb capability.Verb) bool {
			return verb == e.Verb || verb == capability.FileDelete && len(e.Deletes) > 0 // a write can delete too
		}) &&
		anyOf(f.Statuses, func(status Status) bool { return status == e.Status })
}

// A sieve passes each line that could match a filter, and few others, without decoding any. A line
// must hold some text from each of its lists.
type sieve [][][]byte

// callSieve goes by what all records of a call have in common.
func (f *Filter) callSieve() (s sieve) {
	verbs := texts(f.Verbs)
	if slices.Contains(f.Verbs, capability.FileDelete) {
		verbs = append(verbs, "deletes")
	}
	return s.with(f.Containers).with(f.Subjects).with(f.Links).with(verbs).with(f.Nodes)
}

// endSieve goes by what only a call's last record has.
func (f *Filter) endSieve() (s sieve) {
	statuses := texts(f.Statuses)
	for i, status := range f.Statuses {
		switch status {
		case Denied:
			statuses = append(statuses, string(enforce.EventEgress))
		case cancelAsked:
			statuses[i] = string(enforce.EventCancelled)
		}
	}
	return s.with(f.Digests).with(statuses)
}

func texts[T ~string](values []T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

// with adds the longest run of each pattern that JSON spells as it is.
func (s sieve) with(patterns []string) sieve {
	var list [][]byte
	for _, pattern := range patterns {
		runs := strings.FieldsFunc(pattern, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`*"\<>&`, r) })
		if len(runs) == 0 {
			return s
		}
		list = append(list, []byte(slices.MaxFunc(runs, func(a, b string) int { return len(a) - len(b) })))
	}
	if list == nil {
		return s
	}
	return append(s, list)
}

func (s sieve) passes(line []byte) bool {
	for _, list := range s {
		if !slices.ContainsFunc(list, func(text []byte) bool { return bytes.Contains(line, text) }) {
			return false
		}
	}
	return true
}
