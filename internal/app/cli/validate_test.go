package cli_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const (
	ableInfo = `{"NCPU": 4, "MemoryLimit": true, "PidsLimit": true, "CpuCfsQuota": true, "Runtimes": {"runc": {}, "runsc": {}, "kata": {}}}`
	poorInfo = `{"NCPU": 1, "MemoryLimit": false, "CpuCfsQuota": true, "Runtimes": {"runc": {}}, "SecurityOptions": ["name=rootless"], "Warnings": ["WARNING: No io.max (rbps) support"]}`

	demandingProfiles = `
profiles:
  plain: {image: "here:1"}
  open: {image: "here:1", cpus: "{n}", params: {n: {type: int, min: 1, max: 64}}}
  demanding:
    image: "rare:1"
    runtime: "{runtime}"
    cpus: "2"
    disk_io: [{device: /dev/sda, read_bps: 1m}]
    params: {runtime: {type: choice, choices: [runc, runsc]}}
`
)

// A describedDaemon answers only what tells of itself, and notes each request.
type describedDaemon struct {
	replies map[string]string // by path, less the API's version
	libpod  string            // the version of Podman's own API, if it is Podman
	asked   sync.Map
}

func describing(arch, info string, images ...string) *describedDaemon {
	d := &describedDaemon{replies: map[string]string{
		"/_ping": "OK", "/info": info, "/version": fmt.Sprintf(`{"Version": "28.5.2", "ApiVersion": "1.51", "Os": "linux", "Arch": %q}`, arch),
	}}
	for _, image := range images {
		d.replies["/images/"+image+"/json"] = "{}"
	}
	return d
}

func (d *describedDaemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := regexp.MustCompile(`^/v1\.\d+`).ReplaceAllString(r.URL.Path, "")
	d.asked.Store(r.Method+" "+path, nil)
	w.Header().Set("Api-Version", "1.51")
	if d.libpod != "" {
		w.Header().Set("Libpod-Api-Version", d.libpod)
	}
	w.Header().Set("Content-Type", "application/json")
	reply, ok := d.replies[path]
	if !ok {
		w.WriteHeader(http.StatusNotFound)
		reply = `{"message": "not here"}`
	}
	_, _ = io.WriteString(w, reply)
}

func (d *describedDaemon) host(t *testing.T) string {
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

// configure writes a config for nodes, with the issuer's key of a new site.
func configure(t *testing.T, nodes map[string]string, rest string) *user {
	u := newUser(t, "unix://./absent.sock")
	u.run("keygen", "issuer.key")
	listed, err := json.Marshal(nodes)
	require.NoError(t, err)
	text := fmt.Sprintf("nodes: %s\nkeys: [issuer.key.pub]\nstore: {sqlite: db}\naudit: audit.jsonl\n%s", listed, rest)
	require.NoError(t, os.WriteFile(filepath.Join(u.dir, "capdock.yaml"), []byte(text), 0o600))
	return u
}

type validated struct {
	Nodes   map[string]string
	Engines map[string]struct {
		Engine, Arch, Unreachable string
		Rootless                  bool
		Problems, Notes           []string
	}
}

func (u *user) validate(flags ...string) (v validated) {
	u.Helper()
	require.NoError(u, json.Unmarshal([]byte(u.run(append([]string{"validate", "--json"}, flags...)...)), &v))
	return v
}

func TestValidateSaysWhatWillNotWorkOnEachNode(t *testing.T) {
	t.Parallel()
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	able, poor, podman := describing(runtime.GOARCH, ableInfo, "here:1", "rare:1"), describing(other, poorInfo, "here:1"), describing(runtime.GOARCH, "", "here:1", "rare:1")
	podman.libpod, podman.replies["/info"] = "4.3.1", `{"NCPU": 4, "DefaultRuntime": "runc", "Runtimes": {"runc": {}, "runsc": {}}}`
	nodes := map[string]string{"able": able.host(t), "poor": poor.host(t), "podman": podman.host(t)}
	u := configure(t, nodes, fmt.Sprintf("shim: [%q]\n%s", realtest.Shim(t), demandingProfiles))

	v := u.validate()
	assert.Equal(t, nodes, v.Nodes)
	assert.Empty(t, v.Engines["able"].Problems)
	assert.Equal(t, []string{`Profile demanding: the node has no runtime "runsc".`}, v.Engines["podman"].Problems)
	assert.NotEmpty(t, v.Engines["podman"].Notes)
	assert.Equal(t, "Podman", v.Engines["podman"].Engine)
	problems := v.Engines["poor"].Problems
	require.Len(t, problems, 6)
	assert.Contains(t, problems[1], shim.BuildCommand(other))
	assert.Contains(t, problems[0], "cannot limit memory")
	assert.Equal(t, []string{
		`Profile demanding: the node has no runtime "runsc".`,
		"Profile demanding: it asks for 2 CPUs, and the node has 1.",
		"Profile demanding: the node discards disk_io limits; turn on its cgroup controller for I/O.",
		`Profile demanding: the node has no image "rare:1"; pull or load it there.`,
	}, problems[2:])

	text := u.run("validate")
	assert.Regexp(t, `node +poor at tcp:.*\n  engine +Docker 28.5.2, API 1.51, `+other+`, rootless\n  runtimes +runc\n  problem +It cannot`, text)
	for request := range able.asked.Range {
		assert.Regexp(t, `^(GET|HEAD) /(_ping|version|info|images/.*/json)$`, request)
	}
	assert.NoFileExists(t, filepath.Join(u.dir, "db"))
	assert.NoFileExists(t, filepath.Join(u.dir, "audit.jsonl"))
	assert.Equal(t, 1, exitCodeOf(u.command("validate", "--strict").Run()))
	configure(t, map[string]string{"able": nodes["able"]}, fmt.Sprintf("shim: %q\n%s", realtest.Shim(t), demandingProfiles)).run("validate", "--strict")
}

func TestValidatePassesAGoodConfigWithNoDaemon(t *testing.T) {
	t.Parallel()
	u := configure(t, map[string]string{"down": "unix://./absent.sock"}, "shim: none")
	assert.Regexp(t, `(?s)  unreachable +[^\n]*absent\.sock.*the config is valid\n$`, u.run("validate"))
	assert.Contains(t, u.validate().Engines["down"].Unreachable, "absent.sock")

	stdout, err := u.command("validate", "--strict", "--json").Output()
	assert.Equal(t, 1, exitCodeOf(err))
	assert.True(t, json.Valid(stdout), "one object: %s", stdout)
}

func TestValidateOfflineReachesNoNode(t *testing.T) {
	t.Parallel()
	daemon := describing(runtime.GOARCH, ableInfo)
	u := configure(t, map[string]string{"up": daemon.host(t)}, "shim: none")
	assert.Empty(t, u.validate("--offline").Engines)
	for request := range daemon.asked.Range {
		assert.Fail(t, "it was reached", request)
	}
	assert.Contains(t, u.validate().Engines["up"].Problems[0], "There is no shim")
}

func TestValidateShowsADaemonsWordsAsText(t *testing.T) {
	t.Parallel()
	daemon := describing(runtime.GOARCH, `{"Runtimes": {"a\u001b[2J\nthe config is forged": {}}}`)
	text := configure(t, map[string]string{"up": daemon.host(t)}, "shim: none").run("validate")
	assert.Contains(t, text, `a\u001b[2J\nthe config is forged`)
}

func TestValidateDescribesARealEngine(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	profiles := fmt.Sprintf("profiles: {fine: {image: %[1]q}, odd: {image: %[1]q, runtime: absent}, bare: {image: 'capdock-absent:1'}}", docker.Image(t))
	found := configure(t, map[string]string{"local": docker.Host()}, fmt.Sprintf("shim: %q\n%s", realtest.Shim(t), profiles)).validate().Engines["local"]
	assert.Equal(t, runtime.GOARCH, found.Arch)
	assert.Equal(t, []string{
		`Profile bare: the node has no image "capdock-absent:1"; pull or load it there.`, `Profile odd: the node has no runtime "absent".`,
	}, found.Problems)
}

func TestInitWritesTheTLSFilesThatDockerHostUses(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(describing(runtime.GOARCH, ableInfo))
	defer server.Close()
	host := "tcp://" + server.Listener.Addr().String()
	u := newUser(t, host)
	certs := filepath.Join(u.dir, "my: certs")
	require.NoError(t, os.Mkdir(certs, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(certs, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	u.env = append(u.env, "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH=my: certs")

	assert.Contains(t, u.run("init", "site", "--node", "far"), "the node far is "+host+", from DOCKER_HOST\n")
	assert.Equal(t, "Docker", u.validate("site/capdock.yaml").Engines["far"].Engine)
}

func TestValidateRefusesABadListOfShims(t *testing.T) {
	t.Parallel()
	for list, says := range map[string]string{
		"[]": "for each architecture",
		fmt.Sprintf("[%q, missing]", realtest.Shim(t)): "capdock.yaml:5: shim[1]: ",
		fmt.Sprintf("[%q, %[1]q]", realtest.Shim(t)):   "are both built for " + runtime.GOARCH,
	} {
		u := configure(t, map[string]string{"down": "unix://./absent.sock"}, "shim: "+list)
		for _, args := range [][]string{{"validate"}, {"validate", "--offline"}} {
			output, err := u.command(args...).CombinedOutput()
			assert.Equal(t, 2, exitCodeOf(err), args)
			assert.Contains(t, string(output), says, args)
		}
	}
	configure(t, map[string]string{"down": "unix://./absent.sock"}, fmt.Sprintf("shim: [%q]", realtest.Shim(t))).run("validate", "--offline")
}
