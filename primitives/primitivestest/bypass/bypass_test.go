package bypass_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives/primitivestest/bypass"
)

const (
	module    = "github.com/capdock/capdock"
	lifecycle = "./testdata/lifecycle"
	clean     = "./testdata/clean"

	fourthCallSite = "lifecycle.go:22:9: runs the docker CLI; go through a primitives.Fleet, or add this package to the allow-list"
)

type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func failures(t *testing.T, config bypass.Config) []string {
	r := &recorder{TB: t}
	bypass.Check(r, config)
	return r.failures
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config bypass.Config
		want   string // in the only failure; empty for none
	}{
		"finds the one of four call sites that goes around the fleet": {bypass.Config{Patterns: []string{lifecycle}}, fourthCallSite},
		"passes an allowed package":                                   {bypass.Config{Patterns: []string{lifecycle}, Allow: []string{lifecycle + "/..."}}, ""},
		"allows no other package":                                     {bypass.Config{Patterns: []string{lifecycle}, Allow: []string{clean}}, fourthCallSite},
		"passes code that only comes close":                           {bypass.Config{Patterns: []string{"."}, Dir: clean}, ""},
		"checks tests when asked":                                     {bypass.Config{Patterns: []string{clean}, Tests: true}, "clean_test.go:3:8: imports"},
		"allows an allowed package's tests":                           {bypass.Config{Patterns: []string{clean}, Allow: []string{clean}, Tests: true}, ""},
		"sets build tags":                                             {bypass.Config{Patterns: []string{clean}, Tags: []string{"legacy"}}, "tagged.go:5:8: imports"},
		"fails with no patterns":                                      {bypass.Config{}, "no Patterns"},
		"fails on a pattern that matches nothing":                     {bypass.Config{Patterns: []string{clean, "./testdata/clean/x..."}}, `x..." matches no package`},
		"fails on an allowed package that is gone":                    {bypass.Config{Patterns: []string{clean}, Allow: []string{"./gone"}}, `pattern "./gone"`},
		"fails on code that does not load":                            {bypass.Config{Patterns: []string{"./testdata/broken"}}, "undefined: missing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := failures(t, c.config)
			if c.want == "" {
				assert.Empty(t, got)
			} else if assert.Len(t, got, 1) {
				assert.Contains(t, got[0], c.want)
			}
		})
	}
}

func TestEachSlipIsReportedOnItsLine(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/slips/slips.go")
	require.NoError(t, err)
	got := failures(t, bypass.Config{Patterns: []string{"./testdata/slips"}})
	slips := 0
	for i, line := range strings.Split(string(source), "\n") {
		if _, want, ok := strings.Cut(line, " // "); ok {
			slips++
			assert.Regexp(t, fmt.Sprintf(`slips\.go:%d:\d+: %s`, i+1, regexp.QuoteMeta(want)), strings.Join(got, "\n"))
		}
	}
	assert.Len(t, got, slips)
}

func TestGoVetRunsTheCheck(t *testing.T) {
	t.Parallel()
	tool := filepath.Join(t.TempDir(), "capdock-vet.exe")
	out, err := exec.Command("go", "build", "-o", tool, module+"/cmd/capdock-vet").CombinedOutput()
	require.NoError(t, err, "%s", out)
	vet := func(allow string) (string, error) {
		out, err := exec.Command("go", "vet", "-vettool="+tool, "-bypass.allow="+allow, lifecycle, clean).CombinedOutput()
		return string(out), err
	}

	said, err := vet(module + "/primitives")
	assert.Error(t, err)
	assert.Contains(t, said, fourthCallSite)
	assert.Equal(t, 1, strings.Count(said, ".go:"), said)

	said, err = vet("example.com/other, ./primitives/.../lifecycle/...")
	assert.NoError(t, err, said)
}

func TestACachedPassDoesNotHideANewPackage(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	dir := t.TempDir()
	write := func(name, text string) {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		// The go command caches no result that depends on a file written moments ago.
		require.NoError(t, os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
	}
	write("go.work", fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", root))
	write("go.mod", "module example.com/app\ngo 1.26.0\n")
	write("app.go", "package app")
	write("jobs/jobs.go", "package jobs")
	write("app_test.go", `package app
		import ("testing"; "`+module+`/primitives/primitivestest/bypass")
		func TestBypass(t *testing.T) { bypass.Check(t, bypass.Config{Patterns: []string{"./..."}}) }`)
	test := func() string {
		cmd := exec.Command("go", "test", ".")
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput() // the output tells
		return string(out)
	}
	require.Regexp(t, "^ok", test())
	require.Contains(t, test(), "(cached)")
	write("jobs/new/new.go", `package new; import "os/exec"; var _ = exec.Command("docker")`)
	assert.Contains(t, test(), "runs the docker CLI")
}
