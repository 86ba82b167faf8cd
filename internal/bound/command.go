package bound

import (
	"context"
	"io/fs"
	"time"

	"github.com/capdock/capdock/capability"
)

// A Resolver fetches the secret that a reference names.
type Resolver = func(ctx context.Context, ref string) ([]byte, error)

// A Command is a command with checked arguments.
type Command struct {
	Call
	Settings
	Effect   capability.Effect // as declared, or destructive if the command runs its input as code
	Paths    []Path            // sorted by parameter
	Listings []Listing         // sorted by parameter
	Verify   *Command          // to run afterwards, with the arguments of the same names

	// Render fetches the secrets and fills the slots. Call it only once the call is allowed, and each
	// of Paths and Listings has been found where it says.
	Render func(context.Context, Resolver, ...Given) (Process, error)

	CheckSecrets SecretsCheck
}

// Settings say how to run a command, with defaults filled in.
type Settings struct {
	Timeout      time.Duration
	OKExit       []int
	MaxOutput    int
	Output       Output
	StdinData    bool
	Detach       bool
	KeepChildren bool
	PinnedImage  string
	PinnedFiles  map[string]string // absolute path: SHA-256 in hex
	Egress       []string          // host:port or *.suffix:port, in lower case
}

// A Path is an argument that names a file or a folder.
type Path struct {
	Param    string
	Root     *Root
	Relative string // clean
	Absolute string // as the command is given it
	Folder   bool   // it may name a folder
}

// A Listing is an argument that must be a line of what another command prints.
type Listing struct {
	Param, Value string
	By           *Command // bound to run as the same user
}

// A Root is a root with checked arguments.
type Root struct {
	Call
	Path string      // clean and absolute
	User string      // empty for the container's own
	Mode fs.FileMode // of new files

	ModeDeclared bool // a write gives Mode to a file that exists, too
}

// A Process is what to run.
type Process struct {
	Argv []string
	User string // empty for the container's own
	Dir  string // empty for the container's own

	// Private is nil until the process is rendered. It is a function so that fmt and slog cannot show what it
	// holds. A pointer would not do: fmt follows one when it is given the wrong verb.
	Private func() Private `json:"-"`
}

// Private is the part of a process that may hold secrets.
type Private struct {
	Env     []string // NAME=value
	Stdin   []byte
	Secrets [][]byte // to redact from output and errors
	Given   [][]byte // likewise; those that the caller passed
}
