package auditlog

import (
	"bytes"
	"time"

	"github.com/capdock/capdock/enforce"
)

// A head is the first members of a record, which are enough to pass over most lines. Finding them costs
// a twentieth of decoding the line.
type head struct {
	time  time.Time
	event enforce.Event
	call  []byte
}

// readHead returns a zero time for a line that does not begin as an audit file's do.
func readHead(line []byte) (h head) {
	_, line, _ = bytes.Cut(line, []byte(`","time":"`))
	stamp, line, _ := bytes.Cut(line, []byte(`","event":"`))
	event, line, _ := bytes.Cut(line, []byte(`","call":"`))
	call, _, found := bytes.Cut(line, []byte(`"`))
	if !found || h.time.UnmarshalText(stamp) != nil {
		return head{}
	}
	h.event, h.call = enforce.Event(event), call
	return h
}
