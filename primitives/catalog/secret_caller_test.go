package catalog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/bound"
)

const fromCaller = "secrets: {P: {from: caller}}"

func TestACallersSecretIsNeverAWayToSupply(t *testing.T) {
	const asCode = "can run its input as code"
	for keys, want := range map[string]string{
		`argv: [setup]`:                                     "",
		`argv: [bash, /opt/setup.sh]`:                       "",
		`argv: [sh, -c, 'echo "app:$P" | chpasswd']`:        "",
		`argv: [sh, -c, 'new-site --password "$P"']`:        "",
		`argv: [chpasswd], stdin: "app:{P}\n"`:              "",
		`argv: [tee, /etc/key], stdin: "{P}"`:               "",
		`argv: [mariadb], stdin: "SET PASSWORD = '{P}';"`:   "",
		`argv: [mariadb], stdin_data: true`:                 "",
		`argv: [setup, "{P}"]`:                              "secret in argv",
		`argv: [setup], env: {A: "x{P}"}`:                   "may only stand in stdin",
		`argv: [setup], egress: ["example.com:443"]`:        "cannot be combined with egress",
		`argv: [sh], stdin: "{P}"`:                          asCode,
		`argv: [python3], stdin: "login('{P}')"`:            asCode,
		`argv: [xargs, rm], stdin: "{P}"`:                   asCode,
		`argv: [ed], stdin: "{P}"`:                          asCode,
		`argv: [sh, -c, '$P']`:                              asCode,
		`argv: [sh, -c, 'eval "$P"']`:                       asCode,
		`argv: [sh, -c, 'x=$P; sh "$x"']`:                   asCode,
		`argv: [sh, -c, 'read x; $x'], stdin: "{P}"`:        asCode,
		`argv: [sh, -c, 'echo "$P" | sh']`:                  asCode,
		`argv: [sh, -c, 'echo "$P" | base64 -d | python3']`: asCode,
		`argv: [sh, -c, 'echo "$P" | xargs rm']`:            asCode,
		`argv: [sh, -c, 'ls | xargs rm; setup "$P"']`:       "",
		`argv: [sh, -c, 'echo "pw $P" | mariadb']`:          "",
		`argv: [sh, -c, "{script}"]`:                        asCode,
		`argv: [perl, -e, 'system($ENV{{P}})']`:             asCode,
	} {
		loads(t, command(keys+", "+fromCaller), want)
	}
	for _, name := range strings.Fields("PATH BASH_ENV LD_PRELOAD GIT_PAGER RSYNC_COMMAND HOME https_proxy MAVEN_OPTS") {
		loads(t, command("argv: [x], secrets: {"+name+": {from: caller}}"), "can decide what code runs")
		loads(t, profile("secrets: {"+name+": {from: caller}}"), "can decide what code runs")
		loads(t, command("argv: [x], secrets: {"+name+": a/ref}"), "")
	}
	loads(t, profile(`argv: [sh, -c, 'serve "$P"'], `+fromCaller), "")
	loads(t, profile(`argv: [sh, -c, '$P'], `+fromCaller), asCode)
	loads(t, profile(`args: [sh, -c, '$P'], `+fromCaller), asCode)
	loads(t, profile(`args: [-c, '$P'], `+fromCaller), asCode)
	loads(t, profile(`args: [-c, "max_connections={int}"], `+fromCaller), "")
	loads(t, profile(`pull: missing, registry_auth: P, `+fromCaller), "registry_auth")
	loads(t, profile(`healthcheck: {argv: [sh, -c, '$P']}, `+fromCaller), asCode)
	loads(t, command("argv: [x], secrets: {P: {from: vault}}"), "must be caller")
	loads(t, command("argv: [x], secrets: {P: {from: caller, ref: a}}"), "keep one of them")

	const checked = "commands:\n  v: {argv: [v], effect: read, " + fromCaller + "}\n  c: {argv: [c], effect: write, verify: v, "
	loads(t, checked+fromCaller+"}", "")
	loads(t, checked+`egress: ["example.com:443"]}`, "takes its secret P from here")
}

func TestACallersSecretMustFitWhereItGoes(t *testing.T) {
	c := parse(t, `commands:
  variable: {argv: [x], effect: write, secrets: {P: {from: caller}}}
  wide: {argv: [x], effect: write, secrets: {P: {from: caller, pattern: ".*"}}}
  narrow: {argv: [x], effect: write, secrets: {P: {from: caller, pattern: "[a-z]+"}}}
  stdin: {argv: [chpasswd], effect: write, stdin: "app:{P}", secrets: {P: {from: caller}}}
  wide-stdin: {argv: [chpasswd], effect: write, stdin: "app:{P}", secrets: {P: {from: caller, pattern: "[!-~]+"}}}
  sql: {argv: [mariadb], effect: write, stdin: "SET PASSWORD = '{P}';", secrets: {P: {from: caller, pattern: "[!-~]+"}}}
  verified: {argv: [chpasswd], effect: write, stdin: "app:{P}", secrets: {P: {from: caller}}, verify: check}
  check: {argv: [x], effect: read, secrets: {P: {from: caller}}}`)
	for _, row := range []struct{ command, value, want string }{
		{"variable", "hunter2+/=._", ""},
		{"variable", "hunter2hunt", "at least 12"},
		{"variable", "/hunter2hunter2", "must not begin"},
		{"variable", ".hunter2hunter2", "must not begin"},
		{"variable", "-hunter2hunter2", "must not begin"},
		{"variable", "hunter2 hunter2", "only letters"},
		{"variable", "hunter2hunter2\n", "only letters"},
		{"variable", "hunter2hunter2\x00", "NUL"},
		{"variable", "hunter2hunter2 ", "ends with a space"},
		{"variable", "", "empty"},
		{"variable", strings.Repeat("hunter2", 10000), "larger"},
		{"wide", "hunter2;hunter2", "only letters"},
		{"narrow", "hunter2hunter2", "does not match"},
		{"stdin", "/hunter2", ""},
		{"stdin", "hunter2\nroot:x", "does not match"},
		{"wide-stdin", "hunter2';", ""},
		{"sql", "hunter2", ""},
		{"sql", "hunter2';", "only letters"},
		{"verified", "hunter2hunter2", ""},
		{"verified", "hunter2", "at least 12"},
	} {
		b, given := bind(t, c, row.command, nil), bound.Given{Name: "P", Value: []byte(row.value)}
		err := b.CheckSecrets([]bound.Given{given}, true)
		if row.want != "" {
			require.ErrorAs(t, err, new(*bound.ArgError), row)
			assert.ErrorContains(t, err, row.want)
			assert.NotContains(t, err.Error(), "hunter2")
			continue
		}
		require.NoError(t, err, row)
		p, err := b.Render(t.Context(), nil, given)
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(strings.Join(p.Private().Env, " ")+string(p.Private().Stdin), row.value), row)
	}
}
