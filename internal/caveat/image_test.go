package caveat_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/caveat"
)

// holds checks a caveat whole, and again as one part of a caveat whose other part is not known.
func holds(t *testing.T, text string, facts caveat.Facts) bool {
	t.Helper()
	cache, run := caveat.NewCache(), caveat.NewRun()
	defer run.Close()
	run.Facts = facts
	whole, err := cache.Compile(text)
	require.NoError(t, err)
	part, err := cache.Compile("(" + text + `) && path == "a"`)
	require.NoError(t, err)
	held := run.Check(whole) == nil
	assert.Equal(t, held, run.CheckKnown(part, caveat.Path) == nil, text)
	assert.Equal(t, facts, run.Facts)
	return held
}

func TestEachSpellingOfAnImageIsThatImage(t *testing.T) {
	for _, test := range []string{
		`container.image == "busybox"`,
		`"busybox:latest" == container.image`,
		`container.image == "docker.io/library/busybox:latest"`,
		`!(container.image != "docker.io/busybox")`,
		`container.image in ["alpine", "library/busybox"]`,
		`container.image in {"busybox": 1}`,
		`container.image == container.labels["image"]`,
		`container.image.startsWith("busybox:")`,
		`container.image.startsWith("docker.io/library/bu")`,
		`container.image.endsWith("box:latest")`,
		`container.image.matches("^busybox$")`,
		`matches(container.image, r"^docker\.io/library/b")`,
		`container.image.matches("^docker[.]io/library/b")`,
		`["quay.io/", "docker.io/library/b"].exists(p, container.image.startsWith(p))`,
	} {
		for image, want := range map[string]bool{
			"busybox": true, "busybox:latest": true, "docker.io/library/busybox:latest": true, "index.docker.io/busybox": true,
			"nginx": false, "team/busybox:1": false, "localhost/busybox:1": false, "docker.io.example/library/busybox:1": false,
		} {
			facts := caveat.Facts{Image: image, Labels: map[string]string{"image": "docker.io/busybox:latest"}}
			assert.Equal(t, want, holds(t, test, facts), "%s of %s", test, image)
			assert.Equal(t, !want, holds(t, "!("+test+")", facts), "not %s of %s", test, image)
		}
	}
}

func TestATestOfPartOfANameSeesTheRegistryOnlyIfItIsThere(t *testing.T) {
	for _, test := range []string{`container.image.startsWith("docker")`, `container.image.contains("/")`, `container.image.contains("library")`} {
		assert.False(t, holds(t, test, caveat.Facts{Image: "busybox:1"}), test)
		assert.True(t, holds(t, test, caveat.Facts{Image: "docker.io/library/busybox:1"}), test)
	}
}

func TestAnImagesAliasesCount(t *testing.T) {
	id := func(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }
	facts := caveat.Facts{Image: "app:latest", ImageID: id("1"), ImageAliases: []string{"localhost/app:latest", id("2")}}
	for test, want := range map[string]bool{
		`container.image == "localhost/app"`:           true,
		`container.image != "localhost/app:latest"`:    false,
		`container.image.startsWith("localhost/")`:     true,
		`container.image.contains("/")`:                false,
		`container.image == "` + id("2") + `"`:         false,
		`container.image_id == "` + id("1") + `"`:      true,
		`container.image_id in ["` + id("2") + `"]`:    true,
		`container.image_id != "` + id("2") + `"`:      false,
		`container.image_id != "` + id("3") + `"`:      true,
		`container.image_id == "localhost/app:latest"`: false,
	} {
		assert.Equal(t, want, holds(t, test, facts), test)
	}
	facts.Image, facts.ImageID = "", ""
	for _, test := range []string{`container.image == "localhost/app"`, `container.image != "x"`, `container.image_id == "` + id("2") + `"`} {
		assert.False(t, holds(t, test, facts), "%s, of an image that is not known", test)
	}
}
