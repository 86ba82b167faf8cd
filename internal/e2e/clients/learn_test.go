package clients_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/cli"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// shell is a container that sleeps, of the image $IMAGE, which has a shell.
const shell = `{"Image": "$IMAGE", "Cmd": ["sleep", "3600"], "HostConfig": {"Tmpfs": {"/work": ""}}}`

func TestMain(m *testing.M) {
	os.Exit(testscript.RunMain(m, map[string]func() int{"capdock": cli.Main, "go-worker": goWorker}))
}

// goWorker runs a job with no name on the Go client, and prints its exit code and logs.
func goWorker() int {
	ctx := context.Background()
	docker := must(client.New(client.FromEnv))
	job := must(docker.ContainerCreate(ctx, client.ContainerCreateOptions{Config: &container.Config{Image: os.Args[1], Cmd: []string{"seq", "3"}}}))
	must(docker.ContainerStart(ctx, job.ID, client.ContainerStartOptions{}))
	wait := docker.ContainerWait(ctx, job.ID, client.ContainerWaitOptions{})
	select {
	case exit := <-wait.Result:
		fmt.Println("exit", exit.StatusCode)
	case err := <-wait.Error:
		panic(err)
	}
	must(stdcopy.StdCopy(os.Stdout, io.Discard, must(docker.ContainerLogs(ctx, job.ID, client.ContainerLogsOptions{ShowStdout: true}))))
	must(docker.ContainerRemove(ctx, job.ID, client.ContainerRemoveOptions{}))
	return 0
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var shimBeside sync.Once

// A lesson is a world in which the command learns a policy, and then serves it.
type lesson struct {
	*world
	image, dir string
}

func newLesson(t *testing.T) *lesson {
	needDocker(t)
	w := newWorld(t)
	shim := realtest.Shim(t)
	shimBeside.Do(func() {
		command := must(filepath.EvalSymlinks(must(exec.LookPath("capdock")))) // in a folder that ends with the tests
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(command), config.ShimName), must(os.ReadFile(shim)), 0o755))
	})
	t.Cleanup(func() {
		for _, id := range w.containers() {
			w.engine.RemoveLater(t, id)
		}
	})
	return &lesson{w, w.engine.ShellImage(t), relay.Folder(t)}
}

func (l *lesson) draft() string {
	return string(must(os.ReadFile(filepath.Join(l.dir, config.DefaultName))))
}

func (l *lesson) learn(argv ...string) ran {
	return l.run(l.raw, "", append([]string{"capdock", "learn", "--out", l.dir, "--"}, argv...)...)
}

// serve returns the DOCKER_HOST of the draft's gateway.
func (l *lesson) serve() string {
	t, socket := l.t, filepath.Join(l.dir, "run/docker.sock")
	t.Log(l.draft())
	server := exec.Command("capdock", "serve", "--config", filepath.Join(l.dir, config.DefaultName))
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		assert.NoError(t, server.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, server.Wait())
	})
	require.Eventually(t, func() bool { _, err := os.Stat(socket); return err == nil }, patience, poll)
	return "unix://" + socket
}

// passesAgain holds that a program prints want while it is watched, and again under what was learned.
func (l *lesson) passesAgain(want string, argv ...string) (host string) {
	watched := l.learn(argv...)
	assert.Equal(l.t, want, l.ok(watched))
	assert.NotContains(l.t, watched.Stderr, "  - ", "the report has findings")
	assert.NotContains(l.t, watched.Stderr+l.draft(), "Marker")
	host = l.serve()
	assert.Equal(l.t, want, l.ok(l.run(host, "", argv...)))
	return host
}

// denies holds that each of the docker command's lines is refused with its code.
func (l *lesson) denies(host string, lines map[string]string) {
	for line, code := range lines {
		l.refused(l.docker(host, strings.Fields(line)...), "denied ("+code)
	}
}

func (l *lesson) startShell(ending string) string {
	return l.start(ending, strings.ReplaceAll(shell, "$IMAGE", l.image)).Name
}

func TestADockerPyServicePassesUnderWhatWasLearned(t *testing.T) {
	needDockerPy(t)
	l := newLesson(t)
	stranger := l.startShell("job-0123456789ab")
	host := l.passesAgain(`ExecResult(exit_code=0, output=b'--site crm\n')
ExecResult(exit_code=0, output=b'--site shop\n')
ExecResult(exit_code=3, output=b'0\n')
1 running
gone
`, script("service", l.image, l.team)...)

	job := l.team + "-job-1"
	run := func(more string) string { return fmt.Sprintf("run -d --name %s %s %s sleep 600", job, more, l.image) }
	l.ok(l.docker(host, strings.Fields(run(""))...))
	echo := "exec -e ADMIN_PASSWORD=long-enough-password " + job + " echo --site "
	l.ok(l.docker(host, strings.Fields(echo+"crm")...))
	l.denies(host, map[string]string{
		"stop " + stranger: "", "restart " + job: "verb", echo + "blog": "command", run("-v /srv:/srv"): "profile", run("-e ADDED=1"): "profile",
	})
}

func TestAShellScriptPassesUnderWhatWasLearned(t *testing.T) {
	l := newLesson(t)
	box, other := l.startShell("box"), l.startShell("other")
	host := l.passesAgain(fmt.Sprintf("first\nsecond\npiped\n1\n2\n1\n2\n3\n4\n%s\ncopied\n%[1]s\n", box), "testdata/chores.sh", l.image, box)
	l.denies(host, map[string]string{
		"exec " + other + " seq 2": "", "stop " + box: "", "exec " + box + " seq 5": "command", "exec -e ADDED=1 " + box + " seq 2": "command",
		"run --rm -v /srv:/srv " + l.image + " echo first": "profile", "cp " + box + ":/etc/passwd -": "root",
	})
	assert.Equal(t, box+"\n", l.ok(l.docker(host, "ps", "--format", "{{.Names}}")))
}

func TestAGoClientPassesUnderWhatWasLearned(t *testing.T) {
	l := newLesson(t)
	other := l.startShell("other")
	host := l.passesAgain("exit 0\n1\n2\n3\n", "go-worker", l.image)
	job := strings.TrimSpace(l.ok(l.docker(host, "create", l.image, "seq", "3")))
	l.engine.RemoveLater(t, job)
	l.denies(host, map[string]string{
		"rm -f " + other: "", "stop " + job: "verb", "create " + l.image + " seq 4": "profile",
		"create -v data:/data " + l.image + " seq 3": "profile", "create -e ADDED=1 " + l.image + " seq 3": "profile",
	})
}

func TestPrometheusPassesUnderWhatWasLearned(t *testing.T) {
	need(t, "prometheus", "promtool", "--version")
	l := newLesson(t)
	web := l.start("web", service)
	socket := filepath.Join(l.dir, "learning.sock")
	learner := exec.CommandContext(t.Context(), "capdock", "learn", "--out", l.dir, "--socket", socket, "--host", l.raw)
	require.NoError(t, learner.Start())
	require.Eventually(t, func() bool { _, err := os.Stat(socket); return err == nil }, patience, poll)
	want := l.discover("unix://" + socket)
	require.Len(t, want, 2)
	require.NoError(t, learner.Process.Signal(os.Interrupt))
	require.NoError(t, learner.Wait())

	host := l.serve()
	assert.Equal(t, want, l.discover(host))
	l.denies(host, map[string]string{
		"stop " + web.Name: "verb", "logs " + web.Name: "verb", "inspect " + l.startShell("other"): "", "create -v /srv:/srv -e ADDED=1 " + l.image: "",
	})
}

func migrate(ctx context.Context, client *primitives.Client, job, site string, password []byte) error {
	_, err := client.Exec(ctx, job, "echo.migrate", primitives.Args{"site": site}, primitives.Secret("ADMIN_PASSWORD", password))
	return err
}

func TestTheManualTakesAServiceToTheGatewayAndTheLibrary(t *testing.T) {
	l := newLesson(t)
	samples := map[string]string{}
	for _, m := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(string(must(os.ReadFile("../../../docs/learn.md"))), -1) {
		samples[m[1]] += m[2]
	}
	// The test's containers need names of their own, and a short process number would not look generated.
	ours := strings.NewReplacer("job-$$", l.team+"-$$000", "job-*", l.team+"-*", "app:1", l.image)
	require.NoError(t, os.WriteFile(filepath.Join(l.dir, "deploy.sh"), []byte(ours.Replace(samples["bash"])), 0o700))
	steps := fmt.Sprintf("cd %s; export IMAGE=%s ADMIN_PASSWORD=long-enough-password; trap 'kill $!; wait' EXIT\n%s", l.dir, l.image, samples["sh"])
	assert.Equal(t, strings.Repeat("--site crm migrate\n--site shop migrate\n", 2), l.ok(l.run(l.raw, "", "sh", "-ec", steps)))

	l.dir = filepath.Join(l.dir, "policy")
	_, draft, _ := strings.Cut(l.draft(), "\ncommands:")
	draft = "commands:" + regexp.MustCompile(`[\w-]+\.sleep`).ReplaceAllString(draft, "app.sleep")
	assert.Equal(t, ours.Replace(samples["yaml"]), draft)

	declared, _, _ := strings.Cut(draft, "gateway:")
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	fleet := must(primitives.New(primitives.Config{
		Enforcer: must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}})),
		Catalog:  must(catalog.Parse([]byte(declared))), Nodes: map[string]primitives.Node{node: {Host: l.raw}},
	}))
	defer fleet.Close()
	job := l.startShell("1")
	token := must(capability.Mint(private, capability.Spec{TTL: time.Hour, Grants: []capability.Grant{{
		Nodes: []string{node}, Containers: []string{job}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"echo.migrate"},
		Values: map[string][]string{"site": {"crm"}},
	}}}))
	holder, password := must(fleet.Client(t.Context(), token, node)), []byte("long-enough-password")
	assert.NoError(t, migrate(t.Context(), holder, job, "crm", password))
	assert.ErrorIs(t, migrate(t.Context(), holder, job, "shop", password), enforce.ErrDenied)
}
