package catalog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// listing returns a catalog whose command c has the parameter x, which the command by lists.
func listing(by, c string) string {
	return "commands:\n  by: {argv: [list], " + by + "}\n  c: {" + c + ", params: {x: {type: listed, by: by}}}\n"
}

const runsListed = `argv: [run, "{x}"], effect: write`

func TestOnlyAPlainReadCommandListsValues(t *testing.T) {
	for by, want := range map[string]string{
		"effect: read": "",
		"effect: read, output: lines, dir: /work": "",
		"effect: write":                                       "must be a read command",
		"effect: read, confirm: true":                         "must be a read command",
		"effect: read, secrets: {A: a}":                       "must be a read command",
		"effect: read, egress: ['example.com:443']":           "must be a read command",
		"effect: read, stdin_data: true":                      "must be a read command",
		"effect: read, detach: true":                          "must be a read command",
		"effect: read, output: raw":                           "must be a read command",
		"effect: read, user: root":                            "names another user",
		"effect: read, verify: c":                             "has a verify or a listed parameter",
		"effect: read, dir: '/{n}', params: {n: {type: int}}": `takes its parameter "n" from here`,
	} {
		loads(t, listing(by, runsListed), want)
	}
	for param, want := range map[string]string{
		"type: listed":                        "by: is required",
		"type: listed, by: missing":           `no command is named "missing"`,
		"type: listed, by: c":                 "has a verify or a listed parameter",
		"type: listed, by: by, list: true":    "is only for type name",
		"type: listed, by: by, folder: true":  "is only for type path",
		"type: text, by: by":                  "is only for type listed",
		"type: listed, by: by, pattern: 'a+'": "",
	} {
		loads(t, strings.Replace(listing("effect: read", runsListed), "type: listed, by: by", param, 1), want)
	}
	loads(t, `profiles: {p: {image: a, argv: [a, "{x}"], params: {x: {type: listed, by: a}}}}`, "is only for commands")
}

func TestAListedValueIsOneWholeArgumentAndNeverCode(t *testing.T) {
	for keys, want := range map[string]string{
		`argv: [run, "--only={x}"]`:        "may only be a whole argument",
		`argv: [run], env: {A: "{x}"}`:     "may only be a whole argument",
		`argv: [run], stdin: "{x}"`:        "may only be a whole argument",
		`argv: [run], dir: "{x}"`:          "may only be a whole argument",
		`argv: ["{x}"]`:                    "stands for the program",
		`argv: [env, "{x}"]`:               "stands for the program",
		`argv: [sh, -c, "{x}"]`:            "stands in an interpreter's code",
		`argv: [sh, -c, 'a $1', _, "{x}"]`: "",
	} {
		loads(t, listing("effect: read", "effect: write, "+keys), want)
	}
	c := parse(t, listing("effect: read", runsListed))
	for _, value := range []any{"", "-k", "--rootdir=/", "@file", "a\nb", "a\r", "a\x00", "a\u202eb", "id|", strings.Repeat("a", 1025), 7, []string{"a"}} {
		_, err := c.Command("c", args{"x": value})
		refused(t, err, "x")
	}
	assert.Equal(t, []string{"run", "a.py::test[1 $(id)]"}, render(t, bind(t, c, "c", args{"x": "a.py::test[1 $(id)]"})).Argv)
}

func TestAListedValueThatCouldReachFurtherIsNotDeclared(t *testing.T) {
	x := args{"x": "a"}
	assert.Equal(t, []enforce.Arg{{Name: "x", Values: []string{"a"}, Declared: true, Listed: true}},
		bind(t, parse(t, listing("effect: read", runsListed)), "c", x).Args)
	for _, keys := range []string{
		`argv: [run, "{x}"], effect: destructive, confirm: false`, runsListed + ", user: app", runsListed + ", secrets: {A: a}",
		runsListed + ", egress: ['example.com:443']", `argv: [python, "{x}"], effect: read`, `argv: [sh, -c, 'eval "$1"', _, "{x}"], effect: read`,
		`argv: [launcher, python, "{x}"], effect: read`, runsListed + ", verify: as.root",
	} {
		c := parse(t, listing("effect: read", keys)+`  as.root: {argv: [check, "{x}"], effect: read, user: root, params: {x: {type: listed, by: by}}}`)
		assert.False(t, bind(t, c, "c", x).Args[0].Declared, keys)
		assert.False(t, c.Entries(capability.Exec)[2].Params[0].Declared, keys)
	}
}

func TestAnApprovalCoversTheCommandThatLists(t *testing.T) {
	entry := func(by string) enforce.Entry {
		return bind(t, parse(t, listing(by, runsListed+", user: app")), "c", args{"x": "a"}).Entry
	}
	assert.NotEqual(t, entry("effect: read").Digest, entry("effect: read, dir: /other").Digest)
	assert.Equal(t, entry("effect: read").Digest, entry("effect: read").Digest)
	assert.Equal(t, []string{"run run a", "as user app", "first list x: run list", "first list x: as user app"}, entry("effect: read").Preview)
}
