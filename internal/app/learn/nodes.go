package learn

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func text(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	setText(n, value)
	return n
}

// setText keeps a value on one line, whatever it holds, so that it stays text in a comment too.
func setText(n *yaml.Node, value string) {
	n.Tag, n.Value, n.Style = "!!str", value, 0
	if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) || r == '{' }) {
		n.Style = yaml.DoubleQuotedStyle
	}
}

func mapping(pairs ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

// nodeOf writes a value as people do: with no zero fields, and with each field on one line.
func nodeOf[T any](value T) *yaml.Node {
	n := flowNode(reflect.ValueOf(value))
	n.Style = 0
	return n
}

func flowNode(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.String:
		return text(v.String())
	case reflect.Slice:
		n.Kind = yaml.SequenceNode
		for _, item := range v.Seq2() {
			n.Content = append(n.Content, flowNode(item))
		}
	case reflect.Map:
		for _, key := range slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
			n.Content = append(n.Content, text(key.String()), flowNode(v.MapIndex(key)))
		}
	case reflect.Struct:
		short := false
		for field, value := range v.Fields() {
			if empty := (value.Kind() == reflect.Map || value.Kind() == reflect.Slice) && value.Len() == 0; !empty && !value.IsZero() {
				n.Content, short = append(n.Content, text(field.Tag.Get("yaml")), flowNode(value)), field.Tag.Get("short") != ""
			}
		}
		if short && len(n.Content) == 2 {
			return n.Content[1]
		}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v)}
	}
	return n
}

// child returns what a mapping has under a key, or a list at an index. It returns nil if there is none, or if that is
// shared through an anchor, and so is not ours to change.
func child(n *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		if n == nil {
			return nil
		}
		i, err := strconv.Atoi(key)
		if n.Kind == yaml.MappingNode {
			i, err = keyIndex(n, key)+1, nil
		}
		if err != nil || i >= len(n.Content) || n.Kind == yaml.MappingNode && i == 0 || n.Content[i].Anchor != "" || n.Content[i].Alias != nil {
			return nil
		}
		n = n.Content[i]
	}
	return n
}

func keyIndex(n *yaml.Node, key string) int {
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// ensure returns the mapping or list under a key, and adds an empty one if there is none. It returns nil for one that is shared.
func ensure(n *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	if keyIndex(n, key) < 0 {
		n.Content = append(n.Content, text(key), &yaml.Node{Kind: kind, Style: yaml.FlowStyle})
	}
	return child(n, key)
}

// extend adds to a list the values that it lacks.
func extend[T ~string](list *yaml.Node, values ...T) {
	for _, value := range values {
		if !slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return n.Value == string(value) }) {
			list.Content = append(list.Content, text(string(value)))
		}
	}
}

// remark puts a comment at the end of a key's line, if there is such a key.
func remark(n *yaml.Node, key, comment string) {
	if value := child(n, key); value != nil {
		value.LineComment = comment
	}
}

func clone(n *yaml.Node) *yaml.Node {
	copied := *n
	copied.Content = slices.Clone(n.Content)
	for i, inner := range n.Content {
		copied.Content[i] = clone(inner)
	}
	return &copied
}

// walk visits each node under n that is not a key, and n itself.
func walk(n *yaml.Node, path []string, visit func(path []string, n *yaml.Node)) {
	visit(path, n)
	for i, inner := range n.Content {
		switch {
		case n.Kind != yaml.MappingNode:
			walk(inner, append(slices.Clip(path), strconv.Itoa(i)), visit)
		case i%2 == 1:
			walk(inner, append(slices.Clip(path), n.Content[i-1].Value), visit)
		}
	}
}

func encode(n *yaml.Node) (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(n)
	// A config may not hold a bare no-break space. One can stand only in double quotes here.
	return strings.ReplaceAll(out.String(), "\u00a0", `\u00a0`), err
}

// asComment makes a comment of lines, which may begin with # themselves.
func asComment(lines string) string {
	return "# " + strings.ReplaceAll(strings.TrimSpace(lines), "\n", "\n# ")
}
