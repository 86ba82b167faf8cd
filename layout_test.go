package capdock_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/capdock/capdock"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// importers returns the packages of this module that import anything under prefix, tests aside.
func importers(t *testing.T, prefix string) (found []string) {
	t.Helper()
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		fields := strings.Fields(line)
		if slices.ContainsFunc(fields[1:], func(path string) bool { return strings.HasPrefix(path, prefix) }) {
			found = append(found, strings.TrimPrefix(fields[0], module+"/"))
		}
	}
	return found
}

func linkedModules(t *testing.T, packages ...string) []string {
	t.Helper()
	linked := goList(t, append([]string{"-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)...)
	slices.Sort(linked)
	return slices.Compact(linked)
}

func TestOnePackageImportsCELAndOneTheDockerClient(t *testing.T) {
	assert.Equal(t, []string{"internal/caveat"}, importers(t, "github.com/google/cel-go"))
	assert.Equal(t, []string{"internal/docker/engine"}, importers(t, "github.com/moby/moby/client"))
}

func TestImportsRunOneWay(t *testing.T) {
	for lower, uppers := range map[string][]string{
		"internal/caveat": {"capability", "enforce", "primitives"},
		"capability":      {"enforce", "primitives"},
		"enforce/...":     {"primitives", "primitives/catalog"},
	} {
		dependencies := goList(t, "-deps", "./"+lower)
		for _, upper := range uppers {
			assert.NotContains(t, dependencies, module+"/"+upper, lower)
		}
	}
}

func TestTheDecisionLinksLittle(t *testing.T) {
	allowed := linkedModules(t,
		"github.com/go-jose/go-jose/v4", "github.com/google/cel-go/cel",
		"github.com/go-json-experiment/json", "github.com/maypok86/otter/v2")
	assert.Subset(t, append(allowed, module), linkedModules(t, "./capability", "./enforce/..."))
}

func TestTheLibraryLinksNoDatabaseDriver(t *testing.T) {
	linked := linkedModules(t, "./enforce/...", "./primitives/...")
	assert.Contains(t, linked, "github.com/moby/moby/client")
	assert.NotContains(t, linked, "modernc.org/sqlite")
	assert.NotContains(t, linked, "github.com/jackc/pgx/v5")
}
