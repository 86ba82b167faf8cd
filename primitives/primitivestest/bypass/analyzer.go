// Package bypass finds code that reaches a container engine without going through a capdock fleet,
// where no token restrains it. It reports code that:
//
//   - imports a client of Docker, Podman or containerd;
//   - runs one of their command-line tools, even through sudo, ssh or "sh -c";
//   - names an engine's socket, other than as the Host of a primitives.Node.
//
// Run it from a test with [Check], or from go vet with cmd/capdock-vet.
//
// It catches slips, and not an author who hides. It follows strings through constants, and through
// the variables and parameters of one package. It cannot see a name that is read at run time, the
// inside of a script or a dependency, or files that build constraints leave out.
package bypass

import (
	"go/ast"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"
)

const remedy = "go through a primitives.Fleet, or add this package to the allow-list"

// clients matches the import paths of engine clients. Packages that hold only the API's types or
// errors can reach nothing, and are not here.
var clients = regexp.MustCompile(`^(` + strings.Join([]string{
	`github\.com/(moby/moby|docker/docker|docker/engine|docker/engine-api|moby/buildkit)/client`,
	`github\.com/docker/(cli|compose|go-sdk|go-docker|libcompose)`,
	`docker\.io/go-docker`,
	`github\.com/(fsouza/go-dockerclient|samalba/dockerclient)`,
	`github\.com/(testcontainers/testcontainers-go|ory/dockertest|orlangure/gnomock)`,
	`(github\.com/containers|go\.podman\.io)/(podman|libpod)`,
	`github\.com/containerd/(containerd|nerdctl)`,
	`k8s\.io/cri-client`,
}, "|") + `)(/|$)`)

// NewAnalyzer returns the check as an analyzer named "bypass".
//
// It passes over the packages that match allow, or its flag -allow, a comma-separated list. A
// pattern is an import path, or a path from the module's root such as ./internal/legacy, in which
// "..." stands for anything. It passes over test files unless its flag -tests is set.
func NewAnalyzer(allow ...string) *analysis.Analyzer {
	a := &analysis.Analyzer{
		Name: "bypass",
		Doc:  "report code that reaches a container engine without going through a capdock fleet",
	}
	more := a.Flags.String("allow", "", "comma-separated `patterns` of packages that may reach an engine")
	tests := a.Flags.Bool("tests", false, "check test files too")
	allow = slices.Clone(allow)
	a.Run = func(pass *analysis.Pass) (any, error) {
		if allowed(pass, slices.Concat(allow, strings.Split(*more, ","))) {
			return nil, nil
		}
		files := slices.DeleteFunc(slices.Clone(pass.Files), func(file *ast.File) bool {
			return !*tests && isTest(pass, file)
		})
		checkImports(pass, files)
		checkCommands(pass, files)
		checkSockets(pass, files)
		return nil, nil
	}
	return a
}

func isTest(pass *analysis.Pass, file *ast.File) bool {
	return strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go")
}

func allowed(pass *analysis.Pass, patterns []string) bool {
	pkg := pass.Pkg.Path()
	if len(pass.Files) > 0 && isTest(pass, pass.Files[0]) {
		pkg = strings.TrimSuffix(pkg, "_test") // an external test goes with its package
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = strings.TrimSpace(pattern)
		if pass.Module != nil && (pattern == "." || strings.HasPrefix(pattern, "./")) {
			pattern = path.Join(pass.Module.Path, pattern)
		}
		// As for the go command, a/... matches a itself.
		expr := strings.NewReplacer(`/\.\.\.$`, `(/.*)?$`, `\.\.\.`, `.*`).Replace("^" + regexp.QuoteMeta(pattern) + "$")
		matched, err := regexp.MatchString(expr, pkg)
		return err == nil && matched
	})
}

func checkImports(pass *analysis.Pass, files []*ast.File) {
	for _, file := range files {
		for _, spec := range file.Imports {
			if imported, err := strconv.Unquote(spec.Path.Value); err == nil && clients.MatchString(imported) {
				pass.ReportRangef(spec, "imports the engine client %s; %s", imported, remedy)
			}
		}
	}
}
