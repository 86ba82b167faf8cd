// Package linux gives the shim real processes and a real file system. It is empty on other systems.
//
// Each command runs under a reaper: the shim's own program, run again as a child subreaper, so that
// every process the command starts stays its descendant and can be found and killed. The shim is a
// subreaper too, and inherits the tree of a reaper that is killed.
//
// Older releases of gVisor have no subreapers. There a reaper kills the processes that it can still
// trace to the command, and a command that was cut short ends in doubt.
package linux
