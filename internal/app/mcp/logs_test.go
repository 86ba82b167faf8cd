package mcpserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func TestARealEnginesLogIsReadWholeByItsCursor(t *testing.T) {
	const lines = 8000
	docker := realtest.Local(t)
	r := serve(t, keysAndAudit+onSQLite+"nodes: {a: "+docker.Host()+"}")
	box := docker.Run(t, "web", fmt.Sprintf(`{"Cmd": ["/probe", "lines", "%d"]}`, lines))
	docker.Must(t, "POST", "/containers/"+box.ID+"/wait", "", nil)
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, "line", i+1)
	}
	token := r.token(on(box.Name))
	for _, given := range []args{{}, {"since": "1h"}, {"tail": lines}} {
		var got string
		for more := true; more; {
			a := r.call(token, "logs", given)
			require.Equal(t, calls.Done, a.Status, a.Error.Message)
			require.NotEmpty(t, a.Result.Stdout.Text)
			got, given["cursor"], more = got+a.Result.Stdout.Text, a.Result.Cursor, a.Result.Truncated
		}
		assert.True(t, want.String() == got, given)
	}
}
