package cli_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/cli"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// hostileText clears the screen, sets the window's title, overwrites a line and reverses the rest.
const hostileText = "a\x1b[2J\x1b]0;title\x07\u009b1m\rb\u202ec"

func TestMain(m *testing.M) {
	os.Exit(testscript.RunMain(m, map[string]func() int{"capdock": cli.Main}))
}

// A playedEngine is an engine in memory, behind a unix socket in a temporary folder.
type playedEngine struct {
	*primitivestest.Engine
	host string
	seen int // of its changes
}

func playEngine(t testing.TB) *playedEngine {
	t.Helper()
	e := &playedEngine{Engine: primitivestest.NewEngine(t, primitivestest.EngineConfig{Folders: []string{"/work"}, Containers: []primitivestest.Container{
		{
			Name: "web-1", Image: "web:1", Labels: map[string]string{"team": "blue"}, Age: time.Hour,
			Logs:  []primitivestest.LogLine{{Text: "first"}, {Text: "oops", Stderr: true}, {Text: "last"}},
			Files: map[string]string{"/work/notes.txt": "one\ntwo\n", "/work/src/a.go": "package a\n", "/work/big": strings.Repeat("é.", 1<<19)},
		},
		{Name: "web-2", Image: "web:1", State: "exited", ExitCode: 3},
		{Name: "db", Image: "db:1"},
		{
			Name: "web-odd", Labels: map[string]string{"note": hostileText + "\nname  forged"}, Hazards: []capability.Hazard{capability.HostNetwork},
			Logs: []primitivestest.LogLine{{Text: hostileText}},
		},
	}})}
	memprobe.Install(e.Engine)
	e.Handle([]string{"echo"}, func(_ context.Context, p primitivestest.Process) int {
		_, _ = io.WriteString(p.Stdout, strings.Join(p.Argv[1:], " ")+"\n")
		return 0
	})
	e.Handle([]string{"hostile"}, primitivestest.Reply(hostileText, hostileText, 0))
	e.Handle([]string{"hog"}, primitivestest.Reply("", "", primitivestest.OOMKilled))
	e.Handle([]string{"binary"}, primitivestest.Reply("\x00\xff\x1b\r\n", "", 0))
	e.host = relay.Host(t, e.Dial)
	return e
}

func exitCodeOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

func engineOf(ts *testscript.TestScript) *playedEngine { return ts.Value("engine").(*playedEngine) }

func runExpecting(ts *testscript.TestScript, want int, args []string) {
	if got := exitCodeOf(ts.Exec(args[0], args[1:]...)); got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func scriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		// exits CODE PROGRAM...
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			want, err := strconv.Atoi(args[0])
			ts.Check(err)
			runExpecting(ts, want, args[1:])
		},
		// setup runs init, and swaps its sample command for testdata/catalog.yaml.
		"setup": func(ts *testscript.TestScript, _ bool, _ []string) {
			runExpecting(ts, 0, []string{"capdock", "init"})
			head, _, _ := strings.Cut(ts.ReadFile("capdock.yaml"), "commands:")
			declared, err := os.ReadFile("testdata/catalog.yaml")
			ts.Check(errors.Join(err, os.WriteFile(ts.MkAbs("capdock.yaml"), append([]byte(head), declared...), 0o600)))
		},
		// token FLAGS... mints one for web-*, and puts it in the environment.
		"token": func(ts *testscript.TestScript, _ bool, args []string) {
			runExpecting(ts, 0, append([]string{"capdock", "mint", "--key", "issuer.key", "--ttl", "10m", "--container", "web-*"}, args...))
			ts.Setenv("CAPDOCK_TOKEN", strings.TrimSpace(ts.ReadFile("stdout")))
		},
		// capture VARIABLE FILE PATTERN keeps the pattern's first group.
		"capture": func(ts *testscript.TestScript, _ bool, args []string) {
			match := regexp.MustCompile(args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
			if match == nil {
				ts.Fatalf("no match in %s", args[1])
			}
			ts.Setenv(args[0], match[1])
		},
		// changed CHANGE... lists all that the engine was asked to change since it was last used.
		"changed": func(ts *testscript.TestScript, _ bool, want []string) {
			var got []string
			e := engineOf(ts)
			for _, change := range e.Changes()[e.seen:] {
				got, e.seen = append(got, string(change.Op)+" "+change.Container), e.seen+1
			}
			if strings.Join(got, ", ") != strings.Join(want, ", ") {
				ts.Fatalf("the engine was asked for %q", got)
			}
		},
		// lose OP drops the engine's reply to the next request of that kind.
		"lose": func(ts *testscript.TestScript, _ bool, args []string) {
			engineOf(ts).LoseReply(primitivestest.Op(args[0]))
		},
		// until PATTERN PROGRAM... runs it until its stdout matches.
		"until": func(ts *testscript.TestScript, _ bool, args []string) {
			for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
				if ts.Exec(args[1], args[2:]...) == nil && regexp.MustCompile(args[0]).MatchString(ts.ReadFile("stdout")) {
					return
				}
			}
			ts.Fatalf("it never matched")
		},
		// save FILE FORMAT writes a Go string literal's text, with the token in place of TOKEN.
		"save": func(ts *testscript.TestScript, _ bool, args []string) {
			text, err := strconv.Unquote(`"` + args[1] + `"`)
			ts.Check(errors.Join(err, os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, "TOKEN", ts.Getenv("CAPDOCK_TOKEN"))), 0o600)))
		},
		// private FILE...
		"private": func(ts *testscript.TestScript, _ bool, args []string) {
			for _, name := range args {
				info, err := os.Stat(ts.MkAbs(name))
				if ts.Check(err); info.Mode().Perm() != 0o600 {
					ts.Fatalf("%s has the mode %v", name, info.Mode())
				}
			}
		},
	}
}

func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/script/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	testscript.Run(t, testscript.Params{Files: scripts, Cmds: scriptCommands(), Setup: func(env *testscript.Env) error {
		e := playEngine(env.T().(testing.TB))
		env.Values["engine"] = e
		env.Setenv("DOCKER_HOST", e.host)
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}
