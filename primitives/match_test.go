package primitives_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const matchCatalog = `
commands:
  up: {argv: [vpn, up], effect: write, user: root, dir: /etc/vpn, env: {MODE: fast}}
  migrate: {argv: [bench, "--site={site}", migrate, "{apps}", "--jobs={jobs}"], effect: write,
    params: {site: {type: name}, apps: {type: name, list: true}, jobs: {type: int, min: 1, max: 8}}}
  own: {argv: [chown, "{account}:{account}", "/home/{account}/.config"], effect: write, params: {account: {type: name}}}
  setup: {argv: [setup], effect: write, env: {APPS: "{apps}", LEVEL: "{level}"},
    params: {apps: {type: name, list: true, separator: ","}, level: {type: choice, choices: [low, high], default: low}}}
  show: {argv: [cat, "{file}"], effect: read, params: {file: {type: path, root: work}}}
  reset: {argv: [reset], effect: write, secrets: {NEW: {from: caller}, ROOT: db/root}}
  split: {argv: [split, "{a}.{b}"], effect: write, params: {a: {type: name}, b: {type: name}}}
  maze: {argv: [maze, "{a}{b}{c}{d}{e}{f}!"], effect: write,
    params: {a: &n {type: name}, b: *n, c: *n, d: *n, e: *n, f: *n}}
  twin.a: {argv: [twin], effect: write}
  twin.b: {argv: [twin], effect: write, timeout: 1s}
  hidden: {argv: [vpn, down], effect: write}
roots:
  work: {path: /work}
`

func matchKit(t *testing.T, commands ...string) (*primitivestest.Kit, *primitives.Client) {
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: matchCatalog, Secrets: map[string]string{"db/root": "root-password-1"},
		Nodes: primitivestest.Nodes{node: {{Name: "web", Files: map[string]string{"/work/a/b.txt": "b"}}, {Name: "db"}}},
	})
	kit.Node(node).Handle(nil, primitivestest.Reply("", "", 0))
	names := []string{"crm", "erp", "ann", "x", "y", "x.y"}
	return kit, kit.Client(kit.Token(capability.Grant{
		Nodes: []string{node}, Containers: []string{"web"}, Verbs: []capability.Verb{capability.Exec}, Commands: commands,
		Values: map[string][]string{"site": names, "apps": names, "account": names, "a": names, "b": names},
	}), node)
}

var visibleCommands = []string{"up", "migrate", "own", "setup", "show", "reset", "split", "maze", "twin.*"}

func lineOf(argv string, env ...string) primitives.CommandLine {
	return primitives.CommandLine{Argv: strings.Fields(argv), Env: env}
}

func TestALineSelectsTheCommandThatRendersIt(t *testing.T) {
	t.Parallel()
	kit, client := matchKit(t, visibleCommands...)
	web, _ := kit.Node(node).Container("web")
	for _, c := range []struct {
		line primitives.CommandLine
		want string
	}{
		{lineOf("vpn up"), "up map[]"},
		{primitives.CommandLine{Argv: []string{"vpn", "up"}, User: "root", Dir: "/etc/vpn/", Env: []string{"MODE=fast"}}, "up map[]"},
		{lineOf("bench --site=crm migrate erp crm --jobs=2"), "migrate map[apps:[erp crm] jobs:2 site:crm]"},
		{lineOf("chown ann:ann /home/ann/.config"), "own map[account:ann]"},
		{lineOf("setup", "APPS=crm,erp"), "setup map[apps:[crm erp]]"},
		{lineOf("setup", "LEVEL=high", "APPS=crm"), "setup map[apps:[crm] level:high]"},
		{lineOf("cat /work/a/b.txt"), "show map[file:a/b.txt]"},
		{lineOf("reset", "NEW=hunter2-hunter2"), "reset map[]"},
		{lineOf("split x.y"), "split map[a:x b:y]"},
	} {
		before := len(kit.Changes())
		s, err := client.MatchCommand(t.Context(), "web", c.line)
		require.NoError(t, err, c.want)
		assert.Equal(t, c.want, fmt.Sprint(s.Name, " ", s.Args))
		assert.Equal(t, primitives.Container{ID: web.ID, Name: "web", State: primitives.Running}, s.Container)
		require.Len(t, kit.Changes(), before, "matching runs nothing")

		_, err = client.Exec(t.Context(), s.Container.ID, s.Name, s.Args, s.Secrets)
		require.NoError(t, err, c.want)
		ran := kit.Node(node).Changes()[before]
		assert.Equal(t, c.line.Argv, ran.Argv)
		assert.Subset(t, ran.Env, c.line.Env)
	}
}

func TestALineThatDiffersIsDeniedByKeyAndRecorded(t *testing.T) {
	t.Parallel()
	kit, client := matchKit(t, visibleCommands...)
	for _, c := range []struct {
		line primitives.CommandLine
		want string
	}{
		{lineOf("rm -rf /s3cret"), "fits the request. To allow it, declare it under commands:"},
		{lineOf("vpn up s3cret"), "up differs in its argv"},
		{lineOf("vpn down"), "up differs in its argv. To"},
		{primitives.CommandLine{Argv: []string{"vpn", "up"}, User: "s3cret"}, "up differs in its user"},
		{primitives.CommandLine{Argv: []string{"vpn", "up"}, Dir: "/s3cret"}, "up differs in its directory"},
		{primitives.CommandLine{Argv: []string{"split", "x.y"}, User: "root"}, "split differs in its user"},
		{lineOf("vpn up", "MODE=s3cret"), `differs in the variable "MODE"`},
		{lineOf("vpn up", "LD_PRELOAD=s3cret"), `"LD_PRELOAD", which it does not declare`},
		{lineOf("vpn up", "MODE=fast", "MODE=fast"), "given twice"},
		{lineOf("vpn up", "s3cret"), "not NAME=VALUE"},
		{lineOf("bench --site=crm migrate crm --jobs=9"), "migrate differs in its argv"},
		{lineOf("bench --site=crm migrate crm --jobs=02"), "migrate differs in its argv"},
		{lineOf("bench --site=crm migrate --s3cret --jobs=2"), "migrate differs in its argv"},
		{lineOf("chown ann:erp /home/ann/.config"), "own differs in its argv"},
		{lineOf("setup"), "needs a value for its parameter apps"},
		{lineOf("cat /work/../s3cret"), "under the root work"},
		{lineOf("cat /works3cret"), "under the root work"},
		{lineOf("cat a/b.txt"), "under the root work"},
		{lineOf("reset"), `the secret "NEW"`},
		{lineOf("reset", "NEW=s3cret-s3cret", "ROOT=root-password-1"), `"ROOT", which names a secret`},
		{lineOf("reset", "NEW=s3cret-s3cret", "ROOT=s3cret"), `"ROOT", which names a secret`},
		{lineOf("split x.y.x"), "fits in more than one way"},
		{lineOf("maze " + strings.Repeat("x", 120)), "fits in more than one way"},
		{lineOf("twin"), "fits both twin.a and twin.b"},
	} {
		denial := kit.Denied(t, enforce.CodeCommand, func() error { _, err := client.MatchCommand(t.Context(), "web", c.line); return err })
		assert.Contains(t, denial.Reason, c.want)
		assert.NotContains(t, denial.Reason, "hidden")
		records := kit.Audit()
		last := records[len(records)-1]
		assert.Equal(t, []any{enforce.EventDenied, capability.Exec, denial.Reason}, []any{last.Event, last.Verb, last.Reason})
		assert.NotContains(t, fmt.Sprint(last), "s3cret")
	}
}

func TestAMatchPassesTheGateToo(t *testing.T) {
	t.Parallel()
	kit, client := matchKit(t, "up", "own", "twin.b")
	match := func(container, argv string) func() error {
		return func() error {
			s, err := client.MatchCommand(t.Context(), container, lineOf(argv))
			assert.Equal(t, err == nil, s.Container.ID != "")
			return err
		}
	}
	kit.Allowed(t, match("web", "twin")) // the other is not granted, and so does not count
	assert.Empty(t, kit.Audit())
	kit.Denied(t, enforce.CodeContainer, match("db", "vpn up"))
	assert.Len(t, kit.Audit(), 1)
	kit.Denied(t, enforce.CodeArgument, match("web", "chown bob:bob /home/bob/.config"))

	unsigned := kit.Client(kit.Token(capability.Grant{
		Nodes: []string{node}, Containers: []string{"web"}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"own"},
	}), node)
	kit.Denied(t, enforce.CodeApproval, func() error {
		s, err := unsigned.MatchCommand(t.Context(), "web", lineOf("chown bob:bob /home/bob/.config"))
		assert.Equal(t, primitives.Args{"account": "bob"}, s.Args)
		assert.NotEmpty(t, s.Container.ID)
		return err
	})
}

func TestARootMatchesOnlyAnAbsolutePathInItThatIsNotTooLong(t *testing.T) {
	t.Parallel()
	parsed, err := catalog.Parse([]byte(matchCatalog))
	require.NoError(t, err)
	work, longest := inner.Of(parsed).Entries(capability.FileRead)[0], "/work/"+longPath(4096-len("/work/"))
	for _, name := range []string{"/work", "/work/a/b.txt", longest} {
		require.NoError(t, failureOf(work.MatchPath(name)))
	}
	// A denial lists the entries that nearly fit, and must not count this root among them.
	for _, name := range []string{"/etc/passwd", "/workshop", "/work/../etc", longest + "x", "work/a", ""} {
		require.ErrorIs(t, failureOf(work.MatchPath(name)), bound.ErrUnrelated, "%.20s", name)
	}
}

func TestWhateverMatchesRunsExactlyWhatWasAsked(t *testing.T) {
	t.Parallel()
	kit, client := matchKit(t, visibleCommands...)
	good := []string{"vpn up", "bench --site=crm migrate erp crm --jobs=2", "chown ann:ann /home/ann/.config", "cat /work/a/b.txt", "split x.y"}
	pieces := rapid.SampledFrom([]string{"", "crm", "erp", " crm", " ", ".", "/", "/.", "-", "0", "2", "x", ":", ",", "+"})
	matched := 0
	seeded.Check(t, func(rt *rapid.T) {
		text := rapid.SampledFrom(good).Draw(rt, "line")
		for range rapid.IntRange(0, 2).Draw(rt, "edits") {
			at := rapid.IntRange(0, len(text)).Draw(rt, "at")
			text = text[:at] + pieces.Draw(rt, "piece") + text[min(len(text), at+rapid.IntRange(0, 3).Draw(rt, "cut")):]
		}
		line := primitives.CommandLine{Argv: strings.Split(text, " ")}
		s, err := client.MatchCommand(t.Context(), "web", line)
		if err != nil {
			require.ErrorIs(rt, err, enforce.ErrDenied)
			return
		}
		if _, err = client.Exec(t.Context(), "web", s.Name, s.Args); err == nil {
			matched++
			changes := kit.Node(node).Changes()
			require.Equal(rt, line.Argv, changes[len(changes)-1].Argv)
		}
	})
	assert.Positive(t, matched)
}
