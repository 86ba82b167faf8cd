package catalog

import (
	"regexp"
	"strings"
)

// A tool is a program that does other work, and can also be given commands. Of its syntax only
// code, file, valued, codeEnds and runs are used.
type tool struct {
	syntax
	console  bool // it runs what it reads on stdin; with codeEnds, only if no option gave it code
	launches bool // it runs the file that its first operand names, or the one after the subcommand
	database bool
}

func toolOf(program string) tool {
	switch programName(program) {
	case "mysql", "mariadb":
		return tool{syntax: syntax{code: "-e --execute", codeEnds: true}, console: true, database: true}
	case "psql":
		return tool{syntax: syntax{code: "-c --command", codeEnds: true, file: "-f --file"}, console: true, database: true}
	case "sqlite", "duckdb":
		return tool{syntax: syntax{code: "-cmd", file: "-init"}, console: true, database: true}
	case "mongo", "mongosh", "redis-cli", "valkey-cli", "cqlsh", "sqlcmd", "sqlplus":
		return tool{syntax: syntax{code: "--eval", file: "--file"}, console: true, database: true}
	case "ed", "ex", "vi", "vim", "nvim", "emacs":
		return tool{syntax: syntax{code: "-c --cmd --eval", file: "-S -u -l --load --script"}, console: true}
	case "gdb", "lldb":
		return tool{syntax: syntax{code: "-ex --eval-command", file: "-x --command --source"}, console: true}
	case "at", "batch", "sftp", "ftp", "lftp":
		return tool{syntax: syntax{file: "-f -b"}, console: true}
	case "parallel":
		return tool{syntax: syntax{file: "-a --arg-file"}, console: true, launches: true}
	case "crontab", "m4", "dc", "gnuplot", "expect", "wish", "irb", "pry", "guile", "racket", "sbcl", "clisp", "ghci", "runghc", "erl", "escript",
		"iex", "jshell", "scala", "clojure", "ocaml", "octave", "qjs", "raku", "nu", "xonsh", "elvish", "osh", "rc", "posh", "lksh":
		return tool{syntax: syntax{code: "-c -e --eval", valued: "-u"}, console: true, launches: true}
	case "make", "gmake", "just", "rake":
		return tool{syntax: syntax{code: "--eval", file: "-f --file --makefile --justfile --rakefile"}}
	case "java":
		return tool{syntax: syntax{file: "-jar -cp -classpath --class-path"}, launches: true}
	case "go", "dart":
		return tool{syntax: syntax{runs: "run"}, launches: true}
	case "valgrind", "ltrace", "fakeroot", "faketime", "eatmydata", "xvfb-run", "unbuffer", "chronic", "numactl", "proot", "firejail",
		"dotnet", "mono", "ansible-playbook", "source", ".":
		return tool{launches: true}
	}
	return tool{}
}

const (
	// plainTools take their operands and stdin as data, and open a file by its name as it is.
	plainTools = `[ base64 basename cat chgrp chmod chown cmp cp cut diff dirname du echo egrep fgrep file find grep gunzip gzip head jq ln ls
		md5sum mv printf readlink realpath rg rm sha1sum sha256sum sha512sum sort stat tail tee test touch tr uniq wc xxd zcat`

	// consoleWords are the subcommands by which frameworks open a prompt, as in manage.py shell.
	consoleWords = "shell shell_plus dbshell console dbconsole repl tinker"

	findActions = "-exec -execdir -ok -okdir"
)

// build matches what distributions add to a program's name, as in python3.12-dbg and bash-static.
var build = regexp.MustCompile(`(-static|-cgi|\.exe|-?\d+\.\d.*|93.*)$`)

// programName strips a program's name of its version.
func programName(program string) string {
	if program == "m4" || program == "." {
		return program
	}
	return strings.TrimRight(build.ReplaceAllString(program, ""), "0123456789.-")
}

// codeVariable matches the variables that many programs take a command or a library from.
var codeVariable = regexp.MustCompile(`^(LD_|DYLD_|GIT_CONFIG|BASH_FUNC_)|(^|_)(PAGER|EDITOR|ASKPASS|COMMAND|CMD)$|` +
	`^(VISUAL|MANPAGER|BROWSER|LESSOPEN|LESSCLOSE|GIT_EXTERNAL_DIFF|GIT_EXEC_PATH|GCONV_PATH|ZDOTDIR|PERL5DB|PERLLIB|PYTHONUSERBASE|` +
	`PYTHONBREAKPOINT|PYTHONWARNINGS|CLASSPATH|_JAVA_OPTIONS|JDK_JAVA_OPTIONS|JAVA_OPTS|LUA_INIT|LUA_PATH|PHPRC|GOFLAGS|MAKEFLAGS|TAR_OPTIONS|CC|CXX)$`)
