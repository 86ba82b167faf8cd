package primitives_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// inProject returns a kit whose container has a secret, and these files under the root work.
func inProject(t *testing.T, files map[string]string) *primitivestest.Kit {
	t.Parallel()
	box := primitivestest.Container{Name: shimBox, Env: []string{"PASSWORD=" + shimPassword}, Files: map[string]string{}}
	for name, content := range files {
		box.Files["/work/"+name] = content
	}
	return primitivestest.New(t, primitivestest.Config{
		CatalogYAML: "roots: {work: {path: /work}}\nprofiles: {db: {image: db, secrets: {PASSWORD: password}}}", Nodes: primitivestest.Nodes{shimNode: {box}},
	})
}

func TestLinesOfAFileAreReadWithSecretsMasked(t *testing.T) {
	const text = "one\r\nkey=" + shimPassword + "\nthree\nfour"
	masked := "key=[redacted]" + strings.Repeat("*", len(shimPassword)-len("[redacted]")) + "\n"
	kit := inProject(t, map[string]string{"f": text})
	client := shimClient(kit, capability.Spec{})
	read := func(opts ...primitives.Option) (primitives.File, error) {
		return client.ReadFile(t.Context(), shimBox, "work", "f", opts...)
	}
	for lines, want := range map[[2]int]string{{1, 1}: "one\r\n", {2, 3}: masked + "three\n", {3, 0}: "three\nfour", {4, 99}: "four", {5, 0}: ""} {
		file, err := read(primitives.Lines(lines[0], lines[1]))
		require.NoError(t, err)
		assert.Equal(t, []any{want, false, int64(len(text))}, []any{string(file.Data), file.Truncated, file.Size}, lines)
	}
	// Each part cuts the secret somewhere else.
	for length := int64(1); length < 30; length++ {
		var whole string
		for offset, more := int64(0), true; more; {
			file, err := read(primitives.Lines(2, 2), primitives.Range(offset, length))
			require.NoError(t, err)
			whole, offset, more = whole+string(file.Data), file.Offset+int64(len(file.Data)), file.Truncated
		}
		assert.Equal(t, masked, whole, length)
	}
	for _, bad := range []primitives.Option{primitives.Lines(0, 1), primitives.Lines(3, 2), primitives.Lines(1, -1), primitives.IncludeIgnored()} {
		kit.Denied(t, enforce.CodeRequest, func() error { return shimErr(read(bad)) })
	}

	found, err := client.Grep(t.Context(), shimBox, "work", ".", primitives.Search{Pattern: "three", Context: 1})
	require.NoError(t, err)
	assert.Equal(t, []primitives.Match{
		{Path: "f", Line: 2, Text: "key=[redacted]", Context: true}, {Path: "f", Line: 3, Text: "three"}, {Path: "f", Line: 4, Text: "four", Context: true},
	}, found.Items)
}

func TestALinksTargetIsShownUnlessACaveatHidesIt(t *testing.T) {
	kit := inProject(t, map[string]string{"d/": ""})
	targets := map[string]string{"d/a": "../src/a.go", "d/b": "/etc/passwd", "d/c": "../private/key", "d/d": "/work/private/key", "d/e": "/" + shimPassword + "/\xff"}
	for link, target := range targets {
		require.NoError(t, kit.Node(shimNode).Files(shimBox).Symlink(target, "/work/"+link))
	}
	for caveat, want := range map[string][]string{
		"true":                        {"../src/a.go", "/etc/passwd", "../private/key", "/work/private/key", "/[redacted]/\uFFFD"},
		`!path.startsWith("private")`: {"../src/a.go", "/etc/passwd", "", "", "/[redacted]/\uFFFD"},
	} {
		client := shimClient(kit, capability.Spec{Caveats: []string{caveat}})
		listed, err := client.ListFiles(t.Context(), shimBox, "work", "d")
		require.NoError(t, err)
		assert.Equal(t, want, each(listed.Items, func(f primitives.FileInfo) string { return f.Target }))
		for _, item := range listed.Items {
			info, err := client.StatFile(t.Context(), shimBox, "work", item.Path)
			require.NoError(t, err)
			assert.Equal(t, item, info)
		}
	}
}

func TestSearchesLeaveOutWhatIsIgnoredExcludedOrRefused(t *testing.T) {
	kit := inProject(t, map[string]string{
		".gitignore": ".env\ndist/\n#hit", ".git/config": "hit", ".env": "hit", "dist/a.js": "hit", "src/a.go": "hit", "src/a_test.go": "hit", "src/gen/b.go": "hit",
	})
	type options = []primitives.Option
	all, exclude := primitives.IncludeIgnored(), primitives.Exclude
	for _, c := range []struct {
		caveat  string
		opts    options
		want    string
		ignored int
	}{
		{"true", nil, ".gitignore src/a.go src/a_test.go src/gen/b.go", 3},
		{"true", options{all}, ".env .git/config .gitignore dist/a.js src/a.go src/a_test.go src/gen/b.go", 0},
		{"true", options{exclude("*_test.go", "gen/")}, ".gitignore src/a.go", 3},
		{"true", options{all, exclude("src/*.go", ".*")}, "dist/a.js src/gen/b.go", 0},
		{`path != ".env"`, options{exclude("src/**")}, ".gitignore", 2},
		{`path != ".env"`, options{all, exclude("src")}, ".git/config .gitignore dist/a.js", 0},
		{`!path.startsWith(".")`, options{exclude("src")}, "dist/a.js", 0},
	} {
		client := shimClient(kit, capability.Spec{Caveats: []string{c.caveat}})
		lines, err := client.Grep(t.Context(), shimBox, "work", ".", primitives.Search{Pattern: "hit"}, c.opts...)
		require.NoError(t, err)
		assert.Equal(t, c.want, strings.Join(each(lines.Items, func(m primitives.Match) string { return m.Path }), " "))
		found, err := client.FindFiles(t.Context(), shimBox, "work", ".", "**", c.opts...)
		require.NoError(t, err)
		var files []string
		for _, item := range found.Items {
			if item.Mode.IsRegular() {
				files = append(files, item.Path)
			}
		}
		assert.Equal(t, c.want, strings.Join(files, " "))
		assert.Equal(t, []int{c.ignored, c.ignored}, []int{lines.Ignored, found.Ignored}, c.want)
	}

	client := shimClient(kit, capability.Spec{})
	listed, err := client.ListFiles(t.Context(), shimBox, "work", ".")
	require.NoError(t, err)
	assert.Equal(t, []string{".env", ".git", ".gitignore", "dist", "src"}, shimPaths(listed))
	named, err := client.Grep(t.Context(), shimBox, "work", ".env", primitives.Search{Pattern: "hit"})
	require.NoError(t, err)
	assert.Len(t, named.Items, 1)
	for _, glob := range []string{"[", "", "/a", "../a"} {
		kit.Denied(t, enforce.CodeRequest, func() error { return shimErr(client.FindFiles(t.Context(), shimBox, "work", ".", "**", exclude(glob))) })
	}
}

func TestAnApprovalOfASearchCoversNoWiderOne(t *testing.T) {
	kit := inProject(t, map[string]string{"f": ""})
	client := shimClient(kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Read}}})
	grep := func(context int, opts ...primitives.Option) func() error {
		return func() error {
			return shimErr(client.Grep(t.Context(), shimBox, "work", ".", primitives.Search{Pattern: "a", Context: context}, opts...))
		}
	}
	narrow := primitives.Exclude("private")
	approval := kit.Approve(grep(0, narrow)())
	for _, wider := range []func() error{grep(0, approval), grep(9, narrow, approval), grep(0, narrow, primitives.IncludeIgnored(), approval)} {
		kit.Denied(t, enforce.CodeApproval, wider)
	}
	kit.Allowed(t, grep(0, narrow, approval))
}
