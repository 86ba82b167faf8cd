package shim_test

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const accessList = "system.posix_acl_access"

// listFor is an access list, as the kernel stores it, that lets one other user read.
func listFor(uid uint32) []byte {
	const version, owner, user, group, mask, others, nobody = 2, 1, 2, 4, 0x10, 0x20, 1<<32 - 1
	list := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range [][3]uint32{{owner, 6, nobody}, {user, 4, uid}, {group, 0, nobody}, {mask, 4, nobody}, {others, 0, nobody}} {
		list = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(list, entry[0]|entry[1]<<16), entry[2])
	}
	return list
}

func setAttribute(t *testing.T, w *world, file, name string, value []byte) {
	err := unix.Setxattr(filepath.Join(w.root.Path, file), name, value, 0)
	if errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EPERM) {
		t.Skipf("%s cannot be set here: %v", name, err)
	}
	require.NoError(t, err)
}

func attribute(w *world, file, name string) []byte {
	value := make([]byte, 256)
	n, err := unix.Getxattr(filepath.Join(w.root.Path, file), name, value)
	if err != nil {
		return nil
	}
	return value[:n]
}

func TestAChangeKeepsExtendedAttributesAndGainsNone(t *testing.T) {
	w := hostWorld(t)
	w.write("marked", "old", 0o640)
	w.write("plain", "old", 0o640)
	setAttribute(t, w, "marked", "user.origin", []byte("here"))
	setAttribute(t, w, "marked", accessList, listFor(1001))
	setAttribute(t, w, ".", "system.posix_acl_default", listFor(1002))

	_, err := w.apply(write("marked", "new"), write("plain", "new"))
	require.NoError(t, err)
	assert.Equal(t, "new", w.snapshot()["marked"].Data)
	assert.Equal(t, "here", string(attribute(w, "marked", "user.origin")))
	assert.Equal(t, listFor(1001), attribute(w, "marked", accessList))
	assert.Nil(t, attribute(w, "plain", accessList), "the folder's default would let another user read it")
}

func TestAProgramWithCapabilitiesIsNotChanged(t *testing.T) {
	w := hostWorld(t)
	w.write("ping", "old", 0o755)
	const revision2 = 2
	setAttribute(t, w, "ping", "security.capability", append([]byte{0, 0, 0, revision2, 0, 0x20}, make([]byte, 14)...))
	before := w.snapshot()
	_, err := w.apply(write("ping", "new"))
	assert.ErrorContains(t, err, "capabilities")
	assert.Equal(t, before, w.snapshot())
}

func TestAFileWithHardLinksIsNotReplaced(t *testing.T) {
	w := hostWorld(t)
	w.write("f", "old", 0o644)
	twin := filepath.Join(w.root.Path, "twin")
	require.NoError(t, os.Link(filepath.Join(w.root.Path, "f"), twin))
	before := w.snapshot()
	_, err := w.apply(write("f", "new"))
	assert.ErrorContains(t, err, "2 hard links")
	assert.Equal(t, before, w.snapshot())

	require.NoError(t, os.Remove(twin))
	_, err = w.apply(write("f", "new"))
	assert.NoError(t, err)
}

// The advice for hard links is to delete the file first, which a mount does not allow.
func TestAMountWithHardLinksIsRefusedAsAMount(t *testing.T) {
	w := hostWorld(t)
	w.seed(map[string]string{"mounted": "", "plain": "old", "../source": "old"})
	source, mounted := filepath.Join(w.root.Path, "../source"), filepath.Join(w.root.Path, "mounted")
	require.NoError(t, os.Link(source, source+".twin"))
	var top unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, w.root.Path, 0, 0, &top) != nil || top.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		t.Skip("this kernel does not say what is a mount")
	}
	const script = `mount --bind "$0" "$1" && exec "$2"`
	if out, err := exec.Command("unshare", "-rm", "sh", "-c", script, source, mounted, "true").CombinedOutput(); err != nil {
		t.Skipf("a private mount cannot be made here: %v: %s", err, out)
	}
	w.Session = open(t, startChild(t, "unshare", "-rm", "sh", "-c", script, source, mounted, shimBinary(t)))
	before := w.snapshot()
	_, err := w.apply(write("mounted", "new"))
	assert.ErrorContains(t, err, "is a mount")
	assert.Equal(t, before, w.snapshot())

	_, err = w.apply(write("plain", "new"))
	assert.NoError(t, err)
}
