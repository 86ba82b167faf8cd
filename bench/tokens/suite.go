package tokens

import (
	"crypto/ed25519"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/bench/interleave"
)

// A job says how one system takes part in a comparison.
type job func(system) (prepare func(n int) (interleave.Op, error), err error)

type row struct {
	name    string
	job     job
	systems []system
	targets map[string]float64 // by peer: how many times faster capdock should be
	allocs  float64
	callers int
	inV     bool // also give times in units of one ed25519.Verify
}

// Suite compares the systems on the workload.
func Suite(report *interleave.Report) error {
	key := newIssuer()
	signed := []system{capdock{key}, biscuitGo{key}, plainJOSE{key}}
	shared := append(slices.Clip(signed), cedarGo{})
	all := append(slices.Clip(shared), cedarGo{prebuilt: true})
	overBiscuit := func(ratio float64) map[string]float64 { return map[string]float64{"biscuit-go": ratio} }
	known := map[string]float64{"biscuit-go": 40, "cedar-go": 2, "go-jose + CEL": 1}
	large, largeCall := tenfold()
	c, cpus := stopBench7(), runtime.GOMAXPROCS(0)

	for _, r := range []row{
		{name: "same token again, 1 link", job: again(chain(1), c), systems: all, targets: known, allocs: 2},
		{name: "same token again, 3 links", job: again(chain(3), c), systems: all, targets: known, allocs: 2},
		{name: "100 known 3-link tokens in turn, each with caveat text of its own", job: inTurn(100, chain(3), c), systems: shared},
		{name: "new link on a known 2-link parent, caveat text seen before", job: fresh(chain(3), 2, c, false), systems: signed, targets: overBiscuit(3), inV: true},
		{name: "first sight, 1 link, caveat text seen before", job: fresh(chain(1), 0, c, false), systems: signed, targets: overBiscuit(1.6), inV: true},
		{name: "first sight, 3 links, caveat text seen before", job: fresh(chain(3), 0, c, false), systems: signed, targets: overBiscuit(1.3), inV: true},
		{name: "new link on a known 2-link parent, caveats with a value never seen", job: fresh(chain(3), 2, c, true), systems: signed, targets: overBiscuit(3), inV: true},
		{name: "first sight, 1 link, caveats with a value never seen", job: fresh(chain(1), 0, c, true), systems: signed, targets: overBiscuit(1.8), inV: true},
		{name: "first sight, 3 links, caveats with a value never seen", job: fresh(chain(3), 0, c, true), systems: signed, targets: overBiscuit(1.4), inV: true},
		{name: "first sight, 1 link, a caveat of a form never seen", job: fresh(reworded(chain(1)), 0, c, true), systems: signed, inV: true},
		{name: "mint, caveat text seen before", job: making(chain(1)), systems: signed, inV: true},
		{name: "attenuate a 1-link token, caveat text seen before", job: making(chain(2)), systems: signed, inV: true},
		{name: "ten times the grants, labels and caveats: same token again", job: again(large, largeCall), systems: all},
		{name: "ten times the grants, labels and caveats: first sight, caveat text seen before", job: fresh(large, 0, largeCall, false), systems: signed, inV: true},
		{name: fmt.Sprintf("%d parallel callers: same token again, 3 links", cpus), job: again(chain(3), c), systems: shared, callers: cpus},
		{name: fmt.Sprintf("%d parallel callers: first sight, 1 link, caveat text seen before", cpus), job: fresh(chain(1), 0, c, false), systems: signed, callers: cpus},
	} {
		comparison, err := r.comparison()
		if err == nil {
			err = report.Compare(comparison)
		}
		if err != nil {
			return err
		}
	}
	if err := otherCalls(report, capdock{key}); err != nil {
		return err
	}
	return flood(report, capdock{key})
}

func (r row) comparison() (interleave.Comparison, error) {
	c := interleave.Comparison{Name: r.name, Callers: r.callers}
	for _, s := range r.systems {
		prepare, err := r.job(s)
		if err != nil {
			return c, fmt.Errorf("%s: %s: %w", r.name, s.name(), err)
		}
		c.Contenders = append(c.Contenders, interleave.Contender{Name: s.name(), Prepare: prepare, Target: r.targets[s.name()]})
	}
	c.Contenders[0].MaxAllocs = r.allocs
	if r.inV {
		c.Unit = new(oneVerify())
	}
	if r.callers > 1 {
		c.Slice = 10 * time.Millisecond // so that waking the callers counts for little
	}
	return c, nil
}

func oneVerify() interleave.Contender {
	key, message := newIssuer(), make([]byte, 64)
	signature := ed25519.Sign(key.private, message)
	return interleave.Repeat("V", func() error {
		if !ed25519.Verify(key.public, message, signature) {
			return errDenied
		}
		return nil
	})
}

// again checks one token over and over.
func again(links []link, c *call) job { return inTurn(1, links, c) }

// inTurn checks each of some known tokens, over and over. No two have a caveat in common.
func inTurn(count int, links []link, c *call) job {
	return func(s system) (func(int) (interleave.Op, error), error) {
		check, err := s.checker(true)
		if err != nil {
			return nil, err
		}
		tokens, err := take(count, stream(s, "", links, count > 1))
		if err != nil {
			return nil, err
		}
		for _, token := range tokens {
			// A cache must compare the bytes, as it would for a token that came over the network.
			if err := check(strings.Clone(token), c); err != nil {
				return nil, err
			}
		}
		return func(int) (interleave.Op, error) {
			return func(i int) error { return check(tokens[i%count], c) }, nil
		}, nil
	}
}

func take(n int, next func() (string, error)) (tokens []string, err error) {
	tokens = make([]string, n)
	for i := 0; i < n && err == nil; i++ {
		tokens[i], err = next()
	}
	return tokens, err
}

// fresh checks each token once. All share their first few links, which the checker has seen. With
// newText, the caveats in the other links have a limit that no earlier slice or token had.
func fresh(links []link, shared int, c *call, newText bool) job {
	return func(s system) (func(int) (interleave.Op, error), error) {
		check, err := s.checker(false)
		if err != nil {
			return nil, err
		}
		parent, err := issue(s, links[:shared])
		if err == nil && shared > 0 {
			err = check(parent, c)
		}
		next := stream(s, parent, links[shared:], newText)
		return func(n int) (interleave.Op, error) {
			tokens, err := take(n, next)
			return func(i int) error { return check(tokens[i], c) }, err
		}, err
	}
}

// stream returns a source of tokens that nobody has seen.
func stream(s system, parent string, links []link, newText bool) func() (string, error) {
	var next func() (string, error)
	return func() (token string, err error) {
		if newText {
			links = loosened(links)
		}
		if newText || next == nil {
			if next, err = maker(s, parent, links); err != nil {
				return "", err
			}
		}
		return next()
	}
}

// loosened raises each caveat's limit by one, which changes its text.
func loosened(links []link) []link {
	links = slices.Clone(links)
	for i := range links {
		links[i].caveats = slices.Clone(links[i].caveats)
		for j := range links[i].caveats {
			links[i].caveats[j].maxPriority++
		}
	}
	return links
}

// reworded marks each caveat, so that capdock can take nothing over from one that it has compiled.
func reworded(links []link) []link {
	links = loosened(links)
	for i := range links {
		for j := range links[i].caveats {
			links[i].caveats[j].reworded = true
		}
	}
	return links
}

// making times the last of the links being added, from string to string.
func making(links []link) job {
	return func(s system) (func(int) (interleave.Op, error), error) {
		last := len(links) - 1
		parent, err := issue(s, links[:last])
		if err != nil {
			return nil, err
		}
		next, err := maker(s, parent, links[last:])
		return interleave.Repeat("", func() error { _, err := next(); return err }).Prepare, err
	}
}
