package catalog

import (
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
)

// describeRun adds what the command runs, and what that takes, to its entry.
func (c *command) describeRun(e *bound.Entry) {
	for _, word := range c.argv {
		e.Argv = append(e.Argv, word.source())
	}
	e.Egress, e.OKExit = c.settings.Egress, c.settings.OKExit
	e.Secrets = len(c.secrets) > 0 || c.verify != nil && len(c.verify.secrets) > 0
	e.NeedsShim = c.settings.Detach || len(c.settings.PinnedFiles) > 0 || len(e.Egress) > 0 || slices.ContainsFunc(c.params, (*param).isPath)
}

// source returns the text with each slot as {name}.
func (t template) source() string {
	var b strings.Builder
	for _, part := range t {
		if part.slot {
			b.WriteString("{" + part.text + "}")
		} else {
			b.WriteString(part.text)
		}
	}
	return b.String()
}
