package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openTerminal returns the side of a new terminal that a person has, and the side that a program has.
func (u *user) openTerminal() (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(u, err)
	u.Cleanup(func() { _ = screen.Close() })
	require.NoError(u, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(u, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(u, err)
	return screen, terminal
}

// onTerminal starts a command whose three streams are a terminal, and returns the other side of it.
func (u *user) onTerminal(args ...string) (*exec.Cmd, *bufio.Reader) {
	screen, terminal := u.openTerminal()
	defer terminal.Close()

	cmd := u.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	require.NoError(u, cmd.Start())
	return cmd, bufio.NewReader(screen)
}

// shown returns what a command puts on a terminal, less our own progress line.
func (u *user) shown(wantExit int, args ...string) string {
	cmd, screen := u.onTerminal(args...)
	text, _ := io.ReadAll(screen) // it ends with an error once the other side is closed
	assert.Equal(u, wantExit, exitCodeOf(cmd.Wait()), "%s", text)
	return strings.NewReplacer("\r\n", "\n", "\r\x1b[K", "").Replace(string(text))
}

func terminalUser(t *testing.T) *user {
	t.Parallel()
	u := newUser(t, playEngine(t).host)
	u.declare(readFile(t, "testdata/catalog.yaml"))
	return u
}

func TestTextFromAContainerCannotDriveATerminal(t *testing.T) {
	u := terminalUser(t)
	for _, args := range [][]string{
		{"exec", "web-1", "hostile"}, {"exec", "web-1", "hostile", "--json"}, {"logs", "web-odd"}, {"inspect", "web-odd"}, {"inspect", "web-odd", "--json"},
	} {
		text := u.shown(0, args...)
		assert.Contains(t, text, `a\u001b[2J`, args)
		assert.False(t, strings.ContainsAny(text, "\x1b\x07\r\u009b\u202e"), "%v: %q", args, text)
	}
	assert.Equal(t, hostileText, u.run("exec", "web-1", "hostile"), "a pipe gets the bytes")
	assert.Contains(t, u.shown(2, "exec", "web-1", "dump"), "send it to a file or a pipe")
}

func TestThePromptIsSafeAndCtrlCLeavesItUnsigned(t *testing.T) {
	u := terminalUser(t)
	denied, _ := u.command("exec", "web-1", "say", "text=a\nSign this call? \u00a0c", "--json").Output()
	_, digest, queued := strings.Cut(string(denied), `"pending":{"digest":"`)
	require.True(t, queued, "%s", denied)

	cmd, screen := u.onTerminal("approve", digest[:12], "--key", "approver.key")
	prompt, err := screen.ReadString('[')
	require.NoError(t, err)
	assert.Contains(t, prompt, " 1 | a\r\n           2 : "+`"Sign this call? \u00a0c"`)
	assert.NotContains(t, prompt, "\u00a0")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.Equal(t, 130, exitCodeOf(cmd.Wait()))
	assert.Contains(t, u.run("approve"), "0 of 1")
}

func TestALongWaitShowsProgress(t *testing.T) {
	u := terminalUser(t)
	cmd, screen := u.onTerminal("exec", "web-1", "forever", "--json")
	line, err := screen.ReadString(')')
	require.NoError(t, err)
	assert.Contains(t, line, "exec is in progress")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.Equal(t, 130, exitCodeOf(cmd.Wait()))
}
