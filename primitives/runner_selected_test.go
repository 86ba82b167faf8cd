package primitives_test

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const selectingCatalog = `
roots: {work: {path: /work}}
profiles: {db: {image: db, secrets: {PASSWORD: password}}}
commands:
  list: {argv: [list], effect: read, max_output: 4k}
  one: {argv: [run, "{test}"], effect: write, params: {test: {type: listed, by: list}}}
  one.as: {argv: [run, "{test}"], effect: write, user: app, params: {test: {type: listed, by: list}}}
  one.checked: {argv: [run, "{test}"], effect: write, verify: check, params: {test: {type: listed, by: list}}}
  check: {argv: [run, check, "{test}"], effect: read, params: {test: {type: listed, by: list}}}
  file: {argv: [run, "{in}"], effect: write, params: {in: {type: path}}}
  folder: {argv: [run, "{in}"], effect: write, params: {in: {type: path, folder: true}}}
`

// A selecting is a kit whose list command prints what a test says, and which notes each process.
type selecting struct {
	*primitivestest.Kit
	mu      sync.Mutex
	lines   string
	code    int
	started [][]string // each the user, and then the argv
}

func newSelecting(t *testing.T, noShim bool) *selecting {
	s := &selecting{lines: "a.py::one\r\na.py::two words\n\nlast"}
	s.Kit = primitivestest.New(t, primitivestest.Config{CatalogYAML: selectingCatalog, NoShim: noShim, Nodes: primitivestest.Nodes{shimNode: {
		{Name: shimBox, Env: []string{"PASSWORD=" + shimPassword}, Files: map[string]string{"/work/pkg/a": "", "/work/conf/keys/a.pem": ""}},
		{Name: "shim-privileged", Hazards: []capability.Hazard{capability.Privileged}},
	}}})
	play := func(_ context.Context, p primitivestest.Process) int {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.started = append(s.started, append([]string{p.User}, p.Argv...)); p.Argv[0] == "run" {
			_, _ = io.WriteString(p.Stdout, "ran")
			return 0
		}
		_, _ = io.WriteString(p.Stdout, s.lines)
		_, _ = io.WriteString(p.Stderr, "on stderr\n")
		return s.code
	}
	s.Node(shimNode).Handle([]string{"list"}, play)
	s.Node(shimNode).Handle([]string{"run"}, play)
	return s
}

func (s *selecting) prints(lines string, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines, s.code = lines, code
}

// processes returns those that began since it was last called.
func (s *selecting) processes() (started [][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	started, s.started = s.started, nil
	return started
}

func TestAListedValueIsAWholeLineThatWasJustPrinted(t *testing.T) {
	t.Parallel()
	for _, noShim := range []bool{false, true} {
		s, grant := newSelecting(t, noShim), shimGrant()
		grant.Commands = []string{"one"}
		client := s.Client(s.Token(grant), shimNode)
		run := func(test string, opts ...primitives.Option) (primitives.ExecResult, error) {
			return client.Exec(t.Context(), shimBox, "one", primitives.Args{"test": test}, opts...)
		}
		isRefused := func(test, why string) {
			t.Helper()
			res, err := run(test)
			require.ErrorIs(t, err, primitives.ErrNotListed, test)
			assert.ErrorContains(t, err, why)
			assert.Equal(t, []any{primitives.Failed, true, -1, ""}, []any{res.Outcome, res.RetrySafe, res.ExitCode, string(res.Stdout)})
			assert.Equal(t, [][]string{{"", "list"}}, s.processes())
		}
		for i, test := range []string{"a.py::one", "a.py::two words", "last"} {
			res, err := run(test, primitives.OperationID(fmt.Sprint("op-", i)))
			require.NoError(t, err)
			assert.Equal(t, [][]string{{"", "list"}, {"", "run", test}}, s.processes())
			replayed, err := run(test, primitives.OperationID(res.Operation))
			require.NoError(t, err)
			assert.Equal(t, []string{"ran", "ran"}, []string{string(res.Stdout), string(replayed.Stdout)})
			assert.Empty(t, s.processes())
		}
		for _, test := range []string{"a.py", "a.py::two", "a.py::one ", "LAST", "on stderr"} {
			isRefused(test, "one whole line")
		}
		s.prints("new\n", 0)
		isRefused("last", "one whole line")
		s.prints("last\n", 2)
		isRefused("last", "exited with code 2")
		s.prints(strings.Repeat("last\n", 1000), 0)
		isRefused("last", "max_output")
		s.prints("db "+shimPassword+"\n", 0)
		isRefused("db "+shimPassword, "one whole line")
		isRefused("db [redacted]", "holds a secret")
	}
}

func TestAVerifyTakesAListedValueWithoutListingAgain(t *testing.T) {
	t.Parallel()
	s := newSelecting(t, false)
	_, err := shimClient(s.Kit, capability.Spec{}).Exec(t.Context(), shimBox, "one.checked", primitives.Args{"test": "last"})
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"", "list"}, {"", "run", "last"}, {"", "run", "check", "last"}}, s.processes())
}

func TestAListedValueNeedsASignatureWhereItCouldReachFurther(t *testing.T) {
	t.Parallel()
	s, grant := newSelecting(t, true), shimGrant()
	grant.Hazards = []capability.Hazard{capability.Privileged}
	unsigned := s.Token(grant)
	grant.Values = map[string][]string{"test": {"last", "absent"}}
	signed := s.Client(s.Token(grant), shimNode)
	ctx, last := t.Context(), primitives.Args{"test": "last"}
	for _, c := range []struct{ container, command, user string }{{shimBox, "one.as", "app"}, {"shim-privileged", "one", ""}} {
		client := s.Client(unsigned, shimNode)
		_, asked := client.Exec(ctx, c.container, c.command, last)
		requireDenied(t, asked, enforce.CodeApproval)
		assert.Empty(t, s.processes())

		both := [][]string{{c.user, "list"}, {c.user, "run", "last"}}
		require.NoError(t, shimErr(client.Exec(ctx, c.container, c.command, last, s.Approve(asked))))
		assert.Equal(t, both, s.processes())
		require.NoError(t, shimErr(signed.Exec(ctx, c.container, c.command, last)))
		assert.Equal(t, both, s.processes())
		require.ErrorIs(t, shimErr(signed.Exec(ctx, c.container, c.command, primitives.Args{"test": "absent"})), primitives.ErrNotListed)
		assert.Equal(t, both[:1], s.processes())
	}

	grant.Values, grant.Verbs, grant.Commands = nil, []capability.Verb{capability.Exec}, []string{"one", "one.as"}
	grant.Profiles, grant.Roots = nil, nil
	s.Reach(t, s.Token(grant)).Exactly(t, "exec */"+shimBox+" one test=*", "exec */shim-privileged one approval", "exec * one.as approval")
	assert.Empty(t, s.processes())
}

func TestNothingButAPrintedLineReachesTheWire(t *testing.T) {
	s := newSelecting(t, false)
	client, ran, refused := shimClient(s.Kit, capability.Spec{}), 0, 0
	piece := rapid.SampledFrom([]string{"a", "a", "a", "b.py::c", " ", "-", "--x=", "@", "\r", "\t", "\x00", "\xff", "\u202e", "|", "$(id)", "{test}"})
	line := rapid.Map(rapid.SliceOfN(piece, 0, 3), func(pieces []string) string { return strings.Join(pieces, "") })
	seeded.Check(t, func(t *rapid.T) {
		for range 5 {
			lines := rapid.SliceOfN(line, 1, 4).Draw(t, "lines")
			printed := strings.Join(lines, "\n") + "\n"
			s.prints(printed, 0)
			value := rapid.OneOf(rapid.SampledFrom(lines), rapid.SampledFrom(lines), line, rapid.Just(strings.Join(lines, "\n"))).Draw(t, "value")
			_, err := client.Exec(context.Background(), shimBox, "one", primitives.Args{"test": value})
			started := slices.DeleteFunc(s.processes(), func(p []string) bool { return slices.Equal(p, []string{"", "list"}) })
			if err != nil {
				require.Empty(t, started)
				refused++
				continue
			}
			ran++
			require.Equal(t, [][]string{{"", "run", value}}, started)
			require.True(t, slices.Contains(lines, value) || slices.Contains(lines, value+"\r"))
			require.Regexp(t, `^[ -,.-?A-~][ -~]*$`, value)
		}
	})
	assert.Greater(t, min(ran, refused), 20, "%d ran, and %d were refused", ran, refused)
}

func TestAPathNamesAFolderOnlyWhereItSaysSo(t *testing.T) {
	t.Parallel()
	s := newSelecting(t, false)
	files := s.Node(shimNode).Files(shimBox)
	require.NoError(t, files.Symlink("/etc", "/work/link"))
	require.NoError(t, files.Mkfifo("/work/pipe"))
	require.NoError(t, files.MkdirAll("/work/odd"))
	require.NoError(t, files.WriteFile("/work/odd/\xff", nil, 0o644))
	for link, target := range map[string]string{
		"pkg/same": "a", "pkg/python": "/usr/bin/python", "near/a": "../pkg/a", "key/a": "../conf/keys/a.pem", "keys/a": "/work/conf", "up/a": "/",
	} {
		require.NoError(t, files.MkdirAll("/work/"+path.Dir(link)))
		require.NoError(t, files.Symlink(target, "/work/"+link))
	}
	free, narrow := shimClient(s.Kit, capability.Spec{}), shimClient(s.Kit, capability.Spec{Caveats: []string{`!path.endsWith(".pem")`}})
	for _, c := range []struct {
		client              *primitives.Client
		command, in, passed string
		refusal             string
	}{
		{client: free, command: "folder", in: "./pkg/", passed: "/work/pkg"},
		{client: free, command: "folder", in: ".", passed: "/work"},
		{client: free, command: "folder", in: "pkg/a", passed: "/work/pkg/a"},
		{client: narrow, command: "folder", in: "pkg", passed: "/work/pkg"},
		{client: narrow, command: "folder", in: "near", passed: "/work/near"},
		{client: narrow, command: "folder", in: "key", refusal: "this link may lead"},
		{client: narrow, command: "folder", in: "keys", refusal: "this link may lead"},
		{client: narrow, command: "folder", in: "up", refusal: "this link may lead"},
		{client: free, command: "folder", in: "odd", passed: "/work/odd"},
		{client: narrow, command: "folder", in: "odd", refusal: "not all of it can be listed"},
		{client: free, command: "file", in: "pkg", refusal: "not a regular file"},
		{client: free, command: "folder", in: "link", refusal: "symbolic link"},
		{client: free, command: "folder", in: "pipe", refusal: "not a regular file"},
		{client: free, command: "folder", in: "missing", refusal: "no such file"},
		{client: free, command: "folder", in: "..", refusal: "stays under it"},
		{client: narrow, command: "folder", in: "conf", refusal: "caveats refuse a path in it"},
		{client: narrow, command: "folder", in: ".", refusal: "caveats refuse a path in it"},
	} {
		_, err := c.client.Exec(t.Context(), shimBox, c.command, primitives.Args{"in": c.in})
		if c.refusal == "" {
			require.NoError(t, err, c.in)
			assert.Equal(t, [][]string{{"", "run", c.passed}}, s.processes())
			continue
		}
		require.ErrorContains(t, err, c.refusal, c.in)
		assert.NotContains(t, err.Error(), "a.pem")
		assert.Empty(t, s.processes(), c.in)
	}
}
