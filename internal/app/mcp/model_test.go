package mcpserver_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func on(containers ...string) capability.Grant {
	g := everything()
	g.Containers = containers
	return g
}

// shown returns a call's structured result as the model sees it.
func (r *replica) shown(token capability.Token, tool string, arguments args) string {
	r.Helper()
	var message struct {
		Result struct{ StructuredContent json.RawMessage }
	}
	require.NoError(r, json.Unmarshal([]byte(r.post(callOf(tool, arguments), bearing(token)).body), &message))
	return string(message.Result.StructuredContent)
}

func TestTheContainerIsAskedForOnlyWhereThereIsAChoice(t *testing.T) {
	r := serve(t, usual)
	narrowed := func(parent capability.Token, g capability.Grant) capability.Token {
		child, err := parent.Attenuate(capability.Spec{Grants: []capability.Grant{g}})
		require.NoError(t, err)
		return child
	}
	for name, token := range map[string]capability.Token{
		"a pattern": r.token(), "two names": r.token(on("web-1", "db")), "two grants": r.token(on("web-1"), on("db")),
		"two in common": narrowed(r.token(on("*")), on("web-1", "db")),
	} {
		assert.Contains(t, schemaOf(r.tools(token)["stop"]), `"container"`, name)
		assert.Equal(t, "container is missing", r.call(token, "stop", nil).Error.Message, name)
	}
	one := r.token(on("web-1"))
	assert.Equal(t, "container", r.call(one, "stop", args{"container": "db"}).Error.Code)
	assert.Empty(t, r.engines["a"].Changes())

	stopsDB := capability.Grant{Nodes: []string{"a"}, Containers: []string{"db"}, Verbs: []capability.Verb{capability.Stop}}
	for name, token := range map[string]capability.Token{
		"one name": one, "narrowed to one": narrowed(r.token(), on("web-1")), "one in common": narrowed(r.token(on("web-1", "db")), on("web-*")),
		"one for this verb": r.token(on("web-1"), stopsDB),
	} {
		assert.NotContains(t, schemaOf(r.tools(token)["inspect"]), `"container"`, name)
		assert.Contains(t, r.shown(token, "inspect", nil), `"name":"web-1"`, name)
		assert.Equal(t, calls.Done, r.call(token, "inspect", web).Status, name)
		assert.Equal(t, calls.Done, r.call(token, "ps", nil).Status, name)
	}
}

func TestAnAbsolutePathIsTakenIfItLiesUnderARoot(t *testing.T) {
	r := serve(t, keysAndAudit+onSQLite+twoNodes+`
roots:
  work: {path: /work}
  home: {path: "/home/{account}", params: {account: {type: choice, choices: [ann]}}}
commands:
  show:
    argv: [/probe, echo, "{file}", "{note}"]
    effect: read
    params: {file: {type: path, root: work}, note: {type: choice, choices: [/work/note]}}`)
	token := r.narrow(r.token(on("web-1")), `path != "kept"`)
	for _, path := range []string{"/etc/f", "/workshop/f", "/work/../work/f", "/work/kept", "/work//./kept", "/"} {
		assert.Equal(t, calls.Denied, r.call(token, "file_write", args{"root": "work", "path": path, "content": "x"}).Status, path)
	}
	assert.Equal(t, calls.Denied, r.call(token, "exec_show", args{"args": args{"file": "/etc/passwd", "note": "/work/note"}}).Status)
	assert.Empty(t, r.engines["a"].Changes())

	assert.Equal(t, calls.Done, r.call(token, "file_write", args{"path": "/work/src/f", "content": "one"}).Status)
	edit := args{"action": "edit", "path": "/work/src/f", "old": "one", "new": "/work/two"}
	assert.Equal(t, calls.Done, r.call(token, "file_batch", args{"root": "work", "changes": []any{edit}}).Status)
	assert.Equal(t, "/work/two", r.call(token, "file_read", args{"root": "work", "path": "src/f"}).Result.Content.Text)
	assert.Equal(t, "src", r.call(token, "file_ls", args{"path": "/work/"}).Result.Items[0].Path)
	assert.Equal(t, "/work/src/f /work/note\n", r.call(token, "exec_show", args{"args": args{"file": "/work/src/f", "note": "/work/note"}}).Result.Stdout.Text)
	assert.Contains(t, r.shown(token, "file_write", args{"path": "/home/ann/g", "content": "", "args": args{"account": "ann"}}), `"versions":{"g":`)
}

const guarded = `
  fetch: {argv: [/probe, echo, "two words"], effect: write, egress: ["registry.test:443"], description: Install.}
  named: {argv: [/probe, echo, "{who}"], effect: read, params: {who: {type: name}}}
  script: {argv: [sh, -c, "echo %s"], effect: read}
`

func TestADescriptionSaysWhatRunsAndWhetherItWaits(t *testing.T) {
	r := serve(t, usual+fmt.Sprintf(guarded, strings.Repeat("é", 500)))
	const waits = "Each call waits for a person's approval."
	waiting := func(rule *capability.ApprovalRule) (names []string) {
		for name, tool := range r.tools(r.mint(capability.Spec{Approve: rule})) {
			if strings.HasSuffix(tool.Description, waits) {
				names = append(names, name)
			}
		}
		return names
	}
	assert.ElementsMatch(t, []string{"exec_db_drop", "exec_named"}, waiting(nil))
	assert.ElementsMatch(t, []string{"exec_db_drop", "exec_named", "exec_fetch"}, waiting(&capability.ApprovalRule{Egress: true}))
	destructive := waiting(&capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}})
	assert.Subset(t, destructive, []string{"rm", "file_rm"})
	assert.NotContains(t, destructive, "file_patch", "only a patch that deletes waits")

	tools := r.tools(r.token())
	assert.Equal(t, "Install. Runs `/probe echo \"two words\"`, which may reach registry.test:443.", tools["exec_fetch"].Description)
	assert.Equal(t, "Runs `/probe echo {site} {node}`.", tools["exec_site_show"].Description)
	assert.Less(t, len(tools["exec_script"].Description), 200)
	assert.Contains(t, schemaOf(tools["file_read"]), "under /work")
}

func TestAToolThatNoCallCouldPassIsNotListed(t *testing.T) {
	catalog := declared + fmt.Sprintf(guarded, "x")
	r := serve(t, "keys: [issuer.pub]\n"+onSQLite+twoNodes+catalog)
	token := r.token()
	tools := r.tools(token)
	for _, name := range []string{"exec_db_drop", "exec_named"} {
		assert.NotContains(t, tools, name, "nobody could approve it")
	}
	assert.Contains(t, r.call(token, "exec_db_drop", web).Error.Message, "the enforcer knows 0")
	assert.Subset(t, slices.Collect(maps.Keys(tools)), []string{"exec_site_show", "exec_fetch", "rm", "file_read", "op_output"})

	elsewhere := everything()
	elsewhere.Values = map[string][]string{"site": {"bank"}}
	child, err := token.Attenuate(capability.Spec{Grants: []capability.Grant{elsewhere}})
	require.NoError(t, err)
	assert.NotContains(t, r.tools(child), "exec_site_show")

	tools = r.tools(r.narrow(token, `verb == "stop"`))
	assert.Contains(t, tools, "op_status")
	assert.NotContains(t, tools, "op_output", "only a command has output")
	assert.Empty(t, r.engines["a"].Changes())

	bare := newSite(t, keysAndAudit+onSQLite+"nodes: {a: \"unix://./absent.sock\"}\nshim: none\n"+catalog).serve(service.Options{})
	tools = bare.tools(bare.token())
	assert.Contains(t, tools, "exec_say_hello")
	for name := range tools {
		assert.NotRegexp(t, "^file_|fetch", name, "it needs the shim")
	}
}

func TestAWaitForAnOperationEnds(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	id := r.launch(token)
	a := r.call(token, "op_wait", args{"operation": id, "wait": "50ms"})
	assert.Equal(t, []calls.Status{calls.Running, calls.Running}, []calls.Status{a.Status, a.Result.Status})
	assert.Empty(t, a.Error.Message)
	assert.Empty(t, r.killed)
	assert.Equal(t, "no-operation", r.call(token, "op_wait", args{"operation": "absent"}).Error.Code)

	r.letGo()
	a = r.call(token, "op_wait", args{"operation": id, "wait": "1000h"})
	assert.Equal(t, []calls.Status{calls.Done, calls.Done}, []calls.Status{a.Status, a.Result.Status})
}

func TestAnOperationsIDHasOneName(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	for name, tool := range r.tools(token) {
		assert.NotContains(t, schemaOf(tool), `"id"`, name)
	}
	require.Equal(t, calls.Done, r.call(token, "exec_say_hello", args{"container": "web-1", "operation": "it"}).Status)
	for _, field := range []string{"operation", "id"} {
		assert.Equal(t, "it", r.call(token, "op_status", args{field: "it"}).Result.Operation)
	}
	assert.NotContains(t, r.shown(token, "op_ls", nil), `"id":"it"`)
	assert.Equal(t, "operation is missing", r.call(token, "op_status", nil).Error.Message)
	assert.Equal(t, calls.Invalid, r.call(token, "op_cancel", args{"operation": "it", "id": "other"}).Status)
}

func TestAnUnknownFieldIsAnsweredWithTheToolsOwn(t *testing.T) {
	r := serve(t, usual)
	token := r.token(on("web-1"))
	assert.Equal(t, `unknown field "site"; this tool takes args, background, exact, operation; put site under args`,
		r.call(token, "exec_site_show", args{"site": "crm"}).Error.Message)
	assert.Equal(t, `unknown field "timeout"; this tool takes dry_run, grace, operation`, r.call(token, "stop", args{"timeout": 1}).Error.Message)
	assert.Empty(t, r.engines["a"].Changes())
}

func TestAResultLeavesOutWhatTheCallerKnows(t *testing.T) {
	r := serve(t, usual+"  quiet: {argv: [/probe, \"true\"], effect: write}\n  fail: {argv: [/probe, exit, \"7\", broken], effect: write}")
	token := r.token(on("web-1"))
	assert.JSONEq(t, `{"status":"done","result":{"exit_code":0}}`, r.shown(token, "exec_quiet", nil))
	assert.Less(t, len(r.post(callOf("exec_quiet", nil), bearing(token)).body), 200, "the whole message")

	r.call(token, "exec_quiet", args{"operation": "it"})
	assert.JSONEq(t, `{"status":"done","result":{"exit_code":0,"operation":"it","replayed":true}}`, r.shown(token, "exec_quiet", args{"operation": "it"}))
	assert.Contains(t, r.shown(token, "op_status", args{"operation": "it"}), `"name":"web-1"`)
	assert.Regexp(t, `^{"status":"failed","result":{"stderr":{"text":"broken.*"exit_code":7},"error":{"code":"exit-code",.*"retryable":false}}$`, r.shown(token, "exec_fail", nil))
	assert.NotContains(t, r.shown(token, "file_write", args{"path": "f", "content": ""}), "web-1")
	assert.Regexp(t, `^{"status":"done","result":{"container":{"id":"\w+","name":"web-1","state":"exited"`, r.shown(token, "stop", nil))
}

func TestALongLogIsReadWholeByItsCursor(t *testing.T) {
	r := serve(t, usual)
	var lines []primitivestest.LogLine
	var want [2]string
	for i := range 3000 {
		line := primitivestest.LogLine{Text: fmt.Sprint("é€ ", i, strings.Repeat("€", i%20)), Stderr: i%3 == 0, Time: time.Now()}
		lines = append(lines, line)
		want[min(i%3, 1)] += line.Text + "\n"
	}
	r.engines["a"].Add(primitivestest.Container{Name: "web-long", Logs: lines})
	token := r.token(on("web-long"))
	var first string
	for _, given := range []args{{}, {"since": "1h"}} {
		var got [2]string
		for page, more := 0, true; more; page++ {
			require.Less(t, page, 20)
			a := r.call(token, "logs", given)
			require.Equal(t, calls.Done, a.Status, a.Error.Message)
			require.LessOrEqual(t, len(a.Result.Stdout.Text+a.Result.Stdout.Tail), 16<<10)
			got[0], got[1] = got[0]+a.Result.Stderr.Text, got[1]+a.Result.Stdout.Text
			if given["cursor"], more = a.Result.Cursor, a.Result.Truncated; page == 0 {
				first = a.Result.Cursor
				require.True(t, strings.HasSuffix(want[1], a.Result.Stdout.Tail) && a.Result.Stdout.Tail != "")
			}
		}
		assert.True(t, want == got)
	}
	assert.Equal(t, "stale", r.call(token, "logs", args{"cursor": first, "tail": 2999}).Error.Code)
	assert.Empty(t, r.call(token, "logs", args{"tail": 5}).Result.Cursor)
}
