package linux

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// killWait bounds the wait for killed processes. Only one that is stuck in the kernel, or that has
// become another user's, outlasts it.
const killWait = 2 * time.Second

// A process is a line of the process table.
type process struct {
	pid, parent, group, session int
	started                     string // tells it from a later process with the same pid
	name                        string
	dead                        bool // it only waits to be reaped
	forked                      bool // it has not yet started a program of its own
}

func readProcess(pid int) (process, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, err := retry(func() (int, error) { return unix.Read(fd, buf[:]) })
	if err != nil {
		return process{}, false
	}
	// The fields follow the program's name, which may hold anything.
	const state, parent, group, session, flags, started = 0, 1, 2, 3, 6, 19
	const forkedWithoutExec = 0x40 // the kernel's PF_FORKNOEXEC
	open, end := bytes.IndexByte(buf[:n], '('), bytes.LastIndexByte(buf[:n], ')')
	fields := bytes.Fields(buf[end+1 : n])
	if len(fields) <= started || end <= open {
		return process{}, false
	}
	p := process{pid: pid, started: string(fields[started]), name: string(buf[open+1 : end]), dead: fields[state][0] == 'Z'}
	bits, _ := strconv.ParseUint(string(fields[flags]), 10, 64)
	p.forked = bits&forkedWithoutExec != 0
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	p.group, _ = strconv.Atoi(string(fields[group]))
	p.session, _ = strconv.Atoi(string(fields[session]))
	return p, true
}

// descendants lists this process's descendants, less the trees of the children in spare.
func descendants(spare map[int]bool) ([]process, error) {
	self := os.Getpid()
	return trees(spare, func(p process) bool { return p.parent == self })
}

// trees lists the processes that isTop chooses and their descendants, less the trees of those in spare.
func trees(spare map[int]bool, isTop func(process) bool) (found []process, err error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	children := map[int][]process{}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && !spare[pid] {
			if p, ok := readProcess(pid); ok && isTop(p) {
				found = append(found, p)
			} else if ok {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	for i := 0; i < len(found); i++ {
		pid := found[i].pid
		found = append(found, children[pid]...)
		delete(children, pid)
	}
	return found, nil
}

// signal signals p, and not a process that has been given its number since.
func (p process) signal(signals ...unix.Signal) {
	send := func(sig unix.Signal) error { return unix.Kill(p.pid, sig) }
	if fd, err := unix.PidfdOpen(p.pid, 0); err == nil {
		defer unix.Close(fd)
		send = func(sig unix.Signal) error { return unix.PidfdSendSignal(fd, sig, nil, 0) }
	}
	if now, ok := readProcess(p.pid); ok && now.started == p.started {
		for _, sig := range signals {
			_ = send(sig) // if it cannot be signalled, the wait for it says so
		}
	}
}

// kill kills processes, and the groups of those that are our children, which catches a process that
// forks faster than the table can be read. Commands start in sessions of their own, so their
// groups hold nothing else; and until we reap a child, its group's number is not reused.
func kill(processes []process) {
	self, ownGroup := os.Getpid(), unix.Getpgrp()
	for _, p := range processes {
		if p.parent == self && p.group > 1 && p.group != ownGroup {
			_ = unix.Kill(-p.group, unix.SIGKILL)
		}
		p.signal(unix.SIGKILL)
	}
}

// until polls done, and reports whether it held within limit.
func until(limit time.Duration, sleep func(time.Duration), done func() bool) bool {
	const firstPause, longestPause = 200 * time.Microsecond, 20 * time.Millisecond
	start := time.Now()
	for pause := firstPause; !done(); pause = min(2*pause, longestPause) {
		if time.Since(start) >= limit {
			return false
		}
		sleep(pause)
	}
	return true
}
