package shim

import (
	"errors"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Every error from a call is exactly one of these two or a *[Refusal].
var (
	// ErrNotDone marks a call that had no effect and will have none. It wraps the cause, such as
	// [ErrLost] or the context's error.
	ErrNotDone = errors.New("nothing was done")
	// ErrUnknown marks a call that may have had an effect, or may still be running.
	ErrUnknown = errors.New("outcome unknown")
)

// ErrLost is the cause of a failure when the session has ended. Open another.
var ErrLost = errors.New("the shim is lost")

// The protocol's own types, documented in package wire.
type (
	// A Refusal is a call that was turned down and had no effect. Test it with
	// errors.Is(err, shim.Stale) and the like. Its Path and Detail are untrusted; its Error is safe to print.
	Refusal = wire.Refusal
	// A Reason says why a call was refused.
	Reason = wire.Reason
	// An Exit is the result of a command that started.
	Exit = wire.Exit
	// An End says how a command ended.
	End = wire.End
	// A Pin is a file that must have a known SHA-256 when a command starts.
	Pin = wire.Pin
	// A Root is a directory that file calls cannot leave.
	Root = wire.Root
	// An Entry describes a file.
	Entry = wire.Entry
	// A Kind is a type of file.
	Kind = wire.Kind
	// A Match is a line that Grep found.
	Match = wire.Match
	// A Version is the SHA-256 of a file's content, in hex.
	Version = wire.Version
	// An Op is a kind of change.
	Op = wire.Op
)

// Reasons for a refusal. A command that fails to start gives CannotStart or NoResources.
const (
	Invalid      = wire.Invalid
	NotFound     = wire.NotFound
	Exists       = wire.Exists
	Permission   = wire.Permission
	IsLink       = wire.IsLink
	NotRegular   = wire.NotRegular
	NotDirectory = wire.NotDirectory
	TooLarge     = wire.TooLarge
	Stale        = wire.Stale
	NoMatch      = wire.NoMatch
	Ambiguous    = wire.Ambiguous
	Busy         = wire.Busy
	NoResources  = wire.NoResources
	CannotStart  = wire.CannotStart
	PinMismatch  = wire.PinMismatch
	Abandoned    = wire.Abandoned
	Failed       = wire.Failed
)

// Ways for a command to end.
const (
	Exited    = wire.Exited
	Signaled  = wire.Signaled
	TimedOut  = wire.TimedOut
	Cancelled = wire.Cancelled
	Detached  = wire.Detached
)

// Kinds of file.
const (
	File      = wire.File
	Directory = wire.Directory
	Link      = wire.Link
	Special   = wire.Special
)

// Kinds of change.
const (
	Write  = wire.Write
	Edit   = wire.Edit
	Patch  = wire.Patch
	Delete = wire.Delete
)

const (
	// Absent is the version of a file that does not exist.
	Absent = wire.Absent
	// MaxFileSize bounds a file that is versioned or changed, one read, and one batch.
	MaxFileSize = wire.MaxFileSize
)

// CheckPath accepts the paths that file calls take: "." and clean relative paths below it.
func CheckPath(path string) error { return wire.CheckPath(path) }
