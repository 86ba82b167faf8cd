package mcpserver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestAClientPassesAPasswordApartFromItsArguments(t *testing.T) {
	r := serve(t, usual+`
  set: {argv: [/probe, env, NEW], effect: write, secrets: &new {NEW: {from: caller}}}
  wait: {argv: [hold], effect: write, secrets: *new}
  reset: {argv: [/probe, env, NEW], effect: destructive, secrets: *new}`)
	token := r.token()
	tools := r.tools(token)
	assert.Regexp(t, `"secrets":\{.*"required":\["NEW"\]`, schemaOf(tools["exec_set"]))
	assert.NotContains(t, schemaOf(tools["exec_say_hello"]), "secrets")

	assert.Equal(t, calls.Denied, r.call(token, "exec_set", web).Status)
	assert.Equal(t, calls.Invalid, r.call(token, "exec_set", args{"container": "web-1", "secrets": args{"NEW": 7}}).Status)
	require.Empty(t, r.engines["a"].Changes())

	given := args{"NEW": "hunter2hunter2"}
	for _, tool := range []string{"exec_set", "exec_wait"} {
		call := callOf(tool, args{"container": "web-1", "secrets": given, "operation": tool, "background": tool == "exec_wait"})
		first, second := r.post(call, bearing(token)), r.post(call, bearing(token))
		require.Empty(t, r.answerIn(first).Error.Message)
		assert.NotContains(t, first.body, "not applied")
		assert.Contains(t, second.body, "the new value of NEW was not applied")
		assert.NotContains(t, first.body+second.body, "hunter2")
	}
	assert.Equal(t, []string{"NEW=hunter2hunter2"}, r.engines["a"].Changes()[0].Env)
	r.letGo()

	require.Equal(t, calls.Denied, r.call(token, "exec_reset", args{"container": "web-1", "secrets": given}).Status)
	asked := r.queued().Request.String()
	assert.Contains(t, asked, "NEW from the caller")
	assert.NotContains(t, asked+r.audit(), "hunter2")
}

func TestAClientIsToldOfAKillForMemory(t *testing.T) {
	r := serve(t, usual+"  hog: {argv: [hog], effect: write}")
	r.engines["a"].Handle([]string{"hog"}, primitivestest.Reply("", "", primitivestest.OOMKilled))
	got := r.post(callOf("exec_hog", web), bearing(r.token()))
	assert.Contains(t, r.answerIn(got).Error.Message, "the container ran out of memory")
	assert.Contains(t, got.body, `"oom_killed":true`)
}
