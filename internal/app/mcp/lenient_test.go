package mcpserver_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestABlankOptionalArgumentIsLeftOutInEveryTool(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	samples := args{
		"container": "web-1", "path": "f", "from": "f", "to": "g", "glob": "*", "pattern": "x", "content": "", "old": "a", "new": "", "operation": "none",
		"diff": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n", "args": args{"site": "crm"},
		"changes": []any{args{"action": "edit", "path": "f", "old": "a", "new": "", "all": "true", "if_version": nil, "content": nil}},
	}
	for name, tool := range r.tools(token) {
		var schema struct {
			Properties map[string]json.RawMessage
			Required   []string
		}
		require.NoError(t, json.Unmarshal([]byte(schemaOf(tool)), &schema))
		if name == "exec_db_drop" {
			continue // it is denied, for want of an approval
		}
		for _, blank := range []any{"", nil} {
			given := args{"dry_run": "true"}
			if strings.HasPrefix(name, "op_") {
				given = args{}
			}
			for field := range schema.Properties {
				if given[field] == nil && (blank == nil || field != "operation" && field != "if_version") {
					given[field] = blank
				}
			}
			for _, field := range schema.Required {
				given[field] = samples[field]
			}
			if name == "exec_emit" {
				given["args"] = args{"n": 1}
			}
			a := r.call(token, name, given)
			assert.NotContains(t, []calls.Status{calls.Invalid, calls.Denied}, a.Status, "%s with %#v: %s", name, blank, a.Error.Message)
		}
	}
	assert.Empty(t, r.engines["a"].Changes())
}

func TestABoolMayComeAsTextAndAnEmptyGuardIsRefused(t *testing.T) {
	r := serve(t, usual)
	token := r.token()
	for tool, given := range map[string]args{
		"stop":       {"container": "web-1", "operation": ""},
		"file_write": {"container": "web-1", "path": "f", "content": "", "if_version": ""},
		"logs":       {"container": "web-1", "follow": "true"},
		"rm":         {"container": "web-1", "force": "yes"},
	} {
		assert.Equal(t, calls.Invalid, r.call(token, tool, given).Status, tool)
	}
	assert.Equal(t, calls.Failed, r.call(token, "rm", args{"container": "web-1", "force": "false"}).Status)
	assert.Equal(t, calls.Done, r.call(token, "logs", args{"container": "web-1", "tail": json.RawMessage("5.0")}).Status)
	assert.Equal(t, calls.Done, r.call(token, "rm", args{"container": "web-1", "force": "true", "dry_run": "False"}).Status)
}

func TestABlankArgumentOfTheCatalogTakesItsDefaultUnlessItIsAValue(t *testing.T) {
	r := serve(t, usual+`  tag: {argv: [/probe, echo, "x{suffix}"], effect: read, params: {suffix: {type: choice, choices: ["", "y"], default: "y"}}}`)
	token := r.token()
	for _, blank := range []any{"", nil} {
		a := r.call(token, "exec_site_show", args{"container": "web-1", "args": args{"site": "crm", "node": blank}})
		assert.Equal(t, "crm 1\n", a.Result.Stdout.Text, a.Error.Message)
		assert.Equal(t, calls.Denied, r.call(token, "exec_site_show", args{"container": "web-1", "args": args{"site": blank}}).Status)
	}
	assert.Equal(t, "x\n", r.call(token, "exec_tag", args{"container": "web-1", "args": args{"suffix": ""}}).Result.Stdout.Text)
	assert.Equal(t, "xy\n", r.call(token, "exec_tag", args{"container": "web-1", "args": args{"suffix": nil}}).Result.Stdout.Text)
}

func TestOutputWithAStrayByteStaysText(t *testing.T) {
	r := serve(t, usual+"  menu: {argv: [menu], effect: read}\n  zip: {argv: [zip], effect: read}")
	token := r.token()
	r.engines["a"].Handle([]string{"menu"}, primitivestest.Reply("caf\xe9\n", "one\x00two\x00", 0))
	r.engines["a"].Handle([]string{"zip"}, primitivestest.Reply("\x1f\x8b\x08\x00\x00\xff\xfe", "", 0))
	r.engines["a"].Add(primitivestest.Container{Name: "web-old", Logs: []primitivestest.LogLine{{Text: "caf\xe9"}}})
	for _, call := range []string{
		callOf("exec_menu", args{"container": "web-1", "operation": "it"}), callOf("op_output", args{"id": "it"}),
		callOf("op_status", args{"id": "it"}), callOf("logs", args{"container": "web-old"}),
	} {
		body := r.post(call, bearing(token)).body
		assert.Contains(t, body, "\"text\":\"caf\ufffd\\n\",\"replaced\":true")
		assert.NotContains(t, body, "base64")
	}
	exact := r.call(token, "op_output", args{"id": "it", "exact": true}).Result.Stdout
	assert.Equal(t, calls.Stream{Encoding: "base64", Text: "Y2Fm6Qo="}, exact)
	assert.Equal(t, "base64", r.call(token, "exec_zip", web).Result.Stdout.Encoding)

	// A file that is read may be written back, so it loses no byte.
	r.call(token, "file_write", args{"container": "web-1", "path": "f", "content": args{"base64": exact.Text}})
	assert.Equal(t, exact, r.call(token, "file_read", args{"container": "web-1", "path": "f"}).Result.Content)
}

func TestOnlyAToolThatReadsOrAddsIsNotDestructive(t *testing.T) {
	r := serve(t, usual+"profiles: {app: {image: app}}")
	for name, tool := range r.tools(r.token()) {
		assert.Equal(t, !tool.Annotations.ReadOnlyHint && name != "create" && name != "start", *tool.Annotations.DestructiveHint, name)
	}
}
