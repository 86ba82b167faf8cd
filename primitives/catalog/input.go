package catalog

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/strictyaml"
)

// An input is what a program finds on stdin.
type input int

const (
	noInput     input = iota
	fixedInput        // the catalog's own text
	pickedInput       // the catalog's text, with slots
	anyInput          // whatever the caller sends
)

func inputOf(stdin template, data bool) input {
	switch {
	case data:
		return anyInput
	case !stdin.constant():
		return pickedInput
	case len(stdin) > 0:
		return fixedInput
	}
	return noInput
}

// free reports whether p's values are the caller's own text, or something in the container that the caller may have written.
func (p *param) free() bool { return p.Type == Name || p.prose() }

func (p *param) isPath() bool { return p.Type == Path }

// found reports whether p's values come from the container, and so may pass with no signature.
func (p *param) found() bool { return p.Type == Path || p.Type == Listed }

// prose reports whether p can carry a whole line of code.
func (p *param) prose() bool { return p.Type == Text || p.found() }

func (l *linter) holds(match func(*param) bool) bool {
	return slices.ContainsFunc(l.argv, func(t template) bool { return t.find(match) != nil })
}

func (l *linter) suspectIf(condition bool) { l.suspect = l.suspect || condition }

// aside returns a linter for a guess at what is run. It reports no mistakes.
func (l *linter) aside(argv []template, stdin input) *linter {
	k := &compiler{Mistakes: new(strictyaml.Mistakes), entry: l.entry}
	return &linter{compiler: k, argv: argv, stdin: stdin, env: l.env, depth: l.depth + 1, refused: map[int]bool{}}
}

// take adopts what a linter from aside found.
func (l *linter) take(other *linter) {
	l.suspectIf(other.runsInput || other.suspect || len(other.refused) > 0)
	l.runsQueries = l.runsQueries || other.runsQueries
}

// inputs looks for ways, other than an interpreter's own arguments, in which input becomes a
// command. The last program that is known to be run is at index program.
func (l *linter) inputs(program int) {
	if has(plainTools, l.base(program)) && l.base(program) != "find" {
		return
	}
	l.tool(program)
	if _, known := syntaxOf(l.base(program)); known {
		return
	}
	// A program that is not known may start whatever its arguments name.
	for i := program + 1; i < len(l.argv); i++ {
		if l.base(program) == "find" {
			l.find(i)
		} else if s, ok := syntaxOf(l.base(i)); ok && !s.codeFirst && (!s.wraps || l.base(i) == "xargs") {
			// A name that follows is as likely to be another operand, as in apt-get install python3 {name}.
			rest := l.argv[i:]
			if end := slices.IndexFunc(rest, func(t template) bool { return t.whole() != nil && !t.whole().found() }); end >= 0 {
				rest = append(slices.Clone(rest[:end]), template{{text: "operand"}})
			}
			other := l.aside(rest, l.stdin)
			other.check()
			l.take(other)
			return
		}
	}
}

// find checks find's argument at i. The names that it puts for {} are those of anyone who can write a file.
func (l *linter) find(i int) {
	switch {
	case l.base(i) == "-files0-from":
		l.suspectIf(l.stdin >= pickedInput || i+1 < len(l.argv) && !l.argv[i+1].constant())
	case has(findActions, l.base(i)):
		var run []template
		for _, arg := range l.argv[i+1:] {
			if has("; +", arg.head()) {
				break
			}
			if strings.Contains(arg.head(), "{}") {
				arg = template{supplied}
			}
			run = append(run, arg)
		}
		other := l.aside(run, l.stdin)
		other.check()
		l.take(other)
	}
}

// supplied stands for text or a file that the caller controls, and that no parameter names.
var supplied = part{slot: true, param: &param{Param: Param{Type: Path}}}

// tool checks a program that is no interpreter of the usual kind, but can be given commands.
func (l *linter) tool(program int) {
	t := toolOf(l.base(program))
	reads, operands := t.console, 0
	for i := program + 1; i < len(l.argv); i++ {
		arg := l.argv[i]
		flag, attached := t.flag(arg.head(), &options{})
		switch {
		case !strings.HasPrefix(arg.head(), "-") || arg.head() == "-":
			operands++
			runs := t.runs == "" && operands == 1 || t.runs != "" && l.base(program+1) == t.runs && operands == 2
			l.suspectIf(t.launches && runs && l.picksFile(arg))
			l.suspectIf(l.stdin == anyInput && has(consoleWords, arg.head()))
			continue
		case flag == "":
			continue
		case !attached && arg.constant() && i+1 < len(l.argv):
			i++
			arg = l.argv[i]
		}
		if has(t.code, flag) {
			reads = reads && !t.codeEnds
			l.suspectIf(arg.find((*param).prose) != nil)
		} else if has(t.file, flag) {
			operands++
			l.suspectIf(l.picksFile(arg))
		}
	}
	if reads && l.stdin == anyInput {
		l.runsQueries = l.runsQueries || t.database
		l.suspectIf(!t.database)
	}
}

// picksFile reports whether the caller decides what the file that arg names holds.
func (l *linter) picksFile(arg template) bool {
	return arg.find((*param).free) != nil || l.stdin == anyInput && namesStdin(arg.head())
}

var stdinName = regexp.MustCompile(`(^|=|^-[A-Za-z]+)-$|/dev/stdin$|/fd/0$`)

// namesStdin reports whether a word names stdin as a file, alone or as the value of an option.
func namesStdin(word string) bool { return stdinName.MatchString(path.Clean(word)) }

// evaluates finds the calls by which the common languages run text, and sed's e command.
var evaluates = regexp.MustCompile(`(^|[^.\w$/"'-]|^-\w*[ce])(eval|exec|system|popen|qx|passthru|shell_exec|loadstring|Function)\b|` +
	`\bos\.(system|popen|execute)\b|\bexecSync\b|\bshell *= *True|\bpickle\.load|^e$`)

// runningModules are those of Python that run what they are given.
const runningModules = "code pdb asyncio runpy pickle timeit cProfile"

// readCode looks in the code at i for a sign that it runs its input.
func (l *linter) readCode(i int, isShell bool) {
	switch code := l.argv[i].head(); {
	case !l.argv[i].constant():
	case isShell:
		l.shellCode(code, l.argv[i+1:])
	default:
		runs := evaluates.MatchString(code) || l.base(i-1) == "-m" && has(runningModules, code)
		l.suspectIf(runs && (l.stdin == anyInput || l.holds((*param).prose) || l.holdsUnsigned()))
	}
}

var mentionsPerl = regexp.MustCompile(`\bperl[\d.]*\b|\.pl\b`)

// guardOpen marks the parameters whose values Perl may get as the names of files. Its open, which
// -n, -p and <> use, runs a name that begins or ends with |, and writes to one that begins with >.
func (l *linter) guardOpen(program int) {
	perl := slices.ContainsFunc(l.argv, func(t template) bool { return mentionsPerl.MatchString(t.head()) })
	for _, arg := range l.argv {
		switch p := arg.whole(); {
		case p == nil || !p.prose():
		case perl:
			p.opened = byPerl
		case p.found() && !has(plainTools, l.base(program)):
			p.opened = byUnknown
		}
	}
}

// An opener is the kind of program that is given a value which may name a file.
type opener int

const (
	byPlainTool opener = iota
	byUnknown          // it may be written in Perl
	byPerl
)

// openRule says why p's program must not be given a value, if it must not.
func (p *param) openRule(value string) string {
	trimmed := strings.TrimSpace(value)
	switch {
	case p.opened != byPlainTool && strings.HasSuffix(trimmed, "|"):
		return "must not end with |, which a program in Perl takes for a command to run"
	case p.opened != byPerl:
	case p.isPath() && !strings.HasSuffix(value, trimmed):
		return "must not end with a space, which Perl drops, and so opens another file"
	case !p.isPath() && strings.IndexAny(strings.TrimPrefix(trimmed, "+"), "|<>") == 0:
		return "must not begin with |, < or >, which Perl takes for a command to run or a way to open a file"
	}
	return ""
}
