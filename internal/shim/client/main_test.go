package shim_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/shimbuild"
)

// buildDir holds the shim that the tests build, once.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "capdock-shim"); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(buildDir)
	// The fuzzing engine leaves a signal handler behind.
	if err := goleak.Find(goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")); err != nil && code == 0 {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

var built = sync.OnceValues(func() (string, error) { return shimbuild.Into(context.Background(), buildDir) })

func shimBinary(t testing.TB) string {
	t.Helper()
	binary, err := built()
	require.NoError(t, err)
	return binary
}

// A child is a program whose standard input and output are a connection.
type child struct {
	*exec.Cmd
	io.Reader
	io.WriteCloser
	out    *os.File
	exited chan struct{}
}

func (c *child) Close() error {
	_ = c.WriteCloser.Close()
	return c.out.Close()
}

func startChild(t testing.TB, argv ...string) *child {
	t.Helper()
	inR, inW, err := os.Pipe()
	require.NoError(t, err)
	outR, outW, err := os.Pipe()
	require.NoError(t, err)
	c := &child{Cmd: exec.Command(argv[0], argv[1:]...), Reader: outR, WriteCloser: inW, out: outR, exited: make(chan struct{})}
	c.Stdin, c.Stdout = inR, outW
	c.Env = append(os.Environ(), "FROM_CONTAINER=kept", "REPLACED=old")
	require.NoError(t, c.Start())
	_, _ = inR.Close(), outW.Close()
	go func() { _ = c.Wait(); close(c.exited) }()
	t.Cleanup(func() { _ = c.Close(); <-c.exited })
	return c
}

func open(t testing.TB, conn io.ReadWriteCloser) *shim.Session {
	t.Helper()
	s, err := shim.Open(t.Context(), conn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func onHost(t testing.TB) (*shim.Session, *child) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the real shim runs only on Linux")
	}
	c := startChild(t, shimBinary(t))
	return open(t, c), c
}

// A world is a shim, a root, and a way around the shim to the files. Its paths are relative to the
// root, and may lead out of it by "..".
type world struct {
	*shim.Session
	ctx     context.Context
	root    wire.Root
	another func() *shim.Session

	write    func(name, data string, mode fs.FileMode)
	symlink  func(target, name string)
	fifo     func(name string)
	snapshot func() map[string]fakeshim.Node
}

func (w *world) seed(files map[string]string) {
	for name, data := range files {
		w.write(name, data, 0o644)
	}
}

func (w *world) apply(changes ...wire.Change) (shim.Applied, error) {
	return w.Apply(w.ctx, w.root, changes)
}

// everywhere runs a test against the in-memory shim and the real one.
func everywhere(t *testing.T, test func(*testing.T, *world)) {
	t.Run("memory", func(t *testing.T) { test(t, memoryWorld(t)) })
	t.Run("linux", func(t *testing.T) { test(t, hostWorld(t)) })
}

func memoryWorld(t testing.TB) *world {
	fsys := fakeshim.NewFS()
	require.NoError(t, fsys.MkdirAll("/root"))
	w := &world{
		ctx: t.Context(), root: wire.Root{Path: "/root", Mode: 0o660},
		another: func() *shim.Session { return open(t, serve(t, fsys, nil)) },
		write: func(name, data string, mode fs.FileMode) {
			require.NoError(t, fsys.WriteFile("/root/"+name, []byte(data), mode))
		},
		symlink: func(target, name string) { require.NoError(t, fsys.Symlink(target, "/root/"+name)) },
		fifo:    func(name string) { require.NoError(t, fsys.Mkfifo("/root/"+name)) },
		snapshot: func() map[string]fakeshim.Node {
			all := map[string]fakeshim.Node{}
			for name, node := range fsys.Snapshot() {
				all[strings.TrimPrefix(name, "/root/")] = node
			}
			return all
		},
	}
	w.Session = w.another()
	return w
}

func hostWorld(t testing.TB) *world {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	root := filepath.Join(top, "root")
	place := func(name string) string {
		name = filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		return name
	}
	place("any")
	w := &world{
		ctx: t.Context(), root: wire.Root{Path: root, Mode: 0o660},
		another: func() *shim.Session { s, _ := onHost(t); return s },
		write: func(name, data string, mode fs.FileMode) {
			require.NoError(t, os.WriteFile(place(name), []byte(data), mode))
		},
		symlink:  func(target, name string) { require.NoError(t, os.Symlink(target, place(name))) },
		fifo:     func(name string) { require.NoError(t, exec.Command("mkfifo", place(name)).Run()) },
		snapshot: func() map[string]fakeshim.Node { return snapshot(t, top) },
	}
	w.Session = w.another()
	return w
}

func snapshot(t testing.TB, top string) map[string]fakeshim.Node {
	all := map[string]fakeshim.Node{}
	require.NoError(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		node := fakeshim.Node{Mode: info.Mode().Perm()}
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			require.NoError(t, err)
			node.Kind, node.Data = wire.File, string(data)
		}
		all[strings.TrimPrefix(strings.TrimPrefix(name, top), "/root/")] = node
		return nil
	}))
	return all
}
