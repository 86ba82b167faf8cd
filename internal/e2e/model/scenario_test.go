package model_test

import (
	"fmt"

	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
)

// A tenant is a way to make a token.
type tenant struct {
	Subjects    []string // one for each link
	Team        string   // the label that the last link requires, if any
	OnlyStopped bool     // the last link removes only what has stopped
	Uses        int
	Approve     bool
}

// authority stands for a token's grants and caveats.
func (t tenant) authority() string { return fmt.Sprint(len(t.Subjects) > 1, t.Team, t.OnlyStopped) }

// owner is the rule for who owns an operation, written a second time.
func (t tenant) owner() string {
	named := t.Subjects
	for len(named) > 0 && named[len(named)-1] == "" {
		named = named[:len(named)-1]
	}
	if len(named) == 0 {
		return "whoever may " + t.authority()
	}
	return fmt.Sprintf("%q", named)
}

type fault string

const (
	noFault     fault = ""
	lostReply   fault = "lost reply"
	refused     fault = "refused"
	unreachable fault = "unreachable"
	crashBefore fault = "crash before the action"
	crashAfter  fault = "crash after the action"
)

// A call is what a job asks for. Jobs are retried, so a scenario makes each of its calls many times.
type call struct {
	Verb      capability.Verb
	Container string
	ID        string
	Wait      bool // for health, which these containers never have
}

// A step is one of: a call, a fresh token, or something that happens behind the fleet's back.
type step struct {
	Kind   string
	Tenant int
	Call   int
	Fault  fault
	Team   string
}

type scenario struct {
	Tenants []tenant
	Calls   []call
	Steps   []step
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawScenario(t *rapid.T) (s scenario) {
	shapes := oneOf(t, "family",
		[][]string{{""}},
		[][]string{{"service"}, {"service", ""}},
		[][]string{{"service", "bob"}, {"service", "", "bob"}, {"service", "bob", ""}})
	for range 3 {
		s.Tenants = append(s.Tenants, tenant{
			Subjects: oneOf(t, "subjects", shapes...), Team: oneOf(t, "team", "", "", "blue", "red"),
			OnlyStopped: rapid.Bool().Draw(t, "only stopped"), Uses: oneOf(t, "uses", 1, 0, 2), Approve: oneOf(t, "approve", false, false, true),
		})
	}
	for range 3 {
		s.Calls = append(s.Calls, call{
			Verb:      oneOf(t, "verb", capability.Start, capability.Stop, capability.Remove, capability.Exec, capability.Restart, capability.Create),
			Container: oneOf(t, "container", "job-a", "job-b"), ID: oneOf(t, "ID", "x", "y", "z", ""), Wait: rapid.Bool().Draw(t, "wait"),
		})
	}
	s.Steps = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			Kind:   oneOf(t, "kind", "call", "flip", "call", "add", "call", "mint", "call", "read", "call", "flip", "rename", "remove"),
			Tenant: rapid.IntRange(0, 2).Draw(t, "tenant"), Call: rapid.IntRange(0, 2).Draw(t, "call"), Team: oneOf(t, "team", "blue", "red"),
			Fault: oneOf(t, "fault", noFault, refused, noFault, lostReply, noFault, crashAfter, crashBefore, unreachable),
		}
	}), 30, 60).Draw(t, "steps")
	return s
}
