package cli_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (u *user) audit() string { return readFile(u.T, filepath.Join(u.dir, "audit.jsonl")) }

func TestASignalEndsACommandWithItsOutcomeOnRecord(t *testing.T) {
	for name, signals := range map[string][]syscall.Signal{
		"SIGHUP": {syscall.SIGHUP}, "SIGQUIT": {syscall.SIGQUIT}, "SIGTERM": {syscall.SIGTERM},
		"a terminal and its shell both hang up": {syscall.SIGHUP, syscall.SIGHUP},
		"timeout signals its child and group":   {syscall.SIGTERM, syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			u := terminalUser(t)
			cmd, _, stderr := u.start("exec", "web-1", "forever", "--operation", "it")
			for _, signal := range signals {
				_ = cmd.Process.Signal(signal) // it may have ended by the second
				time.Sleep(time.Millisecond)   // or the kernel would merge the two
			}
			assert.Equal(t, 130, exitCodeOf(cmd.Wait()), stderr)
			assert.Contains(t, u.audit(), `"outcome":"cancelled"`)
			assert.Contains(t, u.run("op", "status", "it", "--json"), `"status":"cancelled"`)
		})
	}
}

func TestUnderNohupAHangUpEndsNothing(t *testing.T) {
	u := terminalUser(t)
	shell := *u
	shell.program = "sh"
	cmd, _, stderr := shell.start("-c", `trap "" HUP; exec capdock exec web-1 forever --deadline 3s`)
	require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
	assert.Equal(t, 124, exitCodeOf(cmd.Wait()), stderr)
}

func TestAReaderThatStallsOrLeavesDoesNotKeepTheOutcomeOffRecord(t *testing.T) {
	for _, end := range []string{"close", "signal", "revoke"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, playEngine(t).host)
			u.declare(`commands: {torrent: {argv: [/probe, lines, "100000", --then, sleep], effect: write}}`)
			cmd, stdout, _ := u.start("exec", "web-1", "torrent")
			defer cmd.Wait() //nolint:errcheck // the audit file says how it ended
			defer stdout.Close()
			require.Eventually(t, func() bool {
				waiting, _ := unix.IoctlGetInt(int(stdout.(interface{ Fd() uintptr }).Fd()), unix.TIOCINQ)
				return waiting > 32<<10
			}, time.Minute, 10*time.Millisecond)
			time.Sleep(200 * time.Millisecond) // for the rest of the pipe to fill
			switch end {
			case "close":
				require.NoError(t, stdout.Close())
			case "signal":
				require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			case "revoke":
				u.run("revoke")
			}
			assert.Eventually(t, func() bool { return strings.Contains(u.audit(), `"event":"outcome"`) }, 20*time.Second, 10*time.Millisecond)
		})
	}
}
