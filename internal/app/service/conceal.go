package service

import (
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
)

const (
	storeDown = "the store is unavailable"
	auditDown = "the audit record cannot be written"
	withheld  = "; the server's log has the cause"

	// maxMessage is far more than an error needs, unless it repeats what a container said. It is in bytes.
	maxMessage = 4 << 10

	// A fault repeats with each request, and these keep it from filling the log.
	faultRate, faultBurst = 1, 64
)

// Brief cuts a message down to size, between characters.
func Brief(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "")
}

func (s *Service) logFault(message string, attributes ...any) {
	if s.faults.Allow() {
		s.options.Log.Error(message, attributes...)
	}
}

// withhold logs a fault, which can name the database's host and user or a path on the server, and
// returns what to say in its place.
func (s *Service) withhold(fault string) string {
	s.logFault("a fault was withheld from a caller", "error", Brief(fault))
	return withheld
}

// conceal cuts the cause of a fault in the store or the audit file off a message. It looks for the denial's
// code in the text, because an operation's record keeps nothing else of its error.
func (s *Service) conceal(message string) string {
	for _, mark := range []string{
		"denied (" + string(enforce.CodeStore) + ")", "denied (" + string(enforce.CodeAudit) + ")", enforce.ErrUnrecorded.Error(),
	} {
		if before, _, found := strings.Cut(message, mark+": "); found {
			message = before + mark + s.withhold(message)
		}
	}
	return message
}

// concealIn is conceal for each error in a reply.
func (s *Service) concealIn(reply calls.Reply) calls.Reply {
	if reply.Error != nil {
		reply.Error.Message = s.conceal(reply.Error.Message)
		switch denial := reply.Error.Denial; {
		case denial == nil:
		case denial.Code == enforce.CodeStore:
			denial.Reason = storeDown + withheld
		case denial.Code == enforce.CodeAudit:
			denial.Reason = auditDown + withheld
		}
	}
	switch r := reply.Result.(type) {
	case calls.Operation:
		r.Error = s.conceal(r.Error)
		reply.Result = r
	case calls.List[calls.Operation]:
		for i := range r.Items {
			r.Items[i].Error = s.conceal(r.Items[i].Error)
		}
	}
	return reply
}
