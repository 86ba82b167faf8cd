//go:build linux && !race

package limits_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// loaded loads a catalog, which must then hold a command.
func loaded(yaml func(n int) string) attempt {
	return func(t *testing.T, n int) error {
		c, err := catalog.Parse([]byte(yaml(n)))
		if err == nil {
			require.NotEmpty(t, bound.Of(c).Entries(capability.Exec))
		}
		return err
	}
}

func command(keys string) string { return "commands: {c: {effect: read, argv: [run, " + keys + "}}" }

func withParam(param string) string { return command(`"{p}"], params: {p: {` + param + "}}") }

// entries returns a catalog of n bytes, with as many numbered commands as fit.
func entries(format string) func(n int) string {
	return func(n int) string {
		return fill(n, "commands:\n"+strings.Join(each((n-20)/len(fmt.Sprintf(format, 0)), format), ""), " ", "")
	}
}

// patterns loads n commands, each with a pattern of its own.
func patterns(format string) attempt {
	return loaded(func(n int) string {
		return "commands:\n" + strings.Join(each(n, ` c%[1]d: {argv: [a, "{p}"], effect: read, params: {p: {type: name, pattern: '`+format+"'}}}\n"), "")
	})
}

// passed runs a command with one argument, which must arrive whole.
func passed[V string | []string](param string, value func(n int) V) attempt {
	return func(t *testing.T, n int) error {
		b, v := newBox(t, primitivestest.Config{CatalogYAML: withParam(param)}, capability.Spec{}), value(n)
		b.node.Handle(nil, func(_ context.Context, p primitivestest.Process) int {
			fmt.Fprint(p.Stdout, strings.Join(p.Argv[1:], " "))
			return 0
		})
		out, err := b.Exec(t.Context(), "box", "c", primitives.Args{"p": v})
		if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Approval != nil {
			out, err = b.Exec(t.Context(), "box", "c", primitives.Args{"p": v}, b.Approve(err))
		}
		if err == nil {
			require.True(t, strings.Trim(fmt.Sprint(v), "[]") == string(out.Stdout), "the argument changed on its way")
		}
		return b.changed(err)
	}
}

func TestCatalogs(t *testing.T) {
	check(t, []limit{
		{name: "file of many commands", at: 4 * MiB, refusal: "larger than 4 MiB", mib: 1024, cpu: 15 * time.Second,
			try: loaded(entries(" c%06d: {argv: [a], effect: read}\n"))},
		{name: "file of one command", at: 4 * MiB, refusal: "larger than 4 MiB", mib: 1024, cpu: 15 * time.Second,
			try: loaded(func(n int) string { return fill(n, "commands: {c: {effect: read, argv: [", "env, ", "run]}}") })},
		{name: "file of one choice in many slots", at: 4 * MiB, refusal: "larger than 4 MiB", mib: 1024, cpu: 15 * time.Second,
			try: loaded(func(n int) string {
				return fill(n, "commands: {c: {effect: read, params: {p: {type: choice, choices: ["+strings.Join(each(4096, "v%d"), ",")+"]}}, argv: [run", `, "{p}"`, "]}}")
			})},
		{name: "file on disk", at: 4 * MiB, far: 1 << 36, refusal: "larger than 4 MiB", try: func(t *testing.T, n int) error {
			_, err := catalog.Load(fileOf(t, fill(4*MiB, command("a]"), "\n", ""), n))
			return err
		}},
		{name: "aliases", at: 10, past: 10_000, refusal: "aliases are written out", try: loaded(func(n int) string {
			return "commands: {c: &c {effect: read, argv: [" + strings.Repeat("a,", 10_000) + "]}, " + strings.Join(each(n, "c%d: *c"), ",") + "}"
		})},
		// No valid catalog nests as deep as the limit.
		{name: "nesting", at: 1, past: 33, far: 5000, refusal: "nested more than 32 deep", try: loaded(func(n int) string {
			return "commands: {c: {effect: read, argv: " + strings.Repeat("[", n) + "a" + strings.Repeat("]", n) + "}}"
		})},
		{name: "key", at: 512, refusal: "at most 512 bytes", try: loaded(func(n int) string { return command("a], env: {" + x(n) + ": a}") })},
		{name: "parameters", at: 64, far: 10_000, refusal: "more than 64 parameters", try: loaded(func(n int) string {
			return command(strings.Join(each(n, `"{p%d}"`), ",") + "], params: {" + strings.Join(each(n, "p%d: {type: bool}"), ",") + "}")
		})},
		{name: "choices", at: 4096, far: 100_000, refusal: "4096", try: loaded(func(n int) string {
			return withParam("type: choice, choices: [" + strings.Join(each(n, "v%d"), ",") + "]")
		})},
		{name: "choice", at: 4096, far: MiB, refusal: "4096", try: loaded(func(n int) string { return withParam("type: choice, choices: [" + x(n) + "]") })},
		{name: "pattern", at: 1024, far: MiB, refusal: "longer than 1024", try: loaded(func(n int) string { return withParam("type: text, pattern: " + x(n)) })},
		{name: "instructions of all patterns", at: 500, far: 4000, refusal: "1000000 instructions", mib: 256, try: patterns(`%06[1]d[a-z]{996}`)},
		{name: "Unicode classes of all patterns", at: 256, far: 4000, refusal: "256 Unicode classes", cpu: 10 * time.Second,
			try: patterns(`(?i)%[1]d[B-\x{1E942}]{300}`)},
		{name: "max_length", at: 65536, refusal: "1 to 65536", try: loaded(func(n int) string { return withParam(fmt.Sprint("type: text, max_length: ", n)) })},
		{name: "max_output", at: 256 * MiB, refusal: "at most 256m", try: loaded(func(n int) string { return command(fmt.Sprint("a], max_output: ", n)) })},
		{name: "name", at: 255, far: huge, refusal: "1 to 255", try: passed("type: name", x)},
		{name: "text", at: 1024, far: huge, refusal: "1024", try: passed("type: text", x)},
		{name: "script", at: 64 * KiB, far: huge, refusal: "65536", try: passed("type: script", func(n int) string { return strings.Repeat("\n", n) })},
		{name: "list", at: 256, far: 1_000_000, refusal: "at most 256 names", try: passed("type: name, list: true", func(n int) []string {
			return slices.Repeat([]string{x(255)}, n)
		})},
		{name: "secret from the caller", at: 64 * KiB, refusal: "larger than 64 KiB", try: func(t *testing.T, n int) error {
			b := newBox(t, primitivestest.Config{CatalogYAML: command("a], secrets: {S: {from: caller}}")}, capability.Spec{})
			b.node.Handle(nil, primitivestest.Reply(x(MiB/2+n-1)+"y", "", 0))
			_, err := b.Exec(t.Context(), "box", "c", nil, primitives.Secret("S", []byte(x(n-1)+"y")))
			return err
		}},
		{name: "secret", at: 64 * KiB, refusal: "larger than 64 KiB", try: func(t *testing.T, n int) error {
			b := newBox(t, primitivestest.Config{CatalogYAML: command("a], secrets: {S: s}"), Secrets: map[string]string{"s": x(n-1) + "y"}}, capability.Spec{})
			b.node.Handle(nil, primitivestest.Reply(x(MiB/2+n-1)+"y", "", 0)) // at every byte, the secret all but matches
			out, err := b.Exec(t.Context(), "box", "c", nil)
			require.Equal(t, err == nil, string(out.Stdout) == x(MiB/2)+"[redacted]")
			return b.changed(err)
		}},
	})
}

// printed has a command print n bytes and checks what get then returns of them.
func printed(keys string, most int, get func(b box) primitives.Output) attempt {
	return func(t *testing.T, n int) error {
		b := newBox(t, primitivestest.Config{CatalogYAML: command("a]" + keys)}, capability.Spec{})
		b.node.Handle(nil, func(_ context.Context, p primitivestest.Process) int {
			chunk := []byte(x(64 * KiB))
			fmt.Fprint(p.Stdout, "<")
			for left := n - 2; left > 0; left -= len(chunk) {
				must(p.Stdout.Write(chunk[:min(left, len(chunk))]))
			}
			fmt.Fprint(p.Stdout, ">")
			return 0
		})
		out, kept := get(b), min(n, most)
		require.Equal(t, kept, len(out.Stdout))
		require.Equal(t, "<>", string(out.Stdout[:1])+string(out.Stdout[kept-1:]))
		require.EqualValues(t, n-kept, out.StdoutGap.Dropped)
		return cutIf(n > kept)
	}
}

func TestOutput(t *testing.T) {
	run := func(b box) primitives.Output { return must(b.Exec(b.t.Context(), "box", "c", nil)).Output }
	check(t, []limit{
		{name: "by default", at: MiB, far: 256 * MiB, refusal: cut, try: printed("", MiB, run)},
		// The costly size runs once: one byte past it shows that exactly 256 MiB are kept.
		{name: "at most", at: 2 * MiB, past: 256*MiB + 1, refusal: cut, mib: 2048, cpu: 15 * time.Second, try: printed(", max_output: 256m", 256*MiB, run)},
		{name: "in a record", at: MiB, refusal: cut, try: printed(", max_output: 2m", MiB, func(b box) primitives.Output {
			must(b.Exec(b.t.Context(), "box", "c", nil, primitives.OperationID("op")))
			return must(b.Operation(b.t.Context(), "op")).Result.Output
		})},
		{name: "of logs", at: MiB, refusal: cut, try: func(t *testing.T, n int) error {
			b := plainBox(t)
			b.node.Log("box", primitivestest.LogLine{Text: x(n - 1)})
			out := must(b.Logs(t.Context(), "box"))
			require.Equal(t, MiB, len(out.Stdout))
			return cutIf(out.StdoutGap.Dropped == 1)
		}},
	})
}
