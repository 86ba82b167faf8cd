package cli

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/internal/testing/relay"
)

// A machine is a folder that stands for "/", with an environment of its own.
type machine struct {
	*testing.T
	root string
	env  map[string]string
}

func newMachine(t *testing.T) *machine {
	root := relay.Folder(t)
	return &machine{t, root, map[string]string{"XDG_RUNTIME_DIR": root + "/xdg"}}
}

func (m *machine) place(path string) string {
	require.NoError(m, os.MkdirAll(filepath.Dir(m.root+path), 0o700))
	return m.root + path
}

func (m *machine) write(path, text string) {
	require.NoError(m, os.WriteFile(m.place(path), []byte(text), 0o600))
}

// listen makes a socket whose file stays when it is closed.
func (m *machine) listen(path string) net.Listener {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: m.place(path)})
	require.NoError(m, err)
	listener.SetUnlinkOnClose(false)
	m.Cleanup(func() { _ = listener.Close() })
	return listener
}

// context declares a docker context, and returns the folder for its TLS files.
func (m *machine) context(name, endpoint string) string {
	id := sha256.Sum256([]byte(name))
	m.write(fmt.Sprintf("/home/.docker/contexts/meta/%x/meta.json", id), fmt.Sprintf(`{"Name":%q,"Metadata":{},"Endpoints":{"docker":%s}}`, name, endpoint))
	return fmt.Sprintf("/home/.docker/contexts/tls/%x/docker", id)
}

func (m *machine) find(flag string) (foundEngine, error) {
	return engineFinder{func(name string) string { return m.env[name] }, m.root + "/home", m.root}.find(flag)
}

func (m *machine) chooses(host, source string) foundEngine {
	m.Helper()
	found, err := m.find("")
	require.NoError(m, err)
	assert.Equal(m, []string{host, source}, []string{found.Host, found.Source})
	return found
}

func (m *machine) refuses(says string) {
	m.Helper()
	_, err := m.find("")
	assert.ErrorContains(m, err, says)
}

func TestEachWayToNameAnEngineComesBeforeTheLast(t *testing.T) {
	m := newMachine(t)
	assert.Contains(t, m.chooses("unix://"+m.root+defaultSocket, "Docker's default socket").notes[0], "found no socket")
	for _, socket := range [][2]string{
		{"/run/podman/podman.sock", "Podman's socket"},
		{"/xdg/podman/podman.sock", "rootless Podman's socket"},
		{"/home/.docker/run/docker.sock", "Docker Desktop's socket"},
		{"/xdg/docker.sock", "rootless Docker's socket"},
		{defaultSocket, "Docker's default socket"},
	} {
		m.listen(socket[0])
		assert.Empty(t, m.chooses("unix://"+m.root+socket[0], socket[1]).notes)
	}
	m.context("one", `{"Host":"unix:///one.sock"}`)
	m.context("two", `{"Host":"ssh://two.example"}`)
	m.write("/home/.docker/config.json", `{"auths": {}, "currentContext": "one"}`)
	m.chooses("unix:///one.sock", `the docker context "one"`)
	m.env["DOCKER_CONTEXT"] = "default"
	m.chooses("unix://"+m.root+defaultSocket, "Docker's default socket")
	m.env["DOCKER_CONTEXT"] = "two"
	m.chooses("ssh://two.example", `the docker context "two"`)
	m.env["DOCKER_HOST"] = "unix:///host.sock"
	m.chooses("unix:///host.sock", "DOCKER_HOST")
	found, err := m.find("unix:///flag.sock")
	require.NoError(t, err)
	assert.Equal(t, foundEngine{Host: "unix:///flag.sock", Source: "--host"}, found)
}

func TestASocketThatAnswersComesBeforeOneThatIsLeftOver(t *testing.T) {
	m := newMachine(t)
	m.write("/xdg/docker.sock", "no socket")
	require.NoError(t, m.listen(defaultSocket).Close())
	assert.Contains(t, m.chooses("unix://"+m.root+defaultSocket, "Docker's default socket").notes[0], "does not answer")

	delete(m.env, "XDG_RUNTIME_DIR")
	podman := fmt.Sprintf("/run/user/%d/podman/podman.sock", os.Getuid())
	m.listen(podman)
	m.chooses("unix://"+m.root+podman, "rootless Podman's socket")
}

func TestDockerHostTakesItsTLSVariables(t *testing.T) {
	m := newMachine(t)
	for written, want := range map[string]string{
		"localhost:4000": "tcp://localhost:4000", "tcp://localhost": "tcp://localhost:2375", "tcp://[::1]/": "tcp://[::1]:2375",
		" unix:///a.sock\r": "unix:///a.sock", //nolint:gocritic // as a file with CRLF would set it
	} {
		m.env["DOCKER_HOST"] = written
		assert.Nil(t, m.chooses(want, "DOCKER_HOST").tls)
	}
	m.env["DOCKER_HOST"], m.env["DOCKER_TLS"] = "tcp://build.example", "1"
	found := m.chooses("tcp://build.example:2376", "DOCKER_HOST")
	assert.Equal(t, &tlsFiles{}, found.tls)
	assert.Contains(t, found.notes[0], "capdock always does")

	m.env["DOCKER_TLS_VERIFY"] = "1"
	m.refuses("has no ca.pem")
	m.write("/home/.docker/ca.pem", "")
	assert.Equal(t, &tlsFiles{ca: m.root + "/home/.docker/ca.pem"}, m.chooses("tcp://build.example:2376", "DOCKER_HOST").tls)

	m.env["DOCKER_CERT_PATH"] = m.root + "/certs"
	m.write("/certs/ca.pem", "")
	m.write("/certs/cert.pem", "")
	m.refuses("only one of cert.pem and key.pem")
	m.write("/certs/key.pem", "")
	assert.Equal(t, &tlsFiles{m.root + "/certs/ca.pem", m.root + "/certs/cert.pem", m.root + "/certs/key.pem"},
		m.chooses("tcp://build.example:2376", "DOCKER_HOST").tls)

	m.env["DOCKER_HOST"] = "unix:///a.sock"
	assert.Nil(t, m.chooses("unix:///a.sock", "DOCKER_HOST").tls)
}

func TestAContextBringsItsTLSFiles(t *testing.T) {
	m := newMachine(t)
	m.env["DOCKER_CONTEXT"] = "build"
	dir := m.context("build", `{"Host":"tcp://localhost:4000","SkipTLSVerify":false}`)
	assert.Nil(t, m.chooses("tcp://localhost:4000", `the docker context "build"`).tls)
	m.write(dir+"/ca.pem", "")
	assert.Equal(t, &tlsFiles{ca: m.root + dir + "/ca.pem"}, m.chooses("tcp://localhost:4000", `the docker context "build"`).tls)
}

func TestABrokenContextIsNeverPassedOverForAnotherEngine(t *testing.T) {
	m := newMachine(t)
	m.listen(defaultSocket)
	m.context("one", `{"Host":"unix:///one.sock"}`)
	m.context("hostless", `{}`)
	for text, says := range map[string]string{
		`{"currentContext": "gone"}`:     `the docker context "gone", which does not exist`,
		`{"currentContext": "hostless"}`: "has no host",
		`{"currentContext": 1}`:          "config.json: json: cannot unmarshal number",
		`{"auths": secret}`:              "config.json is not JSON in UTF-8: it goes wrong at byte 11",
	} {
		m.write("/home/.docker/config.json", text)
		m.refuses(says)
	}
	m.write("/home/.docker/config.json", "\ufeff{\r\n\t\"currentContext\": \"one\"\r\n}\r\n\r\n")
	m.chooses("unix:///one.sock", `the docker context "one"`)
	m.write("/home/.docker/config.json", "\n")
	m.chooses("unix://"+m.root+defaultSocket, "Docker's default socket")

	m.env["DOCKER_CONFIG"] = m.root + "/elsewhere"
	m.write("/elsewhere/config.json", `{"currentContext": "one"}`)
	m.refuses("does not exist")
}

func TestDockersSettingsAreReadWholeOrNotAtAll(t *testing.T) {
	m := newMachine(t)
	m.context("one", `{"Host":"unix:///one.sock"}`)
	const settings = `{"currentContext": "one"}`
	largest := settings + strings.Repeat(" ", strictyaml.MaxSize-len(settings))
	m.write("/home/.docker/config.json", largest)
	m.chooses("unix:///one.sock", `the docker context "one"`)
	for _, text := range []string{largest + " ", strings.Repeat(" ", strictyaml.MaxSize+1) + settings} {
		m.write("/home/.docker/config.json", text)
		m.refuses("config.json is larger than")
	}
}
