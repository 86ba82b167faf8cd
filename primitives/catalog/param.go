package catalog

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/strictyaml"
)

const (
	// maxParams is far above what a person can keep in mind for one command.
	maxParams = 64
	// maxChoices and maxChoiceLength bound the work of trying each choice in each of its slots.
	maxChoices, maxChoiceLength = 4096, 4096
	// maxListItems keeps a list within what an approver can read.
	maxListItems = 256
	// defaultTextLength suits titles and addresses.
	defaultTextLength = 1024
	// maxValueLength is half of what Linux takes for one argument or variable.
	maxValueLength = 64 << 10
	// maxPathLength is Linux's PATH_MAX.
	maxPathLength = 4096
)

// A param is a checked Param, whose Default is nil or a []string.
type param struct {
	Param
	name    string
	index   int // in the entry's params, and in its values
	pattern *regexp.Regexp
	root    *root
	by      *command
	reaches bool // a listed value could do more here than whoever wrote its line
	choices map[string]bool
	shared  bool // it picks something that other callers use too
	opened  opener
}

func (p *param) compare(name string) int { return strings.Compare(p.name, name) }

func (p *param) fallback() ([]string, bool) {
	value, ok := p.Default.([]string)
	return value, ok
}

func (p *param) max() int64 {
	if p.Max == nil {
		return math.MaxInt64
	}
	return *p.Max
}

// spread reports whether each name of a list is an argument of its own.
func (p *param) spread() bool { return p.List && p.Separator == "" }

// signed reports whether a value other than the default needs a signature, wherever it stands.
func (p *param) signed() bool {
	return p.Type == Name || p.Type == Text || p.Type == Script || p.reaches
}

// isDefault reports whether value is the operator's own, and so needs no signature.
func (p *param) isDefault(value []string) bool {
	fallback, ok := p.fallback()
	return ok && slices.Equal(value, fallback)
}

func (p *param) argType() enforce.ArgType {
	switch {
	case p.List:
		return enforce.ListArg
	case p.Type == Int:
		return enforce.IntArg
	case p.Type == Bool:
		return enforce.BoolArg
	}
	return enforce.StringArg
}

// samples returns values that stand for all that p admits: each one, or the extremes.
func (p *param) samples() []string {
	switch p.Type {
	case Choice:
		return p.Choices
	case Int:
		return []string{strconv.FormatInt(p.Min, 10), strconv.FormatInt(p.max(), 10)}
	case Bool:
		return []string{"false", "true"}
	case IP:
		return []string{"192.0.2.0"}
	}
	if fallback, _ := p.fallback(); len(fallback) > 0 {
		return []string{"example", fallback[0]}
	}
	return []string{"example"}
}

func (k *compiler) compileParam(index int, name string, spec Param) *param {
	at, before := k.at.Key("params").Key(name), len(*k.Mistakes)
	p := &param{Param: spec, name: name, index: index}
	p.Choices, p.Default = slices.Clone(spec.Choices), nil
	if spec.Max != nil {
		p.Max = new(*spec.Max)
	}
	if !isSlotName(name) {
		k.Addf(at, "a parameter's name is letters, digits, _ and -, beginning with a letter or _")
	}
	switch p.Type {
	case Choice:
		k.choices(at.Key("choices"), p)
	case Int:
		if p.Min > p.max() {
			k.Addf(at.Key("max"), "is below min, which is %d; lower min or raise max", p.Min)
		}
	case Text, Listed:
		p.MaxLength = cmp.Or(p.MaxLength, defaultTextLength)
	case Script:
		p.MaxLength = cmp.Or(p.MaxLength, maxValueLength)
	case Path:
		k.pathRoot(at.Key("root"), p)
	case Bool, IP, Name:
	default:
		k.Addf(at.Key("type"), "unknown type %s; %s", quote(string(p.Type)),
			strictyaml.Hint(string(p.Type), []string{"choice", "int", "bool", "ip", "name", "text", "path", "listed", "script"}))
		p.Type = ""
		return p
	}
	k.paramKeys(at, spec)
	p.pattern = k.pattern(at.Key("pattern"), p.Pattern)
	if spec.Default != nil && len(*k.Mistakes) == before {
		value, rule := p.bind(spec.Default)
		if rule != "" {
			k.Addf(at.Key("default"), "%s", rule)
		} else {
			p.Default = value
		}
	}
	return p
}

// paramKeys refuses keys that would be ignored, since their writer expects them to bind.
func (k *compiler) paramKeys(at place, s Param) {
	for _, key := range []struct {
		name         string
		set, applies bool
		only         string
	}{
		{"choices", s.Choices != nil, s.Type == Choice, "type choice"},
		{"min", s.Min != 0, s.Type == Int, "type int"},
		{"max", s.Max != nil, s.Type == Int, "type int"},
		{"pattern", s.Pattern != "", s.Type == Name || s.Type == Text || s.Type == Listed, "types name, text and listed"},
		{"list", s.List, s.Type == Name, "type name"},
		{"separator", s.Separator != "", s.List, "list: true"},
		{"max_length", s.MaxLength != 0, s.Type == Text || s.Type == Listed || s.Type == Script, "types text, listed and script"},
		{"root", s.Root != "", s.Type == Path, "type path"},
		{"folder", s.Folder, s.Type == Path, "type path"},
		{"by", s.By != "", s.Type == Listed, "type listed"},
		{"default", s.Default != nil, s.Type != Script, "types other than script"},
		{"type", s.Type == Path || s.Type == Listed || s.Type == Script, k.kind == "command", "commands, when it is path, listed or script"},
	} {
		if key.set && !key.applies {
			k.Addf(at.Key(key.name), "is only for %s; remove it", key.only)
		}
	}
	if s.MaxLength < 0 || s.MaxLength > maxValueLength {
		k.Addf(at.Key("max_length"), "must be from 1 to %d", maxValueLength)
	}
	if k.literal(at.Key("separator"), s.Separator); strings.ContainsFunc(s.Separator, isNameRune) {
		k.Addf(at.Key("separator"), `holds a character that names hold too; use one such as ","`)
	}
}

func (k *compiler) choices(at place, p *param) {
	if len(p.Choices) == 0 {
		k.Addf(at, "is required; list the values, as in [web, worker]")
	}
	if len(p.Choices) > maxChoices || slices.ContainsFunc(p.Choices, func(s string) bool { return len(s) > maxChoiceLength }) {
		k.Addf(at, "has more than %d values, or one of over %d bytes; use a name with signed values", maxChoices, maxChoiceLength)
		p.Choices = nil
	}
	p.choices = map[string]bool{}
	for i, choice := range p.Choices {
		if k.literal(at.Index(i), choice); p.choices[choice] {
			k.Addf(at.Index(i), "%s is listed twice; remove one", quote(choice))
		}
		p.choices[choice] = true
	}
}

func (k *compiler) pathRoot(at place, p *param) {
	roots := k.catalog.roots
	if p.Root == "" && len(roots) == 1 {
		p.Root = sortedKeys(roots)[0]
	}
	if p.root = roots[p.Root]; p.root == nil && k.kind == "command" && !k.Full() {
		k.Addf(at, "must name one of the catalog's roots; %s", strictyaml.Hint(p.Root, sortedKeys(roots)))
	}
}

// lend checks that the entry has the parameters that other, which it refers to, takes from it.
func (k *compiler) lend(at place, other *entry) {
	for _, theirs := range other.params {
		k.used[theirs.name] = true
		ours := k.param(theirs.name)
		if ours == nil && theirs.Default == nil || ours != nil && (ours.Type != theirs.Type || ours.List != theirs.List || ours.root != theirs.root) {
			k.Addf(at, "%s %s takes its parameter %s from here; declare it with the same type, %s",
				other.kind, quote(other.name), quote(theirs.name), theirs.Type)
		} else if ours != nil {
			ours.shared, ours.reaches = ours.shared || theirs.shared, ours.reaches || theirs.reaches
		}
	}
}
