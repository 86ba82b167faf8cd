package catalog_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives/catalog"
)

type args = map[string]any

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func parse(t testing.TB, text string) *bound.Catalog {
	t.Helper()
	c, err := catalog.Parse([]byte(text))
	require.NoError(t, err, text)
	return bound.Of(c)
}

func sample(t testing.TB) *bound.Catalog { return parse(t, read(t, "testdata/catalog.yaml")) }

func bind(t testing.TB, c *bound.Catalog, name string, a args) *bound.Command {
	t.Helper()
	b, err := c.Command(name, a)
	require.NoError(t, err)
	return b
}

// withParams completes the keys of an entry with a parameter for each slot that they use.
func withParams(keys string) string {
	var params []string
	for name, spec := range map[string]string{
		"name": "type: name", "text": "type: text", "path": "type: path", "script": "type: script",
		"int": "type: int, min: 1, max: 9", "signed": "type: int, min: -1, max: 9", "endless": "type: int, min: 9",
		"choice": "type: choice, choices: [a, b]", "flag": "type: choice, choices: [a, -b]", "who": "type: choice, choices: [app, root]",
		"list": "type: name, list: true", "joined": "type: name, list: true, separator: ','",
	} {
		if strings.Contains(keys, "{"+name+"}") {
			params = append(params, name+": {"+spec+"}")
		}
	}
	if len(params) > 0 {
		keys += ", params: {" + strings.Join(params, ", ") + "}"
	}
	return "{" + keys + "}"
}

func command(keys string) string {
	return "roots: {work: {path: /work}}\ncommands:\n  w: {argv: [w], effect: write}\n" +
		"  r: {argv: [r, '{id}'], effect: read, params: {id: {type: name}}}\n  c: " + withParams("effect: read, "+keys)
}

func profile(keys string) string { return "profiles:\n  p: " + withParams("image: app, "+keys) }

// loads checks that text loads if want is empty, and is refused with want otherwise.
func loads(t *testing.T, text, want string) {
	t.Helper()
	c, err := catalog.Parse([]byte(text))
	if want == "" {
		assert.NoError(t, err, text)
		return
	}
	assert.ErrorContains(t, err, want, text)
	assert.Nil(t, c)
}

func TestEveryYAMLBlockOfTheManualLoads(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/catalog.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		loads(t, block[1], "")
	}
}

func TestAllMistakesAreReportedOnceWithFileAndLine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "c.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`commands:
  db.drop:
    argv:
      - mariadb
      - "-p{PW}"
    efect: destructive
    timeout: 30
    secrets: {PW: db/root}
roots:
  work: {path: work}
`), 0o600))
	_, err := catalog.Load(file)
	require.Error(t, err)
	assert.Equal(t, `:5: command "db.drop": argv[1]: secret in argv; Docker publishes argv in its events, so have the program read $PW, or use the slot in stdin
:6: command "db.drop": unknown key "efect"; did you mean "effect"?
:7: command "db.drop": timeout: "30": must be a duration with a unit, such as 30s, 5m or 1h30m
:10: root "work": path: "work" must be an absolute path, with no .. or control characters`, strings.ReplaceAll(err.Error(), file, ""))

	_, err = catalog.Load(file + ".missing")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestCommandsAreCheckedAtLoad(t *testing.T) {
	for keys, want := range map[string]string{
		`argv: [x, "{text}", "{path}", "{list}", "a{name}{int}{joined}"]`: "",
		`argv: [x, "--n={signed}", "--{choice}", "-{int}", "-o{name}"]`:   "",
		`argv: [x], env: {A: "{text}"}, stdin: "{name} {joined}"`:         "",
		`argv: [x], user: root, egress: ["[2001:db8::1]:80"]`:             "",
		`argv: [x], verify: r, params: {id: {type: name}}`:                "",

		`argv: []`:                          "is required",
		`argv: [df -k]`:                     "a program alone",
		`argv: [x, "a\0"]`:                  "NUL",
		`argv: [x, {name}]`:                 "in quotes",
		`argv: [x, "{nope}"]`:               "names no parameter",
		`argv: [x, "a{text}"]`:              "whole argument or variable",
		`argv: [x], stdin: "{text}"`:        "whole argument or variable",
		`argv: [x], user: "{text}"`:         "whole argument or variable",
		`argv: [x, "--f={path}"]`:           "whole argument",
		`argv: [x], env: {A: "{script}"}`:   "whole argument",
		`argv: [x], env: {A: "{list}"}`:     "give it a separator",
		`argv: [x], dir: "/{joined}"`:       "single name",
		`argv: [x, "{signed}"]`:             "become an option",
		`argv: [x, "{flag}"]`:               "become an option",
		`argv: [x, "{joined}{signed}"]`:     "become an option",
		`argv: [x, "{joined}-rf"]`:          "become an option",
		`argv: [x, "--{name}"]`:             "name an option",
		`argv: [x, "-{name}"]`:              "name an option",
		`argv: [x], user: "{who}"`:          "must not be root",
		`argv: [x], user: "{name}:0"`:       "must not be root",
		`argv: [x], dir: "{name}"`:          "absolute",
		`argv: [x], env: {A=B: c}`:          "variable's name",
		`argv: [x], env: {PATH: "{text}"}`:  "decides what code runs",
		`argv: [x], secrets: {S: ""}`:       "needs a reference",
		`argv: [x], secrets: {S: "{text}"}`: "whole argument",
		`argv: [x], ok_exit: []`:            "nothing could succeed",
		`argv: [x], ok_exit: [256]`:         "0 to 255",
		`argv: [x], timeout: -1s`:           "at least",
		`argv: [x], max_output: 1g`:         "at most",
		`argv: [x], output: xml`:            "json, lines or raw",
		`argv: [x], egress: [example.com]`:  "host and port",
		`argv: [x], egress: ["*:443"]`:      "host and port",
		`argv: [x], pin: {image: app}`:      "SHA-256",
		`argv: [x], pin: {files: {a: b}}`:   "absolute",
		`argv: [x], verify: nope`:           "no command is named",
		`argv: [x], verify: c`:              "verify of its own",
		`argv: [x], verify: w`:              "must be a read command",
		`argv: [x], verify: r`:              `takes its parameter "id"`,

		`argv: [x], verify: r, params: {id: {type: text}}`: "same type",
		`argv: [x], env: {A: "{S}"}, secrets: {S: s}`:      "only stand in stdin",
		`argv: [x], env: {S: a}, secrets: {S: s}`:          "rename one",
		`argv: [x], stdin: a, stdin_data: true`:            "cannot be combined",
		`argv: [x], detach: true, output: raw`:             "cannot be combined",
		`argv: [x], params: {p: {type: name}}`:             "no slot uses it",
	} {
		loads(t, command(keys), want)
	}
	loads(t, "commands: {c: {argv: [x]}}", "read, write or destructive")
	loads(t, "commands: {a/b: {argv: [x], effect: read}}", "a name is")
}

func TestParametersAreCheckedAtLoad(t *testing.T) {
	for spec, want := range map[string]string{
		`type: choice, choices: [1, 2], default: 2`: "",
		`type: namez`:                             `did you mean "name"`,
		`type: choice`:                            "is required",
		`type: choice, choices: [a, a]`:           "twice",
		`type: choice, choices: [a], default: b`:  "one of its choices",
		`type: int, min: 2, max: 1`:               "below min",
		`type: int, pattern: a`:                   "only for",
		`type: name, pattern: "a)|(b"`:            "not a regular expression",
		`type: name, separator: ","`:              "only for",
		`type: name, list: true, separator: "-"`:  "names hold too",
		`type: text, max_length: 9999999`:         "from 1 to",
		`type: script, default: ls`:               "only for",
		`type: path, root: worx`:                  `did you mean "work"`,
		`type: path, root: work, default: ../etc`: "stays under",
	} {
		loads(t, command(`argv: [x, "{p}"], params: {p: {`+spec+`}}`), want)
	}
}

func TestAFloodOfMistakesIsCutShort(t *testing.T) {
	loads(t, command(`argv: [x, "`+strings.Repeat("{a}", 100_000)+`"]`), "and more")
	loads(t, command(`argv: [x, "{p}"], params: {p: {type: choice, choices: [`+strings.Repeat("a, ", 5000)+`]}}`), "more than 4096")
}

func TestGoValuesAreCopiedAndMeanWhatYAMLMeans(t *testing.T) {
	argv, choices, most := []string{"tail", "-n", "{lines}", "/var/log/{file}.log"}, []string{"web", "worker"}, new(int64(1000))
	fromGo, err := catalog.New(catalog.Spec{Commands: map[string]catalog.Command{"log.tail": {
		Argv: argv, Effect: capability.Read, Description: "The end of a log",
		Params: map[string]catalog.Param{
			"lines": {Type: catalog.Int, Min: 1, Max: most, Default: 100},
			"file":  {Type: catalog.Choice, Choices: choices},
		},
	}}})
	require.NoError(t, err)
	argv[0], choices[0], *most = "rm", "other", 1

	c := bound.Of(fromGo)
	b := bind(t, c, "log.tail", args{"file": "web", "lines": 7})
	assert.Equal(t, []string{"tail", "-n", "7", "/var/log/web.log"}, render(t, b).Argv)
	assert.Equal(t, bind(t, sample(t), "log.tail", args{"file": "worker"}).Entry.Digest, b.Entry.Digest)
	assert.Equal(t, sample(t).Entries(capability.Exec)[4].Schema(nil), c.Entries(capability.Exec)[0].Schema(nil))
}

func TestTheDigestFollowsAnEntryAndWhatItRefersTo(t *testing.T) {
	text := read(t, "testdata/catalog.yaml")
	digest := func(text string) [2]string {
		c := parse(t, text)
		return [2]string{bind(t, c, "every.type", nil).Entry.Digest, bind(t, c, "db.create-user", args{"db": "_00ff"}).Entry.Digest}
	}
	for _, change := range [][2]string{
		{"[tool,", "[other,"}, {"max: 5", "max: 6"}, {"default: crm", "default: erp"}, {"{site}/token", "{site}/key"},
		{"path: /work}", "path: /}"}, {"[test, -d", "[test, -e"}, {"CREATE", "DROP"}, {"{4}", "{4,}"},
	} {
		assert.NotEqual(t, digest(text), digest(strings.Replace(text, change[0], change[1], 1)), change)
	}
	assert.Equal(t, digest(text), digest("\ufeff# comment\r\n"+strings.NewReplacer("\n", "\r\n", "npm", "yarn").Replace(text)))
}

// Approvals and stored operations hold these digests, so a change that fails this test breaks them.
func TestTheFrozenSampleKeepsItsDigests(t *testing.T) {
	c := sample(t)
	profile, err := c.Profile("bench", args{"bench": "b1"})
	require.NoError(t, err)
	root, err := c.Root("home", args{"account": "ann"})
	require.NoError(t, err)
	for want, entry := range map[string]bound.Call{
		"6f3b6ab19d845803735867ff59f4b778efb2ac13679e3b332e8f2dd3854b14c8": bind(t, c, "every.type", nil).Call,
		"a491fa0fa032c1352d4afd2516a24eb1d3b55bf3f05a6e240a7daea2521605f6": bind(t, c, "db.create-user", args{"db": "_00ff"}).Call,
		"658fab3429e212e0ca71626e4f3c2c44a7073edf55a58ff612a27bf788b346a9": bind(t, c, "deps.install", nil).Call,
		"2daee7e35cd96cce62ff4726da543e50cc3bc0e3045c67636247a77742bf8d65": profile.Call,
		"956d513d549f8282c441f92833cf5e3c29b1c95b94dee6df53ea29bda107d2f2": root.Call,
	} {
		assert.Equal(t, want, entry.Entry.Digest, entry.Name)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, "testdata/catalog.yaml"))
	f.Add(command(`argv: [sudo, -u, "{name}", env, A=b, bash, -lc, "{script}"]`))
	f.Add(profile(`binds: [{source: "/{choice}", target: /a}], devices: ["{int}"], pids: "{int}"`))
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := catalog.Parse([]byte(text))
		c := bound.Of(parsed)
		require.NotEqual(t, c == nil, err == nil)
		for _, e := range c.Entries(capability.Exec) {
			require.NotEmpty(t, e.Schema(nil))
			if b, err := c.Command(e.Name, nil); err == nil {
				require.True(t, b.Effect.Valid())
				_, _ = b.Render(t.Context(), resolver) // it may refuse, but not panic
			}
		}
		for _, e := range c.Entries(capability.Create) {
			if b, err := c.Profile(e.Name, nil); err == nil {
				require.Positive(t, b.Proposed.Pids)
			}
		}
	})
}
