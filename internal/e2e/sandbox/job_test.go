//go:build linux

package sandbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const watch = "capdock approve --watch --key approver.key"

// fixBug explores the project, and mends what its test finds.
func (a *agent) fixBug(p project) {
	assert.NotEmpty(a, a.do("file_ls", nil).Result.Items)
	assert.Contains(a, a.expect("failed", "exec_test", nil).output(), "wrong total")
	if test, listed := p.oneTest["test"]; listed {
		assert.Contains(a, strings.Split(a.do("exec_test_list", nil).output(), "\n"), test)
	}
	assert.Contains(a, a.expect("failed", "exec_test_one", args{"args": p.oneTest}).output(), "wrong total")
	found := a.do("file_grep", args{"pattern": "price - postage"}).Result.Items
	require.Len(a, found, 1)
	require.Equal(a, p.buggy, found[0].Path)
	assert.Contains(a, a.do("file_read", args{"path": "/work/" + p.buggy}).Result.Content.Text, "price - postage")
	a.do("file_edit", args{"path": p.buggy, "old": "- postage", "new": "+ postage"})
	a.do("exec_test_one", args{"args": p.oneTest})
	assert.Regexp(a, `(?m)^\+.*price \+ postage`, a.do("exec_git_diff", nil).output())
}

func (a *agent) commit(message string) {
	a.do("exec_git_add", nil)
	a.do("exec_git_commit", args{"stdin": message})
}

// work is the whole job, and ends in two commits.
func (a *agent) work(p project, downloads func() int64) {
	a.fixBug(p)
	a.do("file_mv", args{"from": p.buggy, "to": "/work/" + p.renamed})
	a.commit("Add the postage")

	for name, content := range p.uses {
		a.do("file_write", args{"path": name, "content": content})
	}
	a.expect("failed", "exec_test", nil)
	require.Zero(a, downloads())
	a.do("exec_install", nil)
	require.Positive(a, downloads())
	assert.Equal(a, "no-file", a.expect("failed", "file_stat", args{"path": ranAtInstall}).Error.Code)

	a.do("restart", args{"grace": "1s"})
	a.do("exec_test", nil)
	a.commit("Use the tax rate")
	assert.Equal(a, 1, strings.Count(a.do("exec_git_status", nil).output(), "\n"), "only the branch")
	assert.Equal(a, 3, strings.Count(a.do("exec_git_log", nil).output(), "\n"))
}

// checkResult holds that the person's own repository has all of the agent's work.
func (p *person) checkResult(of project) {
	assert.Equal(p, "Use the tax rate\nAdd the postage\nOpen the shop\n", p.sh(`git -C "$PROJECT" log --format=%s`))
	assert.Contains(p, p.sh(`cd "$PROJECT"; test ! -e `+of.buggy+"; cat "+of.renamed), "price + postage")
	for name := range of.uses {
		p.sh(`test -s "$PROJECT"/` + name)
	}
}

func TestAnAgentDoesTheWholeJobWithOneApproval(t *testing.T) {
	docker := realtest.Local(t)
	for _, job := range []struct {
		project
		clients map[string]func(*person) *agent
	}{
		{goProject(), map[string]func(*person) *agent{"go-sdk": overSDK, "mcp-go": overMark3}},
		{pythonProject(), map[string]func(*person) *agent{"go-sdk": overSDK}},
		{nodeProject(), map[string]func(*person) *agent{"mcp-go": overMark3}},
	} {
		t.Run(job.language, func(t *testing.T) {
			image := buildImage(t, docker, job.toolchain)
			for name, connect := range job.clients {
				t.Run(name, func(t *testing.T) { doJob(newPerson(t, docker.Host()), docker, image, job.project, connect) })
			}
		})
	}
}

func doJob(p *person, docker *realtest.Engine, image string, of project, connect func(*person) *agent) {
	registry, requests := of.serveRegistry(p.T)
	p.own(of.files)
	name := p.setUp(docker, fmt.Sprintf("--sandbox %s --image %s --registry %s", of.language, image, registry))
	asked, a := p.approve(watch), connect(p)
	a.do("create", nil)
	a.do("start", nil)
	p.sh(`git clone -q "$PROJECT" copy; capdock file put ` + name + " work . --from copy") // no tool can name a folder of the host

	a.work(of, requests.Load)
	writeFiles(p.T, p.dir, map[string]string{"work.patch": a.do("exec_git_patch", args{"args": args{"commits": 2}}).Result.Stdout.Text})
	p.sh(`git -C "$PROJECT" am < work.patch`)
	p.checkResult(of)
	require.Len(p, asked(), 1)
	assert.Contains(p, asked()[0], "install")

	// Beyond the job: a package that is installed by name is shown to the approver.
	before := requests.Load()
	a.do("exec_install_one", args{"args": args{"package": of.oneDependency}})
	assert.Greater(p, requests.Load(), before)
	require.Len(p, asked(), 2)
	assert.Contains(p, asked()[1], of.oneDependency)
}

func TestTheManualLeadsFromAnEmptyFolderToAReviewedPatch(t *testing.T) {
	docker, of := realtest.Private(t), goProject() // the manual's container has a name that may be taken elsewhere
	page, err := os.ReadFile("docs/agents.md")
	require.NoError(t, err)
	blocks := func(language string) (found []string) {
		for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(page), -1) {
			found = append(found, match[1])
		}
		return found
	}
	steps := blocks("sh")
	require.Len(t, steps, 4)
	registry, requests := of.serveRegistry(t)
	p := newPerson(t, docker.Host())
	p.own(of.files)
	p.env = append(p.env, "IMAGE="+buildImage(t, docker.Engine, of.toolchain))
	p.sh(strings.Replace(steps[0], "capdock init", "capdock init --registry "+registry, 1))
	p.env = append(p.env, "CAPDOCK_TOKEN="+p.sh("cat agent.token")) // which that step exported

	var settings struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(blocks("json")[0], "/srv/capdock", p.dir)), &settings))
	server := settings.MCPServers["capdock"]
	asked := p.approve(steps[1])
	overMark3Stdio(p, server.Command, server.Args).work(of, requests.Load)
	assert.Len(t, asked(), 1)

	assert.Contains(t, p.sh(steps[2]), "+\treturn price + postage")
	p.sh(steps[3])
	p.checkResult(of)
	var left []any
	docker.Must(t, http.MethodGet, "/containers/json?all=1", "", &left)
	assert.Empty(t, left)
}

func TestAMountedRepositoryIsChangedButNotItsGitFolder(t *testing.T) {
	docker, of := realtest.Local(t), nodeProject()
	image := buildImage(t, docker, of.toolchain)
	p := newPerson(t, docker.Host())
	repository := p.own(of.files)
	registry, _ := of.serveRegistry(t)
	flags := `--sandbox node --mount "$PROJECT" --image ` + image + " --registry " + registry
	if os.Getuid() == 0 {
		refusal, err := p.command("capdock init " + flags).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(refusal), "other than root")
		p.sh(`chown -R 1234:1234 "$PROJECT"`)
	}
	p.setUp(docker, flags)
	a, before := overSDK(p), p.sh(`cat "$PROJECT"/.git/config`)
	assert.NotContains(t, a.tools, "exec_git_commit")
	a.do("create", nil)
	a.do("start", nil)
	a.fixBug(of)
	assert.Equal(t, " M "+of.buggy+"\n", p.sh(`git -C "$PROJECT" status --short`))
	p.sh(`cd "$PROJECT"; test "$(stat -c %u:%g . ` + of.buggy + ` | uniq | wc -l)" = 1`)

	for _, path := range []string{".git/config", ".git/hooks/pre-commit"} {
		a.expect("failed", "file_write", args{"path": path, "content": "changed"})
	}
	a.do("file_write", args{"path": "move.test.js", "content": "require('fs').renameSync('.git', 'moved')"})
	assert.Contains(t, a.expect("failed", "exec_test_one", args{"args": args{"file": "move.test.js"}}).output(), "EBUSY")
	assert.Equal(t, before, p.sh(`cat "$PROJECT"/.git/config`))
	assert.NoFileExists(t, filepath.Join(repository, ".git/hooks/pre-commit"))
}

func TestTheSandboxesToolsFitInEighteenKilobytes(t *testing.T) {
	for _, language := range []string{"go", "python", "node"} {
		p := newPerson(t, "unix://"+filepath.Join(t.TempDir(), "absent.sock"))
		p.sh("capdock init --image any --sandbox " + language + "; capdock mint --key issuer.key --spec agent.yaml --out agent.token")
		address, token := p.serve()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		list, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		for _, tool := range []string{"file_mv", "file_mkdir", "file_chmod", "file_batch", "exec_test_one", "exec_install", "exec_git_commit", "op_wait"} {
			assert.Contains(t, string(list), `"name":"`+tool+`"`)
		}
		assert.Equal(t, 2, strings.Count(string(list), "Each call waits"), "the two installs")
		assert.Less(t, len(list), 18_000, language)
		t.Logf("%s: %d tools in %d bytes", language, strings.Count(string(list), `"inputSchema"`), len(list))
	}
}
