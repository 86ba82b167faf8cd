package catalog

import (
	"errors"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A setting is a template whose text must obey a rule once its slots are filled.
type setting[T any] struct {
	template
	key   string
	parse func(string) (T, error) // nil if the setting is absent
}

// compileSetting compiles s, and tries the rule with samples of each parameter, so that a choice
// or a bound that breaks it is found at load. An empty s leaves the setting absent.
func compileSetting[T any](k *compiler, at place, key, s string, where site, parse func(string) (T, error)) setting[T] {
	if s == "" {
		return setting[T]{}
	}
	before := len(*k.Mistakes)
	set := setting[T]{k.template(at, s, where), key, parse}
	if len(*k.Mistakes) == before && !k.Full() {
		k.sample(set.template, func(text string) bool {
			_, err := parse(text)
			if err != nil && set.constant() {
				k.Addf(at, "%s %v", quote(text), err)
			} else if err != nil {
				k.Addf(at, "can become %s, but %v; change it, or narrow its parameters", quote(text), err)
			}
			return err == nil
		})
	}
	return set
}

// required is compileSetting for a key that must be present.
func required[T any](k *compiler, parent place, key, s string, where site, parse func(string) (T, error)) setting[T] {
	if s == "" {
		k.Addf(parent.Key(key), "is required; add it")
	}
	return optional(k, parent, key, s, where, parse)
}

// optional is compileSetting for a key that may be absent.
func optional[T any](k *compiler, parent place, key, s string, where site, parse func(string) (T, error)) setting[T] {
	return compileSetting(k, parent.Key(key), key, s, where, parse)
}

// sample renders t with each sample of each of its parameters in turn, until visit returns false.
func (k *compiler) sample(t template, visit func(string) bool) {
	// maxSampled bounds the text rendered for one setting. Binding checks whatever is left over.
	const maxSampled = 1 << 16
	if t.constant() {
		visit(t.render(nil))
		return
	}
	v, varied := make(values, len(k.params)), []*param(nil)
	for _, part := range t {
		if p := part.param; p != nil && v[p.index] == nil {
			if p.Type == "" || len(p.samples()) == 0 {
				return // its declaration is wrong, and has been reported
			}
			v[p.index], varied = p.samples()[:1], append(varied, p)
		}
	}
	budget := maxSampled
	for _, p := range varied {
		for _, sample := range p.samples() {
			v[p.index] = []string{sample}
			text := t.render(v)
			if budget -= len(text) + len(t); !visit(text) || budget < 0 {
				return
			}
		}
		v[p.index] = p.samples()[:1]
	}
}

// A filler fills the settings of one binding, and keeps the first refusal.
type filler struct {
	binding
	err error
}

func (f *filler) refuse(t template, rule string) {
	if f.err != nil {
		return
	}
	name := ""
	if p := t.first(); p != nil {
		name = p.name
	}
	f.err = f.entry.refuse(name, rule)
}

func (s setting[T]) fill(f *filler) (value T) {
	if s.parse == nil {
		return value
	}
	value, err := s.parse(s.render(f.values))
	if err != nil {
		f.refuse(s.template, "is refused: "+s.key+" "+err.Error())
	}
	return value
}

func absolutePath(s string) (string, error) {
	if !path.IsAbs(s) || len(s) > maxPathLength || strings.ContainsFunc(s, isControl) || slices.Contains(strings.Split(s, "/"), "..") {
		return "", errors.New("must be an absolute path, with no .. or control characters")
	}
	return path.Clean(s), nil
}

// user compiles the user key. Only a constant may be root.
func (k *compiler) user(s string) setting[string] {
	parse := anyUser
	if slices.ContainsFunc(split(s, func(name string) bool { return k.param(name) != nil }), func(p part) bool { return p.slot }) {
		parse = unprivilegedUser
	}
	return optional(k, k.at, "user", s, inSetting, parse)
}

func isNumber(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !isDigit(r) })
}

func anyUser(s string) (string, error) {
	user, group, grouped := strings.Cut(s, ":")
	if nameRule(user) != "" || grouped && nameRule(group) != "" {
		return "", errors.New("must be a name or a number, with an optional :group")
	}
	return s, nil
}

func unprivilegedUser(s string) (string, error) {
	if _, err := anyUser(s); err != nil {
		return "", err
	}
	for id := range strings.SplitSeq(s, ":") {
		// An ID that is too large could wrap around to 0.
		n, err := strconv.ParseUint(id, 10, 64)
		if isNumber(id) && (err != nil || n == 0 || n > math.MaxInt32) || strings.EqualFold(id, "root") || strings.EqualFold(id, "toor") {
			return "", errors.New("must not be root, nor an ID outside 1 to 2147483647, when a parameter picks it")
		}
	}
	return withGroup(s), nil
}

// withGroup gives a bare uid the gid of the same number. The engine would give it gid 0, unless
// the image happens to list it.
func withGroup(user string) string {
	if isNumber(user) {
		return user + ":" + user
	}
	return user
}
