// Package auditlog searches audit files for `capdock audit log`. It joins the records of a call into one
// entry, and reads each file once, in memory that does not grow with the log.
package auditlog

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
)

// maxOpen bounds the records of the calls that wait for their outcomes, in bytes. Some 40,000 fit, which is
// far more than run at once. Past it the oldest is given out as [Allowed], and its outcome may follow.
const maxOpen = 32 << 20

// ErrCrowded comes once in a search, before the first call that is given out early. Nothing was unreadable.
var ErrCrowded = fmt.Errorf("more than %d MiB of calls wait for an outcome, so the oldest are taken to have none, though one may follow; "+
	"narrow the search, as with --container or --subject", maxOpen>>20)

// A place is a line of a file.
type place struct {
	file string
	line int
}

func (p place) damaged() error {
	return fmt.Errorf("%s:%d: this is not an audit record", p.file, p.line)
}

// An openCall is the record that allowed a call, whose outcome has not been read yet.
type openCall struct {
	place
	id      string
	started time.Time
	record  []byte
}

type search struct {
	Filter
	call, end sieve

	open     list.List // of *openCall, the oldest first
	byID     map[string]*list.Element
	openSize int
	crowded  bool

	yield   func(Entry, error) bool
	stopped bool
}

// Search yields the entries that match, in the order in which their calls ended, and then the calls that have
// no outcome. An error names a line or a file that could not be read, or is [ErrCrowded]. The search goes on after
// it, unless ctx has ended.
func (l *Log) Search(ctx context.Context, filter Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s := &search{Filter: filter, call: filter.callSieve(), end: filter.endSieve(), byID: map[string]*list.Element{}, yield: yield}
		for _, f := range l.files {
			if err := s.read(ctx, f); err != nil {
				s.give(Entry{}, fmt.Errorf("%s: %w", f.Name(), err))
			}
			if s.stopped || ctx.Err() != nil {
				return
			}
		}
		for s.open.Len() > 0 {
			s.giveOldest()
		}
	}
}

func (s *search) give(e Entry, err error) { s.stopped = s.stopped || !s.yield(e, err) }

func (s *search) read(ctx context.Context, f file) error {
	r, err := unpacked(f)
	if err != nil {
		return err
	}
	for line, err := range auditfile.Lines(r) {
		at := place{f.Name(), line.Number}
		if err == nil {
			s.take(at, line.JSON)
		} else if _, damaged := errors.AsType[*auditfile.LineError](err); damaged {
			s.give(Entry{}, at.damaged())
		} else {
			return err
		}
		if s.stopped || ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (s *search) take(at place, line []byte) {
	h := readHead(line)
	if h.time.IsZero() {
		s.give(Entry{}, at.damaged())
		return
	}
	var began *openCall
	if h.event == enforce.EventOutcome || h.event == enforce.EventDenied {
		began = s.close(s.byID[string(h.call)])
	}
	switch {
	case began == nil && (!s.Until.IsZero() && !h.time.Before(s.Until) || !s.call.passes(line)):
	case h.event == enforce.EventAllowed:
		s.hold(&openCall{at, string(h.call), h.time, bytes.Clone(line)})
	case !h.time.Before(s.Since) && s.end.passes(line):
		s.giveEnded(at, line, began)
	}
}

func (s *search) hold(call *openCall) {
	s.byID[call.id], s.openSize = s.open.PushBack(call), s.openSize+len(call.record)
	if s.openSize > maxOpen && !s.crowded {
		s.crowded = true
		s.give(Entry{}, ErrCrowded)
	}
	for s.openSize > maxOpen {
		s.giveOldest()
	}
}

// close takes a call off the list, if there is one.
func (s *search) close(element *list.Element) *openCall {
	if element == nil {
		return nil
	}
	call := s.open.Remove(element).(*openCall)
	if s.byID[call.id] == element { // a copied file has each call twice
		delete(s.byID, call.id)
	}
	s.openSize -= len(call.record)
	return call
}

func (s *search) giveOldest() {
	call := s.close(s.open.Front())
	if call.started.Before(s.Since) || !s.end.passes(call.record) {
		return
	}
	if record, ok := s.decode(call.place, call.record); ok {
		s.giveIfMatching(entryOf(record))
	}
}

func (s *search) giveEnded(at place, line []byte, began *openCall) {
	record, ok := s.decode(at, line)
	if !ok {
		return
	}
	if began == nil {
		s.giveIfMatching(entryOf(record))
		return
	}
	e := entryOf(record)
	// A stream may end under another token than it began with, and is the doing of both.
	if !s.matches(&e) && len(s.Subjects)+len(s.Links) > 0 {
		if first, ok := s.decode(began.place, began.record); ok {
			record.Issuer, record.Links = first.Issuer, first.Links
			e = entryOf(record)
		}
	}
	e.Started = began.started
	s.giveIfMatching(e)
}

func (s *search) giveIfMatching(e Entry) {
	if s.matches(&e) {
		s.give(e, nil)
	}
}

func (s *search) decode(at place, line []byte) (record enforce.Record, ok bool) {
	if json.Unmarshal(line, &record, jsontext.AllowInvalidUTF8(true)) != nil {
		s.give(Entry{}, at.damaged())
		return record, false
	}
	return record, true
}
