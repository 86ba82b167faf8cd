package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func documented(t *testing.T, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(readFile(t, "../../../docs/cli.md"), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

func TestTheSamplesInTheDocsWork(t *testing.T) {
	t.Parallel()
	e := playEngine(t)
	u := newUser(t, e.host)
	u.program = "sh"
	shell := u.command("-ec", strings.Join(documented(t, "sh"), ""))
	shell.Stdin = strings.NewReader("yes\n")
	output, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "hello from capdock\n")
	_, exists := e.Container("web-2")
	assert.False(t, exists)

	u.program = "capdock"
	for _, sample := range documented(t, "yaml") {
		require.NoError(t, os.WriteFile(filepath.Join(u.dir, "sample.yaml"), []byte(sample), 0o600))
		assert.Contains(t, u.run("validate", "--offline", "sample.yaml"), "disk.usage")
	}
}
