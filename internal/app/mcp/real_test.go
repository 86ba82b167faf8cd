package mcpserver_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/examples/agent/sandbox"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const pythonScript = "../../../examples/python/teardown.py"

func TestAPythonScriptStopsAndRemovesAContainer(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	docker := realtest.Local(t)
	r := serve(t, keysAndAudit+onSQLite+"nodes: {a: "+docker.Host()+"}")
	box := docker.Run(t, "web", "")
	run := func(token capability.Token) (string, error) {
		cmd := exec.CommandContext(t.Context(), python, "-I", "-S", pythonScript, box.Name) // with no site packages
		cmd.Env = append(os.Environ(), "CAPDOCK_URL="+r.url+"/mcp", "CAPDOCK_TOKEN="+token.Encode())
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	out, err := run(r.token(only("*")))
	require.Error(t, err)
	assert.Contains(t, out, "denied (verb)")
	assert.Equal(t, "running", docker.State(t, box.ID))

	for _, want := range []string{"stop: done\nrm: done\n", "stop: unchanged\nrm: unchanged\n"} {
		out, err = run(r.token())
		require.NoError(t, err, out)
		assert.Equal(t, want, out)
		assert.Equal(t, realengine.Gone, docker.State(t, box.ID))
	}
}

func TestListsAndCodesOnARealEngine(t *testing.T) {
	docker := realtest.Local(t)
	r := serve(t, keysAndAudit+onSQLite+"nodes: {a: "+docker.Host()+"}\nprofiles: {lost: {image: \"capdock-absent:1\"}}")
	prefix, grant := realengine.UniqueName("page"), everything()
	grant.Containers = []string{prefix + "-*"}
	token := r.token(grant)
	var want []string
	for range 5 {
		want = append(want, docker.Create(t, prefix, fmt.Sprintf(`{"Labels": {"note": %q}, "HostConfig": {"LogConfig": {"Type": "none"}}}`, strings.Repeat("x", 12<<10))).Name)
	}
	created := r.pages(token, "events", args{"since": "10m", "wait": "1s"}, nil)
	assert.Equal(t, want, each(created, func(it item) string { return it.Container.Name }))

	assert.Equal(t, "logs-unreadable", r.call(token, "logs", args{"container": want[0]}).Error.Code)
	assert.Equal(t, "no-image", r.call(token, "create", args{"container": prefix + "-new"}).Error.Code)
	listed := r.pages(token, "ps", args{}, func(first answer) {
		require.Equal(t, calls.Done, r.call(token, "rm", args{"container": first.Result.Items[0].Name}).Status)
	})
	assert.ElementsMatch(t, want, each(listed, func(it item) string { return it.Name }))
}

func TestAClientIsToldWhatItsCommandLeftRunning(t *testing.T) {
	docker := realtest.Local(t)
	r := serve(t, keysAndAudit+onSQLite+fmt.Sprintf("nodes: {a: %q}\nshim: %q", docker.Host(), realtest.Shim(t))+`
commands:
  spawn: {argv: [/probe, background, stubborn], effect: write}
  tidy: {argv: [/probe, echo, started], effect: write}`)
	box, token := docker.Run(t, "web", ""), r.token()
	text := func(tool string, arguments args) string {
		got := r.post(callOf(tool, arguments), bearing(token))
		require.Equal(t, calls.Done, r.answerIn(got).Status, got.body)
		return got.body
	}
	for _, shown := range []string{text("exec_spawn", args{"container": box.Name, "operation": "it"}), text("op_status", args{"id": "it"})} {
		assert.Contains(t, shown, `"killed":{"count":1,"programs":["probe"]}`)
		assert.Contains(t, shown, "processes that outlived the command were killed")
	}
	assert.NotContains(t, text("exec_tidy", args{"container": box.Name}), "killed")
}

func TestAnMCPClientDoesTheAgentsJobAndThenDeletesByApproval(t *testing.T) {
	t.Parallel()
	realtest.Local(t)
	box, err := sandbox.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, box.Close()) })
	s := newSite(t, keysAndAudit+onSQLite+fmt.Sprintf("nodes: {%s: %q}\nshim: %q\ncatalog: %q", sandbox.Node, box.Host, box.Shim, box.Catalog))
	s.issuer = box.Issuer
	s.trust("issuer.pub", box.Issuer)
	r := s.serve(service.Options{ApprovalWait: patience})
	agent := func(token capability.Token) func(string, args, calls.Status) answer {
		session := connect(t, r.transport(token), nil, "")
		return func(tool string, arguments args, want calls.Status) answer {
			t.Helper()
			arguments["container"] = box.Container
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
			require.NoError(t, err)
			a := read(t, result)
			require.Equal(t, want, a.Status, "%s: %s", tool, a.Error.Message)
			return a
		}
	}
	token, err := box.AgentToken()
	require.NoError(t, err)
	do := agent(token)

	do("exec_deps_install", args{}, calls.Done)
	failing := do("exec_test", args{}, calls.Failed).Result
	assert.Contains(t, failing.Stdout.Text+failing.Stderr.Text, "FAIL total")
	found := do("file_grep", args{"pattern": "^total ="}, calls.Done).Result.Items
	require.Len(t, found, 1)
	bug := found[0]
	assert.Contains(t, do("file_read", args{"path": bug.Path}, calls.Done).Result.Content.Text, bug.Text)
	fixed := strings.Replace(bug.Text, "- postage", "+ postage", 1)
	do("file_patch", args{"diff": fmt.Sprintf("--- a/%[1]s\n+++ b/%[1]s\n@@ -%[2]d +%[2]d @@\n-%[3]s\n+%[4]s\n", bug.Path, bug.Line, bug.Text, fixed)}, calls.Done)
	do("exec_test", args{}, calls.Done)
	assert.Contains(t, do("exec_diff", args{}, calls.Done).Result.Stdout.Text, "+"+fixed)

	do("exec_sh", args{}, calls.Denied)
	do("file_edit", args{"path": "cart.test", "old": "1500", "new": "900"}, calls.Denied)
	do("file_read", args{"path": "../etc/passwd"}, calls.Denied)
	do("exec_net_check", args{}, calls.Failed)
	assert.Equal(t, 1, box.Downloads())

	careful := agent(s.mint(capability.Spec{
		Grants:  []capability.Grant{{Nodes: []string{sandbox.Node}, Containers: []string{box.Container}, Verbs: []capability.Verb{capability.FileDelete}, Roots: []string{"workspace"}}},
		Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}},
	}))
	deleted := async(func() answer { return careful("file_rm", args{"path": "deps/tax.calc"}, calls.Done) })
	assert.Contains(t, r.queued().Request.String(), "deps/tax.calc")
	do("file_stat", args{"path": "deps/tax.calc"}, calls.Done)
	r.sign(s.approver)
	receive(t, deleted)
	assert.Equal(t, "no-file", do("file_stat", args{"path": "deps/tax.calc"}, calls.Failed).Error.Code)
}
