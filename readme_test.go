package capdock_test

import (
	"crypto/ed25519"
	"errors"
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

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheReadmesFirstSampleDoesWhatItsCommentsSay(t *testing.T) {
	issuerPub, issuerKey, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes:       primitivestest.Nodes{"node-a": {{Name: "bench-7"}, {Name: "mariadb"}}},
		CatalogYAML: `commands: {site.migrate: {argv: [migrate, "{site}"], effect: write, params: {site: {type: name}}}}`,
		Enforce:     func(c *enforce.Config) { c.Keys, c.Now = append(c.Keys, issuerPub), time.Now },
	})
	kit.Node("node-a").Handle([]string{"migrate", "crm"}, primitivestest.Reply("", "", 0))
	ctx, fleet := t.Context(), kit.Fleet
	var shown []string
	show := func(result any, err error) {
		if denial, denied := errors.AsType[*enforce.Denial](err); denied {
			shown = append(shown, fmt.Sprintf("// denied (%s)", denial.Code))
			return
		}
		require.NoError(t, err)
		shown = append(shown, fmt.Sprint("// ", result.(primitives.ExecResult).Outcome))
	}

	token := must(capability.Mint(issuerKey, capability.Spec{TTL: 10 * time.Minute, Grants: []capability.Grant{{
		Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.Exec},
		Commands: []string{"site.migrate"}, Values: map[string][]string{"site": {"crm"}},
	}}}))
	client := must(fleet.Client(ctx, token, "node-a"))

	show(client.Exec(ctx, "bench-7", "site.migrate", primitives.Args{"site": "crm"}))         // done
	show(client.Exec(ctx, "bench-7", "site.migrate", primitives.Args{"site": "crm; reboot"})) // denied (argument)
	show(client.Exec(ctx, "mariadb", "site.migrate", primitives.Args{"site": "crm"}))         // denied (container)
	show(client.Remove(ctx, "bench-7"))                                                       // denied (verb)

	assert.Equal(t, regexp.MustCompile(`// .*`).FindAllString(samples(read(t, "README.md"), "go")[0], -1), shown)
	assert.Len(t, kit.Changes(), 1)
}

func TestAnotherModuleGetsCapdockFromGitAndRunsTheReadmesProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a second module")
	}
	docker := realtest.Local(t)
	if docker.Socket != "/var/run/docker.sock" {
		t.Skip("the program names the default socket, and DOCKER_HOST names another")
	}
	repository, user := t.TempDir(), t.TempDir()
	checkout, err := os.Getwd()
	require.NoError(t, err)
	run := func(dir string, argv ...string) string {
		t.Helper()
		command := exec.Command(argv[0], argv[1:]...)
		command.Dir = dir
		// Fixed dates give the same files the same version, so the module cache does not grow with each run.
		command.Env = append(os.Environ(),
			"GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
			"GOPRIVATE="+module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		var stderr strings.Builder
		command.Stderr = &stderr
		out, err := command.Output()
		require.NoError(t, err, "%v: %s", argv, &stderr)
		return strings.TrimSpace(string(out))
	}

	run(repository, "git", "init", "--quiet")
	run(repository, "git", "--work-tree", checkout, "add", "--all")
	run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Snapshot")

	program := samples(read(t, "README.md"), "go")[1]
	require.NoError(t, os.WriteFile(filepath.Join(user, "main.go"), []byte(program), 0o600))
	run(user, "go", "mod", "init", "example.com/user")
	run(user, "go", "get", module+"/primitives@"+run(repository, "git", "rev-parse", "HEAD"))

	demo := docker.Run(t, "demo", "")
	assert.Equal(t, "done\ndenied (verb): remove node-a/"+demo.Name+": link 1 grant 1 allows only the verbs stop",
		run(user, "go", "run", ".", demo.Name))
	assert.Equal(t, "exited", docker.State(t, demo.ID))
}
