package mcpserver

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
)

// A schema keeps to the part of JSON Schema that all common clients pass on to their models.
type schema struct {
	Type        string            `json:"type,omitzero"`
	Description string            `json:"description,omitzero"`
	Enum        []string          `json:"enum,omitzero"`
	Minimum     *int              `json:"minimum,omitzero"`
	Items       *schema           `json:"items,omitzero"`
	AnyOf       []json.RawMessage `json:"anyOf,omitzero"`
	Required    []string          `json:"required,omitzero"`

	Properties map[string]json.RawMessage `json:"properties,omitzero"`
	Additional json.RawMessage            `json:"additionalProperties,omitzero"`
}

func (s schema) encode() json.RawMessage {
	encoded, _ := json.Marshal(s) // it holds only strings, and JSON that was encoded here or by the catalog
	return encoded
}

func object() *schema {
	return &schema{Type: "object", Properties: map[string]json.RawMessage{}, Additional: json.RawMessage("false")}
}

func (s *schema) set(name string, property json.RawMessage, required bool) {
	s.Properties[name] = property
	if required {
		s.Required = append(s.Required, name)
	}
}

func (s *schema) add(f calls.Field) { s.set(f.Name, fieldSchema(f).encode(), f.Required) }

// describe returns the tool as it is listed, and about how many bytes that holds.
func (t *tool) describe(name string, durable bool) (*mcp.Tool, int) {
	readOnly := t.effect == capability.Read
	// MCP takes whatever may do more than add something for destructive, which is wider than our effect.
	onlyAdds := t.effect == capability.Write && (t.call.Verb == capability.Create || t.call.Verb == capability.Start)
	listed := &mcp.Tool{
		Name: name, Description: t.call.Summary + ".",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly, DestructiveHint: new(!readOnly && !onlyAdds)},
	}
	switch t.call.Verb {
	case capability.Exec:
		offer := t.offers[0]
		listed.Title, listed.Annotations.IdempotentHint = offer.Name, offer.Idempotent
		listed.Description = strings.TrimSuffix(cmp.Or(offer.Description, "Run the command "+offer.Name+" in a container"), ".") + "."
		if offer.Confirm {
			listed.Description += " Each call waits for a person's approval."
		}
	case capability.Start, capability.Stop, capability.Remove, capability.FileDelete:
		listed.Annotations.IdempotentHint = true
	}
	input := t.input(durable).encode()
	listed.InputSchema = input
	return listed, len(input) + len(listed.Description)
}

func (t *tool) input(durable bool) *schema {
	s, exec := object(), t.call.Verb == capability.Exec
	for _, f := range t.call.Fields {
		switch {
		case f.Name == followField.Name, f.Name == "operation" && !durable:
		case exec && (f.Type == calls.Entry || f.Type == calls.Stdin && !t.offers[0].StdinData):
		case f.Type == calls.Entry:
			f.Help, f.Choices, f.Required = t.entryHelp(f), t.entries, len(t.entries) > 1
			s.add(f)
		case f.Type == calls.Arguments:
			if args, required := t.arguments(); args != nil {
				s.set(f.Name, args, required)
			}
		default:
			s.add(f)
		}
	}
	if len(t.nodes) > 1 {
		node := nodeField
		node.Choices, node.Required = t.nodes, true
		s.add(node)
	}
	if exec && durable {
		s.add(backgroundField)
	}
	if t.call.Verb != "" && t.effect != capability.Read {
		s.add(dryRunField)
	}
	if paged(t.call) {
		s.add(cursorField)
	}
	if hasOutput(t.call) {
		s.add(exactField)
	}
	return s
}

func (t *tool) entryHelp(f calls.Field) string {
	parts := []string{f.Help}
	for _, offer := range t.offers {
		if offer.Description != "" {
			parts = appendNew(parts, offer.Name+": "+offer.Description)
		}
	}
	return strings.Join(parts, "; ")
}

// arguments returns the schema of the catalog's arguments, or nil if there are none. They can differ
// from one profile or root to the next, and a token can sign other values on each node.
func (t *tool) arguments() (args json.RawMessage, required bool) {
	var variants []json.RawMessage
	seen, declared, required := map[string]bool{}, false, true
	for _, offer := range t.offers {
		var s schema
		if seen[string(offer.Schema)] || json.Unmarshal(offer.Schema, &s) != nil {
			continue
		}
		seen[string(offer.Schema)] = true
		variants = append(variants, offer.Schema)
		declared, required = declared || len(s.Properties) > 0, required && len(s.Required) > 0
	}
	switch {
	case !declared:
		return nil, false
	case len(variants) == 1:
		return variants[0], required
	}
	return schema{AnyOf: variants}.encode(), required
}

func fieldSchema(f calls.Field) schema {
	s := schema{Type: "string", Description: f.Help, Enum: f.Choices}
	switch f.Type {
	case calls.Bool:
		s.Type = "boolean"
	case calls.Int:
		s.Type, s.Minimum = "integer", new(0)
	case calls.Duration:
		s.Description += " (such as 30s or 5m)"
	case calls.Labels:
		s.Type, s.Additional = "object", schema{Type: "string"}.encode()
	case calls.Data, calls.Stdin:
		binary := object()
		binary.set("base64", schema{Type: "string"}.encode(), true)
		s.Type, s.AnyOf = "", []json.RawMessage{schema{Type: "string"}.encode(), binary.encode()}
	case calls.Changes:
		s.Type, s.Items = "array", &schema{}
		shapes := calls.ChangeFields()
		for _, action := range slices.Sorted(maps.Keys(shapes)) {
			change := object()
			for _, f := range shapes[action] {
				change.add(f)
			}
			s.Items.AnyOf = append(s.Items.AnyOf, change.encode())
		}
	}
	return s
}
