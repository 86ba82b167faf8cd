package bypass

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"
)

// Config says what [Check] looks at. Its patterns are those of the go command, so a relative one
// starts from Dir, and "example.com/app/..." is a whole module.
type Config struct {
	// Patterns are the packages to check. There must be at least one.
	Patterns []string
	// Allow are the packages that may reach an engine.
	Allow []string
	// Dir is where the go command runs: by default, the folder of the calling test.
	Dir string
	// Tags are build tags to set.
	Tags []string
	// Tests checks test files too.
	Tests bool
}

// Check fails the test once for each place that goes around the fleet. It also fails it if a
// pattern matches no package or code does not load, since nothing would have been checked.
func Check(t testing.TB, config Config) {
	t.Helper()
	findings, err := config.run()
	if err != nil {
		t.Errorf("bypass: %v", err)
	}
	for _, finding := range findings {
		t.Errorf("%s", finding)
	}
}

func (c Config) run() (findings []string, err error) {
	if len(c.Patterns) == 0 {
		return nil, errors.New(`no Patterns; name the packages to check, such as "./..."`)
	}
	_, err = c.resolve(c.Patterns)
	allow, allowErr := c.resolve(c.Allow)
	if err := errors.Join(err, allowErr); err != nil {
		return nil, err
	}
	pkgs, err := c.load(packages.LoadSyntax|packages.NeedModule, c.Tests, c.Patterns...)
	if err != nil {
		return nil, err
	}
	showToTestCache(pkgs)
	analyzer := NewAnalyzer(allow...)
	if err := analyzer.Flags.Set("tests", strconv.FormatBool(c.Tests)); err != nil {
		return nil, err
	}
	graph, err := checker.Analyze([]*analysis.Analyzer{analyzer}, pkgs, nil)
	if err != nil {
		return nil, err
	}
	for _, action := range graph.Roots {
		err = errors.Join(err, action.Err)
		slices.SortFunc(action.Diagnostics, func(a, b analysis.Diagnostic) int { return cmp.Compare(a.Pos, b.Pos) })
		for _, d := range action.Diagnostics {
			// A package with tests is loaded twice, with and without them.
			if finding := fmt.Sprintf("%s: %s", action.Package.Fset.Position(d.Pos), d.Message); !slices.Contains(findings, finding) {
				findings = append(findings, finding)
			}
		}
	}
	return findings, err
}

// resolve returns the import paths that patterns match. It asks about one at a time, because the
// go command only warns of a pattern that matches nothing.
func (c Config) resolve(patterns []string) (paths []string, err error) {
	for _, pattern := range patterns {
		pkgs, err := c.load(packages.NeedName, false, pattern)
		if err != nil {
			return nil, fmt.Errorf("pattern %q: %w", pattern, err)
		}
		if len(pkgs) == 0 {
			return nil, fmt.Errorf("pattern %q matches no package; correct it or remove it", pattern)
		}
		for _, pkg := range pkgs {
			paths = append(paths, pkg.PkgPath)
		}
	}
	return paths, nil
}

func (c Config) load(mode packages.LoadMode, tests bool, patterns ...string) ([]*packages.Package, error) {
	config := &packages.Config{Mode: mode, Dir: c.Dir, Tests: tests}
	if len(c.Tags) > 0 {
		config.BuildFlags = []string{"-tags=" + strings.Join(c.Tags, ",")}
	}
	pkgs, err := packages.Load(config, patterns...)
	for pkg := range packages.Postorder(pkgs) {
		for _, problem := range pkg.Errors {
			err = errors.Join(err, fmt.Errorf("%s does not load: %w", pkg.ID, problem))
		}
	}
	return pkgs, err
}

// showToTestCache lists the folders of the user's modules. The test cache knows only what this
// process opens, and would otherwise repeat a pass after a file or package is added.
func showToTestCache(pkgs []*packages.Package) {
	seen := map[string]bool{}
	for _, pkg := range pkgs {
		if pkg.Module == nil || !pkg.Module.Main || seen[pkg.Module.Dir] {
			continue
		}
		seen[pkg.Module.Dir] = true
		// A folder that cannot be read holds nothing that the go command could build.
		_ = fs.WalkDir(os.DirFS(pkg.Module.Dir), ".", func(path string, entry fs.DirEntry, _ error) error {
			if path != "." && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
			return nil
		})
	}
}
