package site

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// Usage is what the kernel has counted for a server's process, in bytes.
type Usage struct {
	Written      int64 // to any file on a disk: the store, its log and the audit file
	PeakResident int64
}

// Usage needs Linux.
func (s *Server) Usage() (u Usage, err error) {
	if u.Written, err = counter(s.pid, "io", "write_bytes"); err != nil {
		return u, err
	}
	u.PeakResident, err = PeakResident(s.pid)
	return u, err
}

// PeakResident returns the most memory that a running process has held, in bytes.
func PeakResident(pid int) (int64, error) {
	kib, err := counter(pid, "status", "VmHWM")
	return kib << 10, err
}

func counter(pid int, file, name string) (int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	found := regexp.MustCompile(`(?m)^` + name + `:\s+(\d+)`).FindSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("the kernel does not count a process's %s", name)
	}
	return strconv.ParseInt(string(found[1]), 10, 64)
}
