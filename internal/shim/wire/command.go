package wire

import (
	"slices"
	"time"
)

// A Command asks for a process.
type Command struct {
	Argv, Env   []string
	Dir         string
	Timeout     time.Duration
	Grace       time.Duration
	Detach      bool
	DetachAfter time.Duration
	KeepAfter   []int // the exit codes after which what it started is left running
	Pins        []Pin
	Stdin       bool
	Egress      bool

	// Commands with the same Holder share one allowance of the container's pids. One that is over it
	// waits for as long as Patience.
	Holder   int64
	Patience time.Duration
}

func (m *Command) fields(c *codec) {
	list(c, &m.Argv, text)
	list(c, &m.Env, text)
	text(c, &m.Dir)
	number(c, &m.Timeout)
	number(c, &m.Grace)
	flag(c, &m.Detach)
	number(c, &m.DetachAfter)
	list(c, &m.KeepAfter, number)
	list(c, &m.Pins, func(c *codec, p *Pin) {
		text(c, &p.Path)
		text(c, &p.SHA256)
	})
	flag(c, &m.Stdin)
	flag(c, &m.Egress)
	number(c, &m.Holder)
	number(c, &m.Patience)
}

// A Pin is a file that must have a known content when a command starts.
type Pin struct {
	Path   string // absolute; links are followed
	SHA256 string // 64 hex digits
}

// An End says how a command ended.
type End uint8

// The ways to end. After each, nothing of the command still runs, unless it asked to be detached
// and ended as Exited, Signaled or Detached, or exited with a code in KeepAfter.
const (
	Exited    End = iota + 1 // by itself, with a code
	Signaled                 // by a signal that the shim did not send
	TimedOut                 // the shim ended it at its timeout
	Cancelled                // the shim ended it on request
	Detached                 // it is still running, as asked
)

// An Exit is the result of a command that started.
type Exit struct {
	End    End
	Code   int // the exit code, or -1 if there is none
	Signal int // Linux's number for the signal that ended the first process, or 0

	// Killed is what still ran when the first process had ended by itself.
	Killed Leftovers

	// Kept is what was left running because of KeepAfter, and Stayer names it for [Drop].
	Kept   Leftovers
	Stayer Stayer

	// Starved says that the kernel killed some process of the container for lack of memory while the command
	// ran. OOMKilled says that the command ended by SIGKILL, or with [KilledCode], within [OOMLag] of that.
	Starved, OOMKilled bool
}

// A Stayer names what one command of a session has left running. Its zero value is nothing.
type Stayer struct{ ID int64 }

func (m *Stayer) fields(c *codec) { number(c, &m.ID) }

const (
	// KilledCode is how a shell or Docker reports a death by SIGKILL.
	KilledCode = 128 + 9
	// OOMLag is how long a process that was killed for memory may take to give it back and die.
	OOMLag = 5 * time.Second
)

const (
	// MaxPrograms is as many names as anyone will read.
	MaxPrograms = 32
	// MaxProgramName is what Linux keeps of a program's name.
	MaxProgramName = 15
)

// Leftovers are processes that outlived their command.
type Leftovers struct {
	Count    int
	Programs []string // each name once; untrusted
}

func (m *Leftovers) fields(c *codec) {
	number(c, &m.Count)
	list(c, &m.Programs, text)
	c.bad = c.bad || len(m.Programs) > min(m.Count, MaxPrograms) ||
		slices.ContainsFunc(m.Programs, func(name string) bool { return len(name) > MaxProgramName })
}

func (m *Exit) fields(c *codec) {
	const maxCode, maxSignal = 255, 64
	number(c, &m.End)
	number(c, &m.Code)
	number(c, &m.Signal)
	m.Killed.fields(c)
	m.Kept.fields(c)
	m.Stayer.fields(c)
	flag(c, &m.Starved)
	flag(c, &m.OOMKilled)
	c.bad = c.bad || m.End < Exited || m.End > Detached ||
		m.Code < -1 || m.Code > maxCode || m.Signal < 0 || m.Signal > maxSignal ||
		m.End == Exited && m.Code < 0 || m.End == Signaled && m.Signal == 0 || m.Signal != 0 && m.Code != -1
}

// A Tunnel asks for the next connection to a running command's proxy port.
type Tunnel struct {
	Stream uint32 // the ID of the command's stream
}

func (m *Tunnel) fields(c *codec) { number(c, &m.Stream) }
