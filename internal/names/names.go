// Package names holds the spelling rules for the things that tokens, catalogs and calls name.
package names

import (
	"slices"
	"strings"
)

// MaxLen is the longest name. Docker sets no limit, and a host name holds at most 253 bytes.
const MaxLen = 255

// Rule words the rule of [Valid] for an error message.
const Rule = "at most 255 letters, digits and ._-, beginning with a letter or digit"

// Valid reports whether s can name a node, container, command, profile or root. No such name
// means anything special in a URL, and the Docker client does not escape references.
func Valid(s string) bool { return spelled(s, false) }

// ValidPattern reports whether s is a name in which * may stand for any run of characters.
func ValidPattern(s string) bool { return spelled(s, true) }

func spelled(s string, stars bool) bool {
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		case i > 0 && (c == '.' || c == '_' || c == '-'):
		case stars && c == '*':
		default:
			return false
		}
	}
	return s != "" && len(s) <= MaxLen
}

// ShortIDLen is the fewest digits that stand for an ID, as in Docker's own lists.
const ShortIDLen = 12

// IsID reports whether s is a full container ID. Such a string is never taken as a name.
func IsID(s string) bool { return len(s) == 64 && IsHex(s) }

// IsHex reports whether s holds nothing but lower-case hexadecimal digits.
func IsHex(s string) bool {
	for i := range len(s) {
		if c := s[i]; (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return true
}

// MatchAny reports whether name matches one of the patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}

// Match reports whether name matches pattern, in which * stands for any run of characters. It
// never backtracks.
func Match(pattern, name string) bool {
	head, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return head == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		if head, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(name, head)
		}
		_, name, ok = strings.Cut(name, head)
	}
	return false
}
