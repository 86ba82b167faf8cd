package primitivestest

import (
	"net/netip"
	"time"

	"github.com/capdock/capdock/capability"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/primitives"
)

// A Container is one to put on an [Engine], or one as it is now. Only Name is required.
type Container struct {
	Name    string
	ID      string // 64 hexadecimal digits, random by default; a shorter one is padded with zeros
	Image   string
	Labels  map[string]string
	Created time.Time        // the engine's now, less Age, by default
	Age     time.Duration    // counts only in a container to add
	State   primitives.State // running by default; or created, paused or exited

	ExitCode  int
	OOMKilled bool
	Health    primitives.Health // empty if there is no check

	// Command runs at each start if it has a [Script], and prints to the log. Otherwise the container
	// runs until it is stopped.
	Command   []string
	Env       []string
	User, Dir string
	TTY       bool

	// AutoRemove removes the container as soon as it stops.
	AutoRemove bool

	// Ports maps each port of a running container, such as "80/tcp", to where it is published, or to the zero value.
	Ports map[string]netip.AddrPort

	// Addresses are by network. Without any, a running container gets one on "bridge".
	Addresses map[string]netip.Addr

	// Hazards become the settings that make them. They are empty for a container that a fleet created.
	Hazards []capability.Hazard

	Logs  []LogLine
	Usage Usage

	// Files holds the content of regular files, by absolute path. In a container to add, a path that
	// ends in a slash makes a folder.
	Files map[string]string
}

// A LogLine is one line of a container's log.
type LogLine struct {
	Text   string // without its newline
	Stderr bool
	Time   time.Time // the engine's now by default
}

// Usage is what a running container reports as its stats.
type Usage struct {
	CPUPercent  float64 // 100 is one whole CPU
	MemoryBytes uint64
	MemoryLimit uint64 // by default the container's limit, or else 8 GiB
	Pids        uint64 // 1 by default
}

// An Image is what containers are made from. Only Name is required.
type Image struct {
	Name string // a missing tag means "latest"
	ID   string // "sha256:" and 64 digits; derived from the name by default

	// What its containers inherit.
	Labels  map[string]string
	Env     []string
	Command []string
	User    string
	Folders []string

	// Users are the account names that a command may run as. Nil means any.
	Users []string
}

// The engine cannot use the types above, since it also tests the packages that primitives imports.

func (c Container) toEngine() fakeengine.Container {
	return fakeengine.Container{
		Name: c.Name, ID: c.ID, Image: c.Image, Labels: c.Labels, Created: c.Created, Age: c.Age, State: fakeengine.State(c.State),
		ExitCode: c.ExitCode, OOMKilled: c.OOMKilled, Health: fakeengine.Health(c.Health),
		Command: c.Command, Env: c.Env, User: c.User, Dir: c.Dir, TTY: c.TTY, Addresses: c.Addresses, Hazards: c.Hazards,
		Logs: convert(c.Logs, LogLine.toEngine), Usage: fakeengine.Usage(c.Usage), Files: c.Files, AutoRemove: c.AutoRemove, Ports: c.Ports,
	}
}

func containerOf(c fakeengine.Container) Container {
	return Container{
		Name: c.Name, ID: c.ID, Image: c.Image, Labels: c.Labels, Created: c.Created, Age: c.Age, State: primitives.State(c.State),
		ExitCode: c.ExitCode, OOMKilled: c.OOMKilled, Health: primitives.Health(c.Health),
		Command: c.Command, Env: c.Env, User: c.User, Dir: c.Dir, TTY: c.TTY, Addresses: c.Addresses, Hazards: c.Hazards,
		Logs: convert(c.Logs, logLineOf), Usage: Usage(c.Usage), Files: c.Files, AutoRemove: c.AutoRemove, Ports: c.Ports,
	}
}

func (l LogLine) toEngine() fakeengine.LogLine { return fakeengine.LogLine(l) }

func logLineOf(l fakeengine.LogLine) LogLine { return LogLine(l) }

// convert keeps nil and empty apart, as assertions do.
func convert[From, To any](all []From, one func(From) To) []To {
	if all == nil {
		return nil
	}
	converted := make([]To, len(all))
	for i, value := range all {
		converted[i] = one(value)
	}
	return converted
}
