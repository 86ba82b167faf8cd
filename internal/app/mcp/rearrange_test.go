package mcpserver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
)

func TestAModelMovesMakesAndRemoves(t *testing.T) {
	r := serve(t, usual)
	token := r.narrow(r.token(), `verb != "file-delete" || path != "lib/kept"`)
	do := func(want calls.Status, tool string, given args) {
		given["container"] = "web-1"
		a := r.call(token, tool, given)
		require.Equal(t, want, a.Status, "%s: %+v", tool, a.Error)
	}
	do(calls.Done, "file_write", args{"path": "new/run", "content": "x"})
	do(calls.Done, "file_chmod", args{"path": "new/run"})
	do(calls.Done, "file_chmod", args{"path": "new/run", "executable": false})
	do(calls.Done, "file_mkdir", args{"path": "lib/kept"})
	do(calls.Done, "file_mv", args{"from": "/work/new", "to": "/work/lib/new"})
	do(calls.Denied, "file_rm", args{"path": "lib", "recursive": true})
	do(calls.Done, "file_rm", args{"path": "lib/new", "recursive": true})
	left := r.call(token, "file_ls", args{"container": "web-1", "path": "lib"}).Result.Items
	assert.Equal(t, []string{"lib/kept"}, each(left, func(it item) string { return it.Path }))
}
