package primitivestest

import (
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
)

// A Container is one to put on an [Engine], or one as it is now. Only Name is required.
//
//	Name, Image string
//	ID          string                // random by default; a short one is padded with zeros
//	Labels      map[string]string
//	Age         time.Duration         // or Created, a time.Time
//	State       "running" (the default), "created", "paused" or "exited"
//	Health      "starting", "healthy" or "unhealthy"; empty if there is no check
//	ExitCode    int
//	OOMKilled   bool
//	Hazards     []capability.Hazard   // each becomes a setting that makes it
//	Files       map[string]string     // by absolute path; a final slash makes a folder
//	Logs        []LogLine
//	Usage       Usage
//	Addresses   map[string]netip.Addr // by network
//	Command     []string              // runs at each start, if it has a Script
//	Env         []string
//	User, Dir   string
//	TTY         bool
type Container = fakeengine.Container

// A LogLine is a line of a container's log: its Text, its Time, and whether it is on Stderr.
type LogLine = fakeengine.LogLine

// Usage is what a container reports as its stats: CPUPercent, MemoryBytes, MemoryLimit and Pids.
type Usage = fakeengine.Usage

// An Image has a Name and an ID. Containers inherit its Labels, Env, Command, User and Folders. If it
// lists Users, a command can run as no other name.
type Image = fakeengine.Image

// A Script plays a command, and returns its exit code. It is a func(context.Context, Process) int, and
// must return once its context ends.
type Script = fakeengine.Script

// A Process is what a [Script] is given.
//
//	Container      Container // as it was when the command began
//	Argv, Env      []string
//	User, Dir      string
//	Stdin          io.Reader
//	Stdout, Stderr io.Writer
//	Files          *Files
//
//	HTTPClient() *http.Client                     // through the egress proxy, to Config.Hosts
//	DialProxy(context.Context) (net.Conn, error) // the proxy itself
//
// For https, HTTPClient asks the proxy for a tunnel and speaks plain HTTP inside it.
type Process = fakeengine.Process

// Files are one container's files, by absolute path. They have modes but no owners, so nothing is
// denied by permission.
//
//	ReadFile(name string) ([]byte, error)
//	WriteFile(name string, data []byte, mode fs.FileMode) error // makes its folders
//	MkdirAll(name string) error
//	Symlink(target, name string) error
//	Mkfifo(name string) error
//	RemoveAll(name string) error
type Files = fakeshim.FS

// A Request is one that reached an [Engine], whatever came of it.
//
//	Op                     Op
//	Container, ContainerID string   // what it meant on arrival
//	Argv, Env              []string // of a command
//	User, Dir              string
//	Method, Path, Ref      string   // as sent; the Path of a file change is the file's
//	Query                  url.Values
//	Body                   []byte
//
//	Changing() bool
//	String() string // such as "stop bench-7"
type Request = fakeengine.Request

// An Op is a kind of [Request]. Besides the constants there are "ping", "version", "exec-create",
// "exec-inspect", "shim" (which starts one), "put-archive", "image-inspect", "wait", "kill", "rename",
// "volume-" and "network-" with "create", "inspect" or "remove", "network-connect" and "unknown".
type Op = fakeengine.Op

// The requests that do a primitive's work.
const (
	OpList       = fakeengine.OpList
	OpInspect    = fakeengine.OpInspect
	OpLogs       = fakeengine.OpLogs
	OpStats      = fakeengine.OpStats
	OpEvents     = fakeengine.OpEvents
	OpCreate     = fakeengine.OpCreate
	OpStart      = fakeengine.OpStart
	OpStop       = fakeengine.OpStop
	OpRestart    = fakeengine.OpRestart
	OpRemove     = fakeengine.OpRemove
	OpExecStart  = fakeengine.OpExecStart // once for each command, with or without the shim
	OpWriteFile  = fakeengine.OpWriteFile // once for each file that changes
	OpDeleteFile = fakeengine.OpDeleteFile
)

// Reply returns a script that prints this output and exits with this code.
func Reply(stdout, stderr string, code int) Script { return fakeengine.Reply(stdout, stderr, code) }
