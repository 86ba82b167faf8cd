package catalog_test

import (
	"encoding/json"
	"io/fs"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
)

func refused(t *testing.T, err error, param string) {
	t.Helper()
	var refusal *bound.ArgError
	if assert.ErrorAs(t, err, &refusal, param) {
		assert.Equal(t, param, refusal.Param)
	}
}

func TestArgumentsAreSortedTypedAndMarked(t *testing.T) {
	apps := []string{"hr", "_x"}
	b := bind(t, sample(t), "every.type", args{
		"title": "Q1", "dry": "true", "n": -2.0, "addr": netip.MustParseAddr("::ffff:192.0.2.7"), "file": "./a//b/../c", "apps": apps, "site": "crm",
	})
	apps[0] = "changed"
	assert.Equal(t, []enforce.Arg{
		{Name: "addr", Values: []string{"192.0.2.7"}, Declared: true},
		{Name: "apps", Type: enforce.ListArg, Values: []string{"hr", "_x"}},
		{Name: "dry", Type: enforce.BoolArg, Values: []string{"true"}, Declared: true},
		{Name: "file", Values: []string{"a/c"}, Declared: true},
		{Name: "n", Type: enforce.IntArg, Values: []string{"-2"}, Declared: true},
		{Name: "site", Values: []string{"crm"}, Declared: true},
		{Name: "tags", Type: enforce.ListArg, Values: []string{"a", "b"}, Declared: true},
		{Name: "title", Values: []string{"Q1"}},
	}, b.Args)
}

func TestEachTypeAdmitsOnlyItsValues(t *testing.T) {
	c := sample(t)
	for _, row := range []struct {
		command, param string
		good, bad      []any
	}{
		{"every.type", "n", []any{5, int8(-5), uint64(1), 2.0, json.Number("3"), json.Number("3.0"), "4"},
			[]any{6, -6, 1.5, math.NaN(), math.Inf(1), uint64(math.MaxUint64), json.Number("1e99"), "+1", "01", " 1", "1.0", true}},
		{"every.type", "dry", []any{true, "false"}, []any{1, "yes", ""}},
		{"every.type", "addr", []any{"10.0.0.1", "2001:DB8::1"}, []any{"fe80::1%eth0", "10.0.0.1/8", "010.0.0.1", "host", netip.Addr{}, 1}},
		{"every.type", "site", []any{"a.b-c_d", "_0", strings.Repeat("a", 255)},
			[]any{"", "--output=x", "-f", "@file", "..", "a/b", "a b", "a\x00", "a\n", "é", 1, json.Number("1"), []string{"a"}, strings.Repeat("a", 256)}},
		{"every.type", "title", []any{`Q1's "CRM" lab $(id) 测试`, "a@example.com", "{site}", ""},
			[]any{"-f", "@file", "a\nb", "a\x00", "\x1b[0m", "a\u202eb", "\xff", strings.Repeat("a", 65)}},
		{"every.type", "file", []any{".", "-rf", "..a"}, []any{"", "/etc/passwd", "..", "a/../../b", "a\x00"}},
		{"every.type", "apps", []any{[]string(nil), []any{"a", "b"}}, []any{"a", []string{"-f"}, []any{nil}, []string{"a,b"}, []byte("a"), make([]string, 257)}},
		{"log.tail", "file", []any{"web"}, []any{"Web", "../web", ""}},
		{"db.create-user", "db", []any{"_00ff"}, []any{"_00ffx", "x_00ff"}},
		{"shell", "code", []any{"a\n\tb"}, []any{"", "-i", "+x", "a\rb", "a\x00"}},
		{"web.start", "account", []any{"ann", "1000", "rooted"}, []any{"root", "ROOT", "0", "00", "+0", "-0", "", "4294967296", "18446744073709551616", "ann:0"}},
	} {
		for _, value := range row.good {
			bind(t, c, row.command, args{row.param: value})
		}
		for _, value := range append(row.bad, nil, struct{}{}) {
			b, err := c.Command(row.command, args{row.param: value})
			refused(t, err, row.param)
			assert.Nil(t, b, "%q", value)
		}
	}
}

func TestRefusalsNameTheRuleAndEchoNoRawText(t *testing.T) {
	c, hostile := sample(t), "\x1b\n"+strings.Repeat("x", 1<<20)
	_, err := c.Command("log.tail", nil)
	require.EqualError(t, err, `command "log.tail": argument "file" is required`)
	_, err = c.Command("log.tail", args{"fiel": "web"})
	require.EqualError(t, err, `command "log.tail": argument "fiel" is not a parameter; did you mean "file"?`)

	_, byValue := c.Command("log.tail", args{"file": hostile})
	_, byKey := c.Command("log.tail", args{hostile: 1})
	_, byName := c.Command(hostile, nil)
	for _, err := range []error{byValue, byKey, byName} {
		require.Error(t, err)
		assert.Regexp(t, `^[ -~]{1,250}$`, err.Error())
	}
}

func TestANilCatalogDeclaresNothing(t *testing.T) {
	var c *bound.Catalog
	_, errCommand := c.Command("a", nil)
	_, errProfile := c.Profile("a", nil)
	_, errRoot := c.Root("a", nil)
	for kind, err := range map[string]error{"command": errCommand, "profile": errProfile, "root": errRoot} {
		assert.Equal(t, &bound.UnknownError{Kind: kind, Name: "a"}, err)
	}
	assert.Zero(t, len(c.Entries(capability.Exec))+len(c.Entries(capability.Create))+len(c.Entries(capability.FileRead)))
}

func TestSettingsHaveDefaults(t *testing.T) {
	c := sample(t)
	b := bind(t, c, "web.start", args{"account": "1000"})
	assert.Equal(t, bound.Settings{Timeout: 5 * time.Minute, OKExit: []int{0}, MaxOutput: 1 << 20, Detach: true}, b.Settings)
	assert.Equal(t, "1000:1000 /home/1000", render(t, b).User+" "+render(t, b).Dir)

	b = bind(t, c, "deps.install", nil)
	assert.Equal(t, bound.Settings{
		Timeout: 30 * time.Minute, OKExit: []int{0, 1}, MaxOutput: 64 << 10, Output: "lines",
		PinnedFiles: map[string]string{"/work/package-lock.json": strings.Repeat("0123456789abcdef", 4)},
		Egress:      []string{"registry.example.com:443", "*.example.org:443"},
	}, b.Settings)
	assert.Equal(t, enforce.Entry{Digest: b.Entry.Digest, Preview: b.Entry.Preview, Idempotent: true, Egress: true}, b.Entry)
}

func TestVerifyAndRootsTakeTheArgumentsOfTheSameNames(t *testing.T) {
	verify := bind(t, sample(t), "db.create-user", args{"db": "_00ff"}).Verify
	assert.Equal(t, "db.exists", verify.Name)
	assert.Equal(t, []string{"test", "-d", "/var/lib/mysql/_00ff"}, render(t, verify).Argv)

	const text = `roots: {home: {path: "/home/{u}", user: "{u}", params: {u: {type: name}}}}
commands: {c: {argv: [cat, "{f}"], effect: read, params: {f: {type: path}, u: {type: name}}}}`
	assert.Equal(t, []string{"cat", "/home/ann/a"}, render(t, bind(t, parse(t, text), "c", args{"f": "a", "u": "ann"})).Argv)
	_, err := parse(t, text).Command("c", args{"f": "a", "u": "root"})
	refused(t, err, "u")
	loads(t, strings.Replace(text, ", u: {type: name}", "", 1), `takes its parameter "u"`)
}

func TestARootFixesPathUserAndMode(t *testing.T) {
	home, err := sample(t).Root("home", args{"account": "ann"})
	require.NoError(t, err)
	assert.Equal(t, []any{"/home/ann", "ann", fs.FileMode(0o600)}, []any{home.Path, home.User, home.Mode})
	work, err := sample(t).Root("work", nil)
	require.NoError(t, err)
	assert.Equal(t, []any{"/work", "", fs.FileMode(0o644)}, []any{work.Path, work.User, work.Mode})
}

func TestSchemasDescribeArgumentsAndSignedValues(t *testing.T) {
	c := sample(t)
	entries := map[string]bound.Entry{}
	for _, list := range [][]bound.Entry{c.Entries(capability.Exec), c.Entries(capability.Create), c.Entries(capability.FileRead)} {
		for _, e := range list {
			var s jsonschema.Schema
			require.NoError(t, json.Unmarshal(e.Schema(nil), &s))
			_, err := s.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
			require.NoError(t, err, e.Name)
			entries[e.Name] = e
		}
	}
	assert.JSONEq(t, `{"type": "object", "additionalProperties": false, "required": ["file"], "properties": {
		"file": {"type": "string", "enum": ["web", "worker"]},
		"lines": {"type": "integer", "minimum": 1, "maximum": 1000, "default": 100}}}`, string(entries["log.tail"].Schema(nil)))
	assert.JSONEq(t, `{"type": "object", "additionalProperties": false, "required": ["file", "lines"], "properties": {
		"file": {"type": "string", "enum": []},
		"lines": {"type": "integer", "minimum": 1, "maximum": 1000, "enum": [5]}}}`,
		string(entries["log.tail"].Schema(map[string][]string{"file": {"db"}, "lines": {"5", "5", "0", "x"}})))
	assert.Contains(t, string(entries["every.type"].Schema(map[string][]string{"apps": {"hr"}})), `"items":{"type":"string","enum":["hr"]`)
}

func BenchmarkBindCommand(b *testing.B) {
	c, a := sample(b), args{"file": "web", "lines": 20}
	b.ReportAllocs()
	for b.Loop() {
		command, err := c.Command("log.tail", a)
		if err != nil || len(command.Args) != 2 {
			b.Fatal(err)
		}
	}
}
