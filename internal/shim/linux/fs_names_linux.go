package linux

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (d *dir) Unwrap() files.Dir { return d }

func (d *dir) ReadLink(name string) (target string, err error) {
	err = d.fs.do(func() error {
		var buf [wire.MaxPath]byte
		n, err := unix.Readlinkat(d.fd, name, buf[:])
		if err == nil {
			target = string(buf[:n])
		}
		return err
	})
	return target, err
}

func (d *dir) Symlink(target, name string) error {
	return d.fs.do(func() error { return unix.Symlinkat(target, d.fd, name) })
}

// Chmod opens the file, because fchmodat follows links before Linux 6.6.
func (d *dir) Chmod(name string, mode fs.FileMode) error {
	fd, err := d.fs.open(d.fd, name, readFlags|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return d.fs.do(func() error {
		var st unix.Stat_t
		if err := unix.Fstat(fd, &st); err != nil {
			return err
		}
		switch st.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			if st.Nlink > 1 {
				return wire.Refuse(wire.Irreplaceable, "", "it has %d hard links, and the others would change with it; use a command", st.Nlink)
			}
			return unix.Fchmod(fd, uint32(mode)|st.Mode&unix.S_ISVTX)
		case unix.S_IFDIR:
			return unix.Fchmod(fd, uint32(mode)|st.Mode&(unix.S_ISVTX|unix.S_ISGID))
		}
		return wire.NotRegular
	})
}

func (d *dir) MoveNew(name string, to files.Dir, newName string) error {
	var unsupported bool
	err := d.fs.do(func() error {
		err := unix.Renameat2(d.fd, name, to.Unwrap().(*dir).fd, newName, unix.RENAME_NOREPLACE)
		unsupported = errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS)
		return mountRefusal(err)
	})
	if !unsupported {
		return err
	}
	// Some shared file systems lack the flag, and there looking first is the best that can be done.
	switch _, err := to.Stat(newName); {
	case err == nil:
		return wire.Exists
	case !errors.Is(err, wire.NotFound):
		return err
	}
	return d.fs.do(func() error { return mountRefusal(unix.Renameat(d.fd, name, to.Unwrap().(*dir).fd, newName)) })
}
