package service_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// sample returns the first YAML sample of the gateway's two pages that holds this text.
func sample(t *testing.T, text string) string {
	t.Helper()
	guide, err := os.ReadFile("../../../docs/gateway.md")
	require.NoError(t, err)
	reference, err := os.ReadFile("../../../docs/gateway-reference.md")
	require.NoError(t, err)
	samples := regexp.MustCompile("(?ms)^```yaml\n(.*?)^```$").FindAllStringSubmatch(string(guide)+string(reference), -1)
	i := slices.IndexFunc(samples, func(match []string) bool { return strings.Contains(match[1], text) })
	require.GreaterOrEqual(t, i, 0, text)
	return samples[i][1]
}

// documented serves the sample that has this entry, in front of some containers.
func documented(t *testing.T, entry string) (*site, *program) {
	t.Helper()
	t.Parallel()
	healed := map[string]string{"autoheal": "true"}
	s := newSite(t,
		primitivestest.Container{
			Name: "web-1", Labels: map[string]string{"routed": "true"}, Env: []string{"VIRTUAL_HOST=shop.example", "PASSWORD=hunter2"},
			Logs: []primitivestest.LogLine{{Text: "served"}},
		},
		primitivestest.Container{Name: "old", Labels: healed, Age: time.Hour}, primitivestest.Container{Name: "young", Labels: healed, Age: time.Second},
		primitivestest.Container{Name: "bench-1"}, primitivestest.Container{Name: "mariadb", Age: time.Hour},
	)
	text := sample(t, "socket: run/"+entry+"/docker.sock")
	if !strings.Contains(text, "nodes:") {
		text = oneNode + text
	}
	return s, s.serve(text, service.Options{}).entry(entry)
}

// expect makes a request such as "GET /info", and returns its answer.
func (p *program) expect(status int, request string) string {
	p.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	got, answer := p.send(method, path, "")
	assert.Equal(p.t, status, got, "%s: %s", request, answer)
	return answer
}

func TestTheFirstSampleListsItsContainersAndStopsNone(t *testing.T) {
	s, viewer := documented(t, "viewer")
	list := viewer.expect(http.StatusOK, "GET /containers/json")
	assert.Contains(t, list, "/web-1")
	assert.NotContains(t, list, "mariadb")
	assert.Contains(t, viewer.expect(http.StatusForbidden, "POST /containers/web-1/stop"),
		"capdock: denied (verb): stop local/web-1: link 1 grant 1 allows only the verbs list, inspect, logs")
	assert.Empty(t, s.engine.Changes())
}

func TestTheReverseProxySeesRoutedContainersAndOneVariable(t *testing.T) {
	_, router := documented(t, "router")
	assert.NotContains(t, router.expect(http.StatusOK, "GET /containers/json"), "mariadb")
	inspected := router.expect(http.StatusOK, "GET /containers/web-1/json")
	assert.Contains(t, inspected, "VIRTUAL_HOST=shop.example")
	assert.NotContains(t, inspected, "hunter2")
	router.expect(http.StatusForbidden, "GET /containers/mariadb/json")
	router.events()
}

func TestTheDashboardWatchesAndChangesNothing(t *testing.T) {
	s, dashboard := documented(t, "dashboard")
	assert.Contains(t, dashboard.expect(http.StatusOK, "GET /containers/json"), "mariadb")
	dashboard.expect(http.StatusOK, "GET /containers/mariadb/stats?stream=0&one-shot=1")
	assert.Contains(t, dashboard.expect(http.StatusOK, "GET /containers/web-1/logs?stdout=1"), "served")
	dashboard.expect(http.StatusForbidden, "GET /containers/mariadb/logs?stdout=1")
	dashboard.expect(http.StatusForbidden, "POST /containers/web-1/restart")
	assert.Empty(t, s.engine.Changes())
}

func TestTheRestarterRestartsOnlyOldContainersThatOptedIn(t *testing.T) {
	s, restarter := documented(t, "restarter")
	assert.Contains(t, restarter.expect(http.StatusOK, "GET /containers/json"), "/young")
	restarter.expect(http.StatusForbidden, "POST /containers/young/restart")
	restarter.expect(http.StatusForbidden, "POST /containers/mariadb/restart")
	restarter.expect(http.StatusForbidden, "POST /containers/old/stop")
	assert.Empty(t, s.engine.Changes())
	restarter.expect(http.StatusNoContent, "POST /containers/old/restart")
	assert.Len(t, s.engine.Changes(), 1)
}

func TestThePythonServiceMigratesItsSitesAndRemovesItsContainers(t *testing.T) {
	s, worker := documented(t, "worker")
	s.engine.Handle([]string{"bench"}, primitivestest.Reply("migrated\n", "", 0))
	assert.Equal(t, http.StatusForbidden, worker.status("bench-1", "bench", "--site", "other", "migrate"))
	assert.Equal(t, http.StatusForbidden, worker.status("bench-1", "bash", "-c", "bench --site crm migrate"))
	worker.expect(http.StatusForbidden, "DELETE /containers/mariadb")
	assert.Empty(t, s.engine.Changes())

	assert.Equal(t, ran{output: "migrated\n"}, worker.exec("bench-1", "bench", "--site", "crm", "migrate"))
	worker.expect(http.StatusNoContent, "POST /containers/bench-1/stop")
	worker.expect(http.StatusNoContent, "DELETE /containers/bench-1")
	_, exists := s.engine.Container("bench-1")
	assert.False(t, exists)
}

func TestTheSampleWithATokenFileUsesIt(t *testing.T) {
	s, job := documented(t, "job")
	job.expect(http.StatusForbidden, "GET /containers/json")
	s.write("job.token", s.mint(time.Hour, "web-*", capability.List).Encode())
	assert.Contains(t, job.expect(http.StatusOK, "GET /containers/json"), "/web-1")
}

func TestTheComposeSampleSharesTheSocketsFolder(t *testing.T) {
	var project struct {
		Services map[string]struct {
			Environment map[string]string
			Volumes     []string
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(sample(t, "services:")), &project))
	assert.Contains(t, project.Services["capdock"].Volumes, "router:/run/router")
	assert.Equal(t, []string{"router:/run/router:ro"}, project.Services["router"].Volumes)
	assert.Equal(t, "unix:///run/router/docker.sock", project.Services["router"].Environment["DOCKER_HOST"])
}
