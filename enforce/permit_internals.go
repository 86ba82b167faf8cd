package enforce

import (
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// permitInternals has the methods of a permit that only capdock's own packages call. They get it with
// inner.Of(permit).
type permitInternals struct{ p *Permit }

type permitPart = inner.Part[permitInternals]

// FirstLink returns the ID of the link that the issuer signed.
func (in permitInternals) FirstLink() capability.ID { return in.p.token.Links[0].ID }

// Repeatable reports whether making the call twice does no more than making it once.
func (in permitInternals) Repeatable() bool { return in.p.request.repeatable() }

// InDoubt reports whether this is another attempt at an operation whose outcome was [Unknown]. If
// this one does nothing, the outcome is still unknown.
func (in permitInternals) InDoubt() bool { return in.p.attempt != nil && in.p.attempt.inDoubt }

// Operation returns the operation that the call holds, if it has an operation ID and is to run.
func (in permitInternals) Operation() *ledger.Operation {
	if in.p.attempt == nil {
		return nil
	}
	return &in.p.attempt.op
}

// Share has the operation's output stored as it comes, for other processes to read.
func (in permitInternals) Share(output ledger.Source) {
	if in.p.attempt != nil {
		in.p.e.keeper.share(in.p.attempt, output)
	}
}

// AllowsReading reports whether the token of a change to files would also allow a file-read of all
// these paths. If not, the change's outcome must not depend on what they held.
func (in permitInternals) AllowsReading(paths []string) bool {
	request := *in.p.request
	request.Reads = paths
	return request.check() == nil && in.p.passes(&request)
}

// Egress records that the running command asked for a connection, and why it was refused if it
// was. If Egress fails, make no connection.
func (in permitInternals) Egress(destination string, refusal error) error {
	p := in.p
	if p.e.audit == nil {
		return nil
	}
	record := p.record(EventEgress)
	record.Destination = destination
	if refusal != nil {
		record.Code, record.Reason = CodeEgress, refusal.Error()
	}
	return p.write(p.ctx, record)
}
