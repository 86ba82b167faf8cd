package caveat

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/cel-go/common/ast"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/testing/heaptest"
	"github.com/capdock/capdock/internal/testing/seeded"
)

// viaOutline reports whether text can be read by way of its outline. If so, the tree must be the
// very one that CEL makes of the text: nodes, values, types and overloads.
func viaOutline(t require.TestingT, text string) bool {
	if checkText(text) != nil {
		return false
	}
	o, ok := outlineOf(text)
	if !ok {
		return false
	}
	numbered, err := typedTree(o.text)
	if err != nil {
		return false
	}
	filled, ok := o.fill(numbered)
	if !ok {
		return false
	}
	direct, err := typedTree(text)
	require.NoError(t, err, "only the outline of %q compiles", text)
	require.Equal(t, withoutPositions(t, direct), withoutPositions(t, filled), text)
	return true
}

func withoutPositions(t require.TestingT, tree *ast.AST) string {
	message, err := ast.ToProto(tree)
	require.NoError(t, err)
	message.SourceInfo = nil
	return message.String()
}

var outlined = map[string]bool{
	`container.labels["team"] == 'blue' && int(container.labels["n"]) <= 120`: true,
	`args.n > -0`: true, `args.n > -5`: true, `args.n - 5 > - 007`: true, `args.n > --5`: true, `args.n < 9223372036854775807`: true,
	`node == ""`: true, `node == r"2"`: true, `node == "1" || node == "测试 // '"`: true, `args.a1 == 1`: true,
	`now - container.created > duration("15m")`: true, `args.l.all(x, x in ["a", "b"])`: true, `{"a": 1, "a": 2}[node] == 2`: true,

	"args.n > 1 // why\n": true, "args.n > 1 // it's\n && node == 'a'": false, `args.n > 1 // 2`: false,
	`force`: false, `args.n > 1.5`: false, `args.n > 1e3`: false, `args.n > 0x1 // 7`: false, `args.n > 1u`: false,
	`args.n > -9223372036854775808`: false, `args.b == b"1"`: false, `node == """a"""`: false, `node == """"""`: false,
	`node == "a\"b"`: false, "node == \"a\nb\"": false, `node == "a`: false, "node == \"a\" // \"b\"": false,
	"args.`a-1` == 1": false, `args.n == .5`: false,
}

func TestAnOutlineIsUsedOnlyWhereItReadsAsCELDoes(t *testing.T) {
	for text, want := range outlined {
		assert.Equal(t, want, viaOutline(t, text), text)
	}
}

func TestAnyLiteralsReadTheSameByOutline(t *testing.T) {
	piece := rapid.SampledFrom(strings.Split(`" " " ' ' - - 0 1 2 10 . r b e u x / \ (  ) [ ] , + é`+" ` \n", " "))
	literal := rapid.OneOf(rapid.StringMatching(`-{0,2}[0-9]{1,2}|[rb]?"[a12'/]{0,2}"`), rapid.Map(rapid.SliceOfN(piece, 1, 6), func(s []string) string { return strings.Join(s, "") }))
	used := 0
	seeded.Check(t, func(t *rapid.T) {
		for range 30 {
			if viaOutline(t, "args.a == "+literal.Draw(t, "a")+" || args.b in ["+literal.Draw(t, "b")+"]") {
				used++
			}
		}
	})
	assert.Greater(t, used, 200)
}

func FuzzOutline(f *testing.F) {
	for text := range outlined {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { viaOutline(t, text) })
}

func TestCaveatsOfOneOutlineKeepTheirOwnValuesAndMistakes(t *testing.T) {
	c := NewCache()
	run := NewRun()
	defer run.Close()
	run.Node, run.Path = "a", "src/x"
	for range 2 {
		for text, want := range map[string]string{
			`node == "a" && path.matches("^src/")`:          "",
			`node == "b" && path.matches("^src/")`:          "does not hold",
			`node == "a" && path.matches("^lib/")`:          "does not hold",
			`node == "long" && path.matches("(")`:           "1:32: error parsing regexp",
			`2.5 > 2.25`:                                    "",
			`b"a" == b"a"`:                                  "",
			`node == "` + strings.Repeat("a", MaxLen) + `"`: "the limit is 1024",
			`duration("1s") < duration("2s")`:               "",
			`duration("10s") < duration("2")`:               "1:28: invalid duration",
		} {
			p, err := c.Compile(text)
			if err == nil {
				err = run.Check(p)
			}
			if want == "" {
				assert.NoError(t, err, text)
			} else {
				assert.ErrorContains(t, err, want, text)
			}
		}
	}
}

func TestAKnownOutlineIsNotCompiledAgain(t *testing.T) {
	c, n := NewCache(), 0
	next := func() string { n++; return `container.labels["job"] == "` + strconv.Itoa(n) + `" && !force` }
	whole := heaptest.Allocated(func() { _, _ = Compile(next()) })
	shared := heaptest.Allocated(func() { _, _ = c.Compile(next()) })
	assert.Less(t, shared, whole/3)
}

func TestTheCacheDoesNotUnderestimateOutlines(t *testing.T) {
	for _, text := range []string{
		`node == "1"`, "1 in [" + strings.Repeat("1,", 500) + "1]", "args.l.all(x,[" + strings.Repeat("x,", 490) + "1]==[])",
		"args.l.all(x," + strings.Repeat("x.a||", 200) + "x==1)", strings.Repeat("[1].all(x,true)&&", 30) + "true",
	} {
		_, _ = typedTree(text) // what CEL sets up once is no part of a tree
		held := heaptest.Held(func() (all [10]*ast.AST) {
			for i := range all {
				all[i], _ = typedTree(text)
				require.NotNil(t, all[i], text)
			}
			return all
		})
		assert.LessOrEqual(t, held/10, weighTree(text, nil), "%.60s", text)
	}
}

func BenchmarkCompileWithAKnownOutline(b *testing.B) {
	c, n := NewCache(), 0
	b.ReportAllocs()
	for b.Loop() {
		n++
		if _, err := c.Compile(`container.labels["team"] == "blue" && int(container.labels["priority"]) <= ` + strconv.Itoa(n)); err != nil {
			b.Fatal(err)
		}
	}
}
