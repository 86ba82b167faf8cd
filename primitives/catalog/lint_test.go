package catalog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
)

// words turns a line such as "sh -c {name} <" into a command, where < feeds it stdin.
func words(line string) string {
	line, fed := strings.CutSuffix(line, " <")
	keys := `argv: ["` + strings.Join(strings.Fields(line), `", "`) + `"]`
	if fed {
		keys += ", stdin_data: true"
	}
	return command(keys + ", confirm: false")
}

func TestNoSlotStandsForAProgramOrInItsCode(t *testing.T) {
	for want, lines := range map[string][]string{
		"never a parameter": {
			"{choice}", "/bin/{name}", "{script}", "env {name}", "env -i A=b {name}", "env {name}=b x", "sudo -u app -- {name}",
			"timeout -s KILL 5 {name}", "timeout {list} x", "busybox {choice}", "nice -n 5 nohup {path}", "xargs -n 1 {name}", "gosu app {name}",
			"find . -exec {name} ;", "npx {name}", "npm exec -- {name}",
		},
		"interpreter's code": {
			"sh -c {name}", "/bin/bash -lc echo{int}", "bash -c -e {text}", "bash -c -- {text}", "bash -c - {text}", "bash -o pipefail -c {text}",
			"bash -euo pipefail -c {text}", "bash +o posix --norc -c {choice}", "bash -oc pipefail {text}", "sh {list} -c {text}",
			"env A=b sudo -u app timeout 5 busybox sh -c {text}", "python3.12 -Bc {text}", "python -c{name}", "python -W ignore -c {text}",
			"python -m {name}", "node --eval={name}", "node -pe {text}", "node --title x -e {text}", "perl -e 1 -e {text}", "perl -ne {text}",
			"ruby -e {text}", "php -r {text}", "deno eval {text}", "awk -F : {text}", "sed s/a/{name}/", "sed -n p file -e {text}",
			"su app -c {text}", "su - app -c {text}", "env -S {text}", "flock /lock -c {text}", "ssh host echo {text}", "watch ls {name}",
			"find . -exec sh -c {text} ;", "unknown-wrapper bash -lc {text}", "sudo --unknown x sh -c {text}", "pwsh -Command {text}",
			"su --shell /bin/sh app -c {text}", "runuser app -c {text}",
		},
		"run on into":            {"sudo -u {list} x"},
		"interpreter's option":   {"sh -{choice} x", "node --{choice} x"},
		"decides what code runs": {"env LD_PRELOAD=/{name} x"},
	} {
		for _, line := range lines {
			loads(t, words(line), want)
		}
	}
}

func TestRunningInputAsCodeRaisesTheEffect(t *testing.T) {
	for effect, lines := range map[capability.Effect][]string{
		capability.Destructive: {
			"sh -c {script}", "tool {script}", "python3 {path}", "bash -e /opt/{name}.sh", "env node -- {path}", "node -r {path} app.js",
			"node --require=./{name} app.js", "awk -f {path}", "deno run {path}", "sh <", "bash -s a <", "python - <", "sudo bash /dev/stdin <",
			"python -i app.py <", "awk -f - <", "su app <", "chroot /mnt <", "ssh host <", "runuser -u app -- sh <", "uv run python {path}",
		},
		capability.Read: {
			"sh -c code _ {int} {text}", "sh -c code sh {text}", "bash /opt/setup.sh -c {text}", "sh -c code <", "python app.py {path} <",
			"python -m pytest {path}", "python -c code -c {text}", "node --max-old-space-size={int} app.js {name}", "awk -v n={int} code {path}",
			"sed -n p {path}", "sed p <", "sudo -u {name} timeout {int} env A={name} tool {text}", "grep -c {text} {path}",
			"apt-get install python3 {name}", "sh", "perl -ne code {path}", "su app -c code <", "node --no-warnings app.js {name}",
			"npm install {name}", "npm ci <", "uv run pytest {path}", "find . -name {name} -exec rm {} ;",
		},
	} {
		for _, line := range lines {
			entry := parse(t, words(line)).Entries(capability.Exec)[0]
			assert.Equal(t, effect, entry.Effect, line)
			assert.Equal(t, effect == capability.Destructive, entry.Confirm, line)
		}
	}
}

func TestDestructiveCommandsAreConfirmedUnlessTheySayOtherwise(t *testing.T) {
	for keys, want := range map[string]bool{"destructive": true, "destructive, confirm: false": false, "write": false, "read, confirm: true": true} {
		assert.Equal(t, want, bind(t, parse(t, "commands: {c: {argv: [x], effect: "+keys+"}}"), "c", nil).Entry.Confirm, keys)
	}
}
