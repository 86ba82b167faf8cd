package mcpserver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/app/calls"
)

func TestAContainerIsPausedSignalledAndWaitedFor(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	status := func(tool string, given args) calls.Status {
		given["container"] = "web-1"
		return r.call(token, tool, given).Status
	}
	assert.Equal(t, calls.Done, r.call(token, "ping", nil).Status)
	assert.Equal(t, calls.Invalid, status("kill", args{"signal": "HUPP"}))
	assert.Equal(t, calls.Invalid, status("stats", args{"follow": true}))
	assert.Equal(t, calls.Denied, r.call(r.narrow(token, `signal == "HUP"`), "kill", args{"container": "web-1"}).Status)
	assert.Empty(t, r.engines["a"].Changes())

	assert.Equal(t, calls.Done, status("pause", args{}))
	assert.Equal(t, calls.Done, status("unpause", args{}))
	assert.Equal(t, calls.Done, status("kill", args{"signal": "HUP"}))
	early := r.call(token, "wait", args{"container": "web-1", "wait": "500ms"})
	assert.Equal(t, calls.TimedOut, early.Status)
	assert.Contains(t, early.Cut, "Call again")
	assert.Equal(t, calls.Done, status("kill", args{}))
	assert.Contains(t, r.post(callOf("wait", args{"container": "web-1"}), bearing(token)).body, `"exit_code":137`)

	tools := r.tools(token)
	assert.Equal(t, []bool{true, false}, []bool{tools["pause"].Annotations.IdempotentHint, tools["kill"].Annotations.IdempotentHint})
}
