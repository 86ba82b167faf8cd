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
func importers(t *testing.T, prefix string) []string {
	t.Helper()
	return importersAmong(t, prefix, "./...")
}

// importersAmong is importers for the packages that "go list" finds with these arguments.
func importersAmong(t *testing.T, prefix string, args ...string) (found []string) {
	t.Helper()
	for _, line := range goList(t, append([]string{"-f", `{{.ImportPath}} {{join .Imports " "}}`}, args...)...) {
		fields := strings.Fields(line)
		if strings.HasPrefix(fields[0], module) && slices.ContainsFunc(fields[1:], func(path string) bool { return strings.HasPrefix(path, prefix) }) {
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

// This looks at all that they link, so that no package in between can hand them an engine either.
func TestOnlyLearnReachesAnEngineWithoutPrimitives(t *testing.T) {
	linked := []string{"-deps", "./cmd/capdock", "./internal/app/...", "./primitives/gateway"}
	assert.ElementsMatch(t, []string{"internal/gate", "primitives", "internal/app/learn"}, importersAmong(t, module+"/internal/docker/engine", linked...))
	assert.Equal(t, []string{"internal/app/cli"}, importers(t, module+"/internal/app/learn"))
	assert.Equal(t, []string{"primitives"}, importersAmong(t, module+"/internal/gate", linked...))
	assert.Equal(t, []string{"internal/docker/engine"}, importersAmong(t, "github.com/moby/moby/client", linked...))
	assert.Empty(t, importersAmong(t, "github.com/docker/docker", linked...))
}

func TestTheGatewayUsesOnlyTheClientsPublicMethods(t *testing.T) {
	for _, inside := range []string{"/internal/docker/", "/internal/gate", "/internal/inner", "/internal/shim"} {
		assert.Empty(t, importersAmong(t, module+inside, "./primitives/gateway", "./internal/dockerapi"), inside)
	}
	assert.Contains(t, importersAmong(t, module+"/primitives/gateway", "./internal/app/..."), "internal/app/service")
}

func TestTheServiceKnowsNothingOfMCP(t *testing.T) {
	const sdk = "github.com/modelcontextprotocol/go-sdk"
	assert.Contains(t, linkedModules(t, "./internal/app/mcp"), sdk)
	assert.NotContains(t, linkedModules(t, "./internal/app/service"), sdk)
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
