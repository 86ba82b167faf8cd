package gateway_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const profileCatalog = `
profiles:
  job: {image: job, argv: [say, "{n}"], auto_remove: true, params: {n: {type: int, max: 9, default: 1}}, secrets: {KEY: key}}
  app:
    image: "app:{tag}"
    args: [serve]
    user: "1000"
    memory: "{mb}m"
    cpus: "0.5"
    env: {MODE: "{mode}"}
    labels: {team: blue}
    volumes: [{name: data, target: /data}]
    binds: [{source: /srv/conf, target: /conf}]
    networks: [{name: front, aliases: [app]}]
    ports: ["8080:80"]
    extra_hosts: ["db:10.0.0.5"]
    ulimits: {nofile: {soft: 64, hard: 128}}
    capabilities: [CHOWN]
    restart: on-failure:3
    stop_signal: INT
    healthcheck: {argv: [check], interval: 2s}
    params:
      tag: {type: choice, choices: ["1", "2"]}
      mode: {type: choice, choices: [dev, prod], default: prod}
      mb: {type: int, min: 64, max: 2048, default: 64}
  login: {image: login, secrets: {PASSWORD: {from: caller}}}
  named: {image: named, env: {SITE: "{site}"}, params: {site: {type: name}}}
  twin-a: {image: twin, hostname: a}
  twin-b: {image: twin, hostname: b}
  fetched: {image: "registry.test/tool:1", pull: missing}
`

var running = []capability.Verb{capability.Create, capability.Start, capability.Logs, capability.Inspect, capability.List}

func profileSite(t *testing.T, spec capability.Spec, options gateway.Options) *site {
	t.Helper()
	s := newSite(t, primitivestest.Config{CatalogYAML: profileCatalog, Secrets: map[string]string{"key": "hunter2-hunter2"}, Nodes: primitivestest.Nodes{node: {
		{Name: "web-old", Image: "old:1"}, {Name: "db", Image: "db:1"},
	}}}, spec, options)
	s.engine.Handle([]string{"say"}, primitivestest.Reply("out hunter2-hunter2\n", "err\n", 3))
	return s
}

// send makes a request that Docker's own client could not.
func (s *site) send(method, path, body string) (status int, text string) {
	s.t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(s.host, "unix://"))
	}}
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://gateway"+path, strings.NewReader(body))
	require.NoError(s.t, err)
	response, err := transport.RoundTrip(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(data)
}

// created makes a container, and returns what the engine was asked for.
func (s *site) created(name, body string) (asked container.CreateRequest, id string) {
	s.t.Helper()
	status, text := s.send("POST", "/containers/create?name="+name, body)
	require.Equal(s.t, http.StatusCreated, status, text)
	var made container.CreateResponse
	require.NoError(s.t, json.Unmarshal([]byte(text), &made))
	for _, r := range s.engine.Changes() {
		if r.Op == primitivestest.OpCreate {
			asked = container.CreateRequest{}
			require.NoError(s.t, json.Unmarshal(r.Body, &asked))
		}
	}
	return asked, made.ID
}

func TestACreateGetsItsArgumentsFromWhatItGivesAndTheRestFromItsProfile(t *testing.T) {
	t.Parallel()
	s := profileSite(t, allowing(running...), gateway.Options{})
	asked, _ := s.created("web-1", `{"Image": "docker.io/library/app:2", "Cmd": ["serve"], "User": "1000", "Env": ["MODE=dev"],
		"Labels": {"team": "blue"}, "Volumes": {"/data": {}}, "ExposedPorts": {"80/tcp": {}}, "StopSignal": "SIGINT",
		"Healthcheck": {"Test": ["CMD", "check"], "Interval": 2000000000},
		"HostConfig": {"Memory": 1073741824, "NanoCpus": 500000000, "Binds": ["data:/data:rw"], "Tmpfs": {"/tmp": ""},
			"Mounts": [{"Type": "bind", "Source": "/srv/conf", "Target": "/conf", "ReadOnly": true}], "NetworkMode": "front",
			"PortBindings": {"80/tcp": [{"HostIp": "", "HostPort": "8080"}]}, "ExtraHosts": ["db:10.0.0.5"], "ReadonlyRootfs": true,
			"Ulimits": [{"Name": "nofile", "Soft": 64, "Hard": 128}], "CapAdd": ["CAP_CHOWN"], "CapDrop": ["ALL"], "Init": true,
			"SecurityOpt": ["no-new-privileges:true"], "RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 3}},
		"NetworkingConfig": {"front": null, "EndpointsConfig": {"front": {"Aliases": ["app"]}}}}`)
	assert.Equal(t, "app:2", asked.Image)
	assert.Contains(t, asked.Env, "MODE=dev")
	assert.EqualValues(t, 1<<30, asked.HostConfig.Memory)

	asked, _ = s.created("web-2", `{"Image": "app:1", "AttachStdout": true, "Env": [], "HostConfig": {"NetworkMode": "default",
		"MemorySwappiness": -1, "RestartPolicy": {"Name": "no"}, "OomKillDisable": false, "PidsLimit": 0, "KernelMemory": 0, "Dns": []},
		"NetworkingConfig": {"EndpointsConfig": {"default": {"Aliases": null, "MacAddress": "", "Gateway": ""}}}}`)
	assert.Contains(t, asked.Env, "MODE=prod")
	assert.EqualValues(t, 64<<20, asked.HostConfig.Memory)
	assert.True(t, asked.HostConfig.ReadonlyRootfs)

	asked, _ = s.created("web-3", `{"Image": "login:latest", "Env": ["PASSWORD=open-sesame-now"]}`)
	assert.Contains(t, asked.Env, "PASSWORD=open-sesame-now")
	asked, _ = s.created("web-4", `{"Image": "twin", "Hostname": "b"}`)
	assert.Equal(t, "b", asked.Hostname)
	status, _ := s.send("POST", "/containers/create?name=web-4", `{"Image": "job"}`)
	assert.Equal(t, http.StatusConflict, status)
}

func TestACreateThatDiffersIsRefusedByItsKey(t *testing.T) {
	t.Parallel()
	s := profileSite(t, allowing(running...), gateway.Options{})
	host := func(setting string) string { return `"Image": "app:1", "HostConfig": {` + setting + `}` }
	for body, want := range map[string]string{
		`"Image": "sesame"`:                                   "with that image",
		`"Image": "twin"`:                                     "fits both twin-a and twin-b",
		`"Image": "login"`:                                    "PASSWORD",
		`"Image": "named", "Env": ["SITE=sesame"]`:            "site",
		`"Image": "job", "Env": ["KEY=hunter2-hunter2"]`:      "names a secret",
		`"Image": "job", "Cmd": ["say", "sesame"]`:            "its argv",
		`"Image": "job", "Tty": true`:                         "Tty",
		`"Image": "job", "OpenStdin": true`:                   "OpenStdin",
		`"Image": "job", "Domainname": "sesame"`:              "Domainname",
		`"Image": "app:1", "Entrypoint": ["sesame"]`:          "its argv",
		`"Image": "app:1", "Cmd": ["sesame"]`:                 "its args",
		`"Image": "app:1", "User": "0"`:                       "its user",
		`"Image": "app:1", "Env": ["MODE=sesame"]`:            "MODE",
		`"Image": "app:1", "Labels": {"team": "sesame"}`:      "team",
		`"Image": "app:1", "Labels": {"other": "sesame"}`:     "other",
		`"Image": "app:1", "Volumes": {"/sesame": {}}`:        "its volumes",
		`"Image": "app:1", "Healthcheck": {"Test": ["NONE"]}`: "Healthcheck.Test",

		host(`"Memory": 4294967296`):                       "its memory",
		host(`"MemorySwap": -1`):                           "its swap",
		host(`"NanoCpus": 2000000000`):                     "its cpus",
		host(`"PidsLimit": -1`):                            "its pids",
		host(`"Privileged": true`):                         "privileged",
		host(`"AutoRemove": true`):                         "auto_remove",
		host(`"PidMode": "host"`):                          "host_pid",
		host(`"NetworkMode": "host"`):                      "host_network",
		host(`"NetworkMode": "none"`):                      "its networks",
		host(`"NetworkMode": "container:sesame"`):          "its networks",
		host(`"Binds": ["/sesame:/conf"]`):                 "binds",
		host(`"Binds": ["/srv/conf:/conf:rw"]`):            "binds",
		host(`"CapAdd": ["SYS_ADMIN"]`):                    "its capabilities",
		host(`"CapDrop": ["CHOWN"]`):                       "its capabilities",
		host(`"SecurityOpt": ["seccomp=unconfined"]`):      "unconfined",
		host(`"Devices": [{"PathOnHost": "/dev/sesame"}]`): "its devices",
		host(`"VolumesFrom": ["sesame"]`):                  "HostConfig.VolumesFrom",
		host(`"CpuShares": 2`):                             "HostConfig.CpuShares",
		host(`"LogConfig": {"Config": {"a": "sesame"}}`):   "HostConfig.LogConfig.Config",

		host(`"PortBindings": {"80/tcp": [{"HostIp": "0.0.0.0"}]}`):                                       "its ports",
		host(`"Mounts": [{"Type": "volume", "Target": "/data", "VolumeOptions": {"Subpath": "sesame"}}]`): "VolumeOptions.Subpath",
	} {
		status, text := s.send("POST", "/containers/create?name=web-1", "{"+body+"}")
		assert.Equal(t, http.StatusForbidden, status, body)
		assert.Contains(t, text, want, body)
		assert.NotRegexp(t, "sesame|hunter2", text, body)
	}
	status, text := s.send("POST", "/containers/create?name=web-1", "{"+host(`"privileged": true`)+"}")
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Contains(t, text, "privileged")
	status, _ = s.send("POST", "/containers/create?name=db-1", "{"+host("")+"}")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Empty(t, s.Changes())
	s.created("web-1", "{"+host("")+"}")
}

func TestAMissingImageIsNoNotFound(t *testing.T) {
	t.Parallel()
	s := profileSite(t, allowing(running...), gateway.Options{})
	s.engine.RemoveImage("job")
	status, text := s.send("POST", "/containers/create", `{"Image": "job"}`)
	assert.Equal(t, http.StatusInternalServerError, status)
	assert.Contains(t, text, "image")
}

func TestACreateThatMeetsAMissingContainerIsNoNotFound(t *testing.T) {
	t.Parallel()
	s := profileSite(t, allowing(running...), gateway.Options{})
	s.engine.Fail(primitivestest.OpCreate, http.StatusNotFound, "No such container: other")
	status, text := s.send("POST", "/containers/create?name=web-1", `{"Image": "job"}`)
	assert.Equal(t, http.StatusInternalServerError, status)
	assert.Contains(t, text, "No such container: other")
	for _, record := range s.Audit() {
		assert.Equal(t, capability.Create, record.Verb, "the path names no container to look for")
	}
	s.created("web-1", `{"Image": "job"}`)
}

func TestACreateWithNoNameGetsOneThatEveryLinkAllowsAndKeepsItForItsApproval(t *testing.T) {
	t.Parallel()
	var s *site
	spec := allowing(running...)
	spec.Grants[0].Containers, spec.Caveats = []string{"web-*", "job-*-tmp"}, []string{`container.name.startsWith("job-")`}
	approvals := 0
	s = profileSite(t, spec, gateway.Options{Approve: func(_ context.Context, denial *enforce.Denial, again func([]enforce.Approval) error) error {
		approvals++
		approval, err := enforce.Approve(s.Approvers[0], denial.Approval, s.Now(), time.Minute)
		assert.NoError(t, err)
		return again([]enforce.Approval{approval})
	}})
	for _, body := range []string{`{"Image": "job"}`, `{"Image": "job"}`, `{"Image": "named", "Env": ["SITE=crm"]}`} {
		_, id := s.created("", body)
		made, _ := s.engine.Container(id)
		assert.Regexp(t, `^job-[a-z2-7]{12}-tmp$`, made.Name)
	}
	assert.Equal(t, 1, approvals)
}

func TestAttachMissesNothingOfAContainerThatRemovesItself(t *testing.T) {
	t.Parallel()
	s, ctx := profileSite(t, allowing(running...), gateway.Options{}), t.Context()
	for range 20 {
		made, err := s.docker.ContainerCreate(ctx, client.ContainerCreateOptions{
			Config: &container.Config{Image: "job", Cmd: []string{"say", "2"}}, HostConfig: &container.HostConfig{AutoRemove: true},
		})
		require.NoError(t, err)
		attached, err := s.docker.ContainerAttach(ctx, made.ID, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
		require.NoError(t, err)
		_, err = s.docker.ContainerStart(ctx, made.ID, client.ContainerStartOptions{})
		require.NoError(t, err)
		var stdout, stderr strings.Builder
		_, err = stdcopy.StdCopy(&stdout, &stderr, attached.Reader)
		attached.Close()
		require.NoError(t, err)
		assert.Regexp(t, `^out .+\n$`, stdout.String())
		assert.NotContains(t, stdout.String(), "hunter2")
		assert.Equal(t, "err\n", stderr.String())
	}
}

func TestAttachIsOutputOnlyAndEndsWithItsTokenOrItsClient(t *testing.T) {
	t.Parallel()
	s, ctx := profileSite(t, allowing(capability.Logs), gateway.Options{}), t.Context()
	for _, path := range []string{"db/attach?stream=1&stdout=1", "web-old/attach?stream=1&stdin=1", "web-old/attach?stream=1&logs=1"} {
		status, _ := s.send("POST", "/containers/"+path, "")
		assert.Equal(t, http.StatusForbidden, status, path)
	}
	for _, r := range s.engine.Requests() {
		assert.NotEqual(t, primitivestest.OpAttach, r.Op)
	}

	options := client.ContainerAttachOptions{Stream: true, Stdout: true}
	left, err := s.docker.ContainerAttach(ctx, "web-old", options)
	require.NoError(t, err)
	records := len(s.Audit())
	left.Close()
	require.Eventually(t, func() bool { return len(s.Audit()) > records }, patience, 10*time.Millisecond, "the call has a result")

	attached, err := s.docker.ContainerAttach(ctx, "web-old", options)
	require.NoError(t, err)
	defer attached.Close()
	require.NoError(t, s.Enforcer.Revoke(ctx, s.token.ID()))
	_, err = stdcopy.StdCopy(io.Discard, io.Discard, attached.Reader)
	assert.ErrorContains(t, err, "revoked")
}

func TestAnInspectThatMeetsAnExitIsRepeated(t *testing.T) {
	t.Parallel()
	s := profileSite(t, allowing(capability.Inspect), gateway.Options{})
	for message, want := range map[string]int{"read /proc/7/cgroup: no such process": http.StatusOK, "out of disk": http.StatusInternalServerError} {
		s.engine.Fail(primitivestest.OpInspect, http.StatusInternalServerError, message)
		status, _ := s.send("GET", "/containers/web-old/json", "")
		assert.Equal(t, want, status, message)
	}
}

func TestImagesAreThoseOfVisibleContainersAndPermittedProfiles(t *testing.T) {
	t.Parallel()
	spec := allowing(running...)
	spec.Grants[0].Profiles = []string{"job", "fetched"}
	s, ctx := profileSite(t, spec, gateway.Options{}), t.Context()
	old, err := s.docker.ContainerInspect(ctx, "web-old", client.ContainerInspectOptions{})
	require.NoError(t, err)
	for name, tag := range map[string]string{strings.TrimPrefix(old.Container.Image, "sha256:"): "old:1", "old:1": "old:1", "job": "job:latest"} {
		found, err := s.docker.ImageInspect(ctx, name)
		require.NoError(t, err)
		assert.Equal(t, []string{tag}, found.RepoTags)
	}
	for _, name := range []string{"db:1", "app:1", "absent"} {
		_, err := s.docker.ImageInspect(ctx, name)
		assert.True(t, cerrdefs.IsNotFound(err), "%s: %v", name, err)
	}
	for query, want := range map[string]int{"registry.test/tool&tag=1": 200, "registry.test/tool&tag=2": 403, "registry.test/tool": 403, "job": 403} {
		status, _ := s.send("POST", "/images/create?fromImage="+query, "")
		assert.Equal(t, want, status, query)
	}
	assert.Empty(t, s.Changes())

	s.engine.RemoveImage("registry.test/tool:1")
	s.created("", `{"Image": "registry.test/tool:1"}`)
	assert.Equal(t, primitivestest.OpPull, s.engine.Changes()[0].Op)
}
