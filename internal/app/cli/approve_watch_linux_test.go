package cli_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// readUntil returns what a screen shows, up to and with some text.
func readUntil(t *testing.T, screen *bufio.Reader, text string) (shown string) {
	t.Helper()
	for !strings.HasSuffix(shown, text) {
		more, err := screen.ReadString(text[len(text)-1])
		require.NoError(t, err, shown+more)
		shown += more
	}
	return shown
}

func TestWatchAsksAboutEachCallAndTakesNoAnswerTypedBeforeIt(t *testing.T) {
	const prompt = "to leave it: "
	u := terminalUser(t)
	keyboard, terminal := u.openTerminal()
	watch, screen := u.command("approve", "--watch", "--key", "approver.key"), bufio.NewReader(keyboard)
	watch.Stdin, watch.Stdout, watch.Stderr = terminal, terminal, terminal
	require.NoError(t, watch.Start())
	require.NoError(t, terminal.Close())
	readUntil(t, screen, "Ctrl-C ends it")
	say := func(script string) int { return exitCodeOf(u.command("exec", "web-1", "say", "text="+script).Run()) }
	press := func(keys, shown string) {
		_, err := fmt.Fprint(keyboard, keys)
		require.NoError(t, err)
		readUntil(t, screen, shown)
	}

	press("y\ny\n", "y\r\ny\r\n")
	require.Equal(t, 5, say("one\ntwo \u00a0"))
	shown := readUntil(t, screen, prompt)
	assert.Contains(t, shown, "\"text\" in 2 lines:\r\n           1 | one\r\n           2 : "+`"two \u00a0"`)
	assert.NotContains(t, shown, "\u00a0")
	press("\n", "left unsigned")
	require.Equal(t, 5, say("one\ntwo \u00a0"))

	require.Equal(t, 5, say("good"))
	assert.Contains(t, readUntil(t, screen, prompt), `"good"`)
	press("y\n", "approved")
	require.Equal(t, 0, say("good"))

	require.Equal(t, 5, say("bad"))
	readUntil(t, screen, prompt)
	press("r not today\n", "rejected")
	require.Equal(t, 3, say("bad"))
	assert.Contains(t, u.audit(), `"reason":"not today"`)

	require.NoError(t, watch.Process.Signal(os.Interrupt))
	assert.Equal(t, 130, exitCodeOf(watch.Wait()))
}

func TestWatchWithoutAKeyPrintsEachCallAsItComes(t *testing.T) {
	u := terminalUser(t)
	require.Error(t, u.command("exec", "web-1", "say", "text=before").Run())
	watch := u.command("approve", "--watch", "--json")
	pipe, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	lines := bufio.NewReader(pipe)
	assert.Contains(t, readUntil(t, lines, "\n"), `"values":["before"]`)
	require.Error(t, u.command("exec", "web-1", "say", "text=after").Run())
	assert.Contains(t, readUntil(t, lines, "\n"), `"values":["after"]`)
	require.NoError(t, watch.Process.Signal(unix.SIGTERM))
	assert.Equal(t, 130, exitCodeOf(watch.Wait()))

	piped := u.command("approve", "--watch", "--key", "approver.key")
	piped.Stdin = strings.NewReader("y\ny\n")
	output, err := piped.CombinedOutput()
	assert.Equal(t, 2, exitCodeOf(err))
	assert.Contains(t, string(output), "needs a terminal")
	assert.NotContains(t, u.run("approve"), "1 of 1")
}
