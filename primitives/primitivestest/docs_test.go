package primitivestest_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTheManualShowsOnlyWhatTheTestsRun(t *testing.T) {
	manual := read(t, "../../docs/testing.md")
	examples := strings.ReplaceAll(read(t, "example_test.go"), "\n\t", "\n")
	samples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(manual, -1)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		assert.True(t, strings.Contains(examples, sample[1]), "example_test.go lacks:\n%s", sample[1])
	}
	assert.Contains(t, manual, tooWide)
}
