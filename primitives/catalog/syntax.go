package catalog

import (
	"slices"
	"strings"
)

// A syntax is as much of a program's command line as the lint must know. Lists of options are
// separated by spaces.
type syntax struct {
	code   string // options whose value is code
	file   string // options whose value is the program's file
	stdin  string // options that make it read code from stdin
	valued string // other options that take a value

	shell     bool   // -c makes the first operand code
	codeFirst bool   // the first operand is code, unless an option gave some
	codeEnds  bool   // what follows the code belongs to the code
	permutes  bool   // options may follow operands
	joins     bool   // the operands are joined and given to a shell
	runs      string // the subcommand that runs a file or program
	evals     string // the subcommand that runs code

	wraps    bool   // it runs the program that follows its options and operands
	operands int    // 1 if an operand comes before that program
	operand  string // options that take the place of that operand
	assigns  bool   // NAME=value may come before that program
	appends  bool   // what it reads becomes that program's arguments
}

// syntaxOf knows the common interpreters and wrappers, with or without a version in their names.
func syntaxOf(program string) (syntax, bool) {
	switch programName(program) {
	case "sh", "bash", "rbash", "dash", "ash", "hush", "zsh", "ksh", "mksh", "yash", "csh", "tcsh":
		return syntax{shell: true, stdin: "-s -i", valued: "-o -O --rcfile --init-file"}, true
	case "fish":
		return syntax{code: "-c -C --command --init-command"}, true
	case "python", "pypy", "ipython":
		return syntax{code: "-c -m", codeEnds: true, stdin: "-i", valued: "-W -X --check-hash-based-pycs"}, true
	case "node", "nodejs", "bun", "tsx", "ts-node":
		return syntax{code: "-e -p -pe --eval --print", stdin: "-i --interactive", runs: "run", evals: "exec",
			valued: "-r -C --require --import --loader --experimental-loader --input-type --conditions --env-file"}, true
	case "deno":
		return syntax{code: "--eval", valued: "-c --config --import-map", runs: "run", evals: "eval"}, true
	case "perl":
		return syntax{code: "-e -E -M -m", stdin: "-d", valued: "-I"}, true
	case "ruby":
		return syntax{code: "-e", valued: "-I -r -C -E"}, true
	case "php":
		return syntax{code: "-r -B -R -E --run", file: "-f -F --file", stdin: "-a", valued: "-c -d -z -S -t"}, true
	case "lua", "luajit", "Rscript", "R", "julia", "groovy", "tclsh", "elixir":
		return syntax{code: "-e -E --eval", stdin: "-i", valued: "-l"}, true
	case "pwsh", "powershell":
		return syntax{joins: true}, true
	case "awk", "gawk", "mawk", "nawk":
		return syntax{codeFirst: true, code: "-e --source", file: "-f -E --file --exec", valued: "-F -v --assign --field-separator"}, true
	case "sed":
		return syntax{codeFirst: true, permutes: true, code: "-e --expression", file: "-f --file", valued: "-l"}, true
	case "watch":
		return syntax{joins: true, valued: "-n --interval"}, true
	case "ssh":
		return syntax{joins: true, operands: 1, code: "-o", valued: "-b -c -D -E -e -F -i -J -L -l -m -p -R -S -W"}, true

	case "env":
		return syntax{wraps: true, assigns: true, code: "-S --split-string", valued: "-u -C -a --unset --chdir --argv0"}, true
	case "sudo", "doas":
		return syntax{wraps: true, assigns: true, valued: "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir --chroot"}, true
	case "su":
		return syntax{wraps: true, operands: 1, code: "-c --command --session-command", file: "-s --shell", valued: "-g -G -w --group"}, true
	case "runuser":
		return syntax{wraps: true, operands: 1, operand: "-u --user",
			code: "-c --command --session-command", file: "-s --shell", valued: "-u -g -G -w --user --group"}, true
	case "flock", "script":
		return syntax{wraps: true, operands: 1, code: "-c --command", valued: "-w -E --timeout"}, true
	case "timeout":
		return syntax{wraps: true, operands: 1, valued: "-s -k --signal --kill-after"}, true
	case "gosu", "su-exec", "setuidgid", "s6-setuidgid", "chroot", "taskset", "chrt":
		return syntax{wraps: true, operands: 1, valued: "--userspec --groups"}, true
	case "nice", "ionice":
		return syntax{wraps: true, valued: "-n -c --adjustment --class --classdata"}, true
	case "stdbuf":
		return syntax{wraps: true, valued: "-i -o -e --input --output --error"}, true
	case "xargs":
		return syntax{wraps: true, appends: true, valued: "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs"}, true
	case "time", "strace":
		return syntax{wraps: true, valued: "-o -e -s --output --format"}, true
	case "nsenter", "unshare", "setpriv":
		return syntax{wraps: true, valued: "-t -S -G --target --reuid --regid --groups --inh-caps --bounding-set"}, true
	case "uv", "poetry", "pipenv", "pdm":
		return syntax{wraps: true, operands: 1, runs: "run", valued: "-p --python --with --project --directory"}, true
	case "npm", "pnpm", "yarn", "bundle":
		return syntax{wraps: true, operands: 1, runs: "exec dlx", code: "-c --call", valued: "--package --prefix"}, true
	case "npx":
		return syntax{wraps: true, code: "-c --call", valued: "-p --package"}, true
	case "busybox", "toybox", "nohup", "setsid", "tini", "dumb-init", "docker-init", "exec", "command", "prlimit":
		return syntax{wraps: true}, true
	}
	return syntax{}, false
}

func has(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// flag reads one word of options, such as -lc or --eval=x. It returns the option in it that takes a
// value, if one does, and whether a value is in the same word. It notes the other options in o.
func (s syntax) flag(word string, o *options) (flag string, attached bool) {
	takesValue := func(flag string) bool { return has(s.code, flag) || has(s.file, flag) || has(s.valued, flag) }
	if name, _, attached := strings.Cut(word, "="); strings.HasPrefix(word, "--") || takesValue(word) {
		if o.stdin = o.stdin || has(s.stdin, name); takesValue(name) {
			return name, attached
		}
		return "", attached
	}
	for i := 1; i < len(word); i++ {
		letter := "-" + word[i:i+1]
		o.code = o.code || s.shell && letter == "-c"
		o.stdin = o.stdin || has(s.stdin, letter)
		switch {
		case !takesValue(letter):
		case s.shell: // in -oc, a shell takes the next word for -o and reads on
			flag = letter
		default:
			return letter, i+1 < len(word)
		}
	}
	return flag, false
}
