package catalog

import (
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
)

func always(_ *solver, then func()) { then() }

func holds(condition bool) step {
	if condition {
		return always
	}
	return never
}

func allOf(steps ...step) step {
	if len(steps) == 0 {
		return always
	}
	rest := allOf(steps[1:]...)
	return func(s *solver, then func()) { steps[0](s, func() { rest(s, then) }) }
}

// oneOf is the step in which one of the declared items fits.
func oneOf[T any](declared []T, fits func(T) step) step {
	return func(s *solver, then func()) {
		for i := 0; i < len(declared) && s.spend(0); i++ {
			fits(declared[i])(s, then)
		}
	}
}

// firstOf is for spellings of one thing. It stops at the first that leads to a solution, so they are no ambiguity.
func firstOf(steps ...step) step {
	return func(s *solver, then func()) {
		for i, before := 0, s.solutions; i < len(steps) && s.solutions == before; i++ {
			steps[i](s, then)
		}
	}
}

// says is the step in which a setting is what was given.
func says(declared setting[string], given string) step {
	switch {
	case declared.parse == nil:
		return never
	case !declared.constant():
		return declared.renders(given)
	}
	want, _ := declared.parse(declared.render(nil)) // it was checked at load
	got, err := declared.parse(given)
	return holds(err == nil && got == want)
}

// amounts is the step in which a setting is a number, in whatever unit it is written. Zero was left out.
func amounts[T int64 | uint16](declared setting[T], given T) step {
	means := func(text string) bool {
		n, err := declared.parse(text)
		return err == nil && n == given
	}
	switch {
	case given == 0:
		return always
	case declared.parse == nil:
		return never
	case declared.constant():
		return holds(means(declared.render(nil)))
	}
	spellings := numberSpellings(int64(given))
	if p := declared.whole(); p != nil {
		spellings = append(spellings, p.Choices...)
	}
	return declared.rendersOneOf(slices.DeleteFunc(spellings, func(text string) bool { return !means(text) }))
}

// numberSpellings returns n as a count, as billionths of a core, and as a size.
func numberSpellings(n int64) []string {
	in := func(unit float64) string { return strconv.FormatFloat(float64(n)/unit, 'f', -1, 64) }
	spellings := []string{strconv.FormatInt(n, 10), in(1e9), in(1e6) + "m"}
	for i, unit := range []string{"k", "m", "g", "t"} {
		number, upper := in(float64(int64(1)<<(10*(i+1)))), strings.ToUpper(unit)
		spellings = append(spellings, number+unit, number+unit+"b", number+upper, number+upper+"B", number+upper+"iB")
	}
	return spellings
}

// imageSpellings returns an image's name with and without Docker Hub and the tag latest.
func imageSpellings(image string) []string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return []string{image}
	}
	named = reference.TagNameOnly(named)
	short, full := reference.FamiliarString(named), named.String()
	return []string{image, short, full, strings.TrimSuffix(short, ":latest"), strings.TrimSuffix(full, ":latest")}
}

func (t template) rendersOneOf(spellings []string) step {
	steps := make([]step, len(spellings))
	for i, text := range spellings {
		steps[i] = t.renders(text)
	}
	return firstOf(steps...)
}

// admits reports whether some arguments may meet the step.
func (e *entry) admits(s step) bool {
	found, whole := e.solve([]step{s})
	return len(found) > 0 || !whole
}

// matchEach compares each item that was given with those that are declared.
func matchEach[Given, Declared any](m *matching, key string, given []Given, declared []Declared, fits func(Given, Declared) step) {
	if len(given) > len(declared) {
		m.add(key, never)
		return
	}
	for _, g := range given {
		m.add(key, oneOf(declared, func(d Declared) step { return fits(g, d) }))
	}
}

// same reports whether a setting that takes no slot was left out, or is as declared.
func same[T comparable](given, declared T) bool {
	var zero T
	return given == zero || given == declared
}

func among(given, declared []string) bool {
	return !slices.ContainsFunc(given, func(item string) bool { return !slices.Contains(declared, item) })
}
