package server

import (
	"strings"

	"github.com/capdock/capdock/internal/calls"
)

const storeDown = "the store is unavailable"

// conceal moves what the database's driver said from a message to the log, since it can name the
// database's host and user. It goes by the words that come before such a cause, because an
// operation's record keeps only the text of its error.
func (s *Server) conceal(message string) string {
	shown := withoutCause(message)
	if shown != message {
		s.options.Log.Error("a fault was withheld from a caller", "error", string(prefix([]byte(message), maxMessage)))
	}
	return shown
}

func withoutCause(message string) string {
	for _, fault := range []string{storeDown, "the operation's lease could not be kept", "recording the outcome"} {
		if before, _, found := strings.Cut(message, fault+": "); found {
			message = before + fault + "; the server's log has the cause"
		}
	}
	return message
}

// concealIn is conceal for each error in a reply.
func (s *Server) concealIn(reply *calls.Reply) {
	if problem := reply.Error; problem != nil {
		problem.Message = s.conceal(problem.Message)
		if problem.Denial != nil {
			problem.Denial.Reason = withoutCause(problem.Denial.Reason)
		}
	}
	switch r := reply.Result.(type) {
	case calls.Operation:
		r.Error = s.conceal(r.Error)
		reply.Result = r
	case calls.Operations:
		for i := range r.Operations {
			r.Operations[i].Error = s.conceal(r.Operations[i].Error)
		}
	}
}
