package primitives

import (
	"slices"
	"sync"

	"github.com/capdock/capdock/internal/ledger"
)

const (
	// maxRecorded is what an operation's record keeps of each stream, whatever the command's own cap.
	maxRecorded = 1 << 20

	// maxPiece is the most that one stored row holds, and so how far dropping old output may lag.
	maxPiece = 64 << 10
)

// unkept returns the middle of a stream that is left out when only window bytes of its head and tail are
// kept.
func unkept(length int64, window int) (start, end int64) {
	head := min(length, int64(window/2))
	return head, max(head, length-int64(window-window/2))
}

// A recorder feeds a command's output to its operation's record, each byte once.
type recorder struct {
	kept    *capture
	window  int
	summary []byte // the result so far

	mu      sync.Mutex
	saved   ledger.Position
	dropped ledger.Position
}

// unsaved returns the output that is not stored yet. It is a [ledger.Source].
func (r *recorder) unsaved() (update ledger.Update, onSaved func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	saved, dropped := r.saved, r.dropped
	for i, stream := range []*headAndTail{ledger.Stdout: &r.kept.stdout, ledger.Stderr: &r.kept.stderr} {
		name := ledger.Stream(i)
		stream.locked(func() {
			head, tail := unkept(stream.total, r.window)
			for _, part := range [][2]int64{{saved[name], head}, {max(saved[name], tail), stream.total}} {
				for start, end := part[0], part[1]; start < end; start += maxPiece {
					update.Add = append(update.Add, ledger.Piece{Stream: name, Start: start, Data: stream.between(start, min(start+maxPiece, end))})
				}
			}
			if saved[name] = stream.total; tail-max(head, dropped[name]) >= maxPiece {
				update.Drop, dropped[name] = append(update.Drop, ledger.Span{Stream: name, Start: head, End: tail}), tail
			}
		})
	}
	if saved[ledger.Summary] == 0 && r.summary != nil {
		update.Add, saved[ledger.Summary] = append(update.Add, ledger.Piece{Stream: ledger.Summary, Data: r.summary}), 1
	}
	return update, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.saved, r.dropped = saved, dropped
	}
}

// end drops the summary, since the final report replaces it. It returns the window, which is 0 if nothing
// was recorded.
func (r *recorder) end() (window int) {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.summary = nil
	return r.window
}

// A storedStream is one stream of a record. Its bytes from head up to tail are not kept.
type storedStream struct {
	pieces          []ledger.Piece // in order
	head, tail, end int64
}

func inStream(pieces []ledger.Piece, stream ledger.Stream) []ledger.Piece {
	return slices.DeleteFunc(slices.Clone(pieces), func(p ledger.Piece) bool { return p.Stream != stream })
}

func windowed(pieces []ledger.Piece, window int) storedStream {
	s := storedStream{pieces: pieces}
	for _, piece := range pieces {
		s.end = max(s.end, piece.End())
	}
	s.head, s.tail = unkept(s.end, window)
	return s
}

// inlined reads a stream that schema 1 kept inside the result.
func inlined(kept []byte, gap Gap) storedStream {
	at, tail := min(max(gap.At, 0), len(kept)), int64(gap.At)+gap.Dropped
	return storedStream{
		pieces: []ledger.Piece{{Data: kept[:at]}, {Start: tail, Data: kept[at:]}},
		head:   int64(gap.At), tail: tail, end: int64(len(kept)) + gap.Dropped,
	}
}

// since returns the kept bytes from a position on, and what is left out among them. It also says
// whether the pieces hold all that they should.
func (s storedStream) since(from int64) (kept []byte, gap Gap, whole bool) {
	if s.head < 0 || s.tail < s.head || s.end < s.tail {
		return nil, Gap{}, false
	}
	if dropped := s.tail - max(s.head, from); dropped > 0 {
		gap = Gap{At: int(max(s.head-from, 0)), Dropped: dropped}
	}
	for _, part := range [][2]int64{{from, s.head}, {max(from, s.tail), s.end}} {
		next, end := part[0], part[1]
		for _, piece := range s.pieces {
			if stop := min(end, piece.End()); piece.Start <= next && next < stop {
				kept, next = append(kept, piece.Data[next-piece.Start:stop-piece.Start]...), stop
			}
		}
		if next < end {
			return nil, Gap{}, false
		}
	}
	return kept, gap, true
}
