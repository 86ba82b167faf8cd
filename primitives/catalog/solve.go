package catalog

import (
	"slices"
	"strings"
)

// maxSolveWork bounds the bytes that are tried as values for one entry. Only many slots side by side come near it.
const maxSolveWork = 1 << 22

// A solver works backwards from text to the arguments that render it. Each step tries every value that fits, and
// calls then for each, with that value in place.
type solver struct {
	values    values // nil where none is chosen yet
	work      int
	solutions int
	halted    bool
}

// A step is one condition on the values.
type step func(s *solver, then func())

// solve returns the first two sets of values that meet every step. If there are too many to try, whole is false.
func (e *entry) solve(steps []step) (found []values, whole bool) {
	s := &solver{values: make(values, len(e.params))}
	var from func(int)
	from = func(i int) {
		if i < len(steps) {
			steps[i](s, func() { from(i + 1) })
			return
		}
		found = append(found, slices.Clone(s.values))
		s.solutions++
		s.halted = s.halted || s.solutions == 2
	}
	from(0)
	return found, s.work <= maxSolveWork
}

// renders is the step in which t renders text.
func (t template) renders(text string) step {
	return func(s *solver, then func()) { s.text(t, text, then) }
}

// rendersArgv is the step in which argv renders words.
func rendersArgv(argv []template, words []string) step {
	return func(s *solver, then func()) { s.words(argv, words, then) }
}

func (s *solver) spend(bytes int) (affordable bool) {
	s.work += bytes + 1
	s.halted = s.halted || s.work > maxSolveWork
	return !s.halted
}

func (s *solver) text(t template, text string, then func()) {
	switch {
	case !s.spend(0):
	case len(t) == 0:
		if text == "" {
			then()
		}
	case t[0].param == nil || s.values[t[0].param.index] != nil:
		if rest, ok := strings.CutPrefix(text, t[0].render(s.values)); ok {
			s.text(t[1:], rest, then)
		}
	default:
		end := 0
		if len(t) == 1 {
			end = len(text)
		}
		for ; end <= len(text) && s.spend(0); end++ {
			if strings.HasPrefix(text[end:], t[1:].head()) && s.spend(end) {
				s.choose(t[0].param, t[0].param.items(text[:end]), func() { s.text(t[1:], text[end:], then) })
			}
		}
	}
}

func (s *solver) words(argv []template, words []string, then func()) {
	if len(argv) == 0 {
		if len(words) == 0 {
			then()
		}
		return
	}
	switch p := argv[0].whole(); {
	case p == nil || !p.spread():
		if len(words) > 0 {
			s.text(argv[0], words[0], func() { s.words(argv[1:], words[1:], then) })
		}
	case s.values[p.index] != nil:
		if chosen := s.values[p.index]; len(chosen) <= len(words) && slices.Equal(chosen, words[:len(chosen)]) {
			s.words(argv[1:], words[len(chosen):], then)
		}
	default:
		for n := 0; n <= min(len(words), maxListItems) && s.spend(n); n++ {
			s.choose(p, append([]string{}, words[:n]...), func() { s.words(argv[1:], words[n:], then) })
		}
	}
}

// items splits the text of a slot into the parameter's values.
func (p *param) items(text string) []string {
	switch {
	case !p.List:
		return []string{text}
	case text == "":
		return []string{}
	}
	return strings.Split(text, p.Separator)
}

// choose gives p these values, if they are its own spelling of values that it admits. A path stays absolute, since its
// root may depend on values that are not chosen yet.
func (s *solver) choose(p *param, items []string, then func()) {
	for _, item := range items {
		if text, rule := p.bindOne(item); p.Type != Path && (rule != "" || text != item) {
			return
		}
	}
	s.values[p.index] = items
	then()
	s.values[p.index] = nil
}
