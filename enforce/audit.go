package enforce

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
)

// auditTimeout is how long a sink has to store a record. One that hangs fails the call.
const auditTimeout = 30 * time.Second

// An Audit stores one record. It must be safe for concurrent use, and return nil only once the
// record is stored.
type Audit func(context.Context, Record) error

// An Event is the kind of a [Record].
type Event string

// The kinds of records.
const (
	EventAllowed   Event = "allowed"
	EventDenied    Event = "denied"
	EventReplayed  Event = "replayed" // an operation's record was given out again, and nothing ran
	EventRead      Event = "read"     // an operation's record was looked up
	EventResolved  Event = "resolved" // a token was told which container a reference means, or that there is none
	EventCancelled Event = "cancelled"
	EventEgress    Event = "egress"  // a running command asked for a connection
	EventRenewed   Event = "renewed" // a stream goes on under a new token
	EventOutcome   Event = "outcome"
	EventRejected  Event = "rejected" // an approver refused a call; Call is the digest of its request
	EventResumed   Event = "resumed"  // the log takes records again, after some could not be written
	EventRevoked   Event = "revoked"  // the last of its links
)

// A Record is one line of the audit log. It never holds a token, a secret, or data sent or received.
type Record struct {
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`
	Call  string    `json:"call"` // the same in all records of one call

	// Via and Peer are the call's [Origin].
	Via  Via    `json:"via,omitzero"`
	Peer string `json:"peer,omitzero"`

	// Issuer and Links are empty if the token did not verify.
	Issuer string       `json:"issuer,omitzero"`
	Links  []RecordLink `json:"links,omitempty"`

	Node          string            `json:"node"`
	Verb          capability.Verb   `json:"verb,omitzero"`
	ContainerID   string            `json:"container_id,omitzero"`
	ContainerName string            `json:"container_name,omitzero"`
	Command       string            `json:"command,omitzero"`
	Profile       string            `json:"profile,omitzero"`
	Root          string            `json:"root,omitzero"`
	Args          []Arg             `json:"args,omitempty"`
	Paths         []string          `json:"paths,omitempty"`
	Deletes       []string          `json:"deletes,omitempty"`
	Sources       []string          `json:"sources,omitempty"` // files that a change reads and leaves alone, as a copy does
	Force         bool              `json:"force,omitzero"`
	Options       map[string]string `json:"options,omitempty"`
	Operation     string            `json:"operation,omitzero"`
	Approvers     []string          `json:"approvers,omitempty"` // the thumbprints of their keys

	Destination string  `json:"destination,omitzero"` // of egress
	Code        Code    `json:"code,omitzero"`        // of a denial
	Outcome     Outcome `json:"outcome,omitzero"`
	Reason      string  `json:"reason,omitzero"`

	// Files, in the outcome of a change, says what it left at each path. MoreFiles counts those that did not fit.
	Files     []RecordFile `json:"files,omitempty"`
	MoreFiles int          `json:"more_files,omitzero"`
}

// A RecordLink names one link of the token that made a call.
type RecordLink struct {
	ID      capability.ID `json:"id"`
	Subject string        `json:"subject,omitzero"`
}

// SlogAudit sends each record to a handler, as the attribute "audit", whatever the handler's level.
func SlogAudit(handler slog.Handler) Audit {
	return func(ctx context.Context, r Record) error {
		level := slog.LevelInfo
		if r.Code != "" || r.Outcome == Unknown {
			level = slog.LevelWarn
		}
		line := slog.NewRecord(r.Time, level, "capdock "+string(r.Event), 0)
		line.AddAttrs(slog.Any("audit", r))
		return handler.Handle(ctx, line)
	}
}

// JSONAudit writes each record to w as one line of JSON, in the form of [slog.JSONHandler].
func JSONAudit(w io.Writer) Audit { return SlogAudit(slog.NewJSONHandler(w, nil)) }

// record describes the call so far. It shares nothing with the request that a sink could change.
func (d *decision) record(event Event) Record {
	if d.id == "" {
		d.id = rand.Text()
	}
	r := d.request
	record := Record{
		Time: d.e.now().UTC(), Event: event, Call: d.id, Issuer: d.token.Issuer,
		Node: clip(r.Node), Verb: clip(r.Verb),
		ContainerID: clip(r.Container.ID), ContainerName: clip(r.Container.Name),
		Command: clip(r.Command), Profile: clip(r.Profile), Root: clip(r.Root), Operation: clip(r.Operation),
	}
	if len(d.token.Links) == 0 {
		return record // a stranger does not get to fill the log
	}
	record.Paths, record.Deletes = slices.Clone(r.Paths), slices.Clone(r.Deletes)
	record.Sources = r.sources()
	record.Force, record.Options = r.Force, maps.Clone(r.Options)
	for _, arg := range r.Args {
		arg.Values = slices.Clone(arg.Values)
		record.Args = append(record.Args, arg)
	}
	for i := range d.token.Links {
		record.Links = append(record.Links, RecordLink{d.token.Links[i].ID, d.token.Links[i].Subject})
	}
	for _, a := range d.approvals {
		record.Approvers = append(record.Approvers, a.approver)
	}
	return record
}

// maxDeniedItems is how much of each list the record of a denial keeps.
const maxDeniedItems = 32

// denialRecord abridges the request, which has passed no check and can be of any size. The record
// of an allowed call is whole.
func (d *decision) denialRecord(err error) Record {
	abridge := func(items []string) (kept []string) {
		for _, item := range items[:min(len(items), maxDeniedItems)] {
			kept = append(kept, clip(item))
		}
		return kept
	}
	record := d.record(EventDenied)
	record.Reason = err.Error()
	if denial, ok := errors.AsType[*Denial](err); ok {
		record.Code, record.Reason = denial.Code, denial.Reason
	}
	record.Paths, record.Deletes, record.Sources = abridge(record.Paths), abridge(record.Deletes), abridge(record.Sources)
	record.Args = record.Args[:min(len(record.Args), maxDeniedItems)]
	for i := range record.Args {
		arg := &record.Args[i]
		arg.Name, arg.Values = clip(arg.Name), abridge(arg.Values)
	}
	for name, value := range record.Options {
		record.Options[name] = clip(value)
	}
	return record
}

// write stores a record, even of a call that has been given up.
func (d *decision) write(ctx context.Context, record Record) error {
	if d.e.audit == nil {
		return nil
	}
	origin := OriginOf(ctx)
	record.Via, record.Peer = clip(origin.Via), clip(origin.Peer)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	if err := d.e.audit(ctx, record); err != nil {
		return retryableDenial(CodeAudit, "the audit record cannot be written", err)
	}
	return nil
}
