package primitivestest

import (
	"context"
	"io"
	"io/fs"
	"net"
	"net/http"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
)

// A Script plays a command, and returns its exit code. It must return once ctx ends. Under keep_children ctx
// outlasts a call that succeeds, so a goroutine that waits for it plays what the command started.
type Script func(ctx context.Context, p Process) int

// OOMKilled is what a command's [Script] returns to be killed for lack of memory.
const OOMKilled = fakeengine.OOMKilled

// Reply returns a script that prints this output and exits with this code.
func Reply(stdout, stderr string, code int) Script {
	reply := fakeengine.Reply(stdout, stderr, code)
	return func(ctx context.Context, p Process) int {
		return reply(ctx, fakeengine.Process{Stdout: p.Stdout, Stderr: p.Stderr})
	}
}

func (s Script) toEngine() fakeengine.Script {
	if s == nil {
		return nil
	}
	return func(ctx context.Context, p fakeengine.Process) int {
		return s(ctx, Process{
			Container: containerOf(p.Container), Argv: p.Argv, Env: p.Env, User: p.User, Dir: p.Dir,
			Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, Files: &Files{p.Files}, played: p,
		})
	}
}

// A Process is what a [Script] is given.
type Process struct {
	Container      Container // as it was when the command began
	Argv           []string
	Env            []string // the container's, and then the command's own
	User           string   // empty for the default, which is root
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Files          *Files // the container's, as they are now

	played fakeengine.Process
}

// HTTPClient returns a client that goes through the command's egress proxy, to [Config.Hosts]. For
// https, it asks the proxy for a tunnel and speaks plain HTTP inside it.
func (p Process) HTTPClient() *http.Client { return p.played.HTTPClient() }

// DialProxy connects to the command's egress proxy.
func (p Process) DialProxy(ctx context.Context) (net.Conn, error) { return p.played.DialProxy(ctx) }

// Files are one container's files, by absolute path. They have modes but no owners, so nothing is
// denied by permission.
type Files struct{ tree *fakeshim.FS }

// ReadFile returns a file's content.
func (f *Files) ReadFile(name string) ([]byte, error) { return f.tree.ReadFile(name) }

// WriteFile writes a file, and makes its folders.
func (f *Files) WriteFile(name string, data []byte, mode fs.FileMode) error {
	return f.tree.WriteFile(name, data, mode)
}

// MkdirAll makes a folder and its parents.
func (f *Files) MkdirAll(name string) error { return f.tree.MkdirAll(name) }

// Symlink makes name a link to target.
func (f *Files) Symlink(target, name string) error { return f.tree.Symlink(target, name) }

// Mkfifo makes a named pipe, which the file verbs refuse.
func (f *Files) Mkfifo(name string) error { return f.tree.Mkfifo(name) }

// RemoveAll removes a file, or a folder with all that it holds.
func (f *Files) RemoveAll(name string) error { return f.tree.RemoveAll(name) }
