package auditfile

import (
	"os"
	"syscall"
)

// checkSpace fails if the disk under path has no block left for this user. Where the file system does
// not say, only a write can tell.
func checkSpace(path string) error {
	var disk syscall.Statfs_t
	known := syscall.Statfs(path, &disk) == nil && disk.Blocks > 0
	if known && (disk.Bfree == 0 || disk.Bavail == 0 && os.Geteuid() != 0) {
		return syscall.ENOSPC
	}
	return nil
}
