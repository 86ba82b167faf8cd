package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
)

func (e *entry) describe(effect capability.Effect) bound.Entry {
	described := bound.Entry{Name: e.name, Description: e.description, Effect: effect, Schema: e.schema, CallerSecrets: e.fromCaller}
	for _, p := range e.params {
		fallback, _ := p.fallback()
		described.Params = append(described.Params, enforce.Arg{Name: p.name, Values: fallback, Declared: !p.signed() && !p.shared})
	}
	return described
}

func (c *command) describe() bound.Entry {
	e := c.entry.describe(c.effect)
	e.MatchLine = c.match
	e.Confirm, e.Idempotent, e.StdinData, e.Output = c.confirm, c.idempotent, c.settings.StdinData, c.settings.Output
	c.describeRun(&e)
	return e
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

func (e *entry) schema(signed map[string][]string) json.RawMessage {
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
		if p.Folder {
			s.Description = fmt.Sprintf("The path of an existing file or folder, relative to the root %q", p.Root)
		}
	case Listed:
		s.Description = fmt.Sprintf("One whole line of what the command %s prints", p.By)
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
