package enforce

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
)

// treeOption is the option of a file-write that puts a whole tree. Only a local caller can make one, so its
// caveats may cost more with each path.
const treeOption = "tree"

// A decision is one request on its way through the checks.
type decision struct {
	e       *Enforcer
	request *Request
	given   bool   // the caller gave the container's facts, so there is nothing to look up
	named   string // the container, as the caller named it
	id      string // ties the call's audit records together

	token capability.Contents // once verified
	at    time.Time           // the time that expiry and caveats are checked against

	unsigned  string // an argument whose value the token does not sign, so that it needs an approval
	approvals []approved
	spent     bool    // the store was asked to spend, which may have taken a while
	data      *string // the digest that the request's Data returned
}

// A stage says how much of a call is known. An early stage refuses only what no later fact could
// allow, so that a hopeless call costs the daemon nothing.
type stage struct {
	container knowledge
	unknown   caveat.Fact // a caveat passes for now if some value of these could make it true
}

// knowledge says how much is known of the container.
type knowledge int

const (
	anyContainer knowledge = iota // none is named
	onlyNamed                     // its name or ID is known, and has not been looked up
	notFound                      // its name or ID is known, and there is no such container
	inspected
)

var (
	anyCall         = stage{anyContainer, caveat.Container | caveat.Args | caveat.Path | caveat.Options | caveat.Now}
	beforeListing   = stage{anyContainer, caveat.Container}
	beforeInspect   = stage{onlyNamed, caveat.Container}
	containerAbsent = stage{notFound, caveat.Container}
	fullyKnown      = stage{container: inspected}
)

// checkCall verifies the token and checks the request as far as it is known.
func (d *decision) checkCall(ctx context.Context, token capability.Token, s stage) error {
	if err := d.verify(ctx, token); err != nil {
		return err
	}
	if err := d.request.check(); err != nil {
		return err
	}
	switch r := d.request; {
	case r.Verb.OnFiles() && len(r.Paths)+len(r.Deletes) == 0 && s.unknown&caveat.Path == 0:
		// With no path to test, a caveat that keeps the token out of some folder would pass.
		return badRequest("a file verb needs its paths; for a search, use Begin and Permit.AllowsPath")
	case d.e.store == nil && len(r.Approvals) > 0:
		return needsStore("an approval")
	case d.e.store == nil && r.Operation != "":
		return needsStore("an operation ID")
	}
	return d.judge(s)
}

// verify makes the checks that depend on the token alone: signatures, lifetime, revocation and time.
func (d *decision) verify(ctx context.Context, token capability.Token) error {
	var err error
	if d.token, err = d.e.contents(token); err != nil {
		return err
	}
	if first := &d.token.Links[0]; first.Expires.Sub(first.NotBefore) > d.e.maxLifetime && !d.e.own.issued(d.token) {
		return linkDenial(CodeLifetime, 0, "lasts %v, and this enforcer allows at most %v", first.Expires.Sub(first.NotBefore), d.e.maxLifetime)
	}
	for i := range d.token.Links {
		if d.token.Links[i].Uses > 0 && d.e.store == nil {
			denial := needsStore("a limit on uses")
			denial.Link = i + 1
			return denial
		}
	}
	return d.checkLive(ctx)
}

// checkLive checks what can change from one moment to the next. The clock is read last, since the
// store may have been slow.
func (d *decision) checkLive(ctx context.Context) error {
	if ctx.Err() != nil {
		return cancelledDenial(ctx)
	}
	if d.e.revoked != nil {
		if err := d.e.revoked.check(ctx, d.token.Links); err != nil {
			return err
		}
	}
	d.at = d.e.now()
	return cmp.Or(checkTime(d.token.Links, d.at), d.e.own.check(d.token))
}

// recheckLive denies a call whose token lapsed while it waited for the store or the audit log.
func (d *decision) recheckLive(ctx context.Context) error {
	if waited := d.e.audit != nil || d.spent; !waited {
		return nil
	}
	if err := d.checkLive(ctx); err != nil {
		return d.auditDecision(ctx, err)
	}
	return nil
}

func checkTime(links []capability.Link, now time.Time) error {
	for i := range links {
		if !now.Before(links[i].Expires) {
			return linkDenial(CodeExpired, i, "expired at %s, and it is %s; get a new token", stamp(links[i].Expires), stamp(now))
		}
	}
	latestStart := now.Add(clockSkew)
	for i := range links {
		if links[i].NotBefore.After(latestStart) {
			denial := linkDenial(CodeEarly, i, "is not valid before %s, and it is %s; check both clocks", stamp(links[i].NotBefore), stamp(now))
			denial.Retryable = true
			return denial
		}
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }

// judge checks the request against each link's grants and caveats.
func (d *decision) judge(s stage) error {
	r := d.request
	d.unsigned = ""
	own := s
	if len(r.Paths) == 0 && len(r.Deletes) > 0 {
		own.unknown |= caveat.Path // the batch only deletes
	}
	err := d.judgeAs(r.Verb, r.Paths, own)
	if err == nil && len(r.Deletes) > 0 {
		err = d.judgeAs(capability.FileDelete, r.Deletes, s)
	}
	if err == nil && len(r.Reads) > 0 {
		err = d.judgeAs(capability.FileRead, r.Reads, s)
		if denial, ok := errors.AsType[*Denial](err); ok {
			denial.Reason += "; an edit, a patch, a move or a check of a version can tell a file's content, so it needs file-read too"
		}
	}
	return err
}

// judgeAs finishes with each link before it reads the next. Otherwise a holder could append links
// that guess at a container which an earlier link hides, and tell from the denial if they were right.
func (d *decision) judgeAs(verb capability.Verb, paths []string, s stage) error {
	run := caveat.NewRun()
	defer run.Close()
	d.bindFacts(&run.Facts, verb)
	if d.request.Options[treeOption] != "" {
		run.AllowPaths(len(paths))
	}

	// A denial for a hazard tells something about the container, so it is given only if every other check
	// passes.
	var hazard error
	for i := range d.token.Links {
		switch denial := d.checkScope(i, verb, s.container); {
		case denial == nil:
		case denial.Code != CodeHazard:
			return denial
		case hazard == nil:
			hazard = denial
		}
		if err := d.checkCaveats(i, run, paths, s.unknown); err != nil {
			return err
		}
	}
	return hazard
}

// nameCall adds the verb, node and container to err, if it is a denial.
func (d *decision) nameCall(err error) error {
	if denial, ok := errors.AsType[*Denial](err); ok {
		denial.Verb, denial.Node = clip(d.request.Verb), clip(d.request.Node)
		denial.Container = clip(cmp.Or(d.named, d.request.Container.reference()))
		denial.Reason = printable(denial.Reason)
	}
	return err
}

// auditDecision writes the audit record of a denial, or of an allowed call if err is nil. An allowed call
// that cannot be recorded is denied after all.
func (d *decision) auditDecision(ctx context.Context, err error) error {
	err = d.nameCall(err)
	switch {
	case d.e.audit == nil:
		return err
	case err == nil:
		return d.nameCall(d.write(ctx, d.record(EventAllowed)))
	}
	// The call is refused already, and the first reason is the one that its caller can act on.
	_ = d.write(ctx, d.denialRecord(err))
	return err
}
