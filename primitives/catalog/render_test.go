package catalog_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func resolver(_ context.Context, ref string) ([]byte, error) { return []byte("hunter2/" + ref), nil }

func render(t require.TestingT, b *bound.Command) bound.Process {
	p, err := b.Render(context.Background(), resolver)
	require.NoError(t, err)
	return p
}

func TestASecretGoesToStdinOrToItsVariable(t *testing.T) {
	b := bind(t, sample(t), "db.create-user", args{"db": "_00ff"})
	p := render(t, b)
	assert.True(t, b.Entry.Secrets)
	assert.Equal(t, []string{"mariadb", "-u", "root"}, p.Argv)
	assert.Equal(t, []string{"MYSQL_PWD=hunter2/mariadb/root"}, p.Private().Env)
	assert.Equal(t, "CREATE USER `_00ff` IDENTIFIED BY 'hunter2/db/_00ff';\n", string(p.Private().Stdin))
	assert.Equal(t, [][]byte{[]byte("hunter2/mariadb/root"), []byte("hunter2/db/_00ff")}, p.Private().Secrets)
	assert.Empty(t, render(t, b.Verify).Private().Stdin)
}

func TestUnfitSecretsAreRefusedWithoutBeingShown(t *testing.T) {
	b := bind(t, sample(t), "db.create-user", args{"db": "_00ff"})
	for value, want := range map[string]string{
		"": "empty", "hunter2\x00": "NUL", "hunter2\xff": "UTF-8", "hunter2'; --": "does not match", "hunter2\n": "does not match",
		strings.Repeat("hunter2", 10000): "larger",
	} {
		p, err := b.Render(t.Context(), func(context.Context, string) ([]byte, error) { return []byte(value), nil })
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Empty(t, p.Argv)
	}
	_, err := b.Render(t.Context(), func(context.Context, string) ([]byte, error) { return nil, assert.AnError })
	require.ErrorIs(t, err, assert.AnError)
	require.ErrorContains(t, err, `"mariadb/root"`)
	_, err = b.Render(t.Context(), nil)
	require.ErrorContains(t, err, "no resolver")
}

func TestRenderedValuesNeverShowSecrets(t *testing.T) {
	c := sample(t)
	p := render(t, bind(t, c, "db.create-user", args{"db": "_00ff"}))
	bench, err := c.Profile("bench", args{"bench": "b1"})
	require.NoError(t, err)
	container, err := bench.Render(t.Context(), resolver)
	require.NoError(t, err)

	var shown strings.Builder
	for _, value := range []any{p, &p, container, &container, struct{ p bound.Process }{p}, struct{ p *bound.Process }{&p}} {
		for _, verb := range strings.Fields("%v %+v %#v %s %q %x %d %t") {
			fmt.Fprintf(&shown, verb, value)
		}
		slog.New(slog.NewTextHandler(&shown, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "value", value)
		require.NoError(t, json.NewEncoder(&shown).Encode(value))
	}
	assert.Contains(t, shown.String(), "mariadb")
	for _, spelling := range []string{"hunter2", hex.EncodeToString([]byte("hunter2")), "104 117 110", "aHVudGVy"} {
		assert.NotContains(t, shown.String(), spelling)
	}
}

func TestAPathIsPassedWhole(t *testing.T) {
	b := bind(t, sample(t), "every.type", args{"file": "-rf"})
	assert.Contains(t, render(t, b).Argv, "/work/-rf")
	assert.Equal(t, []bound.Path{{Param: "file", Root: b.Paths[0].Root, Relative: "-rf", Absolute: "/work/-rf"}}, b.Paths)
}

// The process is rebuilt here from nothing but the catalog's text, the secret, and the arguments as
// reported. A declared argument must be a default, or read back as a number, address or local path.
func TestEveryByteOfAProcessIsAccountedFor(t *testing.T) {
	c := sample(t)
	word := rapid.StringMatching(`[a-z0-9_][a-z._-]{0,5}`)
	hostile := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-@{}$/.,= \n\x00a0]{0,6}`), rapid.SampledFrom([]string{"{site}", "{TOKEN}", "-1", "::1%x"}))
	anything := rapid.OneOf(hostile.AsAny(), rapid.Int().AsAny(), rapid.Float64().AsAny(), rapid.SliceOf(hostile).AsAny())
	fitting := map[string]*rapid.Generator[any]{
		"title": hostile.AsAny(), "dry": rapid.Bool().AsAny(), "n": rapid.IntRange(-5, 5).AsAny(), "file": hostile.AsAny(), "site": word.AsAny(),
		"addr": rapid.StringMatching(`10\.0\.0\.[1-9]`).AsAny(), "apps": rapid.SliceOf(word).AsAny(), "tags": rapid.SliceOf(word).AsAny(),
	}
	defaults := map[string]string{"title": "Untitled", "site": "crm", "apps": "", "tags": "a,b"}
	rendered := 0
	seeded.Check(t, func(t *rapid.T) {
		for range 20 {
			given := args{}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(strings.Fields("title dry n file site addr apps tags")), 1, 4).Draw(t, "names") {
				given[name] = rapid.OneOf(fitting[name], fitting[name], anything).Draw(t, name)
			}
			b, err := c.Command("every.type", given)
			if err != nil {
				require.ErrorAs(t, err, new(*bound.ArgError))
				continue
			}
			rendered++
			v := map[string]string{}
			for _, arg := range b.Args {
				v[arg.Name] = strings.Join(arg.Values, ",")
				if fallback, signed := defaults[arg.Name]; signed && arg.Declared {
					require.Equal(t, fallback, v[arg.Name])
				}
			}
			n, err := strconv.Atoi(v["n"])
			require.NoError(t, err)
			p := render(t, b)
			require.Equal(t, slices.Concat(
				[]string{"tool", v["title"], fmt.Sprint("--dry=", v["dry"] == "true"), fmt.Sprint("--offset=", n),
					netip.MustParseAddr(v["addr"]).WithZone("").String(), path.Join("/work", path.Clean("/"+v["file"]))},
				b.Args[1].Values, []string{v["site"] + ":" + v["site"]}), p.Argv)
			require.Equal(t, []string{"TAGS=" + v["tags"], "TITLE=" + v["title"], "TOKEN=hunter2/sites/" + v["site"] + "/token"}, p.Private().Env)
			for i, arg := range p.Argv {
				require.Equal(t, i == 2 || i == 3, strings.HasPrefix(arg, "-"))
				require.NotContains(t, arg, "\x00")
			}
		}
	})
	assert.Greater(t, rendered, 200)
}

func TestACommandUsesTheSecretsOfItsVerify(t *testing.T) {
	c := parse(t, `commands: {c: {argv: [x], effect: write, verify: v}, v: {argv: [y], effect: read, secrets: {S: s}}, plain: {argv: [z], effect: write}}`)
	assert.True(t, bind(t, c, "c", nil).Entry.Secrets)
	assert.False(t, bind(t, c, "plain", nil).Entry.Secrets)
}
