package enforce

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// terms are what holds for every call of one kind.
type terms struct {
	Container     string // the only one that the grants leave, if so
	NeedsApproval bool
	Blocked       string // why no call can pass, if none can
}

// Terms is for a request that [enforcerInternals.Offers] has passed, and offered is what that returned.
// It allows no call.
func (in enforcerInternals) Terms(ctx context.Context, token capability.Token, request Request, offered map[string][]string) (terms, error) {
	parameters := request.Args
	request.Args = nil
	d := decision{e: in.e, request: &request}
	if err := d.verify(ctx, token); err != nil {
		return terms{}, d.nameCall(err)
	}
	t := terms{Container: d.onlyContainer()}
	first := d.scope(0, request.Verb, anyContainer)
	signed := first.listed(parameters)
	for _, p := range parameters {
		if values, bound := offered[p.Name]; bound && len(values) == 0 && p.Values == nil {
			t.Blocked = "the token's links have no value of " + plain(p.Name) + " in common"
		}
		if _, listed := signed[p.Name]; !listed && !p.Declared && p.Values == nil {
			d.unsigned = p.Name
		}
	}
	need := d.demand()
	t.NeedsApproval = need.quorum > 0
	if denial, ok := errors.AsType[*Denial](d.unmeetable(need)); ok {
		t.Blocked = denial.Reason
	}
	return t, nil
}

// onlyContainer returns the name or ID of the one container that the grants allow the request's verb on.
// It returns "" if there may be several.
func (d *decision) onlyContainer() string {
	target := verbs.Of(d.request.Verb).Target
	if target == verbs.Every {
		return ""
	}
	var allowed [][]string // by link
	for i := range d.token.Links {
		link := d.scope(i, d.request.Verb, anyContainer)
		var patterns []string
		for g := range link.grants {
			if link.match(&link.grants[g]) == fits {
				patterns = append(patterns, link.grants[g].Containers...)
			}
		}
		if patterns != nil {
			allowed = append(allowed, patterns)
		}
	}
	for _, patterns := range allowed {
		if slices.ContainsFunc(patterns, func(p string) bool { return strings.Contains(p, "*") }) {
			continue
		}
		left := slices.Compact(slices.Sorted(slices.Values(patterns)))
		for _, others := range allowed {
			left = slices.DeleteFunc(left, func(container string) bool { return !mayMatch(others, container) })
		}
		if len(left) == 1 && (target == verbs.Existing || !names.IsID(left[0])) {
			return left[0]
		}
	}
	return ""
}

// mayMatch takes a name and an ID for a match, since only the daemon could tell them apart.
func mayMatch(patterns []string, container string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return names.IsID(p) != names.IsID(container) || names.Match(p, container) })
}
