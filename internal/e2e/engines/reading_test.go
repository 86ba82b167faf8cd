package engines_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func (contract) AProjectIsReadByLinesAndSearchedAsGitSeesIt(t *testing.T, w *world) {
	const catalog = `
profiles: {box: {image: $IMAGE, tmpfs: [/work]}}
roots: {work: {path: /work}}
commands: {link: {argv: [/probe, symlink, src/a.go, /work/link], effect: write}}
`
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: catalog})
	c, hit := w.launch(client, "a", "box"), []byte("hit\n")
	_, err := client.ChangeFiles(ctx, c, "work", []primitives.Change{
		primitives.Write(".gitignore", []byte("\ufeff*.log\r\n")), primitives.Write(".git/config", hit), primitives.Write("src/a.log", hit),
		primitives.Write("src/a.go", []byte("one\nhit\nthree\nfour\n")), primitives.Write("src/a_test.go", hit),
	})
	require.NoError(t, err)
	w.output(client, c, "link")

	file, err := client.ReadFile(ctx, c, "work", "src/a.go", primitives.Lines(2, 3))
	require.NoError(t, err)
	assert.Equal(t, "hit\nthree\n", string(file.Data))
	link, err := client.StatFile(ctx, c, "work", "link")
	require.NoError(t, err)
	assert.Equal(t, "src/a.go", link.Target)

	// Under a caveat on paths the shim asks before it reads a .gitignore.
	for _, client := range []*primitives.Client{client, w.client(setup{shim: true, catalog: catalog, caveats: []string{`path != ".env"`}})} {
		found, err := client.Grep(ctx, c, "work", "src", primitives.Search{Pattern: "hit", Context: 1}, primitives.Exclude("*_test.go"))
		require.NoError(t, err)
		assert.Equal(t, primitives.Found[primitives.Match]{Ignored: 1, Items: []primitives.Match{
			{Path: "src/a.go", Line: 1, Text: "one", Context: true}, {Path: "src/a.go", Line: 2, Text: "hit"}, {Path: "src/a.go", Line: 3, Text: "three", Context: true},
		}}, found)
		found, err = client.Grep(ctx, c, "work", ".", primitives.Search{Pattern: "hit"}, primitives.IncludeIgnored())
		require.NoError(t, err)
		assert.Len(t, found.Items, 4)
	}
}
