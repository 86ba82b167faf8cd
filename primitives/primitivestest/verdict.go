package primitivestest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/capdock/capdock/capability"
)

const (
	// maxBlamed is as many offending calls as anyone reads. The table has them all.
	maxBlamed = 20

	// placesPerLine keeps the table within a terminal's width.
	placesPerLine = 3
)

// Exactly fails the test unless each call matches a pattern and each pattern matches a call. A call
// that needs approval matches only a pattern that says "approval". See [Call.String] for patterns.
func (r *Reach) Exactly(t testing.TB, patterns ...string) bool {
	t.Helper()
	var faults []string
	extra := r.passing()
	for _, text := range patterns {
		p := pattern(strings.Fields(text))
		extra = slices.DeleteFunc(extra, func(a attempt) bool { return p.describes(a.Call) })
		if !slices.ContainsFunc(r.Calls, p.describes) {
			faults = append(faults, fmt.Sprintf("the token cannot %q: %s", text, r.whyNot(p)))
		}
	}
	return r.conclude(t, faults, "the token can do more than was listed", extra)
}

// Never fails the test if a call matches a pattern, even one that needs approval. It also fails it if
// a pattern matches nothing that was tried, so that a misspelling cannot pass.
func (r *Reach) Never(t testing.TB, patterns ...string) bool {
	t.Helper()
	var faults []string
	var forbidden []pattern
	for _, text := range patterns {
		p := pattern(strings.Fields(text))
		if forbidden = append(forbidden, p); r.firstTried(p) == nil {
			faults = append(faults, fmt.Sprintf("%q proves nothing: %s", text, r.whyNot(p)))
		}
	}
	found := slices.DeleteFunc(r.passing(), func(a attempt) bool {
		return !slices.ContainsFunc(forbidden, func(p pattern) bool { return p.matches(a.Call) })
	})
	return r.conclude(t, faults, "the token can do what it never should", found)
}

// NoMoreThan fails the test if the token can make a call that the other cannot, or with fewer
// approvals. It tries both anew, on the fixture as it is now and on the values that either suggests.
func (r *Reach) NoMoreThan(t testing.TB, other capability.Token) bool {
	t.Helper()
	mine, err := r.kit.explore(t, r.token, r.samples, r.token, other)
	must(t, err)
	theirs, err := r.kit.explore(t, other, r.samples, r.token, other)
	must(t, err)
	key := func(c Call) string {
		c.Approvals = 0
		return c.String()
	}
	approvals := map[string]int{}
	for _, c := range theirs.Calls {
		approvals[key(c)] = c.Approvals
	}
	beyond := slices.DeleteFunc(mine.passing(), func(a attempt) bool {
		needed, can := approvals[key(a.Call)]
		return can && needed <= a.Approvals
	})
	return mine.conclude(t, nil, "the token can do what the other cannot, or with fewer approvals", beyond)
}

// String returns the table of what the token can do. Containers that it treats alike share their rows.
func (r *Reach) String() string {
	if len(r.Calls) == 0 {
		return "nothing\n"
	}
	var order []string
	can := map[string][]string{}
	for _, c := range r.Calls {
		if can[c.place()] == nil {
			order = append(order, c.place())
		}
		can[c.place()] = append(can[c.place()], strings.Join(append([]string{string(c.Verb)}, c.rest()...), " "))
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ON\tCAN")
	for len(order) > 0 {
		calls := can[order[0]]
		alike := func(place string) bool { return slices.Equal(can[place], calls) }
		places := slices.DeleteFunc(slices.Clone(order), func(place string) bool { return !alike(place) })
		order = slices.DeleteFunc(order, alike)
		lines := slices.Collect(slices.Chunk(places, placesPerLine))
		for row := range max(len(lines), len(calls)) {
			fmt.Fprintf(table, "%s\t%s\n", strings.Join(cell(lines, row), " "), cell(calls, row))
		}
	}
	_ = table.Flush() // a Builder does not fail
	return out.String()
}

func cell[T any](column []T, row int) (value T) {
	if row < len(column) {
		return column[row]
	}
	return value
}

func (r *Reach) passing() []attempt {
	return slices.DeleteFunc(slices.Clone(r.tried), func(a attempt) bool { return a.denial != nil })
}

func (r *Reach) firstTried(p pattern) *attempt {
	asked := p.asked()
	if i := slices.IndexFunc(r.tried, func(a attempt) bool { return asked.matches(a.Call) }); i >= 0 {
		return &r.tried[i]
	}
	return nil
}

func (r *Reach) whyNot(p pattern) string {
	switch a := r.firstTried(p); {
	case a == nil:
		return "no such call was tried; check its spelling, or add what it names to the fixture or the Samples"
	case a.denial != nil:
		return a.denial.Error()
	case a.Approvals > 0:
		return "it needs an approval"
	}
	return "it needs no approval"
}

// conclude fails the test if there is a fault or an offending call, and reports whether there is neither.
func (r *Reach) conclude(t testing.TB, faults []string, offence string, offending []attempt) bool {
	t.Helper()
	if len(offending) > 0 {
		faults = append(faults, offence+":"+indented(r.blame(t, offending)))
	}
	if len(faults) > 0 {
		t.Errorf("%s\nall that it can do:\n%v", strings.Join(faults, "\n"), r)
	}
	return len(faults) == 0
}

// blame says which grants allow each call. So that the gate itself is the judge, it tries the call
// with copies of the token in which one link has been cut down to one grant.
func (r *Reach) blame(t testing.TB, offending []attempt) (lines []string) {
	t.Helper()
	ctx, shown := unaudited(t.Context()), offending[:min(len(offending), maxBlamed)]
	by, quotes := make([][]string, len(shown)), []string{}
	for i, link := range specsOf(t, r.token) {
		for j, grant := range link.Grants {
			specs := specsOf(t, r.token)
			specs[i].Grants = []capability.Grant{grant}
			alone, name, guilty := r.kit.chain(t, r.kit.Issuer, specs), fmt.Sprintf("link %d grant %d", i+1, j+1), false
			for n, a := range shown {
				client, answer := r.kit.Fleet.Client(ctx, alone, a.Node)
				if answer == nil {
					answer = r.kit.rehearse(ctx, client, alone, a)
				}
				if a.settle(answer) == nil && a.denial == nil {
					by[n], guilty = append(by[n], name), true
				}
			}
			if text, err := json.Marshal(grant); guilty && err == nil {
				quotes = append(quotes, fmt.Sprintf("%s is %s", name, text))
			}
		}
	}
	for n, a := range shown {
		if len(by[n]) == 0 {
			by[n] = []string{"a grant that no longer allows it, since the fixture has changed"}
		}
		lines = append(lines, fmt.Sprintf("%v, by %s", a.Call, strings.Join(by[n], " and ")))
	}
	if more := len(offending) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return append(lines, quotes...)
}
