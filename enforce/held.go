package enforce

import (
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// held has the methods of a permit that only capdock's own packages call.
type held struct{ p *Permit }

type heldPart = inner.Part[held]

// FirstLink returns the ID of the link that the issuer signed.
func (h held) FirstLink() capability.ID { return h.p.token.Links[0].ID }

// Repeatable reports whether making the call twice does no more than making it once.
func (h held) Repeatable() bool { return h.p.request.repeatable() }

// InDoubt reports whether this is another attempt at an operation whose outcome was [Unknown]. If
// this one does nothing, the outcome is still unknown.
func (h held) InDoubt() bool { return h.p.attempt != nil && h.p.attempt.inDoubt }

// Operation returns the operation that the call holds, if it has an operation ID and is to run.
func (h held) Operation() *ledger.Operation {
	if h.p.attempt == nil {
		return nil
	}
	return &h.p.attempt.op
}

// Share has the operation's output stored as it comes, for other processes to read.
func (h held) Share(output ledger.Source) {
	if h.p.attempt != nil {
		h.p.e.keeper.share(h.p.attempt, output)
	}
}

// AllowsReading reports whether the token of a change to files would also allow a file-read of all
// these paths. If not, the change's outcome must not depend on what they held.
func (h held) AllowsReading(paths []string) bool {
	request := *h.p.request
	request.Reads = paths
	return request.check() == nil && h.p.passes(&request)
}

// Egress records that the running command asked for a connection, and why it was refused if it
// was. If Egress fails, make no connection.
func (h held) Egress(destination string, refusal error) error {
	p := h.p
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
