// Package files is the shim's file logic, written once over a small file system interface.
//
// Every path is walked one name at a time from an open directory, and no step follows a link, so
// swapping a directory for a link, at whatever moment, leads nowhere.
package files

import (
	"io"
	"io/fs"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// An FS is a container's file system. Its errors, and those of its Dirs, wrap a [wire.Reason].
type FS interface {
	// Top opens "/".
	Top() (Dir, error)
	// OpenFollowing opens a regular file as a program would find it, through links.
	OpenFollowing(path string) (io.ReadCloser, error)
}

// A Dir is an open directory. Its methods take one name, which may be "." for OpenDir and Stat,
// and never follow a link.
type Dir interface {
	OpenDir(name string) (Dir, error)
	// Open opens a regular file, and refuses anything else without blocking.
	Open(name string) (File, Info, error)
	Stat(name string) (Info, error)
	// Children returns the directory's entries in any order.
	Children() ([]Child, error)
	// ReadLink returns a symbolic link's target.
	ReadLink(name string) (string, error)

	// Create makes a new file with exactly this mode, and flushes it.
	Create(name string, data []byte, mode fs.FileMode) error
	// CreateSuccessor is Create for a file that is to take the place of another, whose owner, group and
	// extended attributes it gets. It fails with Irreplaceable if anything of the other would be lost.
	CreateSuccessor(name string, data []byte, mode fs.FileMode, of string) error
	// Stage is Create for content that is streamed, or CreateSuccessor if of is not empty. It does not flush the
	// file, nor remove it after a failure.
	Stage(name string, content io.WriterTo, mode fs.FileMode, of string) error
	Mkdir(name string, mode fs.FileMode) error
	// Symlink makes a new symbolic link.
	Symlink(target, name string) error
	// Chmod sets the permissions of a regular file or a directory. A file loses its setuid and setgid bits.
	// One with hard links, which may lie outside the root, is Irreplaceable.
	Chmod(name string, mode fs.FileMode) error
	// Link gives a file a second name.
	Link(name, newName string) error
	// Rename renames an entry of any kind, in place of whatever rename(2) would replace.
	Rename(name, newName string) error
	// MoveNew is Rename into any directory of the same mount. It replaces nothing, and fails with Exists.
	MoveNew(name string, to Dir, newName string) error
	// Remove removes anything but a directory.
	Remove(name string) error
	// RemoveDir removes an empty directory.
	RemoveDir(name string) error
	// Sync flushes the directory's entries.
	Sync() error
	// SyncAll flushes the whole file system that the directory is on.
	SyncAll() error

	// TryLock takes a lock that excludes every other handle and process, or fails with Busy. The
	// lock ends with Close or with the process.
	TryLock() error
	// TryShare is TryLock for a lock that excludes only TryLock.
	TryShare() error
	// Unwrap returns the file system's own Dir, which a move needs when its destination is wrapped.
	Unwrap() Dir
	Close()
}

// A File is an open regular file.
type File = io.ReadSeekCloser

// A Child is a directory entry.
type Child struct {
	Name string
	Kind wire.Kind
}

// Info describes a file.
type Info struct {
	Kind    wire.Kind
	Size    int64
	Mode    fs.FileMode // permissions only
	ModTime time.Time
	Mine    bool   // the shim's user owns it
	SetID   bool   // it has a setuid or setgid bit
	Device  uint64 // the file system that it is on
}

// Regular returns why a file is not a regular one, or nil.
func (i Info) Regular() error {
	switch i.Kind {
	case wire.File:
		return nil
	case wire.Link:
		return wire.IsLink
	default:
		return wire.NotRegular
	}
}

func (i Info) entry(path string) *wire.Entry {
	return &wire.Entry{Path: path, Kind: i.Kind, Size: i.Size, Mode: i.Mode, ModTime: i.ModTime}
}
