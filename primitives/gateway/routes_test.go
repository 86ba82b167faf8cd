package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// dockersRoutes reads every route from the description of the API that comes with moby's types.
func dockersRoutes(t testing.TB) (routes []string) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/moby/moby/api").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "swagger.yaml"))
	require.NoError(t, err)
	path := ""
	for _, key := range regexp.MustCompile(`(?m)^(?:  (/\S+)|    (get|head|post|put|patch|delete)):`).FindAllStringSubmatch(string(text), -1) {
		if key[1] != "" {
			path = key[1]
		} else if path != "" {
			routes = append(routes, strings.ToUpper(key[2])+" "+path)
		}
	}
	require.Greater(t, len(routes), 100)
	return routes
}

var slot = regexp.MustCompile(`\{\w+\}`)

// A direct gateway is called with no connection. Its token covers web-1, and not web-red or db.
type direct struct {
	engine  *primitivestest.Engine
	handler http.Handler
}

func newDirect(t testing.TB) direct {
	blue := map[string]string{"team": "blue"}
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: `commands: {sleep: {argv: [sleep, "{n}"], effect: write, params: {n: {type: int, max: 9}}}, other: {argv: [other], effect: write}}`,
		Nodes: primitivestest.Nodes{node: {
			{Name: "web-1", ID: "aaaaaaaaaaaa1", Labels: blue}, {Name: "web-red", ID: "bbbbbbbbbbbb1"}, {Name: "db", ID: "dddddddddddd1", Labels: blue},
		}},
	})
	kit.Node(node).Handle(nil, primitivestest.Reply("", "", 0))
	spec := allowing(capability.List, capability.Inspect, capability.Events, capability.Logs, capability.Stats, capability.Stop, capability.Kill, capability.Exec)
	spec.Grants[0].Labels, spec.Grants[0].Commands = blue, []string{"sleep"}
	return direct{kit.Node(node), gateway.New(kit.Client(kit.Mint(spec), node), gateway.Options{})}
}

type hijackable struct{ *httptest.ResponseRecorder }

func (hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	return ours, bufio.NewReadWriter(bufio.NewReader(ours), nil), nil
}

// do makes a request, and ends it soon if it is a stream.
func (d direct) do(ctx context.Context, method, path, query, body string) (answer *httptest.ResponseRecorder) {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	defer func() {
		if fault := recover(); fault != nil && fault != any(http.ErrAbortHandler) {
			panic(fault)
		}
	}()
	answer = httptest.NewRecorder()
	r := &http.Request{Method: method, URL: &url.URL{Path: path, RawQuery: query}, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
	d.handler.ServeHTTP(hijackable{answer}, r.WithContext(ctx))
	return answer
}

func TestEveryRouteOfDockersIsTranslatedOrRefusedWithAReason(t *testing.T) {
	t.Parallel()
	d := newDirect(t)
	for _, route := range dockersRoutes(t) {
		method, path, _ := strings.Cut(slot.ReplaceAllString(route, "web-1"), " ")
		endpoint, known := dockerapi.Find(httptest.NewRequest(method, "/v1.47"+path, nil))
		require.True(t, known, "%s is not in the table", route)
		require.Equal(t, route, string(endpoint.Route))

		before := len(d.engine.Requests())
		answer := d.do(t.Context(), method, path, "", "")
		refused := strings.Contains(answer.Body.String(), route+" is not supported: "+endpoint.Unsupported)
		assert.Equal(t, endpoint.Unsupported != "", refused, "%s: %s", route, answer.Body)
		if refused {
			assert.Equal(t, http.StatusForbidden, answer.Code, route)
			assert.Len(t, d.engine.Requests(), before, route)
		}
	}
}

func TestBadRequestsAreRefusedInDockersFormAndReachNoEngine(t *testing.T) {
	t.Parallel()
	d := newDirect(t)
	const create = "/containers/web-1/exec"
	for _, c := range []struct {
		path, query, body string
		status            int
	}{
		{create, "", `{"Cmd":["sleep","1"],"Cmd":["other"]}`, http.StatusBadRequest},
		{create, "", `{"Cmd":["sleep","1"],"privileged":true}`, http.StatusBadRequest},
		{create, "", `{"Cmd":[]}`, http.StatusBadRequest},
		{create, "", `{"Cmd":["sleep","1"]}` + strings.Repeat(" ", dockerapi.MaxBody), http.StatusRequestEntityTooLarge},
		{"/containers/web-1/stop", "t=1&t=2", "", http.StatusBadRequest},
		{"/containers/aaaaaaaaaaaa/stop", "signal=KILL", "", http.StatusBadRequest},
		{"/containers/web-1/start", "", `{"Privileged":true}`, http.StatusBadRequest},
		{"/containers/web-1/kill", "signal=LOUD", "", http.StatusBadRequest},
		{"/containers/web-1/../db/stop", "", "", http.StatusForbidden},
		{"/libpod/containers/web-1/stop", "", "", http.StatusForbidden},
	} {
		answer := d.do(t.Context(), http.MethodPost, c.path, c.query, c.body)
		assert.Equal(t, c.status, answer.Code, answer.Body)
		var refusal struct{ Message string }
		require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &refusal))
		assert.NotEmpty(t, refusal.Message)
	}
	assert.Empty(t, d.engine.Requests())
}

func TestARequestThatCannotBeHonouredSaysWhyAndReachesNoEngine(t *testing.T) {
	t.Parallel()
	const web = "/containers/web-1"
	for _, c := range []struct {
		method, refused, allowed string
		status                   int
		says                     string
	}{
		{"GET", "/json?size=1", "/json?size=0", http.StatusForbidden, "does not measure"},
		{"GET", "/logs?stdout=1&details=1", "/logs?stdout=1&details=0", http.StatusBadRequest, "details is not supported"},
		{"GET", "/logs", "/logs?stderr=1", http.StatusBadRequest, "at least one stream"},
		{"POST", "/wait?condition=stopped", "/wait?condition=not-running", http.StatusBadRequest, "condition must be"},
		{"DELETE", "?link=1", "?link=0", http.StatusForbidden, "there are no links"},
	} {
		t.Run(c.says, func(t *testing.T) {
			s := newSite(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "web-1", State: primitives.Exited}}}},
				allowing(capability.Inspect, capability.Logs, capability.Remove), gateway.Options{})
			status, text := s.send(c.method, web+c.refused, "")
			assert.Equal(t, c.status, status)
			assert.Contains(t, text, c.says)
			assert.Empty(t, s.engine.Requests())
			status, text = s.send(c.method, web+c.allowed, "")
			assert.Less(t, status, http.StatusMultipleChoices, text)
		})
	}
}

func TestWithNoClientOnlyAPingIsAnswered(t *testing.T) {
	t.Parallel()
	d := direct{handler: gateway.New(nil, gateway.Options{})}
	for line, want := range map[string]int{
		"GET /_ping": http.StatusOK, "HEAD /_ping": http.StatusOK,
		"GET /version": http.StatusUnauthorized, "POST /containers/web-1/stop": http.StatusUnauthorized,
	} {
		method, path, _ := strings.Cut(line, " ")
		assert.NotPanics(t, func() { assert.Equal(t, want, d.do(t.Context(), method, path, "", "").Code, line) })
	}
}

func FuzzTheEngineSeesOnlyWhatTheTokenAllows(f *testing.F) {
	for _, route := range dockersRoutes(f) {
		if method, path, _ := strings.Cut(route, " "); strings.HasPrefix(path, "/containers/") && !strings.Contains(path, "/wait") {
			f.Add(method, slot.ReplaceAllString(path, "web-red"), "", `{}`)
		}
	}
	for _, container := range []string{"web-1", "aaaaaaaaaaaa", "db", "bbbbbbbbbbbb"} {
		f.Add("POST", "/v1.44/containers/"+container+"/exec", "", `{"Cmd":["sleep","1"],"AttachStdout":true,"Env":[],"User":""}`)
		f.Add("POST", "/containers/"+container+"/exec", "", `{"Cmd":["other"]}`)
		f.Add("POST", "/containers/"+container+"/kill", "signal=hup", "")
		f.Add("POST", "/containers/"+container+"/stop", "t=1", "")
		f.Add("GET", "/containers/"+container+"/logs", "stdout=1&tail=5&since=1.5", "")
		f.Add("DELETE", "/containers/"+container, "force=1", "")
	}
	f.Add("GET", "/containers/json", `all=1&filters={"label":["a=b"]}`, "")

	lookUps := []primitivestest.Op{"ping", "version", "image-inspect", primitivestest.OpInspect, primitivestest.OpList, primitivestest.OpEvents}
	actions := []primitivestest.Op{primitivestest.OpLogs, primitivestest.OpStats, primitivestest.OpStop, primitivestest.OpExecStart, "kill", "wait", "shim"}
	ownValue := regexp.MustCompile(`^(|[0-9.]+|true|false|all|[A-Z0-9+-]+|not-running|next-exit|\{[^\\]*\})$`)
	f.Fuzz(func(t *testing.T, method, path, query, body string) {
		d := newDirect(t)
		var made struct{ ID string }
		if answer := d.do(t.Context(), method, path, query, body); answer.Code == http.StatusCreated {
			require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &made))
			d.do(t.Context(), http.MethodPost, "/exec/"+made.ID+"/start", "", "")
		}
		web, _ := d.engine.Container("web-1")
		for _, r := range d.engine.Requests() {
			if slices.Contains(lookUps, r.Op) {
				assert.Contains(t, []string{http.MethodGet, http.MethodHead}, r.Method)
				assert.NotContains(t, r.Query.Get("filters"), "label")
				continue
			}
			// The shim is installed and started on the checked container, with requests of our own.
			require.Equal(t, web.ID, r.ContainerID, "%+v", r)
			if r.Op == "exec-create" || r.Op == "exec-inspect" || r.Op == "put-archive" {
				assert.NotContains(t, r.Argv, "other")
				continue
			}
			require.Contains(t, actions, r.Op)
			for key, values := range r.Query {
				assert.Regexp(t, ownValue, strings.Join(values, " "), key)
			}
			if r.Op == primitivestest.OpExecStart {
				assert.Regexp(t, `^sleep [0-9]$`, strings.Join(r.Argv, " "))
				assert.Empty(t, r.User+r.Dir+strings.Join(r.Env, ""))
			}
		}
	})
}
