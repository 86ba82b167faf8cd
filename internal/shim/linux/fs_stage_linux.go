package linux

import (
	"cmp"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

func (d *dir) Stage(name string, content io.WriterTo, mode fs.FileMode, of string) error {
	permit := func(fd int) error { return unix.Fchmod(fd, uint32(mode)) }
	if of != "" {
		old, err := d.predecessor(of)
		if err != nil {
			return err
		}
		permit = func(fd int) error { return old.passOn(fd, mode) }
	}
	// It has no permissions until it is given its own, whatever the umask.
	fd, err := d.fs.open(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = content.WriteTo(file{d.fs, fd}); err == nil {
		err = d.fs.do(func() error { return permit(fd) })
	}
	return cmp.Or(err, refusal(unix.Close(fd)))
}

func (f file) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		err = f.fs.do(func() error {
			n, err := unix.Write(f.fd, p[written:])
			written += max(n, 0)
			return err
		})
	}
	return written, err
}

func (d *dir) SyncAll() error {
	self, err := d.reopen()
	if err != nil {
		return err
	}
	defer self.Close()
	return d.fs.do(func() error { return unix.Syncfs(int(self.Fd())) })
}
