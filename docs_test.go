package capdock_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of each file of the project whose name ends with suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata") {
			return filepath.SkipDir
		}
		if err == nil && strings.HasSuffix(path, suffix) {
			found[filepath.ToSlash(path)] = read(t, path)
		}
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func samples(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestEachGoSampleInTheDocsIsCompiledSource(t *testing.T) {
	var source strings.Builder
	for _, text := range files(t, ".go") {
		source.WriteString(words(text))
	}
	checked := 0
	for path, page := range files(t, ".md") {
		for _, sample := range samples(page, "go") {
			checked++
			assert.True(t, strings.Contains(source.String(), words(sample)), "%s has a sample that is in no Go file:\n%s", path, sample)
		}
	}
	assert.Positive(t, checked)
}

func TestGettingStartedShowsTheQuickstartsCatalog(t *testing.T) {
	declared := samples(read(t, "docs/getting-started.md"), "yaml")
	require.Len(t, declared, 1)
	assert.Contains(t, read(t, "examples/quickstart/main.go"), declared[0])
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	prose := regexp.MustCompile("(?ms)^```.*?^```$").ReplaceAllString(page, "")
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksBetweenPagesLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)]*))?\)`)
	for path, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := path, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, path) && anchor != "" {
				assert.Contains(t, anchors(read(t, target)), anchor, "%s links to %s", path, target)
			}
		}
	}
}

func TestTheReadmeListsEachPage(t *testing.T) {
	_, manual, _ := strings.Cut(read(t, "README.md"), "\n## Manual\n")
	for _, page := range must(filepath.Glob("docs/*.md")) {
		assert.Contains(t, manual, "("+filepath.ToSlash(page)+")")
	}
}

func TestTestsThatTheDocsNameExist(t *testing.T) {
	var tests strings.Builder
	for _, text := range files(t, "_test.go") {
		tests.WriteString(text)
	}
	checked := 0
	for path, page := range files(t, ".md") {
		for _, match := range regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`").FindAllStringSubmatch(page, -1) {
			checked++
			assert.True(t, strings.Contains(tests.String(), "func "+match[1]+"("), "%s names %s", path, match[1])
		}
	}
	assert.Positive(t, checked)
}
