package auditlog

import (
	"time"

	"github.com/capdock/capdock/enforce"
)

// A Status is a call's [enforce.Outcome], or else the [enforce.Event] of its record.
type Status string

const (
	// Allowed is the status of a call with no outcome on record: it is running, or its process died.
	Allowed = Status(enforce.EventAllowed)
	// Denied is also that of a connection which a command was refused.
	Denied = Status(enforce.EventDenied)
)

// Statuses returns all that an entry can have.
func Statuses() (all []Status) {
	for _, outcome := range []enforce.Outcome{enforce.Done, enforce.Unchanged, enforce.Failed, enforce.TimedOut, enforce.Cancelled, enforce.Unknown} {
		all = append(all, Status(outcome))
	}
	for _, event := range []enforce.Event{
		enforce.EventDenied, enforce.EventAllowed, enforce.EventReplayed, enforce.EventRead, enforce.EventEgress,
		enforce.EventRenewed, enforce.EventRejected, enforce.EventRevoked, enforce.EventResumed,
	} {
		all = append(all, Status(event))
	}
	return append(all, cancelAsked)
}

// cancelAsked keeps a request to cancel an operation apart from the outcome of a call that was cancelled.
const cancelAsked Status = "cancel-asked"

// An Entry is a call with what became of it, or some other event.
type Entry struct {
	Status Status `json:"status"`

	// Vouched is the subject that the issuer signed. Claimed are those of the later links, by position,
	// in which any holder of the token can write any name.
	Vouched string   `json:"vouched,omitzero"`
	Claimed []string `json:"claimed,omitempty"`

	// Started is when the call was allowed, if it has ended since.
	Started time.Time `json:"started,omitzero"`

	enforce.Record
}

func entryOf(record enforce.Record) Entry {
	e := Entry{Record: record, Status: Status(record.Event)}
	switch {
	case record.Event == enforce.EventOutcome:
		e.Status = Status(record.Outcome)
	case record.Event == enforce.EventCancelled:
		e.Status = cancelAsked
	case record.Code != "":
		e.Status = Denied
	}
	named := len(record.Links)
	for named > 0 && record.Links[named-1].Subject == "" {
		named--
	}
	for i, link := range record.Links[:named] {
		if i == 0 {
			e.Vouched = link.Subject
		} else {
			e.Claimed = append(e.Claimed, link.Subject)
		}
	}
	return e
}
