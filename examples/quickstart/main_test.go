package main

import (
	"io"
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

func TestItLeavesNothingOnDocker(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a daemon")
	}
	daemon := realtest.Private(t)
	t.Setenv("DOCKER_HOST", daemon.Host())
	held := func() (containers, images, volumes int) {
		var usage struct{ Containers, Images, Volumes []any }
		daemon.Must(t, "GET", "/system/df", "", &usage)
		return len(usage.Containers), len(usage.Images), len(usage.Volumes)
	}
	_, images, _ := held()

	_, _, cleanUp, err := setUp(t.Context(), io.Discard)
	require.NoError(t, err)
	containers, imagesInUse, _ := held()
	assert.Equal(t, []int{1, images + 1}, []int{containers, imagesInUse}, "the count sees what the quickstart makes")
	cleanUp()

	assert.Contains(t, tour(t), daemon.Host())
	containers, imagesLeft, volumes := held()
	assert.Equal(t, []int{0, images, 0}, []int{containers, imagesLeft, volumes})
}

func TestWithoutDockerItRunsInMemoryAndSaysSo(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "absent.sock"))
	assert.Contains(t, tour(t), "in-memory engine")
}
