package enforce

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
)

// A decision is one request on its way through the checks.
type decision struct {
	e       *Enforcer
	request *Request
	named   string // the container, as the caller named it
	id      string // of the call, once it has a record

	token capability.Contents // once verified
	at    time.Time

	unsigned  string // an argument that only an approval can vouch for
	approvals []approved
	data      *string // the request's Data, once called
}

// A stage says how much of a call is known. An early stage refuses only what no later fact could
// allow, so that a hopeless call costs the daemon nothing.
type stage struct {
	container knowledge
	unknown   caveat.Fact // caveats that read these are left for a later stage
}

type knowledge int

const (
	anyContainer knowledge = iota // none is named
	onlyNamed                     // its name or ID is known, and has not been looked up
	notFound                      // its name or ID is known, and there is no such container
	inspected
)

var (
	anyCall         = stage{anyContainer, caveat.Container | caveat.Args | caveat.Path | caveat.Force | caveat.Now}
	beforeListing   = stage{anyContainer, caveat.Container}
	beforeInspect   = stage{onlyNamed, caveat.Container}
	containerAbsent = stage{notFound, caveat.Container}
	fullyKnown      = stage{container: inspected}
)

// decide makes every check of a request whose facts are all at hand.
func (d *decision) decide(ctx context.Context, token capability.Token) error {
	if err := d.open(ctx, token, fullyKnown); err != nil {
		return err
	}
	if d.request.Operation != "" {
		return badRequest("an operation ID needs its outcome recorded; use Begin")
	}
	return d.checkApprovals()
}

// open verifies the token and checks the request as far as it is known.
func (d *decision) open(ctx context.Context, token capability.Token, s stage) error {
	if err := d.verify(ctx, token); err != nil {
		return err
	}
	if err := d.request.check(); err != nil {
		return err
	}
	switch {
	case d.e.store == nil && len(d.request.Approvals) > 0:
		return needsStore("an approval")
	case d.e.store == nil && d.request.Operation != "":
		return needsStore("an operation ID")
	}
	return d.judge(s)
}

// verify checks all that is true or false of the token alone.
func (d *decision) verify(ctx context.Context, token capability.Token) error {
	chain, err := d.e.verifier.Verify(token)
	if err != nil {
		return tokenDenial(err)
	}
	d.token = chain.Contents()
	if first := &d.token.Links[0]; first.Expires.Sub(first.NotBefore) > d.e.maxLifetime {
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
		return passing(CodeCancelled, "the call was given up", context.Cause(ctx))
	}
	if d.e.revoked != nil {
		if err := d.e.revoked.check(ctx, d.token.Links); err != nil {
			return err
		}
	}
	d.at = d.e.now()
	return checkTime(d.token.Links, d.at)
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
	d.unsigned = ""
	if err := d.judgeAs(d.request.Verb, d.request.Paths, s); err != nil || len(d.request.Deletes) == 0 {
		return err
	}
	return d.judgeAs(capability.FileDelete, d.request.Deletes, s)
}

func (d *decision) judgeAs(verb capability.Verb, paths []string, s stage) error {
	// A hazard is a fact of the container, so it is named only once all else has let the token see it.
	var hazard error
	for i := range d.token.Links {
		switch denial := d.checkScope(i, verb, s.container); {
		case denial == nil:
		case denial.Code != CodeHazard:
			return denial
		case hazard == nil:
			hazard = denial
		}
	}
	if err := d.checkCaveats(verb, paths, s.unknown); err != nil {
		return err
	}
	return hazard
}

// explain fills in which call a denial is of.
func (d *decision) explain(err error) error {
	if err == nil {
		return nil
	}
	if denial, ok := errors.AsType[*Denial](err); ok {
		denial.Verb, denial.Node, denial.Container = d.request.Verb, d.request.Node, d.named
		if d.named == "" {
			denial.Container = d.request.Container.reference()
		}
	}
	return err
}

// conclude records the decision. An allowed call that cannot be recorded is denied after all.
func (d *decision) conclude(ctx context.Context, err error) error {
	if d.e.audit == nil {
		return d.explain(err)
	}
	record := d.record(EventAllowed)
	if denial, ok := errors.AsType[*Denial](err); ok {
		record.Event, record.Code, record.Reason = EventDenied, denial.Code, denial.Reason
	}
	if failure := d.write(ctx, record); err == nil {
		err = failure
	}
	return d.explain(err)
}
