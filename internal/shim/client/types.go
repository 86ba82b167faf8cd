package shim

import (
	"errors"
	"fmt"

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

func notDone(cause error) error { return fmt.Errorf("%w: %w", ErrNotDone, cause) }

// What callers need of the protocol, which package wire documents.
type (
	// A Refusal is a call that was turned down and had no effect. Test it with
	// errors.Is(err, shim.Stale) and the like. Its Path and Detail are untrusted; its Error is safe to print.
	Refusal = wire.Refusal
	// An Exit is the result of a command that started.
	Exit = wire.Exit
	// A Pin is a file that must have a known SHA-256 when a command starts.
	Pin = wire.Pin
	// A Root is a directory that file calls cannot leave.
	Root = wire.Root
	// An Entry describes a file.
	Entry = wire.Entry
	// A Match is a line that Grep found.
	Match = wire.Match
	// A Version is the SHA-256 of a file's content, in hex.
	Version = wire.Version
)

// The values that callers tell apart: reasons for a refusal, ways for a command to end, kinds of
// file and of change, and the version of a missing file.
const (
	NotFound    = wire.NotFound
	IsLink      = wire.IsLink
	Stale       = wire.Stale
	NoMatch     = wire.NoMatch
	Ambiguous   = wire.Ambiguous
	CannotStart = wire.CannotStart

	TimedOut  = wire.TimedOut
	Cancelled = wire.Cancelled
	Detached  = wire.Detached

	File      = wire.File
	Directory = wire.Directory
	Link      = wire.Link
	Special   = wire.Special

	Write  = wire.Write
	Edit   = wire.Edit
	Patch  = wire.Patch
	Delete = wire.Delete

	Absent = wire.Absent
)

// CheckPath accepts the paths that file calls take: "." and clean relative paths below it.
func CheckPath(path string) error { return wire.CheckPath(path) }
