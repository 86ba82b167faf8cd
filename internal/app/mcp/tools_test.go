package mcpserver_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestTheToolListIsMadeFromTheToken(t *testing.T) {
	r := serve(t, usual)
	narrow := only("site.show", "backup")
	narrow.Verbs, narrow.Values = append(narrow.Verbs, capability.Stop), map[string][]string{"site": {"crm"}}
	tools := r.tools(r.token(narrow))
	assert.ElementsMatch(t, []string{"stop", "exec_site_show", "op_ls", "op_status", "op_wait", "op_cancel", "op_output"}, slices.Collect(maps.Keys(tools)))
	assert.Contains(t, schemaOf(tools["exec_site_show"]), `"enum":["crm"]`)
	assert.NotContains(t, schemaOf(tools["stop"]), `"node"`)

	narrow.Verbs, narrow.Roots, narrow.Commands, narrow.Values = []capability.Verb{capability.FileWrite}, []string{"work"}, nil, nil
	tools = r.tools(r.token(narrow))
	assert.Contains(t, tools, "file_write")
	assert.NotContains(t, tools, "file_edit")

	tools = r.tools(r.token())
	for name, want := range map[string][2]bool{
		"ps": {true, false}, "exec_say_hello": {true, false}, "start": {false, false}, "exec_hold": {false, true},
		"op_cancel": {false, true}, "rm": {false, true}, "exec_db_drop": {false, true}, "file_patch": {false, true},
	} {
		hints := tools[name].Annotations
		assert.Equal(t, want, [2]bool{hints.ReadOnlyHint, *hints.DestructiveHint}, name)
	}
	for name, tool := range tools {
		var schema jsonschema.Schema
		require.NoError(t, json.Unmarshal([]byte(schemaOf(tool)), &schema), name)
		resolved, err := schema.Resolve(nil)
		require.NoError(t, err, name)
		assert.Error(t, resolved.Validate(args{"container": "web-1", "other": 1}), name)
		if name == "file_batch" {
			assert.NoError(t, resolved.Validate(args{"container": "web-1", "changes": []any{args{"action": "write", "path": "a", "content": "b"}}}))
		}
	}
	assert.Empty(t, r.audit(), "listing denies nothing, not even on the node that the token lacks")
}

func TestAReadOnlyTokenListsNoChangingToolAndCannotCallOne(t *testing.T) {
	r := serve(t, usual)
	token := r.narrow(r.token(), `effect == "read"`)
	tools := r.tools(token)
	for name, tool := range tools {
		assert.True(t, tool.Annotations.ReadOnlyHint, name)
	}
	for _, name := range []string{"stop", "rm", "file_write", "exec_hold", "exec_db_drop", "exec", "approve", "any", ""} {
		assert.NotContains(t, tools, name)
		a := r.call(token, name, web)
		require.Equal(t, calls.Denied, a.Status, name)
		assert.False(t, a.Error.Retryable, name)
	}
	assert.Equal(t, `effect == "read"`, r.call(token, "rm", web).Error.Denial.Caveat)
	assert.Contains(t, r.audit(), `"verb":"remove"`)
	assert.Empty(t, r.engines["a"].Changes())
	assert.Equal(t, "hello\n", r.call(token, "exec_say_hello", web).Result.Stdout.Text)
}

func TestADenialDoesNotTellWhetherACommandIsDeclared(t *testing.T) {
	r := serve(t, usual)
	with := bearing(r.token(only("say.hello")))
	known, madeUp := r.post(callOf("exec_db_drop", web), with).body, r.post(callOf("exec_db_make", web), with).body
	assert.Contains(t, known, "denied (command)")
	assert.Equal(t, known, strings.ReplaceAll(madeUp, "make", "drop"))
}

func TestCommandsWithLongOrSimilarNamesEachGetATool(t *testing.T) {
	commands := []string{"a.b", "a_b", "a-b", "stop", strings.Repeat("x", 80) + "1", strings.Repeat("x", 80) + "2"}
	yaml := keysAndAudit + onSQLite + twoNodes + "commands:\n"
	for _, name := range commands {
		yaml += fmt.Sprintf("  %s: {argv: [/probe, echo, %[1]s], effect: read}\n", name)
	}
	r := serve(t, yaml)
	token := r.token()
	var ran []string
	for name := range r.tools(token) {
		if strings.HasPrefix(name, "exec_") {
			ran = append(ran, strings.TrimSpace(r.call(token, name, web).Result.Stdout.Text))
		}
	}
	assert.ElementsMatch(t, commands, ran)
}

func TestANodeIsAskedForOnlyWhereThereIsAChoice(t *testing.T) {
	r := serve(t, usual)
	token := r.token(everything(), capability.Grant{Nodes: []string{"b"}, Containers: []string{"web-*"}, Verbs: []capability.Verb{capability.Stop}})
	tools := r.tools(token)
	assert.Contains(t, schemaOf(tools["stop"]), `"enum":["a","b"]`)
	assert.NotContains(t, schemaOf(tools["rm"]), `"node"`)

	assert.Equal(t, "node is missing; choose one of a, b", r.call(token, "stop", web).Error.Message)
	assert.Equal(t, "verb", r.call(token, "rm", args{"container": "web-1", "node": "b"}).Error.Code)
	assert.Equal(t, calls.Done, r.call(token, "stop", args{"container": "web-1", "node": "b"}).Status)
	assert.Empty(t, r.engines["a"].Changes())
	assert.Len(t, r.engines["b"].Changes(), 1)
}

func TestArgumentsThatDoNotFitRunNothing(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	for _, c := range []struct {
		tool      string
		arguments any
		message   string
	}{
		{"exec_say_hello", args{"container": "web-1", "command": "hold"}, "command is fixed by the tool"},
		{"exec_site_show", args{"container": "web-1", "args": args{"site": "bank"}}, "denied (argument)"},
		{"stop", args{"container": "web-1", "dry_run": "yes"}, "dry_run must be true or false"},
		{"stop", args{"container": "web-1", "background": true}, "unknown field"},
		{"stop", args{"container": "db"}, "denied (container)"},
		{"stop", []string{"web-1"}, "arguments must be an object"},
		{"stop", nil, "container is missing"},
		{"logs", args{"container": "web-1", "follow": true}, "follow is not offered"},
		{"ps", args{"cursor": 1}, "cursor must be a string"},
	} {
		assert.Contains(t, r.call(token, c.tool, c.arguments).Error.Message, c.message)
	}
	assert.Equal(t, calls.Allowed, r.call(token, "stop", args{"container": "web-1", "dry_run": true}).Status)
	assert.Empty(t, r.engines["a"].Changes())

	// A parameter may have the name of one of the server's own arguments.
	a := r.call(token, "exec_site_show", args{"container": "web-1", "node": "a", "args": args{"site": "crm", "node": 7}})
	assert.Equal(t, "crm 7\n", a.Result.Stdout.Text)
}

func TestPresentationsWorkAndShareOneToolList(t *testing.T) {
	r := serve(t, usual)
	public, holder, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	bound := r.mint(capability.Spec{Holder: public})
	present := func(spec capability.Spec) capability.Token {
		token, err := bound.Present(holder, "a", spec)
		require.NoError(t, err)
		return token
	}
	assert.Equal(t, 401, r.post(callOf("ps", nil), bearing(bound)).status)
	for range 3 {
		once := present(capability.Spec{Uses: 1})
		assert.Equal(t, calls.Done, r.call(once, "exec_say_hello", web).Status)
		assert.Equal(t, "used-up", r.call(once, "exec_say_hello", web).Error.Code)
	}
	assert.Contains(t, r.get("/metrics").body, "capdock_tool_lists_built_total 1\n")
	assert.NotContains(t, r.tools(present(capability.Spec{Caveats: []string{`verb != "stop"`}})), "stop")
	assert.Contains(t, r.tools(present(capability.Spec{})), "stop")
}

func TestLongOutputIsCutAndCanBeReadInPages(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	assert.Empty(t, r.call(token, "exec_emit", args{"container": "web-1", "args": args{"n": 100}}).Cut)
	for _, size := range []int{50_000, 200_000} { // within and past the command's max_output
		whole, err := io.ReadAll(program.Pattern(int64(size)))
		require.NoError(t, err)
		id := fmt.Sprint("job-", size)
		a := r.call(token, "exec_emit", args{"container": "web-1", "args": args{"n": size}, "operation": id})
		assert.Len(t, a.Result.Stdout.Text+a.Result.Stdout.Tail, 16<<10)
		assert.Contains(t, a.Cut, "op_output")

		from, kept := 0, 0
		for more := true; more; from = int(a.Result.Next.Stdout) {
			a = r.call(token, "op_output", args{"id": id, "stdout_from": from})
			out := a.Result.Stdout
			require.LessOrEqual(t, len(out.Text+out.Tail), 16<<10)
			require.Equal(t, string(whole[from:][:len(out.Text)]), out.Text)
			require.Equal(t, string(whole[from+len(out.Text)+int(out.Dropped):a.Result.Next.Stdout]), out.Tail)
			kept, more = kept+len(out.Text+out.Tail), strings.Contains(a.Cut, "There is more")
		}
		assert.Equal(t, size, from)
		assert.Equal(t, min(size, 64<<10), kept)
	}
}

func TestLongListsAndFilesSayHowToGoOn(t *testing.T) {
	r := serve(t, usual)
	token, text := r.token(), strings.Repeat("é<", 10_000)
	for i := range 300 {
		r.engines["a"].Add(primitivestest.Container{Name: fmt.Sprint("web-x", i)})
	}
	assert.Len(t, r.pages(token, "ps", args{}, nil), 301)

	require.Equal(t, calls.Done, r.call(token, "file_write", args{"container": "web-1", "path": "f", "content": text}).Status)
	first := r.call(token, "file_read", args{"container": "web-1", "path": "f"})
	assert.Contains(t, first.Cut, fmt.Sprint("offset ", first.Result.NextOffset))
	rest := r.call(token, "file_read", args{"container": "web-1", "path": "f", "offset": first.Result.NextOffset})
	assert.Equal(t, text, first.Result.Content.Text+rest.Result.Content.Text)

	r.engines["a"].Add(primitivestest.Container{Name: "web-huge", Labels: map[string]string{"note": strings.Repeat("x", 300<<10)}})
	assert.Contains(t, r.call(token, "inspect", args{"container": "web-huge"}).Cut, "too many to show")
}

func TestTwoTokensNeverSeeEachOthersToolsOrOutput(t *testing.T) {
	r := serve(t, usual)
	ann := r.mint(capability.Spec{Subject: "ann", Grants: []capability.Grant{only("say.hello", "hold")}})
	bob := r.mint(capability.Spec{Subject: "bob", Grants: []capability.Grant{only("emit", "hold")}})
	assert.Contains(t, r.tools(ann), "exec_say_hello")
	assert.NotContains(t, r.tools(bob), "exec_say_hello")
	assert.NotContains(t, r.tools(ann), "exec_emit")

	id, session := r.launch(ann), r.initialize(ann)
	for _, tool := range []string{"op_output", "op_status", "op_wait", "op_cancel"} {
		a := r.answerIn(r.post(callOf(tool, args{"id": id}), bearing(bob, "Mcp-Session-Id", session)))
		assert.Equal(t, "no-operation", a.Error.Code, tool)
	}
	assert.Empty(t, r.call(bob, "op_ls", nil).Result.Items)
	assert.Len(t, r.call(ann, "op_ls", nil).Result.Items, 1)
	assert.Equal(t, 401, r.post(callOf("op_ls", nil), headers{"Mcp-Session-Id": session}).status)
	assert.Equal(t, calls.Running, r.call(ann, "op_status", args{"id": id}).Result.Status)
}
