package enforce

import (
	"cmp"
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
)

// stages has the methods of an enforcer that only capdock's own packages call.
type stages struct{ e *Enforcer }

type stagesPart = inner.Part[stages]

// Identify is for a server, which must know who is asking before it does any costly work. It checks a
// token's signatures, time and revocation, compiles no caveat, records nothing and allows no call. If
// the signatures are good it returns the contents, even beside a denial. Do not change them.
func (s stages) Identify(ctx context.Context, token capability.Token) (capability.Contents, error) {
	d := decision{e: s.e, request: &Request{Node: "token"}} // which is what a denial then says it is of
	err := d.verify(ctx, token)
	return d.token, d.explain(err)
}

// Contents returns those of a token whose signatures are good, from memory if it has been seen. It allows no call.
func (s stages) Contents(token capability.Token) (capability.Contents, error) {
	chain, err := s.e.verifier.Verify(token)
	if err != nil {
		return capability.Contents{}, err
	}
	return chain.Contents(), nil
}

// Admit checks a token's signatures, time and revocation, and that it is good for something on the
// node. It allows no call.
func (s stages) Admit(ctx context.Context, token capability.Token, node string) error {
	d := decision{e: s.e, request: &Request{Node: node}}
	err := d.verify(ctx, token)
	if err == nil {
		err = d.checkNode()
	}
	if err != nil {
		return d.conclude(ctx, err)
	}
	return nil
}

// Refuse denies a call that its primitive has found fault with, such as a bad argument, and records
// the denial. If the token fails on its own account it returns that denial instead, so that a
// stranger learns nothing from cause.
func (s stages) Refuse(ctx context.Context, token capability.Token, request Request, code Code, cause error) error {
	d := decision{e: s.e, request: &request}
	err := d.verify(ctx, token)
	if err == nil && request.Verb == "" {
		err = d.checkNode()
	} else if err == nil {
		err = d.judge(anyCall)
	}
	if err == nil {
		if cause == nil {
			cause = errors.New("the primitive refused the call")
		}
		err = &Denial{Code: cmp.Or(code, CodeRequest), Reason: cause.Error(), Cause: cause}
	}
	return d.conclude(ctx, err)
}

// DryRun is [stages.Begin], as if the operation ID were new. It spends nothing and records nothing. A
// call that would be allowed has no outcome.
func (s stages) DryRun(ctx context.Context, token capability.Token, request Request, resolve Resolver) (Outcome, error) {
	d := s.e.toLookUp(&request)
	err := d.dryRun(ctx, token, resolve)
	if err == nil {
		return "", nil
	}
	return request.outcomeOf(err), err
}
