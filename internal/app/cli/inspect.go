package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
)

// An inspection is what inspect says of a token.
type inspection struct {
	ID capability.ID `json:"id"`
	capability.Contents
	Expires time.Time `json:"expires"`

	// Verified says that the signatures are good and the config trusts the issuer. If not, Doubt says why.
	Verified bool   `json:"verified"`
	Doubt    string `json:"doubt,omitzero"`

	// Allows is what every link's grants have in common. Partial says that there is more than it lists.
	Allows  []capability.Grant `json:"allows"`
	Partial bool               `json:"partial,omitzero"`
}

func (a *app) inspectToken(ctx context.Context) error {
	b, err := a.token(ctx)
	if err != nil {
		return err
	}
	found := inspection{ID: b.ID(), Contents: b.Contents, Expires: b.Expires(), Verified: true}
	if err := a.verify(b.token); err != nil {
		found.Verified, found.Doubt = false, err.Error()
	}
	found.Allows, found.Partial = overlap(b.Links)
	a.report(found, func() { found.tree().print(a.stdout, "", "") })
	return nil
}

func (a *app) verify(token capability.Token) error {
	c, err := a.loadConfig()
	if err != nil {
		return errors.New("there is no valid config to take the trusted keys from")
	}
	verifier, err := capability.NewVerifier(c.Keys)
	if err == nil {
		_, err = verifier.Verify(token)
	}
	return err
}

// A tree is a line with the lines below it.
type tree struct {
	text     string
	branches []*tree
}

func (t *tree) add(format string, args ...any) *tree {
	branch := &tree{text: fmt.Sprintf(format, args...)}
	t.branches = append(t.branches, branch)
	return branch
}

// list adds a line unless there are no values.
func (t *tree) list(name string, values ...string) {
	if text := strings.Join(values, ", "); text != "" {
		t.add("%s: %s", name, text)
	}
}

func (t *tree) print(to *output, first, rest string) {
	to.printf("%s%s\n", first, cell(t.text))
	for i, branch := range t.branches {
		if i < len(t.branches)-1 {
			branch.print(to, rest+"├─ ", rest+"│  ")
		} else {
			branch.print(to, rest+"└─ ", rest+"   ")
		}
	}
}

func (in inspection) tree() *tree {
	root := &tree{text: "token " + string(in.ID)}
	if in.Verified {
		root.add("issuer %s, trusted; the signatures are good", in.Issuer)
	} else {
		root.add("issuer %s; NOT VERIFIED: %s", in.Issuer, in.Doubt)
	}
	for i, link := range in.Links {
		t := root.add("link %d: %s", i+1, link.ID)
		t.list("subject", link.Subject)
		t.add("valid: %s to %s", cell(link.NotBefore), cell(link.Expires))
		t.list("holder", link.Holder)
		t.list("presented to", link.Node)
		for j, grant := range link.Grants {
			t.add("grant %d", j+1).grant(grant)
		}
		t.conditions(link)
	}

	left := "for another " + time.Until(in.Expires).Round(time.Second).String()
	switch {
	case !time.Now().Before(in.Expires):
		root.add("finally allows nothing: it expired at %s", cell(in.Expires))
		return root
	case len(in.Allows) == 0 && !in.Partial:
		root.add("finally allows nothing: its links have no call in common")
		return root
	}
	final := root.add("finally allows, %s, unless it is revoked", left)
	for _, grant := range in.Allows {
		final.add("these calls").grant(grant)
	}
	if in.Partial {
		final.add("and perhaps more: there are too many combinations to list; ask `capdock check`")
	}
	for _, link := range in.Links {
		final.list("only on node", link.Node)
		if link.NotBefore.After(time.Now()) {
			final.list("only from", cell(link.NotBefore))
		}
		final.conditions(link)
	}
	return root
}

func (t *tree) grant(g capability.Grant) {
	t.list("verbs", texts(g.Verbs)...)
	t.list("nodes", g.Nodes...)
	t.list("containers", g.Containers...)
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		t.add("label: %s=%q", key, g.Labels[key])
	}
	t.list("commands", g.Commands...)
	t.list("profiles", g.Profiles...)
	t.list("roots", g.Roots...)
	for _, param := range slices.Sorted(maps.Keys(g.Values)) {
		var quoted []string
		for _, value := range g.Values[param] {
			quoted = append(quoted, strconv.Quote(value))
		}
		t.add("values of %s: %s", param, cmp.Or(strings.Join(quoted, ", "), "none"))
	}
	t.list("hazards", texts(g.Hazards)...)
}

func (t *tree) conditions(link capability.Link) {
	for _, caveat := range link.Caveats {
		t.list("only if", caveat)
	}
	if link.Uses > 0 {
		t.add("uses: at most %d in all", link.Uses)
	}
	if rule := link.Approve; rule != nil {
		kinds := texts(rule.Effects)
		if rule.Secrets {
			kinds = append(kinds, "secrets")
		}
		if rule.Egress {
			kinds = append(kinds, "egress")
		}
		t.list(fmt.Sprintf("needs %d approval(s) for", max(rule.Quorum, 1)), kinds...)
	}
}
