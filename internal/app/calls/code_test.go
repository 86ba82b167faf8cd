package calls_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/shim/wire"
)

func TestEachWayToFailHasItsOwnCode(t *testing.T) {
	f := newFixture(t, nil)
	for _, c := range []struct{ call, input, code string }{
		{"stop", `{}`, "invalid"},
		{"inspect", `{"container": "absent"}`, "not-found"},
		{"exec", `{"container": "web", "command": "fail", "operation": "twice"}`, "exit-code"},
		{"exec", `{"container": "web", "command": "fail", "operation": "twice"}`, "exit-code"},
		{"file-read", `{"container": "web", "root": "it", "path": "absent"}`, "no-file"},
		{"file-read", `{"container": "web", "root": "it", "path": "f/g"}`, "not-folder"},
		{"rm", `{"container": "web"}`, "engine-refused"},
		{"op-status", `{"id": "absent"}`, "no-operation"},
	} {
		reply := f.run(c.call, c.input, calls.Extras{})
		require.NotNil(t, reply.Error, c.input)
		assert.Equal(t, c.code, reply.Error.Code, reply.Error.Message)
	}
	stop, _ := calls.Named("stop")
	assert.Equal(t, "cancelled", stop.Run(ended(t, assert.AnError), f.client, calls.Input{"container": "web"}, calls.Extras{}).Error.Code)
	assert.Equal(t, "failed", calls.Classify(errors.New("anything else")).Error.Code)
}

func TestTheDocsListEachCode(t *testing.T) {
	page, err := os.ReadFile("../../../docs/cli.md")
	require.NoError(t, err)
	for _, code := range calls.Codes() {
		assert.True(t, bytes.Contains(page, []byte("`"+code+"`")), code)
	}
}

func TestEachRefusalOfTheShimHasItsOwnCode(t *testing.T) {
	seen := map[string]bool{"": true, "failed": true}
	for reason := wire.Reason(1); reason.Error() != fmt.Sprint("reason ", int(reason)); reason++ {
		code := calls.Classify(&wire.Refusal{Reason: reason}).Error.Code
		assert.False(t, seen[code], "%v has the code %q", reason, code)
		seen[code] = true
	}
}
