package soak_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

var flaws = []string{"wrong-node", "wrong-container", "wrong-verb", "forged", "expired", "revoked"}

// trespass goes for the bystander with a token that would do, but for one flaw.
func (c *caller) trespass() {
	flaw := pick(c, flaws...)
	cl, want, err := c.flawed(flaw)
	if err == nil {
		err = c.touchBystander(cl)
	}
	switch {
	case code(err) == want:
		c.tally.add(flaw, "refused")
	case code(err) == enforce.CodeStore, flaw == "wrong-container" && errors.Is(err, primitives.ErrUnreachable):
		c.note(flaw, primitives.Failed, err)
	default:
		c.t.Errorf("wrong pass: a token that is %s got %v, and not the denial %q", flaw, err, want)
	}
}

// flawed returns a client and the denial that it must meet. Tokens that end get their client first.
func (c *caller) flawed(flaw string) (cl *primitives.Client, want enforce.Code, err error) {
	spec := c.node.spec(bystander + "*")
	switch grant := &spec.Grants[0]; flaw {
	case "wrong-node":
		want, grant.Nodes = enforce.CodeNode, []string{"node-elsewhere"}
	case "wrong-container":
		want, grant.Containers = enforce.CodeContainer, []string{"soak-*"}
	case "wrong-verb":
		want, *grant = enforce.CodeVerb, capability.Grant{Nodes: grant.Nodes, Containers: grant.Containers, Verbs: []capability.Verb{capability.Stats}}
	case "expired":
		want, spec.TTL = enforce.CodeExpired, 2*time.Second
	}
	token := c.mint(spec)
	if flaw == "forged" {
		want, token = enforce.CodeSignature, c.withSignatureOf(token, c.node.token)
	}
	if cl, err = pick(c, c.replicas...).Client(c.ctx, token, c.node.name); err != nil && flaw != "revoked" {
		return nil, want, err
	}
	switch flaw {
	case "expired":
		time.Sleep(spec.TTL)
	case "revoked":
		want = enforce.CodeRevoked
		for revoker := pick(c, c.replicas...).enforcer; err == nil && revoker.Revoke(c.ctx, token.ID()) != nil && c.ctx.Err() == nil; {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return cl, want, err
}

func (c *caller) withSignatureOf(token, other capability.Token) capability.Token {
	signature := func(t capability.Token) string {
		link, _, _ := strings.Cut(t.Encode(), "~")
		return link[strings.LastIndex(link, "."):]
	}
	forged, err := capability.Parse(strings.Replace(token.Encode(), signature(token), signature(other), 1))
	assert.NoError(c.t, err)
	return forged
}

func (c *caller) touchBystander(cl *primitives.Client) (err error) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	target := pick(c, bystander, c.node.ids[bystander])
	pick(c,
		func() { _, err = cl.Inspect(ctx, target) },
		func() { _, err = cl.Logs(ctx, target) },
		func() { _, err = cl.Create(ctx, c.unique(bystander), "box", nil) },
		func() { _, err = cl.Start(ctx, target) },
		func() { _, err = cl.Stop(ctx, target, primitives.OperationID(c.unique("op"))) },
		func() { _, err = cl.Restart(ctx, target) },
		func() { _, err = cl.Remove(ctx, target, primitives.Force()) },
		func() { _, err = cl.Exec(ctx, target, "count", primitives.Args{"n": 0}) },
		func() { _, err = cl.Launch(ctx, target, "count", primitives.Args{"n": 0}) },
		func() { _, err = cl.ReadFile(ctx, target, "soak", "file") },
		func() { _, err = cl.WriteFile(ctx, target, "soak", "file", nil) },
		func() { _, err = cl.DeleteFile(ctx, target, "soak", "file") },
	)()
	return err
}

// singleUse races a token of one use and its child, on both replicas, for one counter.
func (c *caller) singleUse() {
	spec := c.node.spec("soak-*")
	spec.Uses = 1
	parent := c.mint(spec)
	child, err := parent.Attenuate(capability.Spec{Caveats: []string{`verb == "exec"`}})
	assert.NoError(c.t, err)
	c.minted.Add(1)
	cmd := c.command(supervised, "count")
	var racers sync.WaitGroup
	for _, token := range []capability.Token{parent, child} {
		if !c.admit(token) {
			break
		}
		for _, cl := range c.clients {
			racers.Go(func() {
				res, err := cmd.call(c.ctx, cl, primitives.Option{})
				c.note("single-use", res.Outcome, err)
			})
		}
	}
	racers.Wait()
	assert.LessOrEqual(c.t, len(c.file(cmd.counter)), 1, "wrong pass: a token of one use acted again")
}
