package catalog

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"path"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

// bind returns a caller's value as the text to pass, or the rule that it breaks. No rule repeats
// the value, which may be a password typed in the wrong place.
func (p *param) bind(value any) (bound []string, rule string) {
	if !p.List {
		text, rule := p.bindOne(value)
		return []string{text}, rule
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return nil, "must be a list of names"
	}
	if list.Len() > maxListItems {
		return nil, fmt.Sprintf("must hold at most %d names", maxListItems)
	}
	bound = make([]string, list.Len())
	for i := range bound {
		if bound[i], rule = p.bindOne(list.Index(i).Interface()); rule != "" {
			return nil, fmt.Sprintf("item %d %s", i+1, rule)
		}
	}
	return bound, ""
}

func (p *param) bindOne(value any) (text, rule string) {
	v := reflect.ValueOf(value)
	_, isNumber := value.(json.Number)
	isString := v.Kind() == reflect.String && !isNumber
	if isString {
		text = v.String()
	}
	switch p.Type {
	case Int:
		n, ok := integer(v, isNumber)
		if !ok || n < p.Min || n > p.max() {
			return "", fmt.Sprintf("must be a whole number from %d to %d", p.Min, p.max())
		}
		return strconv.FormatInt(n, 10), ""
	case Bool:
		if v.Kind() == reflect.Bool {
			text = strconv.FormatBool(v.Bool())
		}
		if text != "true" && text != "false" {
			return "", "must be true or false"
		}
		return text, ""
	case IP:
		addr, ok := value.(netip.Addr)
		if !ok {
			addr, _ = netip.ParseAddr(text) // a failure leaves it invalid
		}
		if !addr.IsValid() || addr.Zone() != "" { // a zone is free text
			return "", "must be an IPv4 or IPv6 address, with no zone, port or prefix length"
		}
		return addr.Unmap().String(), ""
	case Choice:
		if n, ok := integer(v, isNumber); ok && !isString { // choices: [1, 2] reads as numbers
			text, isString = strconv.FormatInt(n, 10), true
		}
		if !isString || !p.choices[text] {
			return "", "must be one of its choices; " + strictyaml.Hint(text, p.Choices)
		}
		return text, ""
	}
	if !isString {
		return "", "must be a string"
	}
	switch p.Type {
	case Name:
		rule = nameRule(text)
	case Path:
		return cleanPath(text)
	default:
		rule = p.textRule(text)
	}
	if rule == "" && p.pattern != nil && !p.pattern.MatchString(text) {
		rule = fmt.Sprintf("must match the pattern %q", p.Pattern)
	}
	return text, rule
}

func integer(v reflect.Value, isNumber bool) (int64, bool) {
	// From here up, a float64 may be the rounding of another whole number.
	const inexact = 1 << 53
	switch {
	case v.CanInt():
		return v.Int(), true
	case v.CanUint():
		return int64(v.Uint()), v.Uint() <= math.MaxInt64
	case v.CanFloat():
		f := v.Float()
		return int64(f), f == math.Trunc(f) && math.Abs(f) < inexact
	case v.Kind() != reflect.String:
		return 0, false
	}
	n, err := strconv.ParseInt(v.String(), 10, 64)
	if err != nil && isNumber { // 5.0 and 1e3 are whole numbers in JSON
		f, err := strconv.ParseFloat(v.String(), 64)
		n, ok := integer(reflect.ValueOf(f), false)
		return n, ok && err == nil
	}
	return n, err == nil && strconv.FormatInt(n, 10) == v.String()
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isNameRune(r rune) bool {
	return isLetter(r) || isDigit(r) || r == '.' || r == '_' || r == '-'
}

// nameRule differs from names.Valid in allowing a leading underscore, as database names have.
func nameRule(s string) string {
	if s == "" || len(s) > names.MaxLen || s[0] == '.' || s[0] == '-' ||
		strings.ContainsFunc(s, func(r rune) bool { return !isNameRune(r) }) {
		return fmt.Sprintf("must be a name: 1 to %d letters, digits and ._-, not beginning with . or -", names.MaxLen)
	}
	return ""
}

// isControl includes the characters that break or reorder a line, and so could show an approver
// something other than what runs.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func (p *param) textRule(s string) string {
	switch {
	case len(s) > p.MaxLength:
		return fmt.Sprintf("must be at most %d bytes", p.MaxLength)
	case !utf8.ValidString(s):
		return "must be valid UTF-8"
	case p.Type != Script && strings.ContainsFunc(s, isControl):
		return "must hold no control characters, line breaks and tabs included"
	case p.Type != Script && strings.IndexAny(s, "-@") == 0:
		return "must not begin with - or @, which programs take for an option or a file to read"
	case p.Type == Listed && s == "":
		return "must not be empty, which many programs take for everything"
	case p.Type != Script:
		return ""
	case strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && r != '\t' && isControl(r) }):
		return "must hold no control characters but tabs and LF line ends"
	case s == "" || s[0] == '-' || s[0] == '+':
		return "must not be empty, or begin with - or +, which a shell takes for an option"
	}
	return ""
}

func cleanPath(s string) (clean, rule string) {
	if s == "" || len(s) > maxPathLength || !utf8.ValidString(s) || strings.ContainsFunc(s, isControl) {
		return "", fmt.Sprintf("must be a path of 1 to %d bytes of UTF-8, with no control characters", maxPathLength)
	}
	if clean = path.Clean(s); path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../") {
		return "", "must be a path relative to its root, that stays under it"
	}
	return clean, ""
}
