package primitives

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/redact"
)

// Output is what is kept of two streams. Of one that is longer than its cap, the head and the tail
// are kept, and its Gap says what is missing between them.
type Output struct {
	Stdout    []byte `json:"stdout,omitempty"`
	Stderr    []byte `json:"stderr,omitempty"`
	StdoutGap Gap    `json:"stdout_gap,omitzero"`
	StderrGap Gap    `json:"stderr_gap,omitzero"`
}

// A Gap says that Dropped bytes are missing before the byte at index At. Its zero value is no gap.
type Gap struct {
	At      int   `json:"at"`
	Dropped int64 `json:"dropped"`
}

// Lines returns the whole lines of the standard output, without their endings. The lines that a gap
// cuts through are left out.
func (o Output) Lines() (lines []string) {
	text := string(o.Stdout)
	if gap := o.StdoutGap; gap.Dropped > 0 {
		_, tail, _ := strings.Cut(text[gap.At:], "\n")
		text = text[:strings.LastIndexByte(text[:gap.At], '\n')+1] + tail
	}
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	return lines
}

// A capture collects an Output. It may be read while it is written.
type capture struct{ stdout, stderr headAndTail }

func newCapture(limit int) *capture {
	return &capture{stdout: headAndTail{limit: limit}, stderr: headAndTail{limit: limit}}
}

func (c *capture) output() (o Output) {
	o.Stdout, o.StdoutGap = c.stdout.kept()
	o.Stderr, o.StderrGap = c.stderr.kept()
	return o
}

// headAndTail keeps the first and last bytes of a stream, in memory that grows no further than limit.
type headAndTail struct {
	limit int

	mu     sync.Mutex
	bytes  []byte // once full, its second half is a ring
	oldest int    // in the ring
	total  int64
}

func (h *headAndTail) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.total += int64(len(p))
	fits := min(len(p), h.limit-len(h.bytes))
	if need := len(h.bytes) + fits; need > cap(h.bytes) {
		// Left to itself, append would grow in small steps, and past the limit.
		h.bytes = append(make([]byte, 0, min(max(need, 2*cap(h.bytes)), h.limit)), h.bytes...)
	}
	h.bytes = append(h.bytes, p[:fits]...)
	if rest := p[fits:]; len(rest) > 0 {
		ring := h.bytes[h.limit/2:]
		for rest = rest[max(0, len(rest)-len(ring)):]; len(rest) > 0; {
			n := copy(ring[h.oldest:], rest)
			rest, h.oldest = rest[n:], (h.oldest+n)%len(ring)
		}
	}
	return len(p), nil
}

func (h *headAndTail) kept() ([]byte, Gap) {
	h.mu.Lock()
	defer h.mu.Unlock()
	dropped := h.total - int64(len(h.bytes))
	if dropped == 0 {
		return slices.Clone(h.bytes), Gap{}
	}
	head, ring := h.bytes[:h.limit/2], h.bytes[h.limit/2:]
	return slices.Concat(head, ring[h.oldest:], ring[:h.oldest]), Gap{At: len(head), Dropped: dropped}
}

func (h *headAndTail) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// between copies a part of the stream that is still kept. It needs the lock.
func (h *headAndTail) between(start, end int64) []byte {
	if h.total == int64(len(h.bytes)) || end <= int64(h.limit/2) {
		return slices.Clone(h.bytes[start:end])
	}
	ring := h.bytes[h.limit/2:]
	at, size := (h.oldest+len(ring)-int(h.total-start))%len(ring), int(end-start)
	first := min(size, len(ring)-at)
	return slices.Concat(ring[at:at+first], ring[:size-first])
}

// tee also writes to the caller's writer, if there is one.
func tee(kept, live io.Writer) io.Writer {
	if live == nil {
		return kept
	}
	return io.MultiWriter(kept, live)
}

// redactError returns err, or only its redacted text if it shows a secret, plainly or quoted.
func redactError(err error, secrets [][]byte) error {
	if err == nil || len(secrets) == 0 {
		return err
	}
	text := err.Error()
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		// Its message is printed cut short, which could leave half of a secret.
		clean := engine.Refusal{Status: refusal.Status, Message: redact.String(refusal.Message, secrets)}
		text = strings.Replace(text, refusal.Error(), clean.Error(), 1)
	}
	if text = redact.String(text, secrets); text == err.Error() {
		return err
	}
	if mayHaveHappened(err) {
		return redactedDoubt(text)
	}
	return errors.New(text)
}

// redactedDoubt stands in for an error that shows a secret. It keeps only the redacted text, and the fact
// that the outcome is unknown.
type redactedDoubt string

func (e redactedDoubt) Error() string { return string(e) }

func (redactedDoubt) Unwrap() error { return engine.ErrUncertain }
