package primitives_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives"
)

func TestTreesPutNoLinkThatALaterPutCouldLeadOut(t *testing.T) {
	r := newTreeRig(t)
	// Once l or d is a link to ".", these lead to /etc.
	res, err := r.put(".", treetest.Tree{"d/e/": "", "l": "-> d/e", "by-link": "-> l/../etc", "by-folder": "-> d/../etc", "via": "-> by-link", "d/up": "-> ../l/f"})
	require.NoError(t, err)
	assert.Equal(t, []primitives.Omission{{Path: "by-folder", Reason: "link"}, {Path: "by-link", Reason: "link"}, {Path: "via", Reason: "link"}}, res.LeftOut)
	assert.Equal(t, "-> ../l/f", r.holds(".")["d/up"])

	require.NoError(t, shimErr(r.client.DeleteTree(t.Context(), shimBox, "work", "d")))
	require.NoError(t, shimErr(r.put(".", treetest.Tree{"l": "-> .", "d": "-> ."})))
	_, back := r.get(".")
	assert.Empty(t, back.LeftOut, "no link leaves the root")
}
