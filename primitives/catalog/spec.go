package catalog

import (
	"errors"
	"io/fs"
	"time"

	"github.com/docker/go-units"

	"github.com/capdock/capdock/capability"
)

// A Spec is a catalog as Go values. Its fields are the keys of the YAML form, which
// docs/catalog.md describes. In a string, {name} is a slot for the parameter of that name, and
// {{name}} is the text {name}.
type Spec struct {
	Commands map[string]Command `yaml:"commands" noun:"command"`
	Profiles map[string]Profile `yaml:"profiles" noun:"profile"`
	Roots    map[string]Root    `yaml:"roots" noun:"root"`
}

// A Command is something that exec may run.
type Command struct {
	Description string            `yaml:"description"`
	Argv        []string          `yaml:"argv"`
	Effect      capability.Effect `yaml:"effect"`
	Params      map[string]Param  `yaml:"params"`
	Env         map[string]string `yaml:"env"`
	Secrets     map[string]Secret `yaml:"secrets"`
	Stdin       string            `yaml:"stdin"`
	StdinData   bool              `yaml:"stdin_data"` // the caller may stream any bytes to stdin
	User        string            `yaml:"user"`       // empty for the container's own
	Dir         string            `yaml:"dir"`        // empty for the container's own
	Timeout     time.Duration     `yaml:"timeout"`    // 5 minutes by default
	OKExit      []int             `yaml:"ok_exit"`    // 0 alone by default
	MaxOutput   Size              `yaml:"max_output"` // kept of each stream; 1 MiB by default
	Output      Output            `yaml:"output"`
	Verify      string            `yaml:"verify"` // a read command that must succeed afterwards
	Detach      bool              `yaml:"detach"`
	Pin         Pin               `yaml:"pin"`
	Egress      []string          `yaml:"egress"`  // host:port or *.suffix:port
	Confirm     *bool             `yaml:"confirm"` // by default, true if the effect is destructive
	Idempotent  bool              `yaml:"idempotent"`

	// KeepChildren leaves what the command started running, once the call has succeeded.
	KeepChildren bool `yaml:"keep_children"`
}

// A Param declares what a caller may pick for one slot.
type Param struct {
	Type        Type   `yaml:"type"`
	Description string `yaml:"description"`
	Default     any    `yaml:"default"` // as a caller would pass it; nil makes the argument required

	Choices   []string `yaml:"choices"`    // choice
	Min       int64    `yaml:"min"`        // int
	Max       *int64   `yaml:"max"`        // int
	Pattern   string   `yaml:"pattern"`    // name, text, listed: a regular expression for the whole value
	List      bool     `yaml:"list"`       // name: any number of names
	Separator string   `yaml:"separator"`  // list: joins the names, which are otherwise an argument each
	MaxLength int      `yaml:"max_length"` // text, listed, script: in bytes
	Root      string   `yaml:"root"`       // path: may be left out if the catalog has one root
	Folder    bool     `yaml:"folder"`     // path: it may also name a folder
	By        string   `yaml:"by"`         // listed: the command that prints the values
}

// A Type is the type of a parameter.
type Type string

// The types of parameters.
const (
	Choice Type = "choice"
	Int    Type = "int"
	Bool   Type = "bool"
	IP     Type = "ip"
	Name   Type = "name"
	Text   Type = "text"
	Path   Type = "path"
	Listed Type = "listed"
	Script Type = "script"
)

// A Secret is a value that the resolver fetches once a call is allowed, or that the caller passes. It becomes
// the environment variable of its name, unless stdin has a slot of that name. In YAML, a bare string is its Ref.
type Secret struct {
	Ref  string `yaml:"ref" short:"true"`
	From Source `yaml:"from"` // in place of Ref

	// Pattern is a regular expression that the whole value must match. For a secret in stdin it is
	// by default letters, digits and _.+/=-, none of which ends a quoted string or a line.
	Pattern string `yaml:"pattern"`
}

// A Source says where a secret comes from. The zero Source is the resolver.
type Source string

// Caller is the source of a password that the caller has just made, and passes apart from its arguments.
const Caller Source = "caller"

// An Output says what a command's stdout holds. The zero Output is plain text.
type Output string

// The kinds of output.
const (
	JSON  Output = "json"
	Lines Output = "lines"
	Raw   Output = "raw" // a binary stream: neither capped, kept nor redacted
)

// A Pin fixes what a command runs on.
type Pin struct {
	Image string            `yaml:"image"` // the container's image ID: sha256: and 64 hex digits
	Files map[string]string `yaml:"files"` // absolute path: SHA-256 in hex
}

// A Size is a number of bytes.
type Size int64

// UnmarshalText reads a size such as 4096, 64k, 512m or 1.5g. Units are powers of 1024.
func (s *Size) UnmarshalText(text []byte) error {
	const maxSize = 1 << 60 // what is larger has overflowed
	n, err := units.RAMInBytes(string(text))
	if err != nil || n <= 0 || n > maxSize {
		return errors.New("must be a size above zero, such as 64k, 512m or 2g")
	}
	*s = Size(n)
	return nil
}

// A Profile is a container that create may make. All that it leaves out is as tight as it can be.
// Limits are strings so that they can hold slots, as in "{megabytes}m".
type Profile struct {
	Description string            `yaml:"description"`
	Params      map[string]Param  `yaml:"params"`
	Image       string            `yaml:"image"`
	Argv        []string          `yaml:"argv"` // empty for the image's own
	Args        []string          `yaml:"args"` // for the image's entrypoint, which Argv would replace
	Hostname    string            `yaml:"hostname"`
	Labels      map[string]string `yaml:"labels"`
	Env         map[string]string `yaml:"env"`
	Secrets     map[string]Secret `yaml:"secrets"`
	User        string            `yaml:"user"` // 1000:1000 by default
	Dir         string            `yaml:"dir"`
	Runtime     string            `yaml:"runtime"`
	Healthcheck *Healthcheck      `yaml:"healthcheck"`
	Shim        *bool             `yaml:"shim"` // true by default
	Init        *bool             `yaml:"init"` // true by default

	Pull         PullPolicy `yaml:"pull"`
	RegistryAuth string     `yaml:"registry_auth"` // the reference of a secret that holds USER:PASSWORD

	Restart    string        `yaml:"restart"` // no, always, unless-stopped, on-failure or on-failure:N
	AutoRemove bool          `yaml:"auto_remove"`
	StopSignal string        `yaml:"stop_signal"`
	StopGrace  time.Duration `yaml:"stop_grace"`
	Log        string        `yaml:"log"` // json-file, local or none; empty for the daemon's own

	Memory  string            `yaml:"memory"` // 512m by default
	CPUs    string            `yaml:"cpus"`   // 1 by default
	Pids    string            `yaml:"pids"`   // 256 by default
	DiskIO  []DiskLimit       `yaml:"disk_io"`
	ShmSize string            `yaml:"shm_size"`
	Ulimits map[string]Ulimit `yaml:"ulimits"`

	Tmpfs    []string  `yaml:"tmpfs"`
	Volumes  []Volume  `yaml:"volumes"`
	Binds    []Bind    `yaml:"binds"`
	Networks []Network `yaml:"networks"`

	Ports      []string `yaml:"ports"`       // [[ADDRESS:][HOST]:]CONTAINER[/udp], on 127.0.0.1 by default
	ExtraHosts []string `yaml:"extra_hosts"` // NAME:ADDRESS

	WritableRoot  bool     `yaml:"writable_root"`
	NewPrivileges bool     `yaml:"new_privileges"` // lets setuid programs such as sudo work
	Capabilities  []string `yaml:"capabilities"`
	Devices       []string `yaml:"devices"`
	Privileged    bool     `yaml:"privileged"`
	HostNetwork   bool     `yaml:"host_network"`
	HostPID       bool     `yaml:"host_pid"`
	HostIPC       bool     `yaml:"host_ipc"`
	Unconfined    []string `yaml:"unconfined"` // seccomp, apparmor

	// Hazards must name each hazard that the other fields make.
	Hazards []capability.Hazard `yaml:"hazards"`
}

// A Healthcheck is a command that the engine runs to judge health. Zero is the engine's default.
type Healthcheck struct {
	Argv        []string      `yaml:"argv"`
	Interval    time.Duration `yaml:"interval"`
	Timeout     time.Duration `yaml:"timeout"`
	StartPeriod time.Duration `yaml:"start_period"`
	Retries     int           `yaml:"retries"`
}

// A DiskLimit bounds the bytes and operations a second on one block device of the host.
type DiskLimit struct {
	Device    string `yaml:"device"`
	ReadBPS   string `yaml:"read_bps"`
	WriteBPS  string `yaml:"write_bps"`
	ReadIOPS  string `yaml:"read_iops"`
	WriteIOPS string `yaml:"write_iops"`
}

// A Ulimit is a resource limit of each process, or -1 for none. In YAML, a bare number is its Soft.
type Ulimit struct {
	Soft string `yaml:"soft" short:"true"`
	Hard string `yaml:"hard"` // Soft by default
}

// A Volume is a named volume, made on demand.
type Volume struct {
	Name     string `yaml:"name"`
	Target   string `yaml:"target"`
	ReadOnly bool   `yaml:"read_only"`

	// Owned says that the volume belongs to the container of this name: no other can be created as
	// its owner, and removing the container with its volumes deletes it.
	Owned bool `yaml:"owned"`
}

// A Bind mounts a path of the host.
type Bind struct {
	Source   string `yaml:"source"`
	Target   string `yaml:"target"`
	Writable bool   `yaml:"writable"`
}

// A Network is a bridge network, made on demand. In YAML, a bare string is its Name.
type Network struct {
	Name     string   `yaml:"name" short:"true"`
	Internal bool     `yaml:"internal"` // no route beyond the host
	Subnet   string   `yaml:"subnet"`
	Attach   []string `yaml:"attach"`  // fixed service containers to connect to it
	Aliases  []string `yaml:"aliases"` // further names of the container on it
}

// A Root is a folder in a container, under which the file verbs and path parameters work.
type Root struct {
	Description string           `yaml:"description"`
	Params      map[string]Param `yaml:"params"`
	Path        string           `yaml:"path"`
	User        string           `yaml:"user"` // empty for the container's own
	Mode        fs.FileMode      `yaml:"mode"` // of files written; by default 0644 for a new file, and another keeps its own
}
