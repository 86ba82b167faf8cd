package primitivestest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives"
)

const (
	// maxCombinations bounds the arguments of one entry, each of which is tried on every container.
	// That many take about a second on ten containers.
	maxCombinations = 4096

	sampleAddress = "192.0.2.1"
)

// A schema is the part of an entry's JSON Schema that suggests values.
type schema struct {
	Type             string
	Enum             []any
	Default          any
	Minimum, Maximum json.Number
	Items            *schema
	Properties       map[string]*schema
}

func parameters(entry bound.Entry, signed map[string][]string) (map[string]*schema, error) {
	var object schema
	decoder := json.NewDecoder(bytes.NewReader(entry.Schema(signed)))
	decoder.UseNumber()
	err := decoder.Decode(&object)
	return object.Properties, err
}

// arguments returns every combination of the values worth trying for an entry's parameters.
func (g *guesser) arguments(verb capability.Verb, entry bound.Entry) ([]primitives.Args, error) {
	if len(entry.Params) == 0 {
		return []primitives.Args{nil}, nil
	}
	params, err := parameters(entry, nil)
	if err != nil {
		return nil, err
	}
	candidates := map[string][]string{}
	for name, param := range params {
		candidates[name] = slices.Concat(g.values[name], g.mentioned, param.suggestions())
	}
	combinations, err := combine(entry, candidates)
	if err != nil {
		return nil, err
	}
	// Only a bound command tells which of its parameters are paths.
	for _, name := range g.pathParams(verb, entry.Name, combinations[0]) {
		candidates[name] = append(candidates[name], g.paths...)
	}
	return combine(entry, candidates)
}

func (s *schema) suggestions() (values []string) {
	switch {
	case s.Items != nil:
		values = s.Items.suggestions()
	case s.Type == "boolean":
		values = []string{"false", "true"}
	case s.Type == "integer":
		values = []string{s.Minimum.String(), s.Maximum.String()}
	default:
		values = append(texts(s.Enum), sample)
	}
	if list, ok := s.Default.([]any); ok {
		return append(values, texts(list)...)
	} else if s.Default != nil {
		return append(values, fmt.Sprint(s.Default))
	}
	return values
}

// combine lets the catalog sift the candidates, since a schema lists only the values that it admits.
func combine(entry bound.Entry, candidates map[string][]string) ([]primitives.Args, error) {
	params, err := parameters(entry, candidates)
	if err != nil {
		return nil, err
	}
	combinations := []primitives.Args{nil}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		values := params[name].admitted()
		if len(values) == 0 && !slices.Contains(candidates[name], sampleAddress) {
			candidates[name] = append(candidates[name], sampleAddress)
			return combine(entry, candidates)
		}
		switch {
		case len(values) == 0:
			return nil, fmt.Errorf("no known value suits its parameter %s; give Reach one in Samples.Values", name)
		case len(values)*len(combinations) > maxCombinations:
			return nil, fmt.Errorf("its arguments have more than %d combinations; give the kit a catalog with fewer choices", maxCombinations)
		}
		var longer []primitives.Args
		for _, args := range combinations {
			for _, value := range values {
				with := primitives.Args{name: value}
				maps.Copy(with, args)
				longer = append(longer, with)
			}
		}
		combinations = longer
	}
	return combinations, nil
}

// admitted returns the arguments that a sifted schema lists. Of a list they are the empty one, each
// value alone, and the default.
func (s *schema) admitted() (values []any) {
	if s.Items == nil {
		for _, text := range texts(s.Enum) {
			values = append(values, text)
		}
		return values
	}
	values = append(values, []string{})
	for _, text := range texts(s.Items.Enum) {
		values = append(values, []string{text})
	}
	if list, _ := s.Default.([]any); len(list) > 1 {
		values = append(values, texts(list))
	}
	return values
}

func (g *guesser) pathParams(verb capability.Verb, command string, args primitives.Args) (params []string) {
	if c, err := g.catalog.Command(command, args); err == nil && verb == capability.Exec {
		for _, arg := range c.Paths {
			params = append(params, arg.Param)
		}
	}
	return params
}

func texts(values []any) (all []string) {
	for _, value := range values {
		all = append(all, fmt.Sprint(value))
	}
	return all
}
