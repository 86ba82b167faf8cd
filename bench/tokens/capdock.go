package tokens

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

type capdock struct{ issuer }

func (capdock) name() string { return "capdock" }

func (capdock) spec(l link) capability.Spec {
	spec := capability.Spec{TTL: l.ttl}
	for _, g := range l.grants {
		out := capability.Grant{Nodes: []string{g.Node}, Containers: []string{g.Container}, Labels: g.Labels}
		for _, verb := range g.Verbs {
			out.Verbs = append(out.Verbs, capability.Verb(verb))
		}
		if slices.Contains(out.Verbs, capability.Exec) {
			out.Commands = []string{"*"}
		}
		spec.Grants = append(spec.Grants, out)
	}
	for _, c := range l.caveats {
		text := fmt.Sprintf(`container.labels[%q] == %q && int(container.labels["priority"]) <= %d`, c.label, c.value, c.maxPriority)
		if c.reworded {
			text += strings.NewReplacer("0", " ", "1", "\t").Replace(strconv.FormatInt(int64(c.maxPriority), 2))
		}
		spec.Caveats = append(spec.Caveats, text)
	}
	return spec
}

func (s capdock) minter(l link) (func() (string, error), error) {
	spec := s.spec(l)
	return func() (string, error) {
		token, err := capability.Mint(s.private, spec)
		return token.Encode(), err
	}, nil
}

func (s capdock) attenuator(l link) (func(string) (string, error), error) {
	spec := s.spec(l)
	return func(encoded string) (string, error) {
		token, err := capability.Parse(encoded)
		if err == nil {
			token, err = token.Attenuate(spec)
		}
		return token.Encode(), err
	}, nil
}

func (s capdock) enforcer() (*enforce.Enforcer, error) {
	return enforce.New(enforce.Config{Keys: []ed25519.PublicKey{s.public}})
}

func (s capdock) checker(bool) (checker, error) {
	enforcer, err := s.enforcer()
	return func(encoded string, c *call) error {
		return authorize(enforcer, encoded, enforce.Request{
			Node: c.node, Verb: capability.Verb(c.verb),
			Container: enforce.Container{Name: c.container, Labels: c.labels, Hazards: []capability.Hazard{}},
		})
	}, err
}

// authorize takes the gate's own path: it checks the name, looks the container up, checks that, and finishes.
func authorize(enforcer *enforce.Enforcer, encoded string, request enforce.Request) error {
	token, err := capability.Parse(encoded)
	if err != nil {
		return err
	}
	found := request.Container
	request.Container = enforce.Container{Name: found.Name}
	permit, err := enforcer.Begin(context.Background(), token, request, func(context.Context) (enforce.Container, error) { return found, nil })
	if err != nil {
		return err
	}
	return permit.Finish(enforce.Report{Outcome: enforce.Done})
}
