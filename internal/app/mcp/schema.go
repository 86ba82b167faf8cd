package mcpserver

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
)

// A schema keeps to the part of JSON Schema that all common clients pass on to their models.
type schema struct {
	Type        string            `json:"type,omitzero"`
	Description string            `json:"description,omitzero"`
	Enum        []string          `json:"enum,omitzero"`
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

// shortHelp stands in for the help of fields that many tools share, since a model reads it once for each.
var shortHelp = map[string]string{
	containerName: "name or full ID",
	operationName: "an ID; a repeat only replays",
	"if_version":  "fail unless it has this version, or absent",
	"content":     "",
	"limit":       "",
}

// input leaves out each field that has only one possible value. folder is that of the tool's root, if that is known.
func (t *tool) input(durable bool, folder string) *schema {
	s, exec := object(), t.call.Verb == capability.Exec
	for _, f := range t.call.Fields {
		if help, shared := shortHelp[f.Name]; shared {
			f.Help = help
		} else if folder != "" {
			f.Help = strings.NewReplacer("relative to the root; by default the root itself", "by default "+folder, "relative to the root", "under "+folder).Replace(f.Help)
		}
		switch {
		case f.Name == followField.Name, f.Name == operationName && !durable, f.Name == containerName && t.container != "":
		case f.Type == calls.Entry && len(t.entries) == 1, f.Type == calls.Stdin && exec && !t.offers[0].StdinData:
		case f.Name == "after" && t.call.Verb == "": // the cursor does that
		case f.Name == idName:
			f.Name, f.Help = operationName, ""
			s.add(f)
		case f.Type == calls.Entry:
			f.Help, f.Choices = t.entryHelp(f), t.entries
			s.add(f)
		case f.Type == calls.Secrets:
			t.addSecrets(s, f)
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
	if waits(t.call) {
		s.add(waitField)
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
		s.Type = "integer"
	case calls.Duration:
		s.Description += " (as in 30s)"
	case calls.Labels:
		s.Type, s.Additional = "object", schema{Type: "string"}.encode()
	case calls.Data, calls.Stdin:
		binary := object()
		binary.set("base64", schema{Type: "string"}.encode(), true)
		s.Type, s.AnyOf = "", []json.RawMessage{schema{Type: "string"}.encode(), binary.encode()}
	case calls.Changes:
		s.Type, s.Items = "array", changeSchema()
	}
	return s
}

// changeSchema is one object for all actions, which takes a third of the room of one for each. The fields
// are described by the tools that make each change alone.
func changeSchema() *schema {
	const action = "action"
	change, shapes := object(), calls.ChangeFields()
	actions := slices.Sorted(maps.Keys(shapes))
	var uses []string
	for _, name := range actions {
		var fields []string
		for _, f := range shapes[name] {
			if f.Name == action {
				continue
			}
			change.set(f.Name, fieldSchema(calls.Field{Type: f.Type}).encode(), false)
			if !f.Required {
				f.Name += "?"
			}
			fields = append(fields, f.Name)
		}
		uses = append(uses, name+"("+strings.Join(fields, ", ")+")")
	}
	change.add(calls.Field{Name: action, Type: calls.Text, Required: true, Choices: actions, Help: strings.Join(uses, " ")})
	return change
}
