package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
)

// An Entry describes a command, profile or root to those who may call it.
type Entry struct {
	Name        string
	Description string
	Effect      capability.Effect // empty for a root, where it depends on the verb

	// These are set for commands only.
	Confirm, Idempotent, StdinData bool
	Output                         Output

	params []*param
}

// Commands describes the commands, sorted by name.
func (c *Catalog) Commands() []Entry {
	return describe(c.orEmpty().commands, func(c *command) Entry {
		e := c.describe(c.effect)
		e.Confirm, e.Idempotent, e.StdinData, e.Output = c.confirm, c.settings.Idempotent, c.settings.StdinData, c.settings.Output
		return e
	})
}

// Profiles describes the profiles, sorted by name.
func (c *Catalog) Profiles() []Entry {
	return describe(c.orEmpty().profiles, func(p *profile) Entry { return p.describe(capability.Create.Effect()) })
}

// Roots describes the roots, sorted by name.
func (c *Catalog) Roots() []Entry {
	return describe(c.orEmpty().roots, func(r *root) Entry { return r.describe("") })
}

func describe[T any](entries map[string]T, one func(T) Entry) (list []Entry) {
	for _, name := range sortedKeys(entries) {
		list = append(list, one(entries[name]))
	}
	return list
}

func (e *entry) describe(effect capability.Effect) Entry {
	return Entry{Name: e.name, Description: e.description, Effect: effect, params: e.params}
}

type schema struct {
	Type        string             `json:"type"`
	Description string             `json:"description,omitzero"`
	Enum        []any              `json:"enum,omitzero"`
	Default     any                `json:"default,omitzero"`
	Minimum     *int64             `json:"minimum,omitzero"`
	Maximum     *int64             `json:"maximum,omitzero"`
	Pattern     string             `json:"pattern,omitzero"`
	MaxLength   int                `json:"maxLength,omitzero"`
	Items       *schema            `json:"items,omitzero"`
	MaxItems    int                `json:"maxItems,omitzero"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitzero"`
	Additional  *bool              `json:"additionalProperties,omitzero"`
}

// Schema returns a JSON Schema for the entry's arguments. A parameter that signed lists becomes an
// enum of those values that it also admits. The schema guides a caller; binding decides.
func (e Entry) Schema(signed map[string][]string) json.RawMessage {
	object := schema{Type: "object", Properties: map[string]*schema{}, Additional: new(false)}
	for _, p := range e.params {
		s := p.schema()
		fallback, optional := p.fallback()
		if listed, ok := signed[p.name]; ok {
			s.Enum = []any{}
			for _, value := range slices.Compact(slices.Sorted(slices.Values(listed))) {
				if text, rule := p.bindOne(value); rule == "" && text == value {
					s.Enum = append(s.Enum, p.jsonValue(value))
				}
			}
			// Listed values bound a default too.
			optional = optional && !slices.ContainsFunc(fallback, func(v string) bool { return !slices.Contains(listed, v) })
		}
		if p.List {
			s = &schema{Type: "array", Items: s, MaxItems: maxListItems}
		}
		switch {
		case !optional:
			object.Required = append(object.Required, p.name)
		case p.List:
			s.Default = fallback
		default:
			s.Default = p.jsonValue(fallback[0])
		}
		if p.Description != "" {
			s.Description = p.Description
		}
		object.Properties[p.name] = s
	}
	data, _ := json.Marshal(object) // it holds only strings, and numbers and bools that we formatted
	return data
}

// schema describes one value of p.
func (p *param) schema() *schema {
	s := &schema{Type: "string", MaxLength: p.MaxLength}
	switch p.Type {
	case Choice:
		for _, choice := range p.Choices {
			s.Enum = append(s.Enum, choice)
		}
	case Int:
		s.Type, s.Minimum, s.Maximum = "integer", &p.Min, p.Max
	case Bool:
		s.Type = "boolean"
	case IP:
		s.Description = "An IPv4 or IPv6 address"
	case Name:
		s.Pattern, s.MaxLength = "^[A-Za-z0-9_][A-Za-z0-9._-]*$", names.MaxLen
	case Text:
		s.Description = "One line of text, not beginning with - or @"
	case Path:
		s.Description = fmt.Sprintf("The path of an existing file, relative to the root %q", p.Root)
	case Script:
		s.Description = "A script, whose exact text must be approved"
	}
	if p.Pattern != "" {
		s.Pattern = anchored(p.Pattern)
	}
	return s
}

func (p *param) jsonValue(text string) any {
	if p.Type == Int || p.Type == Bool {
		return json.RawMessage(text)
	}
	return text
}
