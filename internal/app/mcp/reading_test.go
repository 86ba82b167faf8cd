package mcpserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
)

func TestAModelReadsLinesAndIsToldWhatASearchLeftOut(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	for path, content := range map[string]string{".gitignore": "*.log", "a.log": "hit", "b.txt": "hit", "a": strings.Repeat("one\nhit\nthree\nfour\n", 5)} {
		require.Equal(t, calls.Done, r.call(token, "file_write", args{"container": "web-1", "path": path, "content": content}).Status)
	}
	body := func(tool string, given args) string {
		given["container"] = "web-1"
		return r.post(callOf(tool, given), bearing(token)).body
	}
	assert.Contains(t, body("file_read", args{"path": "a", "lines": "2:3"}), `"text":"hit\nthree\n"`)
	assert.Contains(t, body("file_grep", args{"pattern": "hit"}), `"ignored":1,"note":"left out .git and what .gitignore names`)
	assert.Contains(t, body("file_find", args{"glob": "*.log", "all": true}), `"path":"a.log"`)

	var want []string
	for range 5 {
		want = append(want, "a one", "a hit", "a three")
	}
	near := r.pages(token, "file_grep", args{"container": "web-1", "pattern": "hit", "context": 1, "exclude": "*.txt", "limit": 1}, nil)
	assert.Equal(t, want, each(near, func(it item) string { return fmt.Sprint(it.Path, " ", it.Text) }))
}
