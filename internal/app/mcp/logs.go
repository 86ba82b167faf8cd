package mcpserver

import (
	"fmt"
	"hash/crc32"
	"time"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/app/calls"
)

// A mark is a place in one stream of a log. Docker has no offsets, so each page reads the log from its
// start, and Sum tells whether that is still the same start.
type mark struct {
	Offset int64  `json:"o,omitzero"`
	Sum    uint32 `json:"s,omitzero"` // of all before Offset
}

func (m mark) after(data []byte) mark {
	return mark{m.Offset + int64(len(data)), crc32.Update(m.Sum, crc32.IEEETable, data)}
}

// A window keeps one page of a stream, from a mark on.
type window struct {
	from, passed mark
	kept         []byte
}

func (w *window) Write(p []byte) (int, error) {
	before := min(int64(len(p)), max(0, w.from.Offset-w.passed.Offset))
	w.passed = w.passed.after(p[:before])
	rest := p[before:]
	// A little more than a page shows that there is another, and where the last character ends.
	w.kept = append(w.kept, rest[:min(len(rest), maxStream+utf8.UTFMax-len(w.kept))]...)
	return len(p), nil
}

type logPage struct {
	calls.Streams
	Truncated bool   `json:"truncated,omitzero"`
	Cursor    string `json:"cursor,omitzero"`
}

// openWindows has the log written to a window for each stream, unless this is the first page.
func (in *invocation) openWindows(extras *calls.Extras) {
	if in.cursor != nil {
		in.stdout, in.stderr = &window{from: in.cursor.Stdout}, &window{from: in.cursor.Stderr}
		extras.Stdout, extras.Stderr = in.stdout, in.stderr
	}
}

// pageOfLog gives first the head and the tail of a long log, and then all that follows the head, in order.
func (in *invocation) pageOfLog(reply calls.Reply, streams calls.Streams) answer {
	next := cursor{Call: in.tool.call.Name, Time: in.since}
	more, cut := gapped(streams), "The middle of the log is left out. Ask for less, with tail or since, or read on from the end of text:"
	if in.cursor != nil {
		if in.stdout.passed != in.stdout.from || in.stderr.passed != in.stderr.from {
			return answer{Reply: calls.Reply{Status: calls.Failed, Error: &calls.Problem{Code: "stale", Retryable: true,
				Message: "the log no longer begins where it did, because it was rotated or its tail has moved; begin again without the cursor, and with since in place of tail"}}}
		}
		streams = calls.Streams{Stdout: calls.FirstPart(in.stdout.kept, maxStream), Stderr: calls.FirstPart(in.stderr.kept, maxStream)}
		next.Stdout, next.Stderr = in.cursor.Stdout, in.cursor.Stderr
		more, cut = max(len(in.stdout.kept), len(in.stderr.kept)) > maxStream, "The log goes on:"
	}
	p := logPage{Streams: in.readable(streams), Truncated: more}
	a := answer{Reply: reply}
	if more {
		stdout, _ := streams.Stdout.Bytes()
		stderr, _ := streams.Stderr.Bytes()
		next.Stdout, next.Stderr = next.Stdout.after(stdout), next.Stderr.after(stderr)
		p.Cursor = next.String()
		a.Cut = fmt.Sprintf("%s repeat the call with the cursor %q.", cut, p.Cursor)
	}
	a.Result = p
	return a
}

// pinSince notes the time that a relative since means now, so that every page begins there. An approval
// covers the words that were given, so a call that waits for one keeps them.
func (t *tool) pinSince(input calls.Input) time.Time {
	text, _ := input["since"].(string)
	ago, err := time.ParseDuration(text)
	if err != nil || ago < 0 {
		since, _ := time.Parse(time.RFC3339, text) // the call itself reports a bad one
		return since
	}
	since := time.Now().Add(-ago).UTC()
	if !t.waits {
		input["since"] = since.Format(time.RFC3339Nano)
	}
	return since
}
