package linux

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// fileThreads bounds the file system calls in progress, each of which holds a thread.
const fileThreads = 2

const (
	// A directory is held by O_PATH, which needs no permission to list it.
	dirFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW
	// O_NONBLOCK keeps a FIFO from holding up the open.
	readFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
)

type fileSystem struct {
	turns chan struct{}
	uid   uint32
}

func newFS() *fileSystem {
	return &fileSystem{turns: make(chan struct{}, fileThreads), uid: uint32(os.Geteuid())}
}

// do makes a system call once fewer than fileThreads are in progress.
func (f *fileSystem) do(call func() error) error {
	f.turns <- struct{}{}
	defer func() { <-f.turns }()
	_, err := retry(func() (struct{}, error) { return struct{}{}, call() })
	return refusal(err)
}

func (f *fileSystem) open(at int, name string, flags int) (fd int, err error) {
	err = f.do(func() (err error) {
		fd, err = unix.Openat(at, name, flags|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

func (f *fileSystem) info(stat func(*unix.Stat_t) error) (files.Info, error) {
	var st unix.Stat_t
	if err := f.do(func() error { return stat(&st) }); err != nil {
		return files.Info{}, err
	}
	kind := wire.Special
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		kind = wire.File
	case unix.S_IFDIR:
		kind = wire.Directory
	case unix.S_IFLNK:
		kind = wire.Link
	}
	return files.Info{
		Kind: kind, Size: st.Size, Mode: fs.FileMode(st.Mode).Perm(),
		ModTime: time.Unix(st.Mtim.Unix()), Mine: st.Uid == f.uid,
		SetID: st.Mode&(unix.S_ISUID|unix.S_ISGID) != 0, Device: st.Dev,
	}, nil
}

func (f *fileSystem) openRegular(at int, name string, flags int) (files.File, files.Info, error) {
	fd, err := f.open(at, name, readFlags|flags)
	if err != nil {
		return nil, files.Info{}, err
	}
	info, err := f.info(func(st *unix.Stat_t) error { return unix.Fstat(fd, st) })
	if err == nil {
		err = info.Regular()
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, files.Info{}, err
	}
	return file{f, fd}, info, nil
}

func (f *fileSystem) Top() (files.Dir, error) {
	return (&dir{fs: f, fd: unix.AT_FDCWD}).OpenDir("/")
}

func (f *fileSystem) OpenFollowing(path string) (io.ReadCloser, error) {
	file, _, err := f.openRegular(unix.AT_FDCWD, path, 0)
	return file, err
}

// A file is a bare descriptor. An os.File costs several more system calls to open, which a search
// of many small files would feel.
type file struct {
	fs *fileSystem
	fd int
}

func (f file) Read(p []byte) (n int, err error) {
	if err = f.fs.do(func() (err error) { n, err = unix.Read(f.fd, p); return err }); err != nil {
		return 0, err
	}
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (f file) Seek(offset int64, whence int) (int64, error) { return unix.Seek(f.fd, offset, whence) }
func (f file) Close() error                                 { return unix.Close(f.fd) }

type dir struct {
	fs   *fileSystem
	fd   int
	lock *os.File
}

func (d *dir) OpenDir(name string) (files.Dir, error) {
	fd, err := d.fs.open(d.fd, name, dirFlags)
	if errors.Is(err, wire.NotDirectory) {
		if info, _ := d.Stat(name); info.Kind == wire.Link {
			err = wire.IsLink
		}
	}
	if err != nil {
		return nil, err
	}
	return &dir{fs: d.fs, fd: fd}, nil
}

func (d *dir) Open(name string) (files.File, files.Info, error) {
	return d.fs.openRegular(d.fd, name, unix.O_NOFOLLOW)
}

func (d *dir) Stat(name string) (files.Info, error) {
	return d.fs.info(func(st *unix.Stat_t) error { return unix.Fstatat(d.fd, name, st, unix.AT_SYMLINK_NOFOLLOW) })
}

// reopen opens the directory for what an O_PATH descriptor cannot do.
func (d *dir) reopen() (*os.File, error) {
	fd, err := d.fs.open(d.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "."), nil
}

func (d *dir) Children() ([]files.Child, error) {
	self, err := d.reopen()
	if err != nil {
		return nil, err
	}
	defer self.Close()
	var entries []fs.DirEntry
	err = d.fs.do(func() (err error) { entries, err = self.ReadDir(-1); return err })
	children := make([]files.Child, len(entries))
	for i, entry := range entries {
		children[i] = files.Child{Name: entry.Name(), Kind: wire.Special}
		switch entry.Type() {
		case 0:
			children[i].Kind = wire.File
		case fs.ModeDir:
			children[i].Kind = wire.Directory
		case fs.ModeSymlink:
			children[i].Kind = wire.Link
		}
	}
	return children, err
}

func (d *dir) Create(name string, data []byte, mode fs.FileMode) error {
	return d.create(name, data, func(fd int) error { return unix.Fchmod(fd, uint32(mode)) })
}

func (d *dir) create(name string, data []byte, permit func(fd int) error) error {
	// It has no permissions until it is given its own, whatever the umask.
	fd, err := d.fs.open(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	created := os.NewFile(uintptr(fd), name)
	err = d.fs.do(func() error {
		_, err := created.Write(data)
		return errors.Join(err, permit(fd), created.Sync(), created.Close())
	})
	if err != nil {
		_ = d.Remove(name)
	}
	return err
}

func (d *dir) Mkdir(name string, mode fs.FileMode) error {
	if err := d.fs.do(func() error { return unix.Mkdirat(d.fd, name, uint32(mode)) }); err != nil {
		return err
	}
	// Commands inherit the umask, so it is left alone, and the mode is set afterwards.
	fd, err := d.fs.open(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || fs.FileMode(st.Mode).Perm() == mode {
		return refusal(err)
	}
	return d.fs.do(func() error { return unix.Fchmod(fd, uint32(mode)|st.Mode&unix.S_ISGID) })
}

func (d *dir) Link(name, newName string) error {
	return d.fs.do(func() error { return unix.Linkat(d.fd, name, d.fd, newName, 0) })
}

func (d *dir) Rename(name, newName string) error {
	return d.fs.do(func() error { return mountRefusal(unix.Renameat(d.fd, name, d.fd, newName)) })
}

func (d *dir) Remove(name string) error {
	return d.fs.do(func() error { return mountRefusal(unix.Unlinkat(d.fd, name, 0)) })
}

func (d *dir) RemoveDir(name string) error {
	return d.fs.do(func() error { return unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR) })
}

func (d *dir) Sync() error {
	self, err := d.reopen()
	if err != nil {
		return err
	}
	defer self.Close()
	return d.fs.do(func() error {
		if err := self.Sync(); !errors.Is(err, unix.EINVAL) { // some shared file systems cannot flush a folder
			return err
		}
		return nil
	})
}

func (d *dir) TryLock() error  { return d.flock(unix.LOCK_EX) }
func (d *dir) TryShare() error { return d.flock(unix.LOCK_SH) }

func (d *dir) flock(how int) (err error) {
	if d.lock == nil {
		if d.lock, err = d.reopen(); err != nil {
			return err
		}
	}
	return d.fs.do(func() error {
		if err := unix.Flock(int(d.lock.Fd()), how|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		return wire.Busy
	})
}

func (d *dir) Close() {
	if d.lock != nil {
		_ = d.lock.Close()
	}
	_ = unix.Close(d.fd)
}
