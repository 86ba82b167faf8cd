package mcpserver

import (
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives"
)

// A model pays for each byte of each result, so the types here leave out what it knows already. A field
// of theirs takes the place, in JSON, of the embedded one of the same name.

// never is a field that is always left out. Whether a repeat is safe is told by the error, if there is one.
type never = struct{}

type briefChange struct {
	primitives.Result
	RetrySafe never `json:"retry_safe,omitzero"`
}

type briefFiles struct {
	primitives.FileResult
	RetrySafe never `json:"retry_safe,omitzero"`
}

type briefExecution struct {
	calls.Execution
	RetrySafe  never `json:"retry_safe,omitzero"`
	Started    never `json:"started,omitzero"`
	Finished   never `json:"finished,omitzero"`
	Supervised *bool `json:"supervised,omitzero"` // only if a command ran and was not
	ExitCode   *int  `json:"exit_code,omitzero"`  // only of a command
}

type briefOperation struct {
	calls.Operation
	ID        never          `json:"id,omitzero"`
	Name      string         `json:"operation"`
	RetrySafe bool           `json:"retry_safe,omitzero"` // only if it did not end well
	Result    briefExecution `json:"result"`
}

// brief returns a result without what the caller gave, and without what the status says.
func brief(result any, status calls.Status) any {
	switch r := result.(type) {
	case primitives.Result:
		c := r.Container
		container := primitives.Container{
			ID: c.ID, Name: c.Name, State: c.State, Health: c.Health, Addresses: c.Addresses, Ports: c.Ports,
			Started: c.Started, Finished: c.Finished, ExitCode: c.ExitCode, OOMKilled: c.OOMKilled,
		}
		r = bare(r, status)
		r.Container = container
		return briefChange{Result: r}
	case primitives.Stats:
		r.Counters = primitives.Counters{} // they are for dashboards
		return r
	case primitives.FileResult:
		r.Result = bare(r.Result, status)
		return briefFiles{FileResult: r}
	case calls.Execution:
		return briefRun(r, status)
	case calls.Operation:
		return briefRecord(r)
	}
	return result
}

// bare keeps the outcome where it differs from the status, as for a change that could not be recorded.
func bare(r primitives.Result, status calls.Status) primitives.Result {
	if r.Container = (primitives.Container{}); calls.Status(r.Outcome) == status {
		r.Outcome = ""
	}
	return r
}

func briefRun(r calls.Execution, status calls.Status) briefExecution {
	r.Result = bare(r.Result, status)
	b := briefExecution{Execution: r, ExitCode: &r.ExitCode}
	if !r.Supervised && !r.Started.IsZero() {
		b.Supervised = new(false)
	}
	return b
}

// briefRecord keeps the container's name, since a record is often read by one who did not make the call.
func briefRecord(op calls.Operation) briefOperation {
	b := briefOperation{Operation: op, Name: op.ID, Result: briefRun(op.Result, op.Status)}
	b.RetrySafe = op.Result.RetrySafe && op.Status != calls.Running && !op.Result.Outcome.OK()
	b.Result.Operation, b.Result.Container = "", primitives.Container{ID: op.Result.Container.ID, Name: op.Result.Container.Name}
	if op.Verb != capability.Exec || op.Status == calls.Running {
		b.Result.ExitCode = nil
	}
	return b
}
