package server

import (
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
)

const (
	storeDown = "the store is unavailable"
	withheld  = "; the server's log has the cause"
)

// withhold logs what the database's driver said, which can name the database's host and user, and
// returns what to say in its place.
func (s *Server) withhold(fault string) string {
	s.options.Log.Error("a fault was withheld from a caller", "error", brief(fault))
	return withheld
}

// conceal ends a message where a fault of the store begins. It looks for the denial's code in the
// text, because an operation's record keeps nothing else of its error. An outcome that could not be
// recorded is no denial, and has only its words to be known by.
func (s *Server) conceal(message string) string {
	for _, mark := range []string{"denied (" + string(enforce.CodeStore) + ")", "recording the outcome"} {
		if before, _, found := strings.Cut(message, mark+": "); found {
			message = before + mark + s.withhold(message)
		}
	}
	return message
}

// concealIn is conceal for each error in a reply.
func (s *Server) concealIn(reply *calls.Reply) {
	if problem := reply.Error; problem != nil {
		problem.Message = s.conceal(problem.Message)
		if problem.Denial != nil && problem.Denial.Code == enforce.CodeStore {
			problem.Denial.Reason = storeDown + withheld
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
}
