package enforce_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestNewRefusesABadConfig(t *testing.T) {
	keys := []ed25519.PublicKey{forge.Public(issuer)}
	for says, config := range map[string]enforce.Config{
		"no trusted keys": {},
		"trusted key":     {Keys: []ed25519.PublicKey{make([]byte, ed25519.PublicKeySize)}},
		"approver key":    {Keys: keys, Approvers: []ed25519.PublicKey{{1}}},
		"MaxLifetime":     {Keys: keys, MaxLifetime: -1},
		"OperationLease":  {Keys: keys, OperationLease: 10},
	} {
		_, err := enforce.New(config)
		assert.ErrorContains(t, err, says)
	}
}

func TestEachTrustedKeyCountsAndCannotBeChangedLater(t *testing.T) {
	next := forge.Key("next issuer")
	keys := []ed25519.PublicKey{forge.Public(issuer), forge.Public(next)}
	g := newGate(t, func(c *enforce.Config) { c.Keys = keys })
	copy(keys[0], forge.Public(forge.Key("stranger")))
	for key, code := range map[string]enforce.Code{"issuer": allowed, "next issuer": allowed, "stranger": enforce.CodeIssuer} {
		expect(t, code, g.Authorize(t.Context(), parse(forge.Root(forge.Key(key), epoch).String()), stop()), key)
	}
}

func TestBadChainsAreDeniedEvenWhenTheirLinksAreKnown(t *testing.T) {
	g := newGate(t)
	root := forge.Root(issuer, epoch)
	second := forge.Child(root.String(), epoch)
	good := forge.Child(second.String(), epoch).String()
	twin := root.Set("jti", `"another-nonce-0123"`).String()
	links, secret := forge.Split(good)
	twinLinks, _ := forge.Split(twin)
	require.NoError(t, g.Authorize(t.Context(), parse(good), stop()))
	require.NoError(t, g.Authorize(t.Context(), parse(twin), stop()))

	for name, test := range map[string]struct {
		token string
		code  enforce.Code
	}{
		"last link stripped":         {forge.Join(links[:2], secret), enforce.CodeSignature},
		"middle link dropped":        {forge.Join([]string{links[0], links[2]}, secret), enforce.CodeSignature},
		"reordered":                  {forge.Join([]string{links[0], links[2], links[1]}, secret), enforce.CodeSignature},
		"moved to another parent":    {forge.Join([]string{twinLinks[0], links[1], links[2]}, secret), enforce.CodeMalformed},
		"no secret":                  {forge.Join(links, ""), enforce.CodeSignature},
		"expired and wrongly signed": {forge.Root(issuer, epoch.Add(-2*time.Hour)).SignedBy(forge.Key("stranger")).String(), enforce.CodeSignature},
		"no expiry":                  {root.Without("exp").String(), enforce.CodeMalformed},
		"alg none":                   {root.SetHeader("alg", `"none"`).String(), enforce.CodeMalformed},
		"no grants":                  {root.Without("grants").String(), enforce.CodeMalformed},
		"a child's empty grants":     {second.Set("grants", "[]").String(), enforce.CodeMalformed},
	} {
		expect(t, test.code, g.Authorize(t.Context(), parse(test.token), stop()), name)
	}
}

func TestTimeIsCheckedOnEveryCall(t *testing.T) {
	g := newGate(t)
	longer := forge.Child(forge.Root(issuer, epoch).String(), epoch).Set("exp", forge.Date(epoch.Add(10*time.Hour)))
	for _, step := range []struct {
		at   time.Duration
		code enforce.Code
	}{
		{0, allowed},
		{-30 * time.Second, allowed},
		{-30*time.Second - 1, enforce.CodeEarly},
		{time.Hour - 1, allowed},
		{time.Hour, enforce.CodeExpired},
	} {
		g.now = epoch.Add(step.at)
		expect(t, step.code, g.Authorize(t.Context(), parse(longer.String()), stop()), step.at)
	}
}

func TestLifetimeIsCapped(t *testing.T) {
	for limit, code := range map[time.Duration]enforce.Code{time.Hour: allowed, time.Hour - 1: enforce.CodeLifetime} {
		g := newGate(t, func(c *enforce.Config) { c.MaxLifetime = limit })
		expect(t, code, g.Authorize(t.Context(), chain(link(grant(capability.Stop))), stop()))
	}
}

func TestZeroValuesAreDenied(t *testing.T) {
	g := newGate(t)
	token := chain(link(with(grant(capability.Verbs()...), func(g *capability.Grant) {
		g.Nodes, g.Containers = []string{"*"}, []string{"*", benchID}
	})))
	require.NoError(t, g.Authorize(t.Context(), token, stop()))

	expect(t, enforce.CodeIssuer, new(enforce.Enforcer).Authorize(t.Context(), token, stop()))
	expect(t, enforce.CodeMalformed, g.Authorize(t.Context(), capability.Token{}, stop()))
	expect(t, enforce.CodeRequest, g.Authorize(t.Context(), token, enforce.Request{}))
	expect(t, enforce.CodeNode, inner.Of(g).Admit(t.Context(), token, ""))

	nameless, d := enforce.Request{Node: "node-a", Verb: capability.Stop}, &daemon{container: bench7()}
	expect(t, enforce.CodeContainer, g.Authorize(t.Context(), token, nameless))
	assert.ErrorIs(t, dryRun(t.Context(), g.Enforcer, token, nameless, d.resolve), enforce.ErrDenied)
	assert.Zero(t, d.asked)

	g.now = time.Time{}
	expect(t, enforce.CodeEarly, g.Authorize(t.Context(), token, stop()))
}

func TestSenselessRequestsAreRefused(t *testing.T) {
	g, token := newGate(t), chain(link(grant(capability.Verbs()...)))
	typed := func(kind enforce.ArgType, given ...string) enforce.Arg {
		return enforce.Arg{Name: "n", Type: kind, Values: given, Declared: true}
	}
	var many []enforce.Arg
	for i := range 257 {
		many = append(many, enforce.Arg{Name: strconv.Itoa(i), Type: enforce.ListArg, Declared: true})
	}
	require.NoError(t, g.Check(t.Context(), token, exec(many[:256]...)))
	require.NoError(t, g.Check(t.Context(), token, exec(typed(enforce.IntArg, "-7"))))
	require.NoError(t, g.Check(t.Context(), token, files(capability.FileRead, ".", "a/..b")))
	reading := func(r *enforce.Request) { r.Root, r.Reads = "work", []string{"a"} }
	require.NoError(t, g.Check(t.Context(), token, with(request(capability.FileWrite), reading)))
	require.NoError(t, g.Check(t.Context(), token, with(request(capability.FileDelete), reading)))

	for name, r := range map[string]enforce.Request{
		"no node":             with(stop(), func(r *enforce.Request) { r.Node = "" }),
		"unknown effect":      with(exec(), func(r *enforce.Request) { r.Effect = "mild" }),
		"no command":          with(exec(), func(r *enforce.Request) { r.Command = "" }),
		"no profile":          with(request(capability.Create), func(r *enforce.Request) { r.Profile = "" }),
		"no root":             with(request(capability.FileRead), func(r *enforce.Request) { r.Root = "" }),
		"a read of no path":   files(capability.FileRead),
		"a write of no path":  files(capability.FileWrite),
		"a read that deletes": with(request(capability.FileRead), func(r *enforce.Request) { r.Deletes = []string{"a"} }),
		"a stop that reads":   with(stop(), reading),
		"a read that reads":   with(request(capability.FileRead), reading),
		"an absolute path":    files(capability.FileRead, "/etc/passwd"),
		"a path that climbs":  files(capability.FileRead, "a", "src/../../b"),
		"an empty path":       files(capability.FileRead, ""),
		"an unclean delete":   with(request(capability.FileWrite), func(r *enforce.Request) { r.Deletes = []string{"./a"} }),
		"too many approvals":  with(stop(), func(r *enforce.Request) { r.Approvals = make([]enforce.Approval, capability.MaxQuorum+1) }),
		"a bad operation ID":  with(stop(), func(r *enforce.Request) { r.Operation = "a/b" }),
		"a repeated argument": exec(typed(enforce.IntArg, "1"), typed(enforce.IntArg, "2")),
		"no value":            exec(typed(enforce.StringArg)),
		"two values":          exec(typed(enforce.StringArg, "a", "b")),
		"not an int":          exec(typed(enforce.IntArg, "1.5")),
		"not a bool":          exec(typed(enforce.BoolArg, "yes")),
		"an unknown type":     exec(typed("float", "1")),
		"too many arguments":  exec(many...),
	} {
		expect(t, enforce.CodeRequest, g.Authorize(t.Context(), token, r), name)
	}
}

func TestAdmitChecksTheTokenAndTheNodeAlone(t *testing.T) {
	g := newGate(t)
	nodes := func(patterns ...string) capability.Grant {
		return with(grant(capability.Stop), func(g *capability.Grant) { g.Nodes = patterns })
	}
	token := chain(link(nodes("node-*"), "false"), only("false"), capability.Spec{Grants: grants{nodes("edge"), nodes("node-a")}})
	require.NoError(t, inner.Of(g).Admit(t.Context(), token, "node-a"))
	assert.Empty(t, g.records)

	assert.EqualError(t, inner.Of(g).Admit(t.Context(), token, "edge"), "denied (node): edge: link 1 grant 1 covers only the nodes node-*")
	assert.Equal(t, 3, denied(t, enforce.CodeNode, inner.Of(g).Admit(t.Context(), token, "node-b")).Link)
	g.now = epoch.Add(time.Hour)
	expect(t, enforce.CodeExpired, inner.Of(g).Admit(t.Context(), token, "node-a"))
	assert.Equal(t, slices.Repeat([]enforce.Event{enforce.EventDenied}, 3), g.events())
}

func TestRefuseGivesItsCauseOnlyToATokenThatCoversTheCall(t *testing.T) {
	g, token := newGate(t), chain(link(grant(capability.Exec), `container.state == "running"`))
	cause := errors.New("lines must be from 1 to 1000")
	senseless := byName(exec(enforce.Arg{Name: "lines", Type: enforce.IntArg, Values: []string{"many"}, Declared: true}))

	err := inner.Of(g).Refuse(t.Context(), token, senseless, enforce.CodeArgument, cause)
	assert.EqualError(t, err, "denied (argument): exec node-a/bench-7: lines must be from 1 to 1000")
	assert.ErrorIs(t, err, cause)
	assert.Equal(t, []enforce.Event{enforce.EventDenied}, g.events())

	for code, token := range map[enforce.Code]capability.Token{
		enforce.CodeMalformed: {},
		enforce.CodeVerb:      chain(link(grant(capability.Stop))),
		enforce.CodeCaveat:    chain(link(grant(capability.Exec), `command != "site.migrate"`)),
	} {
		denial := denied(t, code, inner.Of(g).Refuse(t.Context(), token, senseless, enforce.CodeArgument, cause))
		assert.NotContains(t, denial.Error(), "1000")
		assert.NotErrorIs(t, denial, cause)
	}
	expect(t, enforce.CodeRequest, inner.Of(g).Refuse(t.Context(), token, exec(), "", nil))
}

func TestOffersWhatSomeCallCouldUse(t *testing.T) {
	g := newGate(t)
	menu := enforce.Request{Node: "node-a", Verb: capability.Exec, Command: "site.migrate", Effect: capability.Write}
	elsewhere := with(signing("secret"), func(g *capability.Grant) { g.Commands = []string{"db.drop"} })
	root := capability.Spec{
		Grants:  grants{signing("erp", "crm"), signing("crm", "shop"), elsewhere},
		Caveats: []string{`container.state == "x"`, `args.site == "x"`, "force", `path == "x"`, `now < timestamp("2000-01-01T00:00:00Z")`},
	}
	for name, test := range map[string]struct {
		token capability.Token
		want  values
	}{
		"the grants' union": {chain(root), values{"site": {"crm", "erp", "shop"}}},
		"inherited":         {chain(root, link(grant(capability.Exec))), values{"site": {"crm", "erp", "shop"}}},
		"narrowed":          {chain(root, link(signing("shop", "secret"))), values{"site": {"shop"}}},
		"narrowed to none":  {chain(root, link(signing("secret")), link(signing("crm"))), values{"site": {}}},
		"silent, unsigned":  {chain(capability.Spec{Grants: grants{signing("crm"), grant(capability.Exec)}}), values{"site": {"crm"}}},
		"silent, inherited": {chain(root, capability.Spec{Grants: grants{signing("crm"), grant(capability.Exec)}}), values{"site": {"crm", "erp", "shop"}}},
		"none listed":       {chain(link(grant(capability.Exec))), values{}},
	} {
		offered, err := inner.Of(g).Offers(t.Context(), test.token, menu)
		require.NoError(t, err, name)
		assert.Equal(t, test.want, offered, name)

		// The result is the caller's own, and no part of the remembered token.
		clear(offered["site"])
		offered, _ = inner.Of(g).Offers(t.Context(), test.token, menu)
		assert.Equal(t, test.want, offered, name)
	}

	choice := with(menu, func(r *enforce.Request) { r.Args = []enforce.Arg{{Name: "site", Declared: true}} })
	offered, err := inner.Of(g).Offers(t.Context(), chain(capability.Spec{Grants: grants{signing("crm"), grant(capability.Exec)}}), choice)
	require.NoError(t, err)
	assert.Empty(t, offered, "the silent grant allows every choice")
	offered, err = inner.Of(g).Offers(t.Context(), chain(link(signing("crm"))), choice)
	require.NoError(t, err)
	assert.Equal(t, values{"site": {"crm"}}, offered)

	menu.Args = []enforce.Arg{{Name: "site", Values: []string{"main"}}}
	offered, err = inner.Of(g).Offers(t.Context(), chain(capability.Spec{Grants: grants{signing("crm"), grant(capability.Exec)}}), menu)
	require.NoError(t, err)
	assert.Equal(t, values{"site": {"crm", "main"}}, offered, "the silent grant allows the default")

	_, err = inner.Of(g).Offers(t.Context(), chain(root, only(`effect == "read"`)), menu)
	expect(t, enforce.CodeCaveat, err)
	_, err = inner.Of(g).Offers(t.Context(), chain(link(elsewhere)), menu)
	expect(t, enforce.CodeCommand, err)
	_, err = inner.Of(g).Offers(t.Context(), chain(link(grant(capability.FileWrite))), files(capability.FileWrite))
	assert.NoError(t, err)
	assert.Empty(t, g.records)
}

func TestParallelCallersGetTheirOwnAnswers(t *testing.T) {
	g := newGate(t, func(c *enforce.Config) { c.Audit = nil })
	token := chain(link(signing("0", "1", "2", "3"), `container.labels["owner"] == args.site`))
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range 400 {
				r := exec(arg("site", strconv.Itoa(caller)))
				r.Container.Labels["owner"] = strconv.Itoa(i % 4)
				assert.Equal(t, i%4 == caller, g.Authorize(t.Context(), token, r) == nil)
			}
		})
	}
	callers.Wait()
}

func TestACallerWhoGivesUpDuringAQueryDoesNotBlameTheStore(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		ctx, giveUp := context.WithCancel(t.Context())
		k.store.before("Revocations", func() error { giveUp(); return ctx.Err() })
		expect(t, enforce.CodeCancelled, k.Authorize(ctx, k.token, exec()))
		expect(t, enforce.CodeStore, k.Authorize(t.Context(), k.token, exec()))
	})
}
