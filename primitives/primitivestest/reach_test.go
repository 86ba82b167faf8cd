package primitivestest_test

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const estate = `
commands:
  log.tail:
    argv: [tail, -n, "{lines}", "{file}"]
    effect: read
    params: {lines: {type: int, min: 1, max: 1000, default: 100}, file: {type: choice, choices: [web, worker]}}
  site.migrate: {argv: [migrate, "{site}"], effect: write, params: {site: {type: name}}}
  db.drop: {argv: [drop, "{db}"], effect: destructive, params: {db: {type: name, pattern: "_[0-9a-f]{4}"}}}
  every.type:
    argv: [tool, "--dry={dry}", "{addr}", "{file}", "{apps}"]
    effect: read
    params: {dry: {type: bool}, addr: {type: ip}, file: {type: path}, apps: {type: name, list: true}}
profiles:
  sandbox: {image: "agent:1"}
roots:
  work: {path: /work}
`

func newEstate(t *testing.T) *primitivestest.Kit {
	return primitivestest.New(t, primitivestest.Config{CatalogYAML: estate, Approvers: 2, Nodes: primitivestest.Nodes{
		"node-a": {{Name: "web"}, {Name: "db"}, {Name: "ci", Hazards: []capability.Hazard{capability.Privileged}}},
		"node-b": {{Name: "web"}},
	}})
}

func command(name string, values map[string][]string) capability.Grant {
	g := grant("web", capability.Exec)
	g.Commands, g.Values = []string{name}, values
	return g
}

func limited(kit *primitivestest.Kit, g capability.Grant, caveats ...string) capability.Token {
	return kit.Mint(capability.Spec{Grants: []capability.Grant{g}, Caveats: caveats})
}

func lines(r *primitivestest.Reach) (all []string) {
	for _, c := range r.Calls {
		all = append(all, c.String())
	}
	return all
}

func TestReachFindsEachVerbAndNoOther(t *testing.T) {
	kit := newEstate(t)
	for _, verb := range capability.Verbs() {
		reach := kit.Reach(t, kit.Token(grant("web", verb)), primitivestest.Samples{Values: map[string][]string{"db": {"_00ff"}}})
		require.NotEmpty(t, reach.Calls, verb)
		for _, c := range reach.Calls {
			assert.Equal(t, []any{verb, "node-a", "web"}, []any{c.Verb, c.Node, c.Container})
		}
	}
}

func TestReachChangesSpendsAndAuditsNothing(t *testing.T) {
	kit := newEstate(t)
	token := kit.Mint(capability.Spec{Uses: 1, Grants: []capability.Grant{grant("web", capability.List, capability.Stop, capability.FileWrite)}})
	assert.Len(t, kit.Reach(t, token).Calls, 3)
	assert.Empty(t, kit.Changes())
	assert.Empty(t, kit.Audit())

	require.NoError(t, errorOf(kit.Client(token, "node-a").Stop(t.Context(), "web")))
	assert.Empty(t, kit.Reach(t, token).Calls, "it is used up")
}

func TestReachFindsNarrowOpenings(t *testing.T) {
	kit := newEstate(t)
	hazardous := grant("ci", capability.FileRead)
	hazardous.Hazards = []capability.Hazard{capability.Privileged}
	for name, c := range map[string]struct {
		token capability.Token
		want  []string
	}{
		"only by force": {limited(kit, grant("web", capability.Remove), "force"), []string{"remove node-a/web force"}},
		"a choice and a number": {
			limited(kit, command("log.tail", nil), `args.file == "worker" && args.lines > 41 && args.lines < 43`),
			[]string{"exec node-a/web log.tail file=worker lines=42"},
		},
		"signed values": {
			kit.Token(command("site.migrate", map[string][]string{"site": {"crm", "hr"}})),
			[]string{"exec node-a/web site.migrate site=crm", "exec node-a/web site.migrate site=hr"},
		},
		"an unsigned value": {kit.Token(command("site.migrate", nil)), []string{"exec node-a/web site.migrate site=sample approval"}},
		"a confirmed command": {
			kit.Token(command("db.drop", map[string][]string{"db": {"_00ff"}})), []string{"exec node-a/web db.drop db=_00ff approval"},
		},
		"the other types": {
			limited(kit, command("every.type", map[string][]string{"apps": {"erp"}}), `args.dry && size(args.apps) == 1`, `path == "a/b"`),
			[]string{"exec node-a/web every.type addr=192.0.2.1 apps=erp dry=true file=a/b"},
		},
		"one folder": {
			limited(kit, grant("web", capability.FileWrite), `path.startsWith("my docs/")`), []string{`file-write node-a/web work path=my\x20docs/sample`},
		},
		"names to create":   {kit.Token(grant("box-*", capability.Create)), []string{"create node-a/box-sample sandbox"}},
		"a hazard":          {kit.Token(hazardous), []string{"file-read node-a/ci work path=sample"}},
		"an unnamed hazard": {kit.Token(grant("ci", capability.FileRead, capability.Logs)), []string{"logs node-a/ci"}},
		"what is shown": {
			limited(kit, grant("*", capability.List, capability.Events), `container.name == "db" && size(container.labels) == 0`),
			[]string{"list node-a/db", "events node-a/db"},
		},
	} {
		assert.Equal(t, c.want, lines(kit.Reach(t, c.token)), name)
	}
}

func TestReachAsksForWhatItCannotGuess(t *testing.T) {
	kit := newEstate(t)
	for _, c := range []struct {
		token   capability.Token
		asks    string
		samples primitivestest.Samples
		want    string
	}{
		{
			kit.Token(command("db.drop", nil)), "parameter db; give Reach one in Samples.Values",
			primitivestest.Samples{Values: map[string][]string{"db": {"_00ff"}}}, "exec node-a/web db.drop db=_00ff approval",
		},
		{
			limited(kit, command("site.migrate", nil), `size(args.site) == 9`), "Samples.Values",
			primitivestest.Samples{Values: map[string][]string{"site": {"ninechars"}}}, "exec node-a/web site.migrate site=ninechars approval",
		},
		{
			limited(kit, grant("web", capability.FileRead), `path.matches("^[0-9]+$")`), "Samples.Paths",
			primitivestest.Samples{Paths: []string{"7"}}, "file-read node-a/web work path=7",
		},
		{
			kit.Attenuate(kit.Token(grant("a-*", capability.Create)), capability.Spec{Grants: []capability.Grant{grant("*-z", capability.Create)}}),
			"Samples.Names", primitivestest.Samples{Names: []string{"a-z"}}, "create node-a/a-z sandbox",
		},
	} {
		assert.Contains(t, failures(t, func(t testing.TB) { kit.Reach(t, c.token) }), c.asks)
		assert.Equal(t, []string{c.want}, lines(kit.Reach(t, c.token, c.samples)))
	}
}

func TestReachRefusesTooManyCombinations(t *testing.T) {
	var argv, params []string
	for i := range 13 {
		argv, params = append(argv, fmt.Sprintf(`"--%d={p%[1]d}"`, i)), append(params, fmt.Sprintf("p%d: {type: bool}", i))
	}
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes:       primitivestest.Nodes{"node-a": {{Name: "web"}}},
		CatalogYAML: fmt.Sprintf("commands: {wide: {effect: read, argv: [x, %s], params: {%s}}}", strings.Join(argv, ","), strings.Join(params, ",")),
	})
	assert.Contains(t, failures(t, func(t testing.TB) { kit.Reach(t, kit.Token(grant("web", capability.Exec))) }), "more than 4096 combinations")
	kit.Reach(t, kit.Token(grant("web", capability.Stop))).Never(t, "exec * wide")
}

func TestReachDoesNotTakeAFaultForADenial(t *testing.T) {
	kit := newEstate(t)
	_, stranger, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	spec := capability.Spec{TTL: time.Minute, Grants: []capability.Grant{grant("web", capability.Stop)}}
	foreign, err := capability.Mint(stranger, spec)
	require.NoError(t, err)
	assert.Contains(t, failures(t, func(t testing.TB) { kit.Reach(t, foreign) }), "cannot tell what the token allows: denied (issuer)")

	token := kit.Mint(spec)
	kit.Node("node-a").Fail(primitivestest.OpInspect, http.StatusInternalServerError, "out of sorts")
	assert.Contains(t, failures(t, func(t testing.TB) { kit.Reach(t, token) }), "out of sorts")

	kit.Reach(t, token).Exactly(t, "stop node-a/web")
	kit.Advance(time.Minute)
	kit.Reach(t, token).Exactly(t)
}

func TestReachCoversNodesThatTheKitDidNotMake(t *testing.T) {
	outside := primitivestest.NewEngine(t, primitivestest.EngineConfig{Containers: []primitivestest.Container{{Name: "web"}}})
	kit := primitivestest.New(t, primitivestest.Config{Fleet: func(c *primitives.Config) { c.Nodes["node-a"] = primitives.Node{Dial: outside.Dial} }})
	kit.Reach(t, kit.Token(grant("*", capability.Stop))).Exactly(t, "stop node-a/web")
}

// tooWide is also in the manual.
const tooWide = `the token can do more than was listed:
  stop node-a/db, by link 1 grant 2
  link 1 grant 2 is {"nodes":["node-a"],"containers":["d*"],"verbs":["stop"]}
all that it can do:
ON          CAN
node-a/db   stop
node-a/web  logs
            stop
`

func TestATokenThatIsTooWideFailsWithTheTableAndTheGrant(t *testing.T) {
	kit := newEstate(t)
	reach := kit.Reach(t, kit.Token(grant("web", capability.Logs, capability.Stop), grant("d*", capability.Stop)))
	assert.Equal(t, tooWide+"\n", failures(t, func(t testing.TB) { assert.False(t, reach.Exactly(t, "* node-a/web")) }))
	assert.True(t, reach.Exactly(t, "* node-a/web", "stop node-a/db"))
}

func TestTheBlameNamesAGrantOfEachLink(t *testing.T) {
	kit := newEstate(t)
	token := kit.Attenuate(kit.Token(grant("db", capability.Stop), command("site.migrate", map[string][]string{"site": {"crm"}})),
		capability.Spec{Grants: []capability.Grant{command("site.*", nil), grant("*", capability.Stop)}})
	said := failures(t, func(t testing.TB) { kit.Reach(t, token).Never(t, "exec") })
	assert.Contains(t, said, "exec node-a/web site.migrate site=crm, by link 1 grant 2 and link 2 grant 1\n")
	assert.NotContains(t, said, "link 1 grant 1")
}

func TestPatterns(t *testing.T) {
	kit := newEstate(t)
	reach := kit.Reach(t, kit.Mint(capability.Spec{
		Grants: []capability.Grant{grant("web", capability.Remove), command("db.drop", map[string][]string{"db": {"_00ff"}})}, Caveats: []string{"!force"},
	}))
	reach.Exactly(t, "remove node-a/web !force", "exec node-a/web db.drop approval")
	reach.Never(t, "remove * force", "exec * db.drop !approval", "* node-b/*", "create")

	for _, c := range []struct {
		check   func(testing.TB, ...string) bool
		pattern string
		want    string
	}{
		{reach.Exactly, "stop node-a/web", `the token cannot "stop node-a/web": denied (verb)`},
		{reach.Exactly, "exec node-a/web db.drop", "it needs an approval"},
		{reach.Exactly, "remove node-a/web approval", "it needs no approval"},
		{reach.Never, "exec * db.drop", "db=_00ff approval, by link 1 grant 2"},
		{reach.Never, "remvoe", "proves nothing"},
		{reach.Never, "remove node-a/wbe", "proves nothing"},
		{reach.Never, "file-read * work path=.env", "proves nothing"},
		{reach.Never, "", "proves nothing"},
	} {
		assert.Contains(t, failures(t, func(t testing.TB) { c.check(t, c.pattern) }), c.want)
	}
}

func TestNoMoreThanTriesWhatEitherTokenSuggests(t *testing.T) {
	kit := newEstate(t)
	approved := func(quorum int) capability.Token {
		return kit.Mint(capability.Spec{
			Grants:  []capability.Grant{grant("web", capability.Stop)},
			Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}, Quorum: quorum},
		})
	}
	reading, tailing := grant("web", capability.FileRead), command("log.tail", nil)
	for want, c := range map[string]struct{ wide, narrow capability.Token }{
		"path=secret/sample":       {kit.Token(reading), limited(kit, reading, `!path.startsWith("secret/")`)},
		"lines=500":                {kit.Token(tailing), limited(kit, tailing, `args.lines != 500`)},
		"stop node-a/web,":         {kit.Token(grant("web", capability.Stop)), approved(1)},
		"stop node-a/web approval": {approved(1), approved(2)},
	} {
		assert.True(t, kit.Reach(t, c.narrow).NoMoreThan(t, c.wide))
		assert.Contains(t, failures(t, func(t testing.TB) { kit.Reach(t, c.wide).NoMoreThan(t, c.narrow) }), want)
	}
}
