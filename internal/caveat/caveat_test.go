package caveat_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func facts() caveat.Facts {
	now := time.Date(2027, 1, 5, 10, 0, 0, 0, time.UTC)
	return caveat.Facts{
		Node: "node-a", Verb: "exec", Effect: "read", Command: "log.tail", Profile: "box", Path: "src/a.go", Now: now,
		Args: map[string]any{"lines": int64(100), "site": "crm", "dry": true, "apps": []string{"crm", "wiki"}},
		ID:   strings.Repeat("ab", 32), Name: "bench-7", Image: "app:1", ImageID: "sha256:1", State: "running", Created: now.Add(-time.Hour),
		Labels: map[string]string{"team": "blue", "replicas": "2", "expires": "2027-01-01T00:00:00Z", "empty": ""},
	}
}

func run(p *caveat.Program, f caveat.Facts) error {
	r := caveat.NewRun()
	defer r.Close()
	r.Facts = f
	return r.Check(p)
}

func compile(tb testing.TB, text string) *caveat.Program {
	tb.Helper()
	p, err := caveat.Compile(text)
	require.NoError(tb, err, text)
	return p
}

func repeat(n int, s, separator string) string { return strings.Repeat(s+separator, n-1) + s }

func documented(tb testing.TB) (caveats []string) {
	page, err := os.ReadFile("../../docs/caveats.md")
	require.NoError(tb, err)
	for _, block := range regexp.MustCompile("(?s)```cel(.*?)```").FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(block[1]) {
			if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "//") {
				caveats = append(caveats, line)
			}
		}
	}
	require.NotEmpty(tb, caveats)
	return caveats
}

func TestHonestCaveatsHoldAndTheirNegationsDoNot(t *testing.T) {
	for _, text := range append(documented(t),
		repeat(50, `verb != "remove"`, " && "),
		`!(node in [`+repeat(90, `"admin-12"`, ",")+`])`,
		`node == "node-a" && profile == "box" && container.image == "app:1" && container.image_id == "sha256:1"`,
		`container.id.matches("^[0-9a-f]{64}$") && matches(path, r"(?i)^[\p{L}\p{N}./]{1,100}$")`,
		`container.labels.all(k, size(container.labels[k]) < 64 && k.matches("^[a-z.]{1,63}$"))`,
		`args.all(k, k in ["lines", "site", "dry", "apps"]) && args.exists(k, args[k] == "crm")`,
		`["src/", "docs/"].exists(p, path.startsWith(p)) && !path.contains("..")`,
		`args.apps.all(path, path != "src/a.go") && args.apps[0] + "!" == "crm!" && args.apps == ["crm", "wiki"]`,
		`[dyn(args)].all(container, container.site == "crm" && !has(container.name))`, `["a"].all(path, .path != path)`,
		`args.dry`, `args.lines > -1 && args.lines < 100.5 && double(container.labels.replicas) == 2.0`,
		`has(container.labels.team) && !has(container.labels.x) && container.labels.empty == ""`,
		`size(container.labels) == 4 && container.labels != {} && container.labels == container.labels && type(container.labels) == map`,
		`{"exec": 200, "logs": 10}[verb] > args.lines`, `{"a": true}.a`, `bytes(verb) == b"exec"`,
		`now.getHours() == 10 && now.getHours("-05:00") == 5 && now < timestamp("2030-01-01T00:00:00Z")`,
		"// why\r\nverb == 'exec'\r\n  ? effect == 'read'\r\n  : false",
	) {
		assert.NoError(t, run(compile(t, text), facts()), text)
		assert.Equal(t, caveat.ErrRefused, run(compile(t, "!("+text+")"), facts()), text)
	}
}

func TestOnlyTrueAllows(t *testing.T) {
	for _, text := range []string{
		`false`, `args.site`, `args.lines`, `args.apps`, `dyn(null)`, `dyn(b"a")`, `args.nope != 1`, `args.site != 1 / (args.lines - 100)`,
		`container.labels["nope"] != "x"`, `dyn(container.labels)[1] != "x"`, `int(container.labels.team) != 0`,
	} {
		assert.Equal(t, caveat.ErrRefused, run(compile(t, text), facts()), text)
	}
	assert.NoError(t, run(compile(t, `args.nope || true`), facts()), "CEL drops an error that cannot change the result")
}

func TestUnknownFactsFail(t *testing.T) {
	for _, text := range []string{
		`container.id != "x"`, `size(container.name) >= 0`, `!container.image.matches("x")`, `!(container.image_id in ["x"])`,
		`container.state != "paused"`, `container.created != timestamp(1)`, `now != timestamp(1)`,
		`!has(container.labels.x)`, `!("x" in container.labels)`, `size(container.labels) >= 0`, `container.labels != {"a": "b"}`,
		`container.labels.all(k, true)`, `!container.labels.exists(k, false)`, `[1].all(x, container.name != "x")`,
		`[1].all(container, .container.name != "x")`, `!has((true ? container.labels : {}).x)`,
	} {
		assert.NoError(t, run(compile(t, text), facts()), text)
		assert.Equal(t, caveat.ErrRefused, run(compile(t, text), caveat.Facts{}), text)
	}
	empty := compile(t, `command + profile + path == "" && size(args) == 0 && !has(args.x) && size(container.labels) == 0`)
	assert.NoError(t, run(empty, caveat.Facts{Labels: map[string]string{}}))
}

func TestReadsNamesExactlyTheFactsThatAreRead(t *testing.T) {
	for text, want := range map[string][]caveat.Fact{
		`verb == "path"`:                              nil,
		`force || now > timestamp(1)`:                 {caveat.Options, caveat.Now},
		`has(args.path)`:                              {caveat.Args},
		`"a" in container.labels`:                     {caveat.Container},
		`args[path] == container.labels[verb]`:        {caveat.Args, caveat.Path, caveat.Container},
		`.container.state == .path`:                   {caveat.Container, caveat.State, caveat.Path},
		`args.files.all(path, path != "")`:            {caveat.Args},
		`args.all(args, args != "")`:                  {caveat.Args},
		`[path].all(path, path != "")`:                {caveat.Path},
		`["a"].all(path, .path != path)`:              {caveat.Path},
		`["a"].all(path, true) && path != ""`:         {caveat.Path},
		`args.l.all(container, container.state == 1)`: {caveat.Args},
		`[1].all(container, .container.name != "")`:   {caveat.Container},
	} {
		var got []caveat.Fact
		for _, fact := range []caveat.Fact{caveat.Now, caveat.Args, caveat.Path, caveat.Options, caveat.State, caveat.Container} {
			if compile(t, text).Reads(fact) {
				got = append(got, fact)
			}
		}
		assert.ElementsMatch(t, want, got, text)
	}
}

func TestMistakesAndCostlyFormsAreRefusedWithTheirPosition(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                  "is empty",
		"'\xff'":                               "not UTF-8",
		`verb = "stop"`:                        "1:6: Syntax error",
		"true &&\n  vreb == 'stop'":            "2:3: undeclared reference to 'vreb'",
		`container.nmae == ""`:                 "1:1: container has the fields",
		`verb == 1`:                            "1:6: found no matching overload",
		`verb`:                                 "1:1: gives string",
		"true \x1b[2J":                         `\x1b`,
		`now - now < duration("1d")`:           "1:22: invalid duration",
		`int("x") == 1`:                        "1:1: type conversion error",
		`now.getHours("Europe/Pariss") > 1`:    "1:14: this machine knows no time zone",
		`now.getHours(verb) > 1`:               "1:14: a time zone must be a string literal",
		`verb.matches()`:                       "no matching overload",
		`verb.matches("(")`:                    "1:14: error parsing regexp: missing closing ): `(`",
		`verb.matches(node)`:                   "1:14: the pattern of matches must be a string literal",
		`verb.matches("((a*){30}){30}")`:       "1:14: the patterns are too large",
		`google.protobuf.BoolValue{}`:          "cannot build messages",
		`[[1]] == []`:                          "1:2: lists and maps cannot be nested",
		`args.all(a, args.all(b, true))`:       "all and exists cannot be nested",
		`(args.a + args.a).all(a, true)`:       "not a computed value",
		`args[verb].all(a, true)`:              "not a computed value",
		`args.filter(a, true) == []`:           "filter is not available",
		`[1].map(a,{{a:a}:{a:a}}).map(a,a)==1`: "map is not available",

		strings.Repeat("[", 240) + strings.Repeat("]", 240):                "recursion limit",
		"[" + repeat(100, "verb", ",") + `].all(v, v.matches("a{1,400}"))`: "too costly",
	} {
		_, err := caveat.Compile(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestEachLimitHoldsAtItsEdge(t *testing.T) {
	for limit, build := range map[int]func(int) string{
		caveat.MaxLen: func(n int) string { return "true" + strings.Repeat(" ", n-4) },
		16:            func(n int) string { return strings.Repeat("(", n-1) + "true" + strings.Repeat(")", n-1) },
		128:           func(n int) string { return repeat(n, "1<2", "&&") },
		32:            func(n int) string { return "1 in [" + repeat(n, "-1", ",") + "]" },
		6:             func(n int) string { return `verb.matches("(?i)` + strings.Repeat("[а-я]", n) + `")` },
		1000:          func(n int) string { return `verb.matches("` + strings.Repeat("a", n) + `")` },
	} {
		compile(t, build(limit))
		_, err := caveat.Compile(build(limit + 1))
		assert.Error(t, err, limit)
	}
}

func TestMatchesMeansWhatItDoesInGo(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"a", "b", "^", "$", "|", "*", "?", "{2}", "(?i)", "(a|B)", "(", ")", `\b`, "."})
		pattern := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "pattern"), "")
		reference, bad := regexp.Compile(pattern)
		p, err := caveat.Compile(`path.matches(r"` + pattern + `")`)
		require.Equal(t, bad == nil, err == nil)
		for _, path := range []string{"", "a", "A", "aa", "ab", "ba", "b a"} {
			if err == nil {
				require.Equal(t, reference.MatchString(path), run(p, caveat.Facts{Path: path}) == nil, path)
			}
		}
	})
}

func FuzzCompile(f *testing.F) {
	for _, text := range documented(f) {
		f.Add(text)
	}
	f.Add(`[dyn(args)].all(container, container.name == "bench-7")`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := caveat.Compile(text)
		if err != nil {
			require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
			return
		}
		without := facts()
		if !p.Reads(caveat.Container) {
			without.ID, without.Name, without.State, without.Labels, without.Created = "", "", "", nil, time.Time{}
		}
		if !p.Reads(caveat.Args | caveat.Path) {
			without.Args, without.Path = nil, ""
		}
		require.Equal(t, run(p, facts()), run(p, without), "it depends on a fact that it does not read")
	})
}
