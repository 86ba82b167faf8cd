package catalog

import (
	"path"
	"strings"
)

// A linter looks through one argv for values that would be run as code.
type linter struct {
	*compiler
	at      place
	argv    []template
	stdin   input
	env     map[string]template
	depth   int // how many programs' code or arguments this argv lies in
	refused map[int]bool

	runsInput   bool // an interpreter gets its program from a parameter's file or from stdin
	suspect     bool // there are signs that input is run in some other way
	runsQueries bool // a database's client runs whatever the caller sends
}

// lint refuses slots that stand for a program or in its code, and returns what else it found.
func (k *compiler) lint(at place, argv []template, env []variable, stdin input) *linter {
	l := &linter{compiler: k, at: at, argv: argv, stdin: stdin, env: map[string]template{}, refused: map[int]bool{}}
	for _, v := range env {
		l.env[v.name] = v.value
		l.variable(v.name, v.value)
	}
	l.guardOpen(l.check())
	return l
}

// check lints the argv, and returns the index of the last program that it is known to run.
func (l *linter) check() int {
	if l.depth > maxLintDepth {
		l.suspect = true
		return 0
	}
	program := l.program(0)
	for i := program + 1; l.base(program) == "find" && i < len(l.argv); i++ {
		if has(findActions, l.base(i)) {
			i = l.program(i + 1)
		}
	}
	runsInput := l.runsInput
	// Any other program may start an interpreter too. That is only a guess, so a slot is a
	// mistake only where a code flag follows.
	for i := program + 1; i < len(l.argv); i++ {
		if s, ok := syntaxOf(l.base(i)); ok && !s.wraps && !s.codeFirst && !s.joins {
			i = max(i, l.interpreter(s, i+1)-1)
		}
	}
	l.runsInput = runsInput
	l.inputs(program)
	return program
}

// variable checks the value that a variable is given.
func (l *linter) variable(name string, value template) {
	l.suspectIf(value.find((*param).free) != nil && codeVariable.MatchString(name) || name == "PYTHONINSPECT" && l.stdin == anyInput)
}

func (l *linter) base(i int) string {
	if i >= len(l.argv) || !l.argv[i].constant() {
		return ""
	}
	return path.Base(l.argv[i].head())
}

func (l *linter) refuse(i int, p *param, why string) {
	if p != nil && !l.refused[i] {
		l.refused[i] = true
		l.Addf(l.at.Index(i), "{%s} %s", p.name, why)
	}
}

// code checks an argument that is run as code.
func (l *linter) code(s syntax, i int) {
	if i < len(l.argv) {
		l.refuse(i, l.argv[i].find(func(p *param) bool { return p.Type != Script }),
			`stands in an interpreter's code; keep the code constant and pass the value after it, as in [sh, -c, 'echo "$1"', _, "{name}"], or use type script`)
		l.readCode(i, s.shell || s.joins || s.wraps)
	}
}

// program follows wrappers from the program at i, and returns the index of the last program.
func (l *linter) program(i int) int {
	for i < len(l.argv) {
		l.refuse(i, l.argv[i].first(), "stands for the program, which is never a parameter; declare a command for each program")
		s, known := syntaxOf(l.base(i))
		if !known {
			break
		}
		if !s.wraps {
			l.interpreter(s, i+1)
			break
		}
		next, o := l.options(s, i+1, options{})
		// What xargs reads becomes arguments, so it can be options, or code where {} stands.
		l.suspectIf(s.appends && (l.stdin >= pickedInput || anyFree(l.argv[i+1:min(next, len(l.argv))])))
		if s.runs != "" && !has(s.runs, l.base(next)) {
			break
		}
		// A list is no operand, since it could run on into the program.
		if s.operands > 0 && !o.operand && next < len(l.argv) && l.argv[next].find((*param).spread) == nil {
			next, o = l.options(s, next+1, o)
		}
		for ; s.assigns && next < len(l.argv) && strings.Contains(l.argv[next].head(), "="); next++ {
			name, _, _ := strings.Cut(l.argv[next].head(), "=")
			l.notCodeVariable(l.at.Index(next), name, l.argv[next])
			l.variable(name, l.argv[next])
		}
		// With no program, su, chroot and sudo -s start a shell.
		l.runsInput = l.runsInput || next >= len(l.argv) && !o.code && l.stdin != noInput
		i = next
	}
	return i
}

// interpreter checks the arguments from start on, and returns the index of its first operand.
func (l *linter) interpreter(s syntax, start int) int {
	i, o := l.options(s, start, options{})
	switch {
	case s.joins:
		o.stdin = i+s.operands >= len(l.argv)
		for i += s.operands; i < len(l.argv); i++ {
			l.code(s, i)
			o.stdin = o.stdin || namesStdin(l.argv[i].head())
		}
	case s.shell && o.code, s.codeFirst && !o.code && !o.file:
		l.code(s, i)
	case o.code || o.file:
	case has(s.runs, l.base(i)), has(s.evals, l.base(i)):
		s.codeFirst, s.runs, s.evals = has(s.evals, l.base(i)), "", ""
		return l.interpreter(s, i+1)
	case i < len(l.argv) && !l.argv[i].constant():
		l.runsInput = true
		if p := l.argv[i].whole(); p != nil && p.spread() { // if it is empty, the options go on
			return l.interpreter(s, i+1)
		}
	case i >= len(l.argv) || namesStdin(l.argv[i].head()):
		o.stdin = true
	}
	for s.permutes && i < len(l.argv) {
		i, o = l.options(s, i+1, o)
	}
	l.runsInput = l.runsInput || o.stdin && l.stdin != noInput
	return i
}

// options is what a program's options say: where its code comes from, and whether its operand is given.
type options struct{ code, file, stdin, operand bool }

// options reads the options from i on, and returns the index of the first operand.
func (l *linter) options(s syntax, i int, o options) (int, options) {
	for ; i < len(l.argv); i++ {
		arg := l.argv[i]
		head := arg.head()
		isOption := strings.HasPrefix(head, "-") || s.shell && strings.HasPrefix(head, "+")
		if head == "-" && arg.constant() { // stdin to an interpreter, but not to env, su or sh -c
			isOption = s.wraps || s.shell && o.code
		}
		if !isOption {
			return i, o
		}
		if head == "--" && arg.constant() {
			return i + 1, o
		}
		flag, attached := s.flag(head, &o)
		if flag == "" {
			i = l.otherOption(s, i, attached)
			continue
		}
		if !attached && arg.constant() {
			if i++; i == len(l.argv) {
				break
			}
		}
		o.operand = o.operand || has(s.operand, flag)
		switch {
		case has(s.code, flag):
			l.code(s, i)
			if o.code = true; s.codeEnds {
				return i + 1, o
			}
		case has(s.file, flag):
			o.file, o.stdin = true, o.stdin || namesStdin(l.argv[i].head())
			l.runsInput = l.runsInput || !l.argv[i].constant()
		case l.argv[i].find((*param).spread) != nil:
			l.refuse(i, l.argv[i].first(), "is a list, which could run on into the program; give it a separator")
		case !s.wraps && !s.codeFirst && !s.joins:
			l.value(i)
		}
	}
	return i, o
}

// otherOption checks an option that is not known to take a value, and returns its last index.
func (l *linter) otherOption(s syntax, i int, attached bool) int {
	dashed := func(i int, dashes string) bool { return i < len(l.argv) && strings.HasPrefix(l.argv[i].head(), dashes) }
	switch {
	case s.wraps:
	case attached:
		l.value(i)
	case !l.argv[i].constant():
		l.refuse(i, l.argv[i].first(), "picks an interpreter's option; write the option out")
	case !s.shell && !s.codeFirst && dashed(i, "--") && !dashed(i+1, "-") && dashed(i+2, "-"):
		l.value(i + 1) // it may take that word, and then the options go on
		return i + 1
	case dashed(i, "--") && i+1 < len(l.argv) && isSlotName(l.base(i+1)) && !strings.Contains(l.argv[i+1].head(), "/"):
		// A bare word may be the option's value, and then the program is what follows, or stdin.
		l.suspectIf(i+2 == len(l.argv) && l.stdin == anyInput || i+2 < len(l.argv) && l.argv[i+2].find((*param).found) != nil)
	}
	return i
}

// value checks the value of an interpreter's option, which may name code to load.
func (l *linter) value(i int) {
	l.suspectIf(l.stdin == anyInput && namesStdin(l.argv[i].head()))
	l.runsInput = l.runsInput || l.argv[i].find(func(p *param) bool { return p.Type != Int && p.Type != Bool && p.Type != IP }) != nil
}

// codeVariables decide which code runs.
const codeVariables = "PATH ENV BASH_ENV SHELL SHELLOPTS PS4 PROMPT_COMMAND LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT " +
	"NODE_OPTIONS NODE_PATH PYTHONPATH PYTHONHOME PYTHONSTARTUP PERL5OPT PERL5LIB RUBYOPT RUBYLIB " +
	"JAVA_TOOL_OPTIONS GIT_SSH GIT_SSH_COMMAND"

// notCodeVariable refuses a caller's text in a variable that decides which code runs.
func (k *compiler) notCodeVariable(at place, name string, value template) {
	if p := value.find(func(p *param) bool { return p.Type == Name || p.Type == Text }); p != nil && has(codeVariables, name) {
		k.Addf(at, "{%s} stands in %s, which decides what code runs; use a choice, or another variable", p.name, name)
	}
}
