package caveat

import (
	"errors"
	"sync"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// ErrRefused reports a caveat that gave anything but true. CEL's own error is left out, since it
// can quote facts of a container that the token may not see.
var ErrRefused = errors.New("does not hold")

// A Run evaluates the caveats of one decision, against one budget. It is not safe for concurrent use.
type Run struct {
	Facts
	steps   float64
	extents []extent // room to measure a program's sources in

	// texts keeps recent strings as CEL values, which cost an allocation to make. Nodes, verbs and
	// label values repeat from call to call.
	texts [64]ref.Val
}

var runs = sync.Pool{New: func() any { return new(Run) }}

// NewRun returns a Run with no facts. Close it after use.
func NewRun() *Run { return runs.Get().(*Run) }

// Close recycles r.
func (r *Run) Close() {
	r.Facts, r.steps = Facts{}, 0
	runs.Put(r)
}

// Check returns nil only if p gives true, with no error, on r's facts.
func (r *Run) Check(p *Program) error {
	r.extents = r.extents[:0]
	for i := range p.sources {
		x := r.measure(&p.sources[i])
		r.extents, r.steps = append(r.extents, x), r.steps+x.count*stepsPerMeasured
	}
	steps, _ := p.cost.estimate(r.extents, 0)
	if r.steps += steps; r.steps > maxSteps {
		return ErrTooCostly
	}
	if out, _, err := p.cel.Eval(r); err != nil || out != types.True {
		return ErrRefused
	}
	return nil
}

// Parent completes CEL's activation interface.
func (*Run) Parent() interpreter.Activation { return nil }

func (r *Run) text(s string) ref.Val {
	const maxKept = 256
	if s == "" || len(s) > maxKept {
		return types.String(s)
	}
	slot := &r.texts[(len(s)*7+int(s[0])*3+int(s[len(s)-1]))%len(r.texts)]
	if kept, _ := (*slot).(types.String); string(kept) != s {
		*slot = types.String(s)
	}
	return *slot
}

func timestamp(t time.Time) (ref.Val, bool) { return types.Timestamp{Time: t.UTC()}, !t.IsZero() }
