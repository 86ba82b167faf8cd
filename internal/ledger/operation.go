package ledger

import "time"

// A Key names an operation. Its scope stands for the operation's owner.
type Key struct{ Scope, ID string }

// An Executor is a random name for one attempt at one operation.
type Executor string

// Holds has a key for each executor that still holds its operation. The value is true if it was asked to
// cancel.
type Holds map[Executor]bool

// An Operation is the stored record of a call.
type Operation struct {
	Key
	Node    string
	Input   string // a digest of all that the caller asked for
	Request []byte // the facts that were checked, as JSON
	Absent  bool   // there was no such container

	// Authority is a digest of the grants and caveats of the chain that made the record. It is empty
	// in a record of schema 1, which also does not know its Payers.
	Authority string

	Approvals int      // how many were spent
	Payers    []string // the IDs of the counters of uses that have paid for it

	Started, Updated time.Time
	Attempts         int
	FreeAttempts     int // those that sent nothing

	// Running says that Executor's lease has not run out. The record then has no Outcome.
	Executor  Executor
	Running   bool
	Cancelled bool // the executor was asked to end it
	Report
	Output []Piece // in the order of their streams and starts
}

// A Report is how an attempt ended. While the attempt runs, RetrySafe says whether it could be repeated
// after a crash.
type Report struct {
	Outcome   string
	RetrySafe bool
	Error     string
	Result    []byte
	Free      bool // the attempt sent nothing; the store adds it to FreeAttempts, and does not return it
}

// A Filter selects a page of one scope's operations on one node.
type Filter struct {
	Scope, Node string
	Outcome     string // empty means any, and running ones too
	After       string // the last ID of the page before
	Limit       int
}

// A Stream is one of the things that an attempt writes as it runs.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
	Summary // stands in for the report's Result until there is one
)

// A Position is a count of bytes in each stream. Reading from one begins with the last piece that
// starts at or before it.
type Position [Summary + 1]int64

// A Piece is a run of bytes in a stream. Pieces may overlap. Of two with one start, the longer is kept.
type Piece struct {
	Stream Stream
	Start  int64
	Data   []byte
}

// End is the position after the piece.
func (p Piece) End() int64 { return p.Start + int64(len(p.Data)) }

// A Span is a part of a stream.
type Span struct {
	Stream     Stream
	Start, End int64
}

// An Update brings stored output up to date. Writing only what is new keeps the cost of a long build
// in proportion to what it prints.
type Update struct {
	Add  []Piece
	Drop []Span // the pieces that lie wholly inside these
}

// Size is the count of bytes that the update adds.
func (u Update) Size() (n int) {
	for _, p := range u.Add {
		n += len(p.Data)
	}
	return n
}

// A Source returns the output that is not stored yet, and a function to call once it is.
type Source func() (unsaved Update, saved func())
