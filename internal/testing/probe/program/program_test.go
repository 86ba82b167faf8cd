package program_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/testing/probe/program"
)

type result struct {
	stdout, stderr string
	code           int
}

func run(t *testing.T, args ...string) result {
	var stdout, stderr strings.Builder
	code := program.Process{
		Args: args, Env: []string{"KEY=secret"}, Stdin: strings.NewReader("abc"), Stdout: &stdout, Stderr: &stderr,
	}.Run(t.Context())
	return result{stdout.String(), stderr.String(), code}
}

func TestSubcommands(t *testing.T) {
	for command, want := range map[string]result{
		"argv":                             {stdout: "[]\n"},
		"argv $(id) 测试":                    {stdout: `["$(id)","测试"]` + "\n"},
		"sha256":                           {stdout: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n"},
		"emit 39":                          {stdout: "abcdefghijklmnopqrstuvwxyz0123456789\nab"},
		"leak KEY":                         {"secret\n", "secret\n", 1},
		"lines 2 --then exit 4 --then cat": {"line 1\nline 2\n", "", 4},
	} {
		assert.Equal(t, want, run(t, strings.Fields(command)...), command)
	}
}

func TestAScriptedRunLeavesTheMachineAlone(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	assert.Contains(t, run(t, "write", file, "text").stderr, "outside a real container")
	assert.NoFileExists(t, file)

	self := program.Self()
	self.Args, self.Stderr = []string{"write", file, "text"}, os.Stderr
	assert.Zero(t, self.Run(t.Context()))
	assert.FileExists(t, file)
}
