package linux

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	accessList = "system.posix_acl_access"

	// maxAttribute is Linux's limit on one extended attribute, and on the list of their names.
	maxAttribute = 64 << 10
)

// A predecessor is a file that a new one is to stand in for.
type predecessor struct {
	unix.Stat_t
	attributes map[string][]byte
}

func (d *dir) CreateSuccessor(name string, data []byte, mode fs.FileMode, of string) error {
	old, err := d.predecessor(of)
	if err != nil {
		return err
	}
	return d.create(name, data, func(fd int) error { return old.passOn(fd, mode) })
}

func (d *dir) predecessor(name string) (*predecessor, error) {
	fd, err := d.fs.open(d.fd, name, readFlags|unix.O_NOFOLLOW)
	if errors.Is(err, wire.Permission) {
		return nil, wire.Refuse(wire.Permission, "", "the root's user cannot read it, and so cannot keep its attributes")
	} else if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	old := new(predecessor)
	return old, d.fs.do(func() error { return old.read(fd) })
}

// read notes the file's owner and attributes. It refuses a mount, and a file with hard links or capabilities.
func (p *predecessor) read(fd int) error {
	if err := unix.Fstat(fd, &p.Stat_t); err != nil {
		return err
	}
	// Before Linux 5.8 a mount shows only when the rename fails.
	var extra unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &extra) == nil && extra.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return errMount()
	}
	if p.Nlink > 1 {
		return wire.Refuse(wire.Irreplaceable, "", "it has %d hard links, and the others would keep the old content; "+
			"change it with a command, or delete it first to part it from them", p.Nlink)
	}

	size, err := unix.Flistxattr(fd, nil)
	if errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil
	}
	buf := make([]byte, maxAttribute)
	if size, err = unix.Flistxattr(fd, buf); err != nil {
		return err
	}
	p.attributes = map[string][]byte{}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		switch name {
		case "", "security.ima", "security.evm": // the kernel derives these from the content
		case "security.capability":
			return wire.Refuse(wire.Irreplaceable, "", "it carries capabilities, which must not pass to new content; delete it first")
		default:
			if size, err = unix.Fgetxattr(fd, name, buf); err != nil {
				return lost("extended attribute "+name, err)
			}
			p.attributes[name] = slices.Clone(buf[:size])
		}
	}
	return nil
}

// passOn sets the group first, so that the mode never opens the file to the wrong group. It sets the
// owner last, since the other changes may need the shim to own the file.
func (p *predecessor) passOn(fd int, mode fs.FileMode) error {
	const keep = -1
	var now unix.Stat_t
	if err := unix.Fstat(fd, &now); err != nil {
		return err
	}
	chown := func(needed bool, uid, gid int) error {
		if !needed {
			return nil
		}
		return lost(fmt.Sprintf("owner and group, %d:%d", p.Uid, p.Gid), unix.Fchown(fd, uid, gid))
	}
	if err := chown(now.Gid != p.Gid, keep, int(p.Gid)); err != nil {
		return err
	}
	if err := p.passOnAttributes(fd); err != nil {
		return err
	}
	if err := unix.Fchmod(fd, uint32(mode)|p.Mode&unix.S_ISVTX); err != nil {
		return err
	}
	return chown(now.Uid != p.Uid, int(p.Uid), keep)
}

func (p *predecessor) passOnAttributes(fd int) error {
	// The new file may have taken an access list from its folder.
	if _, err := unix.Fgetxattr(fd, accessList, nil); err == nil {
		if err := unix.Fremovexattr(fd, accessList); err != nil {
			return lost("access list", err)
		}
	}
	if len(p.attributes) == 0 {
		return nil
	}
	// To set most attributes takes the permission to write, which the access list may take away.
	if err := unix.Fchmod(fd, unix.S_IRUSR|unix.S_IWUSR); err != nil {
		return err
	}
	for name, value := range p.attributes {
		// Skip a value that is there already, such as an SELinux label, which the user may not be allowed to set.
		has := make([]byte, len(value))
		if n, err := unix.Fgetxattr(fd, name, has); name == accessList || err == nil && n == len(value) && bytes.Equal(has, value) {
			continue
		}
		if err := unix.Fsetxattr(fd, name, value, 0); err != nil {
			return lost("extended attribute "+name, err)
		}
	}
	if list, ok := p.attributes[accessList]; ok {
		return lost("access list", unix.Fsetxattr(fd, accessList, list, 0))
	}
	return nil
}

// lost says what a file would lose because a system call failed, if it did.
func lost(what string, err error) error {
	if err == nil {
		return nil
	}
	return wire.Refuse(wire.Irreplaceable, "", "the root's user cannot keep its %s (%v); use a root whose user owns it, or a command", what, err)
}

func errMount() error {
	return wire.Refuse(wire.Irreplaceable, "", "it is a mount of its own; change it with a command, or mount its folder instead")
}

// mountRefusal explains the error by which Linux refuses to rename or remove a mount.
func mountRefusal(err error) error {
	if errors.Is(err, unix.EBUSY) {
		return errMount()
	}
	return err
}
