package primitives_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// word names the container, the command, the profile, the root, the file and the operation, so it
// suits a string whatever that string is for.
const word = "x"

func TestEveryMethodIsGuarded(t *testing.T) {
	t.Parallel()
	faults, methods := auditMethods(t, func(c *primitives.Client) any { return c })
	assert.Empty(t, faults)
	assert.GreaterOrEqual(t, methods, 20)
}

func TestUnguardedMethodsAreCaught(t *testing.T) {
	t.Parallel()
	faults, _ := auditMethods(t, func(c *primitives.Client) any { return primitives.Careless{Client: c} })
	for _, token := range []string{"missing", "forged", "expired", "revoked"} {
		assert.Contains(t, faults, "Kill makes a request under a token that is "+token)
	}
	assert.Contains(t, faults, "KillIfGenuine acts under a token for another container")
	assert.Contains(t, faults, "KillIfGenuine acts under a token for another label")
	assert.Contains(t, faults, "KillIfGenuine answers to more than one verb")
}

// auditMethods tries each exported method of a receiver under good and bad tokens.
func auditMethods(t *testing.T, receiver func(*primitives.Client) any) (faults []string, methods int) {
	shared := newStage(t, receiver)
	bad, narrow := shared.badTokens(), shared.narrowTokens()
	kind := reflect.TypeOf(receiver(nil))
	for i := range kind.NumMethod() {
		method := kind.Method(i)
		fault := func(text string) { faults = append(faults, method.Name+" "+text) }

		// The first arguments with which it acts are the ones to try under the other tokens.
		tuples := arguments(t, method.Type)
		at := slices.IndexFunc(tuples, func(args []reflect.Value) bool {
			s := newStage(t, receiver)
			got := s.try(s.mint(s.scope()), method.Name, args)
			return !errors.Is(got.err, enforce.ErrDenied) && (len(got.requests) > 0 || got.err == nil)
		})
		if at < 0 {
			fault("does nothing under a good token")
			continue
		}
		args := tuples[at]

		for how, token := range bad {
			if got := shared.try(token, method.Name, args); len(got.requests) > 0 {
				fault("makes a request under a token that is " + how)
			} else if !errors.Is(got.err, enforce.ErrDenied) || strings.Contains(got.text, shared.id) {
				fault("is not denied under a token that is " + how)
			}
		}
		for what, token := range narrow {
			got := shared.try(token, method.Name, args)
			if strings.Contains(got.text, shared.id) || slices.ContainsFunc(got.requests, beyondLookingUp) {
				fault("acts under a token for another " + what)
			}
		}
		s, verbs := newStage(t, receiver), 0
		for _, verb := range capability.Verbs() {
			if len(s.try(s.mint(s.scope(verb)), method.Name, args).requests) > 0 {
				verbs++
			}
		}
		if verbs > 1 && method.Name != "Resolve" { // which answers to any verb, and only looks the container up
			fault("answers to more than one verb")
		}
	}
	return faults, kind.NumMethod()
}

func beyondLookingUp(r primitivestest.Request) bool {
	return !slices.Contains([]primitivestest.Op{"ping", primitivestest.OpInspect, primitivestest.OpList, primitivestest.OpEvents}, r.Op)
}

// arguments returns the argument lists to try, by their types alone. The context is left invalid.
func arguments(t *testing.T, method reflect.Type) [][]reflect.Value {
	samples := []any{primitives.CommandLine{Argv: []string{word}}, word, primitives.CommandLine{Argv: []string{word}}, "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-x\n+y\n", []byte("y"), primitives.SIGHUP, primitives.Search{Pattern: word}, []primitives.Change{primitives.Write(word, nil)}}
	samples = append(samples, primitives.HostFolder(t.TempDir()), primitives.ContainerRequest{Image: word})
	tuples := [][]reflect.Value{nil}
	for i := 1; i < method.NumIn() && (i < method.NumIn()-1 || !method.IsVariadic()); i++ {
		in := method.In(i)
		var values []reflect.Value
		for _, sample := range samples {
			if reflect.TypeOf(sample) == in {
				values = append(values, reflect.ValueOf(sample))
			}
		}
		switch {
		case in == reflect.TypeFor[context.Context]():
			values = []reflect.Value{{}}
		case in == reflect.TypeFor[io.Reader]():
			values = append(values, reflect.ValueOf(new(emptyTar)))
		case in == reflect.TypeFor[io.Writer]():
			values = append(values, reflect.ValueOf(io.Discard))
		case in.Kind() == reflect.Func:
			values = append(values, reflect.MakeFunc(in, func(given []reflect.Value) (zeros []reflect.Value) {
				t.Errorf("a callback was given %v, though nothing happened", given)
				for out := range in.Outs() {
					zeros = append(zeros, reflect.Zero(out))
				}
				return zeros
			}))
		case values == nil:
			values = append(values, reflect.Zero(in))
		}
		var longer [][]reflect.Value
		for _, value := range values {
			for _, tuple := range tuples {
				longer = append(longer, append(slices.Clone(tuple), value))
			}
		}
		tuples = longer
	}
	return tuples
}

// An emptyTar starts again after its end, so that each try can read it.
type emptyTar struct{ ended bool }

func (e *emptyTar) Read(p []byte) (int, error) {
	if e.ended = !e.ended; !e.ended {
		return 0, io.EOF
	}
	return copy(p, make([]byte, 1024)), nil
}

// A stage has one of everything, each named word.
type stage struct {
	*memory
	receiver func(*primitives.Client) any
}

func newStage(t *testing.T, receiver func(*primitives.Client) any) stage {
	m := &memory{engine: primitivestest.NewEngine(t, primitivestest.EngineConfig{})}
	m.engine.Handle(nil, primitivestest.Reply("out", "", 0))
	m.id = m.engine.Add(primitivestest.Container{Name: word, Labels: map[string]string{"team": "blue"}, Files: map[string]string{"/x/x": "x\n"}})
	m.world = newWorld(t, primitives.Node{Dial: m.engine.Dial}, withCatalog(t, `
commands: {x: {argv: [x], effect: write}}
profiles: {x: {image: x, shim: false, labels: {team: blue}}}
roots: {x: {path: /x}}`))
	s := stage{m, receiver}
	_, err := s.clientOf(s.mint(s.scope())).Exec(t.Context(), word, word, nil, primitives.OperationID(word))
	require.NoError(t, err)
	return s
}

func (s stage) scope(verbs ...capability.Verb) capability.Grant {
	g := s.grant(verbs...)
	g.Containers, g.Labels, g.Values = []string{word}, map[string]string{"team": "blue"}, nil
	return g
}

func (s stage) badTokens() map[string]capability.Token {
	signed := func(link forge.Link) capability.Token {
		token, err := capability.Parse(link.Set("sub", `"test"`).Set("grants", forge.JSON([]capability.Grant{s.scope()})).String())
		require.NoError(s.t, err)
		return token
	}
	require.NoError(s.t, inner.Of(s.enforcer).Admit(s.t.Context(), signed(forge.Root(issuer, time.Now())), node), "these differ from a good one in one way each")
	revoked := s.mint(s.scope())
	require.NoError(s.t, s.enforcer.Revoke(s.t.Context(), revoked.ID()))
	return map[string]capability.Token{
		"missing": {},
		"forged":  signed(forge.Root(issuer, time.Now()).SignedBy(forge.Key("stranger"))),
		"expired": signed(forge.Root(issuer, time.Now().Add(-2*time.Hour))),
		"revoked": revoked,
	}
}

func (s stage) narrowTokens() map[string]capability.Token {
	container, label, elsewhere := s.scope(), s.scope(), s.scope()
	container.Containers, label.Labels, elsewhere.Nodes = []string{"y"}, map[string]string{"team": "red"}, []string{"node-b"}
	return map[string]capability.Token{
		"container": s.mint(container), "label": s.mint(label), "node": s.mint(elsewhere),
		"image": s.mint(s.scope(), `container.image == "other"`),
	}
}

type attempt struct {
	requests []primitivestest.Request
	err      error
	text     string // all that came back
}

func (s stage) try(token capability.Token, method string, args []reflect.Value) (got attempt) {
	// A stream is cut off soon after it has begun.
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for _, op := range []primitivestest.Op{primitivestest.OpEvents, primitivestest.OpWait, primitivestest.OpAttach, primitivestest.OpStats} {
		s.engine.Before(op, func(primitivestest.Request) { time.AfterFunc(5*tick, cancel) })
	}
	args = slices.Clone(args)
	for i := range args {
		if !args[i].IsValid() {
			args[i] = reflect.ValueOf(ctx)
		}
	}
	s.forget()
	receiver := s.receiver(primitives.UncheckedClient(s.fleet, token, node))
	for _, result := range reflect.ValueOf(receiver).MethodByName(method).Call(args) {
		got.text += fmt.Sprintf("%+v\n", result)
		if err, ok := result.Interface().(error); ok {
			got.err = err
		}
	}
	got.requests = s.requests()
	return got
}
