package cli_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/testing/treetest"
)

func TestATreeShowsItsProgressOnATerminal(t *testing.T) {
	u := terminalUser(t)
	treetest.Tree{"a": "one", "b": "two", "\x1b[2J": "-> /etc"}.Write(t, filepath.Join(u.dir, "project"))
	put := u.shown(0, "file", "put", "web-1", "work", "app", "--from", "project")
	assert.Contains(t, put, "2 of 2 files, 6B")
	assert.Contains(t, put, `left out the link app/\u001b[2J`)
	assert.Contains(t, u.shown(0, "file", "get", "web-1", "work", "app", "--to", "out"), "2 of 2 files, 6B")
	assert.Equal(t, "done: 2 files, 0 folders, 0 links, 6B\n", u.run("file", "get", "web-1", "work", "app", "--to", "again"))
}
