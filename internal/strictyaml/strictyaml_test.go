package strictyaml_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/strictyaml"
)

type node struct {
	Host string `yaml:"host" short:"true"`
	Port int    `yaml:"port"`
}

type shared struct {
	Nodes map[string]node `yaml:"nodes" noun:"node"`
}

type config struct {
	Shared shared        `yaml:",inline"`
	Words  []string      `yaml:"words"`
	On     *bool         `yaml:"on"`
	Wait   time.Duration `yaml:"wait"`
	Mode   fs.FileMode   `yaml:"mode"`
	Any    any           `yaml:"any"`
}

func TestValuesArriveAsWritten(t *testing.T) {
	const text = `---
nodes:
  a: &a {host: one, port: 1}
  b: {<<: *a, port: 2}
  c: three
words: [010, no, 1.10, 1e3, 2027-01-02, "~"]
on: False
wait: 90s
mode: 640
any: [1, x]
---
`
	want := config{
		Shared: shared{map[string]node{"a": {"one", 1}, "b": {"one", 2}, "c": {Host: "three"}}},
		Words:  []string{"010", "no", "1.10", "1e3", "2027-01-02", "~"},
		On:     new(false), Wait: 90 * time.Second, Mode: 0o640, Any: []string{"1", "x"},
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		var got config
		require.NoError(t, strictyaml.Decode("f", []byte(saved), &got).Err())
		assert.Equal(t, want, got)
	}
}

func TestMistakesNameTheirLineAndRemedy(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 10 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for text, want := range map[string]string{
		"\nwrods: [a]":             `f:2: unknown key "wrods"; did you mean "words"?`,
		"\"\\e[31m\": 1":           `unknown key "\x1b[31m"; use one of "any", `,
		"on: true\non: false":      `f:2: key "on" is already on line 1`,
		"on: yes":                  `f:1: on: "yes": must be true or false`,
		"on:":                      "has no value",
		"wait: 30":                 "duration with a unit",
		"mode: 0999":               "octal",
		"words: a b":               "must be a list",
		"words:\n- a\n- {b}":       "f:3: words[1]: must be a single value",
		"words: [!x y]":            "tag",
		"nodes: {a: {port: 010}}":  `f:1: node "a": port: "010": must be a whole number`,
		"nodes: {[a]: b}":          "a key must be plain text",
		"# nothing":                "is empty",
		"\nwords: [a\u00a0b]":      "f:2: a no-break space",
		"```yaml":                  "fence",
		"- a":                      "must be keys with values",
		"on: true\n---\non: false": "second YAML document",
		"nodes:\n\ta: b":           "f:2: not valid YAML",
		"words: [\xe9t\xe9]":       "UTF-8",
		"nodes: &n {<<: *n}":       "nested more than",
		bomb:                       "aliases are written out",

		strings.Repeat("#", strictyaml.MaxSize+1):      "larger than 4 MiB",
		"words: [" + strings.Repeat("[], ", 300) + "]": "and more",
	} {
		assert.ErrorContains(t, strictyaml.Decode("f", []byte(text), new(config)).Err(), want)
	}
}

func TestLaterChecksGetLinesAndDoNotRepeatADecodingMistake(t *testing.T) {
	doc := strictyaml.Decode("f", []byte("nodes:\n  a:\n    port: x\n  b:\n    hots: y\n"), new(config))
	var checks strictyaml.Mistakes
	nodes := strictyaml.Place{}.Key("nodes")
	checks.Addf(nodes.Entry("node", "a").Key("port"), "is zero")
	checks.Addf(nodes.Entry("node", "a").Key("host"), "is required")
	checks.Addf(nodes.Entry("node", "b").Key("host"), "is required")
	doc.Add(checks)
	doc.Add(nil)
	assert.EqualError(t, doc.Err(), `f:2: node "a": host: is required
f:3: node "a": port: "x": must be a whole number in plain digits, with no leading zero
f:5: node "b": unknown key "hots"; did you mean "host"?`)
}
