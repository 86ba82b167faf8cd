package primitives_test

import (
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A project is a container in memory with a few files under /work.
type project struct {
	*primitivestest.Kit
	*primitivestest.Files
	t *testing.T
}

func newProject(t *testing.T) project {
	kit, _ := boxWith(t, map[string]string{"src/a": "a\n", "src/deep/b": "b\n", "src/deep/.env": "key\n", "docs/c": "c\n"})
	return project{kit, kit.Node(shimNode).Files(shimBox), t}
}

func (p project) under(caveats ...string) *primitives.Client {
	return shimClient(p.Kit, capability.Spec{Caveats: caveats})
}

// tree lists /work: a folder as "name/", a link as "name->target" and an executable as "name*".
func (p project) tree() (all []string) {
	files, err := inner.Of(p.Node(shimNode)).Files(shimBox)
	require.NoError(p.t, err)
	for name, node := range files.Snapshot() {
		if _, err := fmt.Sscanf(name, "/work/%s", &name); err != nil {
			continue
		}
		switch {
		case node.Kind == wire.Directory:
			name += "/"
		case node.Kind == wire.Link:
			name += "->" + node.Data
		case node.Mode&0o100 != 0:
			name += "*"
		}
		all = append(all, name)
	}
	slices.Sort(all)
	return all
}

func (p project) is(want primitives.Outcome) func(primitives.FileResult, error) {
	return func(res primitives.FileResult, err error) {
		p.t.Helper()
		require.NoError(p.t, err)
		require.Equal(p.t, want, res.Outcome)
	}
}

// refuses requires that a call fails and leaves the files as they were, and returns its error.
func (p project) refuses(call func() (primitives.FileResult, error)) error {
	p.t.Helper()
	before := p.tree()
	res, err := call()
	require.Error(p.t, err)
	assert.Equal(p.t, primitives.Failed, res.Outcome, err)
	assert.True(p.t, res.RetrySafe, err)
	assert.Equal(p.t, before, p.tree(), err)
	return err
}

func (p project) mv(c *primitives.Client, from, to string, opts ...primitives.Option) func() (primitives.FileResult, error) {
	return func() (primitives.FileResult, error) {
		return c.MoveFile(p.t.Context(), shimBox, "work", from, to, opts...)
	}
}

func (p project) rm(c *primitives.Client, name string, opts ...primitives.Option) func() (primitives.FileResult, error) {
	return func() (primitives.FileResult, error) {
		return c.DeleteTree(p.t.Context(), shimBox, "work", name, opts...)
	}
}

func (p project) mkdir(c *primitives.Client, name string, opts ...primitives.Option) func() (primitives.FileResult, error) {
	return func() (primitives.FileResult, error) {
		return c.MakeFolder(p.t.Context(), shimBox, "work", name, opts...)
	}
}

func (p project) chmod(c *primitives.Client, name string, on bool, opts ...primitives.Option) func() (primitives.FileResult, error) {
	return func() (primitives.FileResult, error) {
		return c.SetExecutable(p.t.Context(), shimBox, "work", name, on, opts...)
	}
}

func (p project) patch(c *primitives.Client, diff string) func() (primitives.FileResult, error) {
	return func() (primitives.FileResult, error) { return c.PatchFiles(p.t.Context(), shimBox, "work", diff) }
}

func (p project) lastRecord(event enforce.Event) enforce.Record {
	records := slices.DeleteFunc(p.Audit(), func(r enforce.Record) bool { return r.Event != event })
	return records[len(records)-1]
}

func TestFilesAndFoldersAreMovedMadeAndRemoved(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c, done, unchanged := p.under(), p.is(primitives.Done), p.is(primitives.Unchanged)
	require.NoError(t, p.Symlink("/etc", "/work/src/deep/out"))
	require.NoError(t, p.Mkfifo("/work/src/deep/fifo"))
	require.NoError(t, p.WriteFile("/work/src/deep/\xff", nil, 0o644))
	require.NoError(t, p.WriteFile("/work/src/deep/.capdock~left.0.new", nil, 0o644))
	require.NoError(t, p.WriteFile("/etc/passwd", nil, 0o644))

	done(p.chmod(c, "src/a", true)())
	unchanged(p.chmod(c, "src/a", true)())
	done(p.mkdir(c, "./src/empty/too/")())
	unchanged(p.mkdir(c, "src/empty")())
	done(p.mv(c, "src", "lib/new")())
	done(p.rm(c, "lib/new/deep")())
	unchanged(p.rm(c, "lib/new/deep")())
	assert.Equal(t, []string{"docs/", "docs/c", "lib/", "lib/new/", "lib/new/a*", "lib/new/empty/", "lib/new/empty/too/"}, p.tree())
	assert.NoError(t, shimErr(p.ReadFile("/etc/passwd")))

	moved, err := p.mv(c, "lib/new/a", "a")()
	require.NoError(t, err)
	done(p.chmod(c, "a", false)())
	info, err := c.StatFile(t.Context(), shimBox, "work", "a")
	require.NoError(t, err)
	assert.Equal(t, map[string]primitives.Version{"a": info.Version}, moved.Versions)
	assert.Equal(t, fs.FileMode(0o644), info.Mode)

	require.NoError(t, p.Symlink("docs", "/work/link"))
	done(c.DeleteFile(t.Context(), shimBox, "work", "link"))
	done(p.rm(c, "lib")())
	done(p.rm(c, "a")())
	assert.Equal(t, []string{"docs/", "docs/c"}, p.tree())
	done(c.MakeFolder(t.Context(), shimBox, "gone", "x", primitives.RootArgs(primitives.Args{"n": 1})))
}

func TestABadRearrangementSaysWhy(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c := p.under()
	require.NoError(t, p.Symlink("src", "/work/link"))
	for i, bad := range []struct {
		call func() (primitives.FileResult, error)
		says string
	}{
		{p.mv(c, "src/a", "docs/c"), "already exists"},
		{p.mv(c, "src/a", "docs"), "give the whole new path"},
		{p.mv(c, "src/a", "."), "give the whole new path"},
		{p.mv(c, "src", "src/deep/src"), "into itself"},
		{p.mv(c, "missing", "new/x"), "no such file"},
		{p.mv(c, "src/a", "../a"), "relative to the root"},
		{p.mv(c, "src/a", "docs/c/a"), "not a directory"},
		{p.mv(c, "docs", "link/docs"), "symbolic link"},
		{p.mv(c, "link/a", "a"), "symbolic link"},
		{p.mv(c, ".", "x"), "the root itself"},
		{p.rm(c, "src/.."), "the root itself"},
		{p.rm(c, "link/deep"), "symbolic link"},
		{p.mkdir(c, "docs/c"), "not a directory"},
		{p.mkdir(c, "link"), "symbolic link"},
		{p.chmod(c, "link", true), "symbolic link"},
		{p.chmod(c, "src", false), "not a regular file"},
		{p.chmod(c, "missing", true), "no such file"},
		{func() (primitives.FileResult, error) { return c.DeleteFile(t.Context(), shimBox, "work", "src") }, "recursive"},
	} {
		assert.ErrorContains(t, p.refuses(bad.call), bad.says, i)
	}
	assert.ErrorIs(t, p.refuses(p.mv(c, "src", "docs")), primitives.ErrExists)
	assert.Empty(t, p.Changes())
}

func TestAMoveLeavesNoPathTooLongToName(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c, to := p.under(), longPath(wire.MaxPath-len("/c"))
	assert.ErrorContains(t, p.refuses(p.mv(c, "docs", to+"x")), "a path may have 4096 bytes")
	p.is(primitives.Done)(p.mv(c, "docs", to)())
	assert.NoError(t, shimErr(c.StatFile(t.Context(), shimBox, "work", to+"/c")))
}

func TestARearrangementNeedsEachOfItsVerbs(t *testing.T) {
	t.Parallel()
	const read, write, remove = capability.FileRead, capability.FileWrite, capability.FileDelete
	p := newProject(t)
	for _, c := range []struct {
		needs []capability.Verb
		call  func(*primitives.Client) (primitives.FileResult, error)
	}{
		{[]capability.Verb{read, write, remove}, func(c *primitives.Client) (primitives.FileResult, error) { return p.mv(c, "src", "lib")() }},
		{[]capability.Verb{remove}, func(c *primitives.Client) (primitives.FileResult, error) { return p.rm(c, "lib")() }},
		{[]capability.Verb{write}, func(c *primitives.Client) (primitives.FileResult, error) { return p.mkdir(c, "new")() }},
		{[]capability.Verb{write}, func(c *primitives.Client) (primitives.FileResult, error) { return p.chmod(c, "docs/c", true)() }},
	} {
		for _, lacking := range c.needs {
			others := slices.DeleteFunc([]capability.Verb{read, write, remove}, func(v capability.Verb) bool { return v == lacking })
			p.Denied(t, enforce.CodeVerb, func() error { return shimErr(c.call(shimClient(p.Kit, capability.Spec{}, others...))) })
		}
		changes := len(p.Changes())
		res, err := c.call(shimClient(p.Kit, capability.Spec{}, c.needs...))
		p.is(primitives.Done)(res, err)
		assert.Empty(t, res.Versions)
		assert.Greater(t, len(p.Changes()), changes, "the kit sees it")
	}
}

func TestCaveatsSeeEveryPathBelowAFolder(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for _, verb := range []capability.Verb{capability.FileRead, capability.FileWrite, capability.FileDelete} {
		c := p.under(fmt.Sprintf(`verb != %q || !path.matches("/[.]env$")`, verb))
		denial := p.Denied(t, enforce.CodeCaveat, func() error { return p.refuses(p.mv(c, "src", "lib")) })
		if verb == capability.FileRead {
			assert.NotContains(t, denial.Reason, "deep", "a listing would hide this path")
		} else {
			assert.Contains(t, denial.Reason, "deep/.env")
		}
		assert.Contains(t, p.lastRecord(enforce.EventDenied).Paths[0], "/deep/.env")
	}
	c := p.under(`!path.endsWith(".env")`)
	assert.NotContains(t, p.Denied(t, enforce.CodeCaveat, func() error { return p.refuses(p.rm(c, "src")) }).Reason, "deep")
	p.is(primitives.Done)(p.mv(c, "docs", "manual")())
	p.is(primitives.Done)(p.rm(c, "manual")())
}

func TestAMovedLinkLeadsOnlyWhereTheTokenMayGo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ target, to, says string }{
		{"c", "manual/l", ""},
		{".env", "src/deep/l", "denied (caveat)"},
		{"/work/src/deep/.env", "l", "denied (caveat)"},
		{"/usr/bin/python3", "l", ""},
		{"../../outside", "src/l", ""},
		{"../../outside", "l", "cannot be checked"},
		{"../docs/c", "l", "cannot be checked"},
		{"x/../c", "src/l", "cannot be checked"},
	} {
		p := newProject(t)
		require.NoError(t, p.Symlink(c.target, "/work/docs/l"))
		move := p.mv(p.under(`path != "src/deep/.env"`), "docs/l", c.to)
		if c.says != "" {
			assert.ErrorContains(t, p.refuses(move), c.says, c)
			continue
		}
		p.is(primitives.Done)(move())
		assert.Contains(t, p.tree(), c.to+"->"+c.target)
	}
}

func TestWhatAppearsAfterTheCheckIsNotTakenAlong(t *testing.T) {
	t.Parallel()
	meddled := func() project {
		p := newProject(t)
		plant := sync.OnceFunc(func() { assert.NoError(t, p.WriteFile("/work/docs/.env", nil, 0o644)) })
		p.Node(shimNode).Before(primitivestest.OpDeleteFile, func(primitivestest.Request) { plant() })
		return p
	}
	p := meddled()
	res, err := p.mv(p.under(), "docs", "new/manual")()
	assert.ErrorIs(t, err, primitives.ErrStale)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, []string{"docs/", "docs/.env", "docs/c", "src/"}, p.tree()[:4])

	p = meddled()
	res, err = p.rm(p.under(), "docs")()
	assert.ErrorContains(t, err, "only 1 of its entries")
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.False(t, res.RetrySafe, "some of it happened")
	assert.Equal(t, []string{"docs/", "docs/.env", "src/"}, p.tree()[:3])
	assert.Equal(t, []enforce.RecordFile{{Path: "docs/c", Deleted: true}}, p.lastRecord(enforce.EventOutcome).Files)
}

func TestAnApprovalCoversOneRearrangement(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c := shimClient(p.Kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	denied := p.refuses(p.mv(c, "src", "lib"))
	asked := filesApprovalOf(t, denied)
	assert.Equal(t, capability.Destructive, asked.Effect)
	assert.Equal(t, [][]string{{"lib"}, {"src"}}, [][]string{asked.Paths, asked.Deletes})
	assert.Contains(t, asked.Entry.Preview, "move, with all that is below it: src")
	assert.ErrorIs(t, p.refuses(p.mv(c, "src", "other", p.Approve(denied))), enforce.ErrDenied)
	p.is(primitives.Done)(p.mv(c, "src", "lib", p.Approve(denied))())

	oneFile := p.Approve(shimErr(c.DeleteFile(t.Context(), shimBox, "work", "lib")))
	assert.ErrorIs(t, p.refuses(p.rm(c, "lib", oneFile)), enforce.ErrDenied)
	assert.ErrorIs(t, p.refuses(p.chmod(c, "lib/a", true, p.Approve(p.refuses(p.chmod(c, "lib/a", false))))), enforce.ErrDenied)
	p.is(primitives.Done)(p.rm(c, "lib", p.Approve(p.refuses(p.rm(c, "lib"))))())
}

func TestARearrangementIsReplayedAndAudited(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c, id := p.under(), primitives.OperationID
	calls := []func() (primitives.FileResult, error){
		p.mkdir(c, "docs/new", id("1")), p.chmod(c, "docs/c", true, id("2")), p.mv(c, "docs/c", "docs/d", id("3")),
		p.mv(c, "docs", "manual", id("4")), p.rm(c, "manual", id("5")),
	}
	var audited []string
	for _, call := range calls {
		p.is(primitives.Done)(call())
		record := p.lastRecord(enforce.EventOutcome)
		line := record.Options["action"]
		for _, f := range record.Files {
			line += fmt.Sprintf(" %s:%d%s", f.Path, f.Size, map[bool]string{true: "-"}[f.Deleted]+map[bool]string{true: "#"}[f.Digest != ""])
		}
		audited = append(audited, line)
	}
	assert.Equal(t, []string{
		"make-folder docs/new:0", "make-executable docs/c:2#", "move docs/c:0- docs/d:2#",
		"move docs:0- docs/d:0- docs/new:0- manual:0 manual/d:2 manual/new:0", "delete-tree manual:0- manual/d:0- manual/new:0-",
	}, audited)

	require.NoError(t, p.WriteFile("/work/docs/c", nil, 0o644))
	require.NoError(t, p.WriteFile("/work/manual/x", nil, 0o644))
	before := p.tree()
	for _, call := range calls {
		res, err := call()
		p.is(primitives.Done)(res, err)
		assert.True(t, res.Replayed)
	}
	assert.Equal(t, before, p.tree())
	p.Denied(t, enforce.CodeConflict, func() error { return shimErr(p.chmod(c, "docs/c", false, id("2"))()) })
}
