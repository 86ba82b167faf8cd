package mcpserver_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// pages reads a list to its end, and calls between after the first page.
func (r *replica) pages(token capability.Token, tool string, given args, between func(first answer)) (all []item) {
	r.Helper()
	given = maps.Clone(given)
	for page := range 100 {
		a := r.call(token, tool, given)
		require.Equal(r, calls.Done, a.Status, a.Error.Message)
		all = append(all, a.Result.Items...)
		if !a.Result.Truncated {
			require.Positive(r, page, "the first page is not marked as truncated")
			require.Empty(r, a.Result.Cursor)
			return all
		}
		require.NotEmpty(r, a.Result.Cursor)
		require.Contains(r, a.Cut, a.Result.Cursor)
		if given["cursor"] = a.Result.Cursor; page == 0 && between != nil {
			between(a)
		}
	}
	require.FailNow(r, "the list has no end")
	return nil
}

func each(items []item, field func(item) string) (values []string) {
	for _, it := range items {
		values = append(values, field(it))
	}
	return values
}

func TestAPageOfContainersMissesNoneAfterARemoval(t *testing.T) {
	r := serve(t, usual)
	token, want := r.token(), []string{"web-1"}
	for i := range 44 {
		want = append(want, fmt.Sprint("web-x", i))
		r.engines["a"].Add(primitivestest.Container{Name: want[i+1], Labels: map[string]string{"note": strings.Repeat("x", 700)}})
	}
	all := r.pages(token, "ps", args{}, func(first answer) {
		for _, gone := range []item{first.Result.Items[0], first.Result.Items[len(first.Result.Items)-1]} {
			require.Equal(t, calls.Done, r.call(token, "rm", args{"container": gone.Name, "force": true}).Status)
		}
		r.engines["a"].Add(primitivestest.Container{Name: "web-new"})
	})
	names := each(all, func(it item) string { return it.Name })
	assert.ElementsMatch(t, want, slices.DeleteFunc(names, func(name string) bool { return name == "web-new" }))
	assert.Equal(t, calls.Invalid, r.call(token, "ps", args{"cursor": "made up"}).Status)
}

func TestOneContainerWithHugeLabelsDoesNotHideTheList(t *testing.T) {
	r := serve(t, usual)
	r.engines["a"].Add(primitivestest.Container{Name: "web-huge", Labels: map[string]string{"note": strings.Repeat("x", 300<<10)}})
	a := r.call(r.token(), "ps", nil)
	assert.Len(t, a.Result.Items, 2)
	assert.Contains(t, a.Cut, "labels of web-huge")
}

func TestEveryOtherListIsReadWholeByItsCursor(t *testing.T) {
	r := serve(t, usual)
	token, paths := r.token(), []string{"a/x", "a/y", "a-b", "a.c", "b"} // depth first, which is not the order of strings
	for i, path := range paths {
		a := r.call(token, "file_write", args{"container": "web-1", "path": path, "content": "hit\nhit\nhit\n", "operation": fmt.Sprint("op", i)})
		require.Equal(t, calls.Done, a.Status, a.Error.Message)
	}
	path := func(it item) string { return it.Path }
	assert.Equal(t, []string{"op0", "op1", "op2", "op3", "op4"}, each(r.pages(token, "op_ls", args{"limit": 2}, nil), func(it item) string { return it.Operation }))
	assert.Equal(t, []string{"a", "a-b", "a.c", "b"}, each(r.pages(token, "file_ls", args{"container": "web-1", "limit": 1}, nil), path))
	assert.Len(t, r.pages(token, "file_grep", args{"container": "web-1", "pattern": "hit", "limit": 2}, nil), 15)
	found := r.pages(token, "file_find", args{"container": "web-1", "glob": "**", "limit": 2}, func(answer) {
		require.Equal(t, calls.Done, r.call(token, "file_rm", args{"container": "web-1", "path": "a/x"}).Status)
	})
	assert.Equal(t, append([]string{"a"}, paths...), each(found, path))

	require.Equal(t, calls.Done, r.call(token, "restart", web).Status)
	whole := r.call(token, "events", args{"since": "1h", "wait": "1s"}).Result.Items
	require.Greater(t, len(whole), 2)
	assert.Equal(t, whole, r.pages(token, "events", args{"since": "1h", "wait": "1s", "limit": 1}, nil))
}
