package caveat_test

import (
	"errors"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/testing/heaptest"
)

// hungry holds the caveats that take longest for the steps that they are charged.
var hungry = map[string]string{
	"equal maps":  repeat(40, `args==args`, "&&"),
	"equal lists": repeat(40, `args.list==args.list`, "&&"),
	"in":          repeat(40, `"b" in args.list`, "||"),
	"size":        repeat(40, `size(path)<0`, "||"),
	"timestamp":   repeat(40, `timestamp(path)==now`, "||"),
	"double":      `args.list.exists(x, double("2.2250738585072011e-308"+x)==1.0)`,
	"join":        `size(` + repeat(12, "path", "+") + `)<0`,
	"contains":    `(path+path).contains(path+"b")`,
	"pattern":     `path.matches(r"(?i)[^\pL]{1,100}[bc]$")`,
	"errors":      `args.list.exists(x, args.no||args.no||x>1)`,
	"literals":    `args.list.exists(x, [x]+[x]==[] || {x:1}=={})`,
	"labels":      `container.labels.all(k, container.labels[k]=="")`,
	"time zones":  `args.list.all(x, now.getHours("America/New_York")<24)`,
	"shadowed":    `[path].exists(force, force.matches(r"\PL{1,50}[bc]$"))`,
}

// sized returns facts with n labels, n elements in a list, and 16n bytes of path.
func sized(n int) caveat.Facts {
	f := facts()
	f.Path, f.Args["list"], f.Labels = strings.Repeat("\x01", 16*n), make([]string, n), make(map[string]string, n)
	for i := range n {
		f.Labels[strconv.Itoa(i)] = ""
	}
	return f
}

func TestCostlyRunsAreRefusedBeforehand(t *testing.T) {
	small, large := sized(50), sized(100_000)
	for name, text := range hungry {
		p := compile(t, text)
		assert.NotErrorIs(t, run(p, small), caveat.ErrTooCostly, name)
		assert.ErrorIs(t, run(p, large), caveat.ErrTooCostly, name)
	}
}

func TestLargeFactsDoNotCountAgainstCaveatsOnOthers(t *testing.T) {
	f := facts()
	f.Labels["notes"], f.Args["script"] = strings.Repeat("a", 32<<20), strings.Repeat("a", 32<<20)
	assert.NoError(t, run(compile(t, `container.labels.team.matches("^[a-z]{1,63}$") && "notes" in container.labels && args.site == "crm"`), f))
	assert.NoError(t, run(compile(t, `container.labels.all(k, k.matches("^[a-z]{1,63}$"))`), f))
	assert.ErrorIs(t, run(compile(t, `container.labels.notes.matches("a")`), f), caveat.ErrTooCostly)
}

func TestALoopIsChargedForWhatItsVariableHolds(t *testing.T) {
	for size, want := range map[int]error{10: nil, 1 << 20: caveat.ErrTooCostly} {
		long := strings.Repeat("a", size)
		f := caveat.Facts{Args: map[string]any{"list": []string{long}}, Labels: map[string]string{long: ""}}
		for _, over := range []string{"args.list", "container.labels", "[args.list[0]]"} {
			assert.Equal(t, want, run(compile(t, over+`.all(x, x.matches("a{9}"))`), f), over)
		}
	}
}

func TestAnOrdinaryCaveatDoesNotAllocate(t *testing.T) {
	p, r := compile(t, `container.labels["team"] == "blue" && args.lines < 200 && verb != "remove"`), caveat.NewRun()
	defer r.Close()
	r.Facts = facts()
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = r.Check(p) }))
	assert.NoError(t, r.Check(p))
}

func TestOneBudgetCoversADecision(t *testing.T) {
	p, r := compile(t, `!path.startsWith("secrets/")`), caveat.NewRun()
	defer r.Close()
	r.Facts = facts()
	paths := 0
	for paths < 1e6 && r.Check(p) == nil {
		paths++
	}
	assert.Greater(t, paths, 10_000)
	assert.ErrorIs(t, r.Check(p), caveat.ErrTooCostly)
	assert.NoError(t, run(p, facts()), "the next decision starts afresh")
}

func TestTheCacheCompilesOnce(t *testing.T) {
	c := caveat.NewCache()
	first, err := c.Compile("force")
	require.NoError(t, err)
	again, _ := c.Compile("force")
	assert.Same(t, first, again)
	_, mistake := c.Compile("forse")
	_, err = c.Compile("forse")
	assert.Same(t, mistake, err)
}

func TestTheCacheDoesNotUnderestimateMemory(t *testing.T) {
	texts := []string{
		`true`, `nope`, `force`, `path.matches(r"^(){200}\pL$")`, `path.matches(r"\pL\PL\pC\PC\p{Ll}\p{Lu}")`, `path.matches("a{500}")`,
		repeat(50, `path.matches("")`, "||"), "1 in [" + repeat(500, "1", ",") + "]", "args.l.all(x,[" + repeat(490, "x", ",") + "]==[])",
		"args.l.all(x," + repeat(200, "x.a", "||") + ")", repeat(30, "[].all(x,x)", "&&"),
	}
	for _, text := range append(texts, documented(t)...) {
		const copies = 10
		p, err := caveat.Compile(text)
		held := heaptest.Held(func() (all [copies][2]any) {
			for i := range all {
				all[i][0], all[i][1] = caveat.Compile(text)
			}
			return all
		})
		assert.LessOrEqual(t, held/copies, caveat.Weigh(text, p, err), "%.60s", text)
	}
}

// BenchmarkWorstRun times each hungry caveat on the largest facts that the budget admits.
func BenchmarkWorstRun(b *testing.B) {
	for name, text := range hungry {
		b.Run(name, func(b *testing.B) {
			p := compile(b, text)
			f := sized(sort.Search(1<<16, func(n int) bool { return errors.Is(run(p, sized(n+1)), caveat.ErrTooCostly) }))
			for b.Loop() {
				require.NotErrorIs(b, run(p, f), caveat.ErrTooCostly)
			}
		})
	}
}

func BenchmarkWorstCompile(b *testing.B) {
	for name, text := range map[string]string{
		"negatives":      strings.Repeat("(", 13) + "[" + repeat(32, "-1", ",") + strings.Repeat(",1", 440) + "]==[]" + strings.Repeat(")", 13),
		"folded ranges":  `path.matches(r"(?i)` + strings.Repeat(`[B-\x{1E942}]`, 6) + `")`,
		"type variables": repeat(11, `[]+[]+[]+[]+[]==[]`, "&&"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				compile(b, text)
			}
		})
	}
}

func BenchmarkCheck(b *testing.B) {
	p, f := compile(b, `container.labels["team"] == "blue" && args.lines < 200`), facts()
	b.ReportAllocs()
	for b.Loop() {
		if err := run(p, f); err != nil {
			b.Fatal(err)
		}
	}
}
