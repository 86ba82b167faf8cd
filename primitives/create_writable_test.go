package primitives_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const writableCommands = `
commands:
  home: {argv: [/probe, env, HOME], effect: read}
  roots-home: {argv: [/probe, env, HOME], effect: read, user: root}
  write: {argv: [/probe, write, "{path}", text], effect: write, params: {path: {type: text}}}
  read: {argv: [/probe, read, "{path}"], effect: read, params: {path: {type: text}}}
`

// accountsImage adds to the probe's image the accounts and folders that real images have.
func accountsImage(t *testing.T, docker *realtest.Engine, tag, config string) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range []struct {
		name    string
		mode    int64
		owner   int
		content string
	}{
		{"etc/passwd", 0o644, 0, "root:x:0:0::/root:/probe\napp:x:1000:1000::/home/app:/probe\nnode:x:1001:1002::/home/node:/probe\n" +
			"daemon:x:1:1::/etc:/probe\nlost:x:1003:1003::/home/lost:/probe\nservice:x:1004:1004::/srv:/probe\n"},
		{"root/", 0o700, 0, ""}, {"root/.profile", 0o644, 0, "kept"},
		{"home/node/", 0o750, 1001, ""}, {"home/node/.profile", 0o644, 1001, "kept"},
		{"srv/", 0o755, 1004, ""}, {"srv/.profile", 0o644, 1004, "kept"},
		{"opt/", 0o555, 0, ""}, {"opt/.profile", 0o644, 0, "kept"}, {"mnt/", 0o755, 0, ""},
	} {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.content))}))
		_, err := io.WriteString(w, e.content)
		require.NoError(t, err)
	}
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/mnt"}))
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "mnt/deep/", Mode: 0o755}))
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "trap", Typeflag: tar.TypeSymlink, Linkname: "/mnt/deep"}))
	require.NoError(t, w.Close())
	return imageWith(t, docker, tag, config, &archive)
}

// imageWith lays an archive over the probe's image.
func imageWith(t *testing.T, docker *realtest.Engine, tag, config string, archive io.Reader) string {
	c := docker.Create(t, "source", config)
	reply, err := docker.Open(t.Context(), "PUT", "/containers/"+c.ID+"/archive?path=/", archive)
	require.NoError(t, err)
	reply.Close()
	docker.Must(t, "POST", "/commit?container="+c.ID+"&repo="+tag, "{}", nil)
	return tag
}

// A sandbox is the running container "box", made from a profile of its own.
type sandbox struct {
	t      *testing.T
	client *primitives.Client
}

func newSandbox(t *testing.T, docker *realtest.Engine, shim, keys string, paths ...string) sandbox {
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: "profiles: {p: {" + keys + "}}" + writableCommands,
		Fleet: func(c *primitives.Config) {
			c.Nodes, c.Shim = map[string]primitives.Node{"node-a": {Host: docker.Host()}}, shim
		},
	})
	grant := createGrant()
	grant.Values = map[string][]string{"path": paths}
	s := sandbox{t, kit.Client(kit.Token(grant), "node-a")}
	t.Cleanup(func() { _ = docker.Remove(context.WithoutCancel(t.Context()), "box") }) // most tests have removed it
	_, err := s.client.Create(t.Context(), "box", "p", nil)
	require.NoError(t, err)
	_, err = s.client.Start(t.Context(), "box")
	require.NoError(t, err)
	return s
}

// run returns what a command printed, on either stream.
func (s sandbox) run(command, path string) string {
	var args primitives.Args
	if path != "" {
		args = primitives.Args{"path": path}
	}
	out, err := s.client.Exec(s.t.Context(), "box", command, args)
	if len(out.Stderr) == 0 {
		require.NoError(s.t, err)
	}
	return strings.TrimSpace(string(out.Stdout) + string(out.Stderr))
}

func (s sandbox) remove(opts ...primitives.Option) {
	_, err := s.client.Remove(s.t.Context(), "box", append(opts, primitives.Force())...)
	require.NoError(s.t, err)
}

func ownerOf(t *testing.T, docker *realtest.Engine, path string) string {
	reply, err := docker.Open(t.Context(), "GET", "/containers/box/archive?path="+path, nil)
	require.NoError(t, err)
	defer reply.Close()
	header, err := tar.NewReader(reply).Next()
	require.NoError(t, err)
	return fmt.Sprint(header.Uid, ":", header.Gid)
}

func TestCreateGivesAWritableHomeAndHidesNothing(t *testing.T) {
	slow(t)
	docker := realtest.Private(t).Engine
	plain := "image: " + accountsImage(t, docker, "plain", "")
	opt := "image: " + accountsImage(t, docker, "opt", `{"Env": ["HOME=/opt"]}`)
	private := "image: " + accountsImage(t, docker, "private", `{"Env": ["HOME=/root"]}`)
	for _, c := range []struct {
		keys, home string
		kept       bool
	}{
		{plain, "/home/app", false},
		{plain + `, user: "2000"`, "/.home", false},
		{plain + `, user: "2000", writable_root: true`, "/.home", false},
		{plain + `, user: node`, "/home/node", true},
		{plain + `, user: node, writable_root: true`, "/home/node", true},
		{plain + `, user: service`, "/srv", true},
		{plain + `, user: root`, "/root", true},
		{plain + `, user: lost`, "/home/lost", false},
		{plain + `, user: daemon`, "/.home", false},
		{plain + `, env: {HOME: /tmp}`, "/tmp", false},
		{plain + `, tmpfs: [/home]`, "/home/app", false},
		{plain + `, user: node, volumes: [{name: own, target: /home/node, owned: true}]`, "/home/node", true},
		{opt, "/opt", true},
		{private, "/.home", false},
	} {
		t.Run(c.keys, func(t *testing.T) {
			box := newSandbox(t, docker, "", c.keys, c.home+"/.cache", c.home+"/.profile", "/etc/new")
			require.Equal(t, c.home, box.run("home", ""))
			assert.Empty(t, box.run("write", c.home+"/.cache"))
			assert.Equal(t, c.kept, box.run("read", c.home+"/.profile") == "kept")
			assert.NotEmpty(t, box.run("write", "/etc/new"))
			if strings.Contains(c.keys, "owned") {
				box.remove(primitives.Volumes())
			} else {
				box.remove()
			}
			volumes, _ := createNames(t, docker)
			assert.Empty(t, volumes, "the home goes with its container")
		})
	}
	var all []any
	docker.Must(t, "GET", "/containers/json?all=1", "", &all)
	assert.Len(t, all, 3, "only the images' sources are left")
}

func TestRootNeedsNoAccountInTheImage(t *testing.T) {
	slow(t)
	for name, start := range map[string]func(*testing.T) *realtest.Engine{
		"docker": func(t *testing.T) *realtest.Engine { return realtest.Private(t).Engine },
		"podman": func(t *testing.T) *realtest.Engine { return realtest.StartPodman(t).Engine },
	} {
		t.Run(name, func(t *testing.T) {
			docker := start(t)
			var archive bytes.Buffer
			w := tar.NewWriter(&archive)
			require.NoError(t, w.WriteHeader(&tar.Header{Name: "etc/passwd", Mode: 0o644}))
			require.NoError(t, w.Close())
			image := imageWith(t, docker, "nameless", "", &archive)

			box := newSandbox(t, docker, "", "user: root, writable_root: true, image: "+image, "/etc/new")
			assert.Empty(t, box.run("write", "/etc/new"))
			assert.Equal(t, "0:0", ownerOf(t, docker, "/etc/new"))
			box.remove()

			box = newSandbox(t, docker, "", "user: root, image: "+image, "/.home/.cache")
			assert.Empty(t, box.run("write", "/.home/.cache"))
			box.remove()
		})
	}
}

// Programs run what they find in their home, so root must not get one that the user can write.
func TestAGivenHomeLastsARestartAndIsNotAnotherUsers(t *testing.T) {
	slow(t)
	docker := realtest.Private(t).Engine
	image := accountsImage(t, docker, "plain", "")
	for _, shim := range []string{"", realtest.Shim(t)} {
		box := newSandbox(t, docker, shim, `user: "2000", image: `+image, "/.home/.cache")
		_, err := box.client.Restart(t.Context(), "box", primitives.Grace(0))
		require.NoError(t, err)
		assert.Empty(t, box.run("write", "/.home/.cache"))
		assert.Equal(t, []string{"/.home", "/root"}, []string{box.run("home", ""), box.run("roots-home", "")})
		box.remove()
	}
}

func TestCreateLetsTheUserWriteWhatTheProfileMounts(t *testing.T) {
	slow(t)
	docker := realtest.Private(t).Engine
	image := "image: " + accountsImage(t, docker, "plain", "")
	docker.Must(t, "POST", "/volumes/create", `{"Name": "released", "Labels": {"capdock.owner": "box"}}`, nil)
	for _, c := range []struct{ keys, target, owner string }{
		{`volumes: [{name: own, target: /new/path, owned: true}]`, "/new/path", "1000:1000"},
		{`volumes: [{name: own, target: /new, owned: true}], dir: /new`, "/new", "1000:1000"},
		{`volumes: [{name: own, target: /mnt, owned: true}], user: node`, "/mnt", "1001:1002"},
		{`volumes: [{name: own, target: /opt, owned: true}]`, "/opt", "1000:1000"},
		{`volumes: [{name: released, target: /new, owned: true}]`, "/new", "1000:1000"},
		{`volumes: [{name: shared, target: /new}]`, "/new", "1000:1000"},
		{`volumes: [{name: own, target: /link, owned: true}, {name: shared, target: /b}], user: node`, "/mnt", ""},
		{`tmpfs: [/mnt], user: node`, "/mnt", ""},
	} {
		t.Run(c.keys, func(t *testing.T) {
			box := newSandbox(t, docker, "", image+", "+c.keys, c.target+"/file")
			assert.Empty(t, box.run("write", c.target+"/file"))
			if c.owner != "" { // git refuses a repository in a folder of another owner
				assert.Equal(t, c.owner, ownerOf(t, docker, c.target))
			}
			box.remove(primitives.Volumes())
		})
	}

	docker.Must(t, "POST", "/volumes/create", `{"Name": "foreign"}`, nil)
	newSandbox(t, docker, "", image+`, user: node, volumes: [{name: foreign, target: /a}, {name: shared, target: /b}]`, "/a")
	assert.Equal(t, []string{"0:0", "1000:1000"}, []string{ownerOf(t, docker, "/a"), ownerOf(t, docker, "/b")}, "these are not its to take")
}

func TestCreateGivesAwayNoOtherMountThroughALink(t *testing.T) {
	slow(t)
	docker := realtest.Private(t).Engine
	docker.Must(t, "POST", "/volumes/create", `{"Name": "foreign"}`, nil)
	image := "image: " + accountsImage(t, docker, "plain", "")
	newSandbox(t, docker, "", image+`, volumes: [{name: own, target: /trap, owned: true}, {name: foreign, target: /mnt/deep}]`, "/a")
	assert.Equal(t, "0:0", ownerOf(t, docker, "/mnt/deep"))
}
