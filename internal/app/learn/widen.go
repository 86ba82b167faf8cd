package learn

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// widened returns a copy of an entry that is there already, changed so that it may also render the constant one: with
// more values for its parameters, and more variables and labels. The caller must check that it does.
func widened(entry, constant *yaml.Node, params bool) *yaml.Node {
	entry = clone(entry)
	for _, l := range leavesOf(constant) {
		have := child(entry, l.path...)
		if have == nil || !l.open || !params {
			continue
		}
		name, slotted := strings.CutPrefix(have.Value, l.prefix+"{")
		if p := child(entry, "params", strings.TrimSuffix(name, "}"+l.suffix)); slotted && p != nil {
			admit(p, l.value)
		}
	}
	for _, key := range []string{"env", "labels"} {
		given := child(constant, key)
		for i := 0; given != nil && i < len(given.Content); i += 2 {
			if have := ensure(entry, key, yaml.MappingNode); have != nil && keyIndex(have, given.Content[i].Value) < 0 {
				have.Content = append(have.Content, text(given.Content[i].Value), text(escape(given.Content[i+1].Value)))
			}
		}
	}
	return entry
}

// admit widens a choice or an int to take a value.
func admit(param *yaml.Node, value string) {
	if choices := child(param, "choices"); choices != nil {
		extend(choices, value)
	}
	for _, key := range []string{"min", "max"} {
		limit := child(param, key)
		if limit == nil {
			continue
		}
		if least, greatest, ok := numberRange([]string{limit.Value, value}); ok {
			limit.Value = strconv.FormatInt(map[string]int64{"min": least, "max": greatest}[key], 10)
		}
	}
}

// widen changes the one entry that can be made to render a call, and reports whether there is one. It keeps clear of
// entries that could then overlap.
func (s *section) widen(c *call, constant *yaml.Node) bool {
	var found *yaml.Node
	at := 0
	related := s.overlapping(constant)
	for _, i := range related {
		entry := s.node.Content[i]
		if wider := widened(entry, constant, len(s.overlapping(entry)) == 1); entry.Anchor == "" && s.renders(wider, c) {
			if found != nil {
				return false
			}
			found, at = wider, i
		}
	}
	if found == nil {
		return false
	}
	s.node.Content[at] = found
	for _, pair := range c.Env {
		name, _, _ := strings.Cut(pair, "=")
		key := s.node.Content[at-1]
		key.HeadComment = strings.TrimSpace(strings.Replace(key.HeadComment+"\n", asComment(unkeptRemark(quote(name)))+"\n", "", 1))
	}
	return true
}

// overlapping returns where the section has entries that may overlap with one.
func (s *section) overlapping(entry *yaml.Node) (at []int) {
	for i, other := range s.node.Content {
		if i%2 == 1 && mayOverlap(entry, other) {
			at = append(at, i)
		}
	}
	return at
}
