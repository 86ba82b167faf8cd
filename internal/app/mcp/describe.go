package mcpserver

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
)

// maxShown is the most bytes of a command line or a list of hosts in a description. An inline script is longer,
// and a model needs only its beginning.
const maxShown = 160

// describe returns the tool as it is listed, and about how many bytes that holds.
func (t *tool) describe(name string, input *schema) (*mcp.Tool, int) {
	readOnly := t.effect == capability.Read
	// MCP takes whatever may do more than add something for destructive, which is wider than our effect.
	onlyAdds := t.effect == capability.Write && (t.call.Verb == capability.Create || t.call.Verb == capability.Start)
	encoded := input.encode()
	listed := &mcp.Tool{
		Name: name, Description: t.description(), InputSchema: encoded,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly, DestructiveHint: new(!readOnly && !onlyAdds)},
	}
	switch t.call.Verb {
	case capability.Exec:
		listed.Title, listed.Annotations.IdempotentHint = t.offers[0].Name, t.offers[0].Idempotent
	case capability.Start, capability.Stop, capability.Pause, capability.Remove, capability.FileDelete:
		listed.Annotations.IdempotentHint = true
	}
	return listed, len(encoded) + len(listed.Description)
}

func (t *tool) description() string {
	sentences := []string{t.call.Summary}
	if t.call.Verb == capability.Exec {
		offer := t.offers[0]
		sentences = []string{strings.TrimSuffix(offer.Description, "."), "Runs `" + shorten(commandLine(offer.Argv)) + "`"}
		if len(offer.Egress) > 0 {
			sentences[1] += ", which may reach " + shorten(strings.Join(offer.Egress, ", "))
		}
	} else if len(t.entries) == 1 && t.call.Verb == capability.Create {
		sentences = append(sentences, "Profile: "+strings.TrimSuffix(cmp.Or(t.offers[0].Description, t.entries[0]), "."))
	}
	if t.waits {
		sentences = append(sentences, "Each call waits for a person's approval")
	}
	return strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), ". ") + "."
}

func commandLine(argv []string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		if quoted := strconv.Quote(word); word == "" || strings.Contains(word, " ") || quoted != `"`+word+`"` {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

func shorten(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "…"
}
