package enforce

import (
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/verbs"
)

// An ownIssuer is a trusted key that never leaves the enforcer's process, which mints for itself with it.
type ownIssuer struct {
	keyID   string
	inForce func(subject string) (first capability.Link, ok bool)
}

// SetOwnIssuer says that one of the trusted keys is the process's own. Call it before any decision.
//
// That issuer's first links are not held to the longest lifetime, since it can end one at any time: a link works only while
// inForce returns it for its subject. A call in progress goes on if the link that took its place allows the call too.
func (in enforcerInternals) SetOwnIssuer(keyID string, inForce func(subject string) (first capability.Link, ok bool)) {
	in.e.own = &ownIssuer{keyID, inForce}
}

func (o *ownIssuer) issued(token capability.Contents) bool {
	return o != nil && token.Issuer == o.keyID
}

// check denies a token of the issuer's whose first link is no longer in force. It counts as expired, so a stream
// turns to its source for the next.
func (o *ownIssuer) check(token capability.Contents) error {
	if !o.issued(token) {
		return nil
	}
	if now, ok := o.inForce(token.Links[0].Subject); !ok || now.ID != token.Links[0].ID {
		return linkDenial(CodeExpired, 0, "was withdrawn by a reload of the config")
	}
	return nil
}

// checkSuccessor returns a denial if the call's first link was replaced by one that does not allow it, or by none.
func (p *Permit) checkSuccessor() error {
	withdrawn := p.e.own.check(p.token)
	if withdrawn == nil {
		return nil
	}
	d := decision{e: p.e, request: p.request, named: p.named, at: p.e.now()}
	successor, ok := p.e.own.inForce(p.token.Links[0].Subject)
	if !ok {
		return d.nameCall(withdrawn)
	}
	d.token = capability.Contents{Issuer: p.token.Issuer, Links: []capability.Link{successor}}
	known := fullyKnown
	if verbs.Of(p.request.Verb).Target == verbs.Every {
		known = beforeListing
	}
	err := d.judge(d.forSearch(known))
	if err == nil && d.unsigned != "" && len(p.approvals) == 0 {
		err = linkDenial(CodeArgument, 0, "no longer signs that value of %s", plain(d.unsigned))
	}
	return d.nameCall(err)
}
