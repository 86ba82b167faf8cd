package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

// tour runs the quickstart, checks what is the same on every engine, and returns its first line.
func tour(t *testing.T) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Contains(t, out.String(), "exec:   done, exit code 0, migrated crm.example.com\n")
	assert.Contains(t, out.String(), "stop:   done, now exited\nremove: done, now gone\nremove: unchanged, now gone\n")
	var codes []string
	for _, denial := range regexp.MustCompile(`denied \((\w+)\)`).FindAllStringSubmatch(out.String(), -1) {
		codes = append(codes, denial[1])
	}
	assert.Equal(t, []string{"node", "container", "verb", "caveat", "argument", "argument"}, codes)
	first, _, _ := strings.Cut(out.String(), "\n")
	return first
}

func TestItRunsOnDocker(t *testing.T) {
	docker := realtest.Local(t)
	assert.Contains(t, tour(t), "on the Docker engine at "+docker.Host())
}

func TestWithoutDockerItRunsInMemoryAndSaysSo(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "absent.sock"))
	assert.Contains(t, tour(t), "in-memory engine")
}
