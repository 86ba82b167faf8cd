package enforce_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

func files(verb capability.Verb, paths ...string) enforce.Request {
	return with(request(verb), func(r *enforce.Request) { r.Paths = paths })
}

func anyVerb(caveats ...string) capability.Token {
	return chain(link(grant(capability.Verbs()...), caveats...))
}

func TestCaveatsSeeEachFact(t *testing.T) {
	g := newGate(t)
	typed := exec(
		enforce.Arg{Name: "file", Values: []string{"web"}, Declared: true},
		enforce.Arg{Name: "lines", Type: enforce.IntArg, Values: []string{"500"}, Declared: true},
		enforce.Arg{Name: "follow", Type: enforce.BoolArg, Values: []string{"true"}, Declared: true},
		enforce.Arg{Name: "apps", Type: enforce.ListArg, Values: []string{"a", "b"}, Declared: true},
	)
	for text, r := range map[string]enforce.Request{
		`node == "node-a" && verb == "stop" && effect == "write" && !force`:  stop(),
		`command == "" && profile == "" && path == "" && size(args) == 0`:    stop(),
		`now == timestamp("2030-01-01T12:00:00Z")`:                           stop(),
		`now - container.created == duration("1h")`:                          stop(),
		`container.id == "` + benchID + `" && container.name == "bench-7"`:   stop(),
		`container.image == "app:1" && container.image_id == "sha256:1"`:     stop(),
		`container.state == "running" && container.labels["team"] == "blue"`: stop(),
		`force`:                with(stop(), func(r *enforce.Request) { r.Force = true }),
		`profile == "sandbox"`: request(capability.Create),
		`path == "src/main.go" && effect == "read"`:                                         request(capability.FileRead),
		`command == "site.migrate" && effect == "write"`:                                    exec(),
		`args.file == "web" && args.lines == 500 && args.follow && args.apps == ["a", "b"]`: typed,
		`verb == "exec" && effect == "destructive"`:                                         with(exec(), func(r *enforce.Request) { r.Effect = "" }),
		`verb == "remove" && effect == "destructive"`:                                       with(request(capability.Remove), func(r *enforce.Request) { r.Effect = capability.Read }),
	} {
		expect(t, allowed, g.Check(t.Context(), anyVerb(text), r), text)
		expect(t, enforce.CodeCaveat, g.Check(t.Context(), anyVerb("!("+text+")"), r), text)
	}
}

func TestAnUnknownFactIsNeverZero(t *testing.T) {
	g := newGate(t)
	for text, forget := range map[string]func(*enforce.Container){
		`container.id != "x"`:          func(c *enforce.Container) { c.ID = "" },
		`container.image != "x"`:       func(c *enforce.Container) { c.Image = "" },
		`container.image_id != "x"`:    func(c *enforce.Container) { c.ImageID = "" },
		`container.state != "paused"`:  func(c *enforce.Container) { c.State = "" },
		`container.created < now`:      func(c *enforce.Container) { c.Created = time.Time{} },
		`!has(container.labels.keep)`:  func(c *enforce.Container) { c.Labels = nil },
		`container.labels.team != "x"`: func(c *enforce.Container) { c.Labels = labels{} },
	} {
		r := stop()
		expect(t, allowed, g.Check(t.Context(), anyVerb(text), r), text)
		forget(&r.Container)
		expect(t, enforce.CodeCaveat, g.Check(t.Context(), anyVerb(text), r), text)
	}
}

func TestOnlyTrueAllows(t *testing.T) {
	g := newGate(t)
	for _, text := range []string{`1 / size(command) >= 0`, `args.missing == 1`, `dyn("true")`, `dyn(1)`} {
		denial := denied(t, enforce.CodeCaveat, g.Check(t.Context(), anyVerb("true", text), stop()), text)
		assert.Equal(t, text, denial.Caveat)
	}
	expect(t, enforce.CodeCaveat, g.Check(t.Context(), chain(link(grant(capability.Stop), "false"), only("true || true")), stop()))
	expect(t, enforce.CodeMalformed, g.Check(t.Context(), anyVerb("false) || (true"), stop()))
}

func TestNoFactCarriesOverToTheNextCall(t *testing.T) {
	g, token := newGate(t), anyVerb(`args.lines == 1`, `now < timestamp("2030-01-01T12:30:00Z")`)
	lines := enforce.Arg{Name: "lines", Type: enforce.IntArg, Values: []string{"1"}, Declared: true}
	require.NoError(t, g.Check(t.Context(), token, exec(lines)))
	expect(t, enforce.CodeCaveat, g.Check(t.Context(), token, exec()))
	require.NoError(t, g.Check(t.Context(), token, exec(lines)))
	g.now = epoch.Add(30 * time.Minute)
	expect(t, enforce.CodeCaveat, g.Check(t.Context(), token, exec(lines)))
}

func TestCostlyCaveatsAreRefused(t *testing.T) {
	g := newGate(t)
	for _, text := range []string{
		"[1]" + strings.Repeat(".map(a,{{a:a}:{a:a}})", 9) + " == []",
		strings.Repeat("[", 240) + strings.Repeat("]", 240) + " == []",
		`container.name.matches(container.image)`,
		`[1].all(a, [1].all(b, a == b))`,
	} {
		expect(t, enforce.CodeMalformed, g.Check(t.Context(), anyVerb(text), stop()), text)
	}

	token, r := anyVerb(`container.labels["note"].matches("^[a-z]*(x|y)?$")`), stop()
	r.Container.Labels["note"] = "short"
	require.NoError(t, g.Check(t.Context(), token, r))
	r.Container.Labels["note"] = strings.Repeat("a", 4<<20)
	assert.Contains(t, denied(t, enforce.CodeCaveat, g.Check(t.Context(), token, r)).Reason, "on this call")
}

func TestOneRefusedPathRefusesTheBatch(t *testing.T) {
	g, token := newGate(t), anyVerb(`node == "node-a"`, `path.startsWith("src/")`)
	require.NoError(t, g.Check(t.Context(), token, files(capability.FileWrite, "src/a", "src/b")))
	for _, paths := range [][]string{{".git/config", "src/a"}, {"src/a", ".git/config", "src/b"}, {"src/a", ".git/config"}} {
		denial := denied(t, enforce.CodeCaveat, g.Check(t.Context(), token, files(capability.FileWrite, paths...)))
		assert.Contains(t, denial.Reason, `of the path ".git/config"`)
	}
}

func TestAWriteThatDeletesIsAlsoCheckedAsADelete(t *testing.T) {
	g, inSource := newGate(t), anyVerb(`path.startsWith("src/")`)
	batch := func(deletes string, writes ...string) enforce.Request {
		return with(files(capability.FileWrite, writes...), func(r *enforce.Request) { r.Deletes = []string{deletes} })
	}
	for name, test := range map[string]struct {
		token   capability.Token
		request enforce.Request
		code    enforce.Code
	}{
		"both":              {inSource, batch("src/old", "src/new"), allowed},
		"only a delete":     {inSource, batch("src/old"), allowed},
		"a refused delete":  {inSource, batch("README", "src/new"), enforce.CodeCaveat},
		"and nothing else":  {inSource, batch("README"), enforce.CodeCaveat},
		"a refused write":   {inSource, batch("src/old", "README"), enforce.CodeCaveat},
		"no verb to delete": {chain(link(grant(capability.FileWrite))), batch("src/old", "src/new"), enforce.CodeVerb},
		"its effect":        {anyVerb(`effect != "destructive"`), batch("src/old", "src/new"), enforce.CodeCaveat},
	} {
		expect(t, test.code, g.Check(t.Context(), test.token, test.request), name)
	}
}
