package learn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A Report says what a person must know of a draft. It holds no password.
type Report struct {
	Draft    string    `json:"draft"`
	Socket   string    `json:"socket"`
	Changed  bool      `json:"changed"`
	Findings []Finding `json:"findings"` // the worst first
}

// A Finding is one thing that the program does. Its first line says what, and any others what to do about it.
type Finding struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// A Kind says how bad a finding is.
type Kind string

// The kinds of findings, the worst first.
const (
	Dangerous    Kind = "dangerous"
	NoEquivalent Kind = "no-equivalent"
	ToChange     Kind = "to-change"
)

func (h *history) reportf(kind Kind, format string, args ...any) {
	h.notes[Finding{kind, fmt.Sprintf(format, args...)}] = true
}

// reportFull says that calls were left out, and names the limit.
func (h *history) reportFull(limit string) {
	h.reportf(ToChange, "It made more different calls than can be kept (%s), so the draft lacks the later ones.\n"+
		"Put what varies in a parameter, and learn again.", limit)
}

func (h *history) findings() []Finding {
	order := []Kind{Dangerous, NoEquivalent, ToChange}
	found := slices.AppendSeq([]Finding{}, maps.Keys(h.notes))
	slices.SortFunc(found, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Kind)-slices.Index(order, b.Kind), cmp.Compare(a.Text, b.Text))
	})
	return found
}

func quote(text string) string { return strictyaml.Quote(text) }

// brief names a call in a few words.
func (c *call) brief() string {
	if c.Verb == capability.Create {
		return strings.TrimSpace("the create of " + quote(strings.Join(slices.Concat([]string{c.Image}, c.Entrypoint, c.Cmd), " ")))
	}
	return "the exec of " + quote(strings.Join(c.Cmd, " "))
}

func warning(f hazard.Finding) string {
	return fmt.Sprintf("That lets it reach %s: %s. Instead, %s.", f.What, f.Why, f.Alternative)
}

// ruleOf returns what is wrong, without the name of the entry that it was tried on.
func ruleOf(err error) error {
	if refused, ok := errors.AsType[*bound.ArgError](err); ok {
		return errors.New(refused.Rule)
	}
	if mistakes, ok := errors.AsType[strictyaml.Mistakes](err); ok {
		return errors.New(mistakes[0].Text)
	}
	return err
}

// A hazardSet has a bit for each of [capability.Hazards].
type hazardSet uint

func hazardsOf(found []hazard.Finding) (s hazardSet) {
	for _, f := range found {
		s |= 1 << slices.Index(capability.Hazards(), f.Hazard)
	}
	return s
}

func (s hazardSet) list() (list []capability.Hazard) {
	for i, h := range capability.Hazards() {
		if s&(1<<i) != 0 {
			list = append(list, h)
		}
	}
	return list
}
