package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxLintDepth bounds code inside code. What lies deeper is not read, and so is taken to run its input.
const maxLintDepth = 8

// A shellReader lints the commands in a shell's constant code. It knows quotes, separators and
// variables, and no more of the grammar: enough to see where the caller's input goes.
type shellReader struct {
	*linter
	rest        string
	positionals []template          // from $0 on
	variables   map[string]template // those that hold the caller's input
	pipe        input               // what a command finds on stdin if it follows a |
	shifted     bool                // $1 may be any later argument by now
}

// shellCode lints code that a shell runs with these arguments.
func (l *linter) shellCode(code string, positionals []template) {
	r := shellReader{linter: l, rest: code, positionals: positionals, variables: map[string]template{}, pipe: l.stdin}
	maps.Copy(r.variables, l.env)
	if l.holds((*param).prose) {
		r.pipe = anyInput
	}
	r.commands(0, l.depth) // no argument holds a NUL
}

// commands reads up to the byte end, or all that is left. It reports whether it met the caller's input.
func (r *shellReader) commands(end byte, depth int) (tainted bool) {
	if depth > maxLintDepth {
		r.rest, r.suspect = "", true
	}
	var words []template
	stdin := r.stdin
	finish := func(next input) {
		tainted = tainted || len(words) > 0 && stdin == anyInput || slices.ContainsFunc(words, func(t template) bool { return !t.constant() })
		r.command(words, stdin)
		words, stdin = nil, next
	}
	for r.rest != "" {
		c := r.rest[0]
		if !strings.ContainsRune(shellBreaks+"#", rune(c)) && c != end {
			words = append(words, r.word(end, depth)...)
			continue
		}
		switch r.rest = r.rest[1:]; {
		case c == end:
			finish(noInput)
			return tainted
		case c == '#':
			_, r.rest, _ = strings.Cut(r.rest, "\n")
			finish(r.stdin)
		case c == '<' || c == '>':
			if last := len(words) - 1; last >= 0 && isNumber(words[last].head()) {
				words = words[:last] // a descriptor, as in 2>&1
			}
			r.rest = strings.TrimLeft(r.rest, "<>& \t")
			if file := r.word(end, depth); c == '<' && len(file) > 0 && !file[0].constant() {
				stdin = anyInput
			}
		case c == '|' && !strings.HasPrefix(r.rest, "|"):
			// A caller's secret is in no argument, so r.pipe does not allow for echo "$P" | sh.
			if finish(r.pipe); tainted && r.holdsUnsigned() {
				stdin = anyInput
			}
		case c == '(':
			finish(stdin)
			tainted = r.commands(')', depth+1) || tainted
		case c != ' ' && c != '\t':
			r.rest = strings.TrimPrefix(r.rest, "|")
			finish(r.stdin)
		}
	}
	finish(noInput)
	return tainted
}

const shellBreaks = " \t\n;&|()<>"

// word reads one word, with a slot wherever it holds the caller's input. Only "$@" makes several.
func (r *shellReader) word(end byte, depth int) []template {
	for _, all := range []string{`"$@"`, `"${@}"`} {
		if rest, ok := strings.CutPrefix(r.rest, all); ok {
			r.rest = rest
			return r.arguments()
		}
	}
	var text strings.Builder
	var slot template
	for quoted := false; r.rest != "" && (quoted || !strings.ContainsRune(shellBreaks, rune(r.rest[0])) && r.rest[0] != end); {
		c, value := r.rest[0], template(nil)
		switch r.rest = r.rest[1:]; {
		case c == '"':
			quoted = !quoted
		case c == '\'' && !quoted:
			value = template{{}}
			value[0].text, r.rest, _ = strings.Cut(r.rest, "'")
		case c == '\\' && r.rest != "":
			value, r.rest = template{{text: strings.TrimPrefix(r.rest[:1], "\n")}}, r.rest[1:]
		case c == '`':
			value = output(r.commands('`', depth+1))
		case c == '$':
			value = r.expansion(depth)
		default:
			value = template{{text: string([]byte{c})}}
		}
		if slot == nil {
			text.WriteString(value.head())
			if p := value.find((*param).free); p != nil {
				slot = template{{slot: true, param: p}}
			}
		}
	}
	if text.Len() > 0 {
		slot = append(template{{text: text.String()}}, slot...)
	}
	if slot == nil {
		return nil
	}
	return []template{slot}
}

// output stands for text that is not known, and says whether the caller has a hand in it.
func output(tainted bool) template {
	if tainted {
		return template{supplied}
	}
	return template{{text: "./unknown"}}
}

func (r *shellReader) arguments() []template { return r.positionals[min(1, len(r.positionals)):] }

func anyFree(words []template) bool {
	return slices.ContainsFunc(words, func(t template) bool { return t.find((*param).free) != nil })
}

// expansion reads what follows a $.
func (r *shellReader) expansion(depth int) template {
	var name string
	switch {
	case strings.HasPrefix(r.rest, "("):
		r.rest = r.rest[1:]
		return output(r.commands(')', depth+1))
	case strings.HasPrefix(r.rest, "{"):
		name, r.rest, _ = strings.Cut(r.rest[1:], "}")
		name = variableAt(name)
	default:
		name = variableAt(r.rest)
		r.rest = r.rest[len(name):]
	}
	if n, err := strconv.Atoi(name); err == nil {
		from := r.positionals[min(n, len(r.positionals)):]
		return output(anyFree(from[:min(1, len(from))]) || r.shifted && anyFree(from))
	}
	return output(has("@ *", name) && anyFree(r.arguments()) || r.variables[name].find((*param).free) != nil)
}

// variableAt returns the name of the variable that s begins with.
func variableAt(s string) string {
	if s != "" && strings.ContainsRune("0123456789@*", rune(s[0])) {
		return s[:1]
	}
	name, _, _ := strings.Cut(slotName(s), "-")
	return name
}

// command lints one simple command, and follows the caller's input into the variables that it sets.
func (r *shellReader) command(words []template, stdin input) {
	for ; len(words) > 0; words = words[1:] {
		name, _, assigns := strings.Cut(words[0].head(), "=")
		if assigns && !words[0].constant() {
			r.variables[name] = words[0]
		}
		if !assigns && !has("if then else elif do while until ! { export local readonly", name) {
			break
		}
	}
	if len(words) == 0 {
		return
	}
	switch operands := words[1:]; words[0].head() {
	case "eval":
		r.suspectIf(anyFree(operands))
	case "shift":
		r.shifted = true
	case "read":
		for _, name := range operands {
			r.variables[name.head()] = output(stdin == anyInput || r.pipe == anyInput)
		}
	case "for":
		if len(operands) > 0 {
			r.variables[operands[0].head()] = output(anyFree(operands) || len(operands) == 1 && anyFree(r.arguments()))
		}
	default:
		other := r.aside(words, stdin)
		other.check()
		r.take(other)
	}
}
