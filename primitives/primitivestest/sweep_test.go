package primitivestest_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A service is code under test, with four call sites. One of them may talk to the engine itself.
type service struct {
	*primitivestest.Kit
	t      *testing.T
	good   capability.Token
	around string
}

func newService(t *testing.T, around string) *service {
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{"node-a": {{Name: "bench-7"}}}})
	token := kit.Token(grant("bench-*", capability.Restart, capability.Stop, capability.Start, capability.Remove))
	return &service{kit, t, kit.Attenuate(token, capability.Spec{Caveats: []string{`node == "node-a"`}}), around}
}

func (s *service) direct(method, path string) error {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://engine/containers/bench-7"+path, nil)
	if err != nil {
		return err
	}
	reply, err := (&http.Transport{DialContext: s.Node("node-a").Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func (s *service) recycle(token capability.Token) error {
	ctx := s.t.Context()
	client, err := s.Fleet.Client(ctx, token, "node-a")
	for _, site := range []struct {
		name, method, path string
		guarded            func() error
	}{
		{"restart", "POST", "/restart", func() error { return errorOf(client.Restart(ctx, "bench-7")) }},
		{"stop", "POST", "/stop", func() error { return errorOf(client.Stop(ctx, "bench-7")) }},
		{"start", "POST", "/start", func() error { return errorOf(client.Start(ctx, "bench-7")) }},
		{"remove", "DELETE", "?force=1", func() error { return errorOf(client.Remove(ctx, "bench-7", primitives.Force())) }},
	} {
		if err == nil && site.name == s.around {
			err = s.direct(site.method, site.path)
		} else if err == nil {
			err = site.guarded()
		}
	}
	return err
}

func TestASweepPassesGuardedCodeAndEachTokenFailsForItsOwnReason(t *testing.T) {
	s := newService(t, "")
	var codes []enforce.Code
	assert.True(t, s.Sweep(t, s.good, func(token capability.Token) error {
		err := s.recycle(token)
		if denial, ok := errors.AsType[*enforce.Denial](err); ok {
			codes = append(codes, denial.Code)
		}
		return err
	}))
	assert.Equal(t, []enforce.Code{
		enforce.CodeMalformed, enforce.CodeIssuer, enforce.CodeSignature, enforce.CodeExpired, enforce.CodeNode, enforce.CodeContainer, enforce.CodeVerb,
	}, codes)
}

func TestASweepFindsWhicheverOfFourCallSitesGoesAroundTheFleet(t *testing.T) {
	for site, want := range map[string]string{
		"restart": "with a token for the wrong container, the code still made changes:\n  node-a: restart bench-7\n",
		"stop":    "the enforcer was never asked about:\n  node-a: stop bench-7\n",
		"start":   "the enforcer was never asked about:\n  node-a: start bench-7\n",
		"remove":  "the enforcer was never asked about:\n  node-a: remove bench-7\n",
	} {
		s := newService(t, site)
		assert.Contains(t, failures(t, func(t testing.TB) { assert.False(t, s.Sweep(t, s.good, s.recycle)) }), want)
	}
}

func TestASweepFindsCodeThatUsesATokenOfItsOwn(t *testing.T) {
	s := newService(t, "")
	said := failures(t, func(t testing.TB) { s.Sweep(t, s.good, func(capability.Token) error { return s.recycle(s.good) }) })
	assert.Contains(t, said, "with no token, the code still made changes")
}

func TestASweepCannotPassVacuously(t *testing.T) {
	s := newService(t, "")
	assert.Contains(t, failures(t, func(t testing.TB) { s.Sweep(t, s.good, func(capability.Token) error { return nil }) }), "proves nothing")
	narrow := s.Token(grant("bench-*", capability.Restart))
	assert.Contains(t, failures(t, func(t testing.TB) { s.Sweep(t, narrow, s.recycle) }), "with the good token, the code failed: denied (verb)")
}

func TestASweepAccountsForEveryKindOfGuardedChange(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{"node-a": {{Name: "db"}}}, CatalogYAML: `
commands: {build: {argv: [make], effect: write}}
profiles: {box: {image: app, volumes: [{name: data, target: /data}], networks: [{name: lab, attach: [db]}]}}
roots: {work: {path: /work}}`})
	kit.Node("node-a").Handle(nil, primitivestest.Reply("", "", 0))
	ctx := t.Context()
	kit.Sweep(t, kit.Token(grant("box", capability.Verbs()...)), func(token capability.Token) error {
		c, err := kit.Fleet.Client(ctx, token, "node-a")
		return errors.Join(err,
			errorOf(c.Create(ctx, "box", "box", nil)), errorOf(c.Start(ctx, "box")), errorOf(c.Exec(ctx, "box", "build", nil)),
			errorOf(c.WriteFile(ctx, "box", "work", "a", nil)), errorOf(c.DeleteFile(ctx, "box", "work", "a")),
			errorOf(c.Remove(ctx, "box", primitives.Force(), primitives.Volumes())))
	})
}
