package names_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/names"
)

func TestShortImageDropsOnlyWhatDockerAssumes(t *testing.T) {
	id := strings.Repeat("a", 64)
	for name, want := range map[string]string{
		"docker.io/library/busybox:latest": "busybox:latest",
		"index.docker.io/library/busybox":  "busybox",
		"library/busybox:1":                "busybox:1",
		"docker.io/team/app@sha256:" + id:  "team/app@sha256:" + id,
		"docker.io/library/deep/app":       "library/deep/app",
	} {
		assert.Equal(t, want, names.ShortImage(name))
	}
	for _, name := range []string{
		"", "busybox", "localhost/app", "quay.io/library/app", "docker.io.example/library/app",
		"docker.io/quay.io/app", "docker.io/localhost/app", "docker.io/library/" + id, "sha256:" + id,
	} {
		assert.Equal(t, name, names.ShortImage(name))
	}
}

func TestImageSpellings(t *testing.T) {
	assert.Equal(t, []string{"busybox", "busybox:latest"}, names.ImageSpellings("busybox", false))
	assert.Equal(t, []string{"team/app:1", "docker.io/team/app:1", "index.docker.io/team/app:1"}, names.ImageSpellings("team/app:1", true))
	assert.Equal(t, []string{"host:5000/app", "host:5000/app:latest"}, names.ImageSpellings("host:5000/app", true))
}

func FuzzEachSpellingHasTheSameSpellings(f *testing.F) {
	for _, name := range []string{"busybox", "docker.io/team/app:latest", "host:5000/app:1", "library/library/x", "docker.io/docker.io/x"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		all := names.ImageSpellings(name, true)
		for _, spelling := range all {
			assert.ElementsMatch(t, all, names.ImageSpellings(spelling, true), spelling)
		}
	})
}
