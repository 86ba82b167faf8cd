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
	extra   float64  // added to the budget
	extents []extent // room to measure a program's sources in

	// texts keeps recent strings as CEL values, which cost an allocation to make. Nodes, verbs and
	// label values repeat from call to call.
	texts [64]ref.Val

	// recent keeps the last decision's programs in the order that it asked for them. The next one
	// tends to have the same caveats, whether or not it has the same token.
	recent [16]recentProgram
	asked  int
}

type recentProgram struct {
	text    string
	program *Program
}

var runs = sync.Pool{New: func() any { return new(Run) }}

// NewRun returns a Run with no facts. Close it after use.
func NewRun() *Run { return runs.Get().(*Run) }

// Close recycles r.
func (r *Run) Close() {
	r.Facts, r.steps, r.extra, r.asked = Facts{}, 0, 0, 0
	runs.Put(r)
}

// AllowPaths adds to the budget for the paths of a whole tree, each about as much as writing its file costs.
func (r *Run) AllowPaths(count int) {
	const stepsPerPath = 50_000
	r.extra = float64(count) * stepsPerPath
}

// Compile is [Cache.Compile] for the next caveat of the decision.
func (r *Run) Compile(cache Cache, text string) (*Program, error) {
	slot := &r.recent[r.asked%len(r.recent)]
	r.asked++
	if slot.program != nil && slot.text == text {
		return slot.program, nil
	}
	program, err := cache.Compile(text)
	*slot = recentProgram{text, program}
	return program, err
}

// Check returns nil only if p gives true, with no error, on r's facts.
func (r *Run) Check(p *Program) error {
	if err := r.charge(p); err != nil {
		return err
	}
	if out, _, err := p.cel.Eval(r); err != nil || out != types.True {
		return ErrRefused
	}
	return nil
}

// charge takes the most that p can cost out of the budget.
func (r *Run) charge(p *Program) error {
	r.extents = r.extents[:0]
	modest := true
	for i := range p.sources {
		x := r.measure(&p.sources[i])
		r.extents, r.steps = append(r.extents, x), r.steps+x.count*stepsPerMeasured
		modest = modest && x.modest()
	}
	steps := p.modestSteps
	if !modest || r.steps+steps > roughSteps {
		steps, _ = p.cost.estimate(r.extents, 0)
	}
	if r.steps += steps; r.steps > maxSteps+r.extra {
		return ErrTooCostly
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
