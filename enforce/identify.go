package enforce

import (
	"context"

	"github.com/capdock/capdock/capability"
)

// Identify is plumbing for a server, which must know who is asking before it does any costly work. It
// checks a token's signatures, time and revocation, compiles no caveat, records nothing and allows no
// call. If the signatures are good it returns the contents, even beside a denial. Do not change them.
func (e *Enforcer) Identify(ctx context.Context, token capability.Token) (capability.Contents, error) {
	d := decision{e: e, request: &Request{Node: "token"}} // which is what a denial then says it is of
	err := d.verify(ctx, token)
	return d.token, d.explain(err)
}
