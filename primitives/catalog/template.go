package catalog

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/strictyaml"
)

// A part is literal text, or a slot whose name is text.
type part struct {
	text  string
	slot  bool
	param *param // nil in a secret's slot
}

// A template is a string of the catalog, split at its slots. No two literal parts are adjacent.
type template []part

func isSlotRune(r rune) bool { return r != '.' && isNameRune(r) }

// slotName returns the longest slot name that s begins with.
func slotName(s string) string {
	if s == "" || s[0] != '_' && !isLetter(rune(s[0])) {
		return ""
	}
	if end := strings.IndexFunc(s, func(r rune) bool { return !isSlotRune(r) }); end >= 0 {
		return s[:end]
	}
	return s
}

func isSlotName(s string) bool { return s != "" && slotName(s) == s }

// split finds the slots of s. Only {name} is one, and {{name}} is the text {name}. Every other
// brace is text, so that JSON, awk and find's {} need no escapes. So is a shell's ${NAME}, unless
// that name is declared.
func split(s string, declared func(name string) bool) template {
	var t template
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			t = append(t, part{text: text.String()})
			text.Reset()
		}
	}
	for {
		before, after, found := strings.Cut(s, "{")
		if text.WriteString(before); !found {
			flush()
			return t
		}
		name, escaped := slotName(after), slotName(strings.TrimPrefix(after, "{"))
		switch {
		case name == "" && escaped != "" && strings.HasPrefix(after[1+len(escaped):], "}}"):
			text.WriteString("{" + escaped + "}")
			s = after[len(escaped)+len("{}}"):]
		case name == "" || !strings.HasPrefix(after[len(name):], "}") || strings.HasSuffix(before, "$") && !declared(name):
			text.WriteByte('{')
			s = after
		default:
			flush()
			t = append(t, part{text: name, slot: true})
			s = after[len(name)+1:]
		}
	}
}

// head returns the literal text before the first slot.
func (t template) head() string {
	if len(t) == 0 || t[0].slot {
		return ""
	}
	return t[0].text
}

// find returns the first parameter in t that match accepts, or nil.
func (t template) find(match func(*param) bool) *param {
	for _, part := range t {
		if part.param != nil && match(part.param) {
			return part.param
		}
	}
	return nil
}

func (t template) first() *param  { return t.find(func(*param) bool { return true }) }
func (t template) constant() bool { return t.first() == nil }

// whole returns the parameter whose slot is all of t, or nil.
func (t template) whole() *param {
	if len(t) != 1 {
		return nil
	}
	return t[0].param
}

func (part part) render(v values) string {
	if part.param == nil {
		return part.text
	}
	return strings.Join(v[part.param.index], part.param.Separator)
}

// render fills the slots of t, which holds no secret.
func (t template) render(v values) string {
	if len(t) == 1 {
		return t[0].render(v)
	}
	var b strings.Builder
	for _, part := range t {
		b.WriteString(part.render(v))
	}
	return b.String()
}

// A site is a kind of place where slots stand.
type site int

const (
	inArgument site = iota
	inVariable      // also a label and an image
	inStdin
	inSetting // a user, a path, a reference, the name of a volume
	inNumber
	inFixed
)

// misplaced says why p may not stand at a site, if it may not. whole says that its slot is the
// entire string.
func (p *param) misplaced(s site, whole bool) string {
	switch {
	case s == inFixed:
		return "is not allowed here; write the value out"
	case s == inNumber && p.Type != Choice && (p.Type != Int || p.Max == nil):
		return "must be a choice, or an int with a max, to stand in a limit or a port"
	case p.Type == Listed && (s != inArgument || !whole):
		return "is a listed line, which may only be a whole argument; give it an element of argv to itself"
	case (p.Type == Path || p.Type == Script) && (s != inArgument || !whole):
		return "is a " + string(p.Type) + ", which may only be a whole argument; give it an element of argv to itself"
	case p.Type == Text && (s != inArgument && s != inVariable || !whole):
		return "is text, which may only be a whole argument or variable; give it one to itself, or make it a name"
	case p.spread() && (s != inArgument || !whole):
		return "is a list, which may only be a whole argument; give it a separator to join it"
	case p.List && s == inSetting:
		return "is a list, which cannot stand here; use a single name"
	}
	return ""
}

// literal refuses text that cannot reach a process unchanged.
func (k *compiler) literal(at place, s string) {
	if strings.ContainsRune(s, 0) || !utf8.ValidString(s) {
		k.Addf(at, "holds a NUL or invalid UTF-8, which cannot be passed on; remove it")
	}
}

func (k *compiler) isSecret(name string) bool {
	_, ok := k.secrets[name]
	return ok
}

// template compiles a string that stands at a site.
func (k *compiler) template(at place, s string, where site) template {
	k.literal(at, s)
	t := split(s, func(name string) bool { return k.param(name) != nil || where == inStdin && k.isSecret(name) })
	for i, part := range t {
		if !part.slot || k.Full() {
			continue
		}
		switch p := k.param(part.text); {
		case p != nil:
			t[i].param, k.used[p.name] = p, true
			if why := p.misplaced(where, len(t) == 1); why != "" && p.Type != "" {
				k.Addf(at, "{%s} %s", p.name, why)
			}
		case !k.isSecret(part.text):
			k.Addf(at, "slot %s names no parameter; declare it under params:, or double its braces to keep them as text (parameters: %s)",
				quote(part.text), strictyaml.Hint(part.text, k.paramNames()))
		case where == inStdin:
			k.inStdin[part.text] = true
		case where == inArgument:
			k.Addf(at, "secret in argv; Docker publishes argv in its events, so have the program read $%s, or use the slot in stdin", part.text)
		default:
			k.Addf(at, "secret {%s} may only stand in stdin; it is already the variable of that name", part.text)
		}
	}
	return t
}

// notAnOption refuses an argument in which a value could become an option, or name one.
func (k *compiler) notAnOption(at place, t template) {
	head := t.head()
	if head == "-" || strings.HasPrefix(head, "--") && !strings.Contains(head, "=") {
		for _, part := range t[1:] {
			if !part.slot && strings.Contains(part.text, "=") {
				break
			}
			if p := part.param; p != nil && (p.Type == Name || p.Type == Int && p.Min < 0) {
				k.Addf(at, "{%s} would name an option; make it a choice, or write --option={%[1]s}", p.name)
			}
		}
	}
	if head != "" {
		return
	}
	dashed := func(s string) bool { return strings.HasPrefix(s, "-") }
	for _, part := range t {
		p := part.param
		switch {
		case p == nil && dashed(part.text):
			k.Addf(at, "begins with - when {%s} is empty, and would become an option; put text before the slot", t[0].text)
		case p == nil:
		case p.Type == Int && p.Min < 0, slices.ContainsFunc(p.Choices, dashed):
			k.Addf(at, "{%s} can begin with -, and would become an option; write the dashes before the slot, as in --option={%[1]s}", p.name)
		case p.List || p.choices[""]:
			continue // it may be empty, so that what follows comes first
		}
		return
	}
}
