package caveat_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func logic(t *rapid.T, depth int) string {
	forms := []string{"", "(%s && %s)", "(%s || %s)", "!(%s)", "(%s ? %s : %s)", "((%s) == (%s))"}
	form := rapid.IntRange(0, min(depth*len(forms), len(forms)-1)).Draw(t, "form")
	if form == 0 {
		return rapid.SampledFrom([]string{
			`verb == "exec"`, `force`, `args.dry`, `has(args.nope)`, `args.lines > 5`, `path.startsWith("src/")`, `path in ["a", "src/a.go"]`,
			`path.matches("^src")`, `container.labels["team"] == "blue"`, `container.labels.nope == "x"`, `"team" in container.labels`,
			`container.labels[args.site] == "x"`, `{"running": true}[container.state]`, `now > container.created`, `container.name == "db"`,
			`["src/", "a"].exists(p, path.startsWith(p) && container.labels.team == "blue")`, `args.apps.all(path, path != "src/a.go")`,
			`container.labels.all(k, k != "nope" && container.labels[k] != path)`, `args.apps.exists(container, container == args.site)`,
			`["a"].all(path, .path != path)`, `[path, verb].exists(p, p == "exec")`,
		}).Draw(t, "comparison")
	}
	operands := make([]any, []int{0, 2, 2, 1, 3, 2}[form])
	for i := range operands {
		operands[i] = logic(t, depth-1)
	}
	return fmt.Sprintf(forms[form], operands...)
}

func TestWhatHoldsIsNeverRefusedForFactsThatAreNotKnown(t *testing.T) {
	seeded.Check(t, func(r *rapid.T) {
		text := logic(r, 2)
		unknown := caveat.Fact(rapid.UintRange(1, uint(caveat.Container|caveat.Options|caveat.Path|caveat.Args|caveat.Now)).Draw(r, "unknown"))
		for _, text := range []string{text, "!(" + text + ")"} {
			if p := compile(t, text); run(p, facts()) == nil {
				early := caveat.NewRun()
				early.Facts = facts()
				require.NoError(r, early.CheckKnown(p, unknown), text)
				early.Close()
			}
		}
	})
}
