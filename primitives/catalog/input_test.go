package catalog_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives/catalog"
)

// shell is [words] for a line of shell code, which is given the arguments that follow " -- ".
func shell(line string) string {
	line, fed := strings.CutSuffix(line, " <")
	code, rest, _ := strings.Cut(line, " -- ")
	keys := "argv: [sh, -c, " + strconv.Quote(code) + ", _"
	for arg := range strings.FieldsSeq(rest) {
		keys += ", " + strconv.Quote(arg)
	}
	return command(keys + "], confirm: false, stdin_data: " + strconv.FormatBool(fed))
}

func assertRunsInput(t *testing.T, want bool, text, line string) {
	t.Helper()
	entry := parse(t, text).Entries(capability.Exec)[0]
	assert.Equal(t, want, entry.Effect == capability.Destructive, line)
	assert.Equal(t, want, entry.Confirm, line)
}

func TestInputThatBecomesArgumentsOrCodeIsDestructiveAndConfirmed(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			"xargs -I{} sh -c wc<{} <", "xargs wc -c <", "env busybox xargs -0 rm <", "xargs -a {path} wc", "xargs --arg-file=/dev/stdin wc <",
			"parallel <", "parallel gzip <", "parallel -a {path} gzip", "find /work -exec sh -c wc<{} ;", "find /work -exec {} ;",
			"find -files0-from - -delete <", "unknown-wrapper xargs wc <", "unknown-wrapper -x sh <", "unknown-wrapper python {path}",
			"sudo --unknown x bash <", "valgrind -q {path}", "mariadb <", "psql app <", "sqlite3 /app.db <", "psql -f {path}", "psql -c {text}",
			"psql -c x -f - <", "redis-cli <", "ed /notes <", "vim -es <", "gdb -batch -x {path}", "make -f - <", "make --file={name}.mk", "at now <",
			"crontab - <", "crontab {path}", "m4 {path}", "dc <", "guile <", "irb <", "java -jar {path}", "go run {path}", "python3.12-dbg <",
			"bash-static <", "awk -f/dev/stdin <", "sed --file=- /notes <", "bash /proc/thread-self/fd/0 <", "node -r /dev/stdin app.js <",
			"node --title x <", "ruby --encoding utf8 {path}", "pwsh -Command - <", "python manage.py shell <", "python -m code <",
			"python -m runpy {path}", "perl -d app.pl <", "python -c exec(input()) <", "perl -ne eval <", "awk {system($0)} {path}", "sed e <",
		},
		false: {
			"xargs -a /list wc", "find /work -exec sh -c code _ {} ;", "grep -c sh <", "cat <", "tool --shell <", "unknown-wrapper python app.py {path} <",
			"valgrind ./app {path}", "psql -c select <", "psql {name}", "make {choice}", "java -jar app.jar {path} <", "go vet {path}", "crontab -l",
			"node --no-warnings app.js <", "node -e /a/.exec(line) <", "python -c exec(constant)", "python -m json.tool <", "sed s/e/f/ <",
		},
	} {
		for _, line := range lines {
			assertRunsInput(t, want, words(line), line)
		}
	}
}

func TestShellCodeThatRunsItsInputIsDestructiveAndConfirmed(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			`eval "$1" -- {text}`, `"$@" -- {list}`, `exec "$1" -- {path}`, `. "$1" -- {path}`, `cd /work && python3 "${1}" -- {path}`,
			`cat | sh <`, `bash 2>&1 <`, `xargs wc -c <`, `cat "$1" | xargs rm -- {path}`, `sh < "$1" -- {path}`, `eval "$(cat)" <`, "`cat` <",
			`while read -r line; do $line; done <`, `f=$1; sh -c "wc $f" -- {path}`, `for f in "$@"; do bash "$f"; done -- {path}`,
			`echo "$(sh)" <`, `. /dev/stdin <`, `for f; do "$f"; done -- {path}`,
		},
		false: {
			`cat > tmp && mv tmp db <`, `wc -c "$1" -- {path}`, `exec "$@" -- tool {text}`, `eval "$(tool init)"; tool "$1" -- {text}`,
			`ls | tail -n "+$(($1 + 1))" | xargs -r rm -- {int}`, `echo 'eval "$1"; sh' # | sh <`, `. /etc/profile; python app.py "$1" -- {path} <`,
			`while read -r line; do echo "$line"; done <`, `"$EDITOR" "$1" -- {path}`, `if [ -f "$1" ]; then cat "$1"; fi -- {path}`,
		},
	} {
		for _, line := range lines {
			assertRunsInput(t, want, shell(line), line)
		}
	}
}

func TestOtherWaysInAreJudgedToo(t *testing.T) {
	for keys, want := range map[string]bool{
		`argv: [xargs, wc], stdin: "{name}"`:                 true,
		`argv: [xargs, wc], stdin: "/a /b"`:                  false,
		`argv: [mariadb], stdin: "use {name};"`:              false,
		`argv: [sh, -c, 'eval "$X"'], env: {X: "{text}"}`:    true,
		`argv: [sh, -c, 'echo "$X"'], env: {X: "{text}"}`:    false,
		`argv: [git, log], env: {GIT_PAGER: "{text}"}`:       true,
		`argv: [env, "GIT_CONFIG_VALUE_0={name}", git, log]`: true,
		`argv: [git, log], env: {GIT_AUTHOR_NAME: "{text}"}`: false,
	} {
		assertRunsInput(t, want, command(keys), keys)
	}
}

func TestOnlyADatabaseRestoreThatSaysItIsDestructiveMayGoUnconfirmed(t *testing.T) {
	for program, want := range map[string]bool{"mariadb": false, "xargs": true, "sh": true} {
		c := parse(t, "commands: {c: {argv: ["+program+"], stdin_data: true, effect: destructive, confirm: false}}")
		assert.Equal(t, want, bind(t, c, "c", nil).Entry.Confirm, program)
	}
}

func TestANameThatPerlWouldRunIsRefused(t *testing.T) {
	for _, text := range []string{
		words("perl -ne print {path}"), words("env perl5.36 -pi -e s/a/b/ {path}"), words("/opt/report.pl {path}"), shell(`perl -pe1 "$1" -- {path}`),
	} {
		c := parse(t, text)
		assert.Contains(t, render(t, bind(t, c, "c", args{"path": "a|b c"})).Argv, "/work/a|b c")
		for _, name := range []string{"x;touch y|", "x;touch y| ", "x;touch y|/.", "other "} {
			_, err := c.Command("c", args{"path": name})
			refused(t, err, "path")
		}
	}

	c := parse(t, words("perl -ne print {text}"))
	bind(t, c, "c", args{"text": "notes.txt"})
	for _, value := range []string{"id|", "|id", " >notes.txt", "<notes.txt", "+<notes.txt"} {
		_, err := c.Command("c", args{"text": value})
		refused(t, err, "text")
	}

	_, err := parse(t, words("exiftool {path}")).Command("c", args{"path": "x;touch y|"})
	refused(t, err, "path") // any program that is not known may be written in Perl
	bind(t, parse(t, words("cat {path}")), "c", args{"path": "x;touch y|"})
}

func FuzzShellCode(f *testing.F) {
	for _, seed := range []string{`eval "$(cat)"`, "a=`b` c 2>&1 <$1 | d # e", `for x in "${@}"; do '$x`, `$($($(`, `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, code string) {
		spec := catalog.Command{Argv: []string{"sh", "-c", "sh\n" + code}, Effect: capability.Read, StdinData: true}
		if c, err := catalog.New(catalog.Spec{Commands: map[string]catalog.Command{"c": spec}}); err == nil {
			require.True(t, bound.Of(c).Entries(capability.Exec)[0].Confirm, "nothing that follows hides the first line")
		}
	})
}
