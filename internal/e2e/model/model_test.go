package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestTenantsGetWhatTheyPayForAndOnlyTrueAnswers(t *testing.T) {
	met := map[string]int{}
	seeded.Check(t, func(rt *rapid.T) {
		s := drawScenario(rt)
		m := &model{operations: map[operationKey]*operation{}, approvals: map[string]int{}, met: met}
		synctest.Test(t, func(t *testing.T) { m.play(newWorld(t), s) })
		if len(m.broken) > 0 {
			rt.Fatalf("%s\n%s", m.broken[0], strings.Join(m.story, "\n"))
		}
	})
	for _, what := range []string{"an effect", "an approval", "a replay", "a resumed operation", "a crash", "a conflict", "a used-up token"} {
		assert.Positive(t, met[what], "the scenarios never met %s", what)
	}
}

type operationKey struct{ owner, id string }

// An operation is what the model knows of one owner's use of one ID.
type operation struct {
	effects   int
	sent      bool
	succeeded bool   // a call under the ID was truly done or unchanged, or took effect
	absentFor string // the authority that was told that there is no such container
}

// A holder is a tenant with its current token.
type holder struct {
	tenant
	token   capability.Token
	effects int
}

type model struct {
	operations map[operationKey]*operation
	approvals  map[string]int // signed and not yet used for an effect, by owner
	met        map[string]int

	story, broken []string
}

func (m *model) require(holds bool, rule string) {
	if !holds {
		m.broken = append(m.broken, rule)
	}
}

func (m *model) play(w *world, s scenario) {
	var holders []*holder
	for _, who := range s.Tenants {
		holders = append(holders, &holder{tenant: who, token: w.mint(who)})
	}
	for _, step := range s.Steps {
		time.Sleep(time.Millisecond)
		h, c := holders[step.Tenant], s.Calls[step.Call]
		switch step.Kind {
		case "call":
			m.call(w, h, c, step.Fault)
		case "mint":
			h.token, h.effects = w.mint(h.tenant), 0
			m.story = append(m.story, fmt.Sprintf("a fresh token for %+v", h.tenant))
		case "read":
			_, err := w.client(h.token).Operation(w.t.Context(), c.ID)
			m.story = append(m.story, fmt.Sprintf("%+v reads %q: %v", h.tenant, c.ID, err))
			m.require(errors.Is(err, enforce.ErrNoOperation) || m.operations[operationKey{h.owner(), c.ID}] != nil, "a token found another owner's record")
		default:
			w.meddle(step.Kind, c.Container, step.Team)
			m.story = append(m.story, step.Kind+" "+c.Container+" ("+step.Team+")")
		}
		if len(m.broken) > 0 {
			return
		}
	}
}

// A snapshot is what the engine holds at one moment.
type snapshot struct {
	containers      []primitivestest.Container
	runs, restarted int32
	changes         int
}

func (w *world) snapshot() snapshot {
	return snapshot{w.engine.Containers(), w.runs.Load(), w.restarted.Load(), len(w.engine.Changes())}
}

func (s snapshot) find(nameOrID string) (primitivestest.Container, bool) {
	i := slices.IndexFunc(s.containers, func(c primitivestest.Container) bool { return c.Name == nameOrID || c.ID == nameOrID })
	if i < 0 {
		return primitivestest.Container{}, false
	}
	return s.containers[i], true
}

func (s snapshot) differs(from snapshot) bool {
	return s.runs != from.runs || s.restarted != from.restarted ||
		!slices.EqualFunc(s.containers, from.containers, func(a, b primitivestest.Container) bool { return a.ID == b.ID && a.State == b.State })
}

func (m *model) call(w *world, h *holder, c call, f fault) {
	before := w.snapshot()
	res, approved, err := w.make(h.token, c, f)
	after, requests := w.snapshot(), w.engine.Changes()[before.changes:]
	effect := after.differs(before)
	m.story = append(m.story, fmt.Sprintf("%+v calls %+v (%s): %s, replayed %t, effect %t: %v", h.tenant, c, f, res.Outcome, res.Replayed, effect, err))

	key := operationKey{h.owner(), c.ID}
	op, known := m.operations[key]
	if !known {
		op = &operation{}
	}
	var code enforce.Code
	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		code = denial.Code
	} else if c.ID != "" {
		m.operations[key] = op
	}
	for what, happened := range map[string]bool{
		"an effect": effect, "an approval": approved, "a replay": res.Replayed, "a resumed operation": op.sent && len(requests) > 0,
		"a crash": errors.Is(err, errCrashed), "a conflict": code == enforce.CodeConflict, "a used-up token": code == enforce.CodeUsedUp,
	} {
		if happened {
			m.met[what]++
		}
	}

	m.require(known || !res.Replayed && code != enforce.CodeConflict, "a token was answered or blocked by another owner's record")
	m.require(len(requests) == 0 || code == "" && !res.Replayed, "a denial or a replay sent a request")
	for _, r := range requests {
		if target, exists := before.find(r.ContainerID); exists && r.Op == actions[c.Verb] {
			m.require(h.may(c.Verb, target), "an action would not have passed the gate at that moment")
		}
	}
	m.require(known || h.Uses == 0 || h.effects < h.Uses || !res.Outcome.OK(), "a used-up token began an operation")
	if approved {
		m.approvals[h.owner()]++
	}
	if effect {
		m.charge(h, c, op)
	}
	if res.Outcome.OK() {
		m.checkTruth(h, c, op, res, effect, after)
	}
	op.sent, op.succeeded = op.sent || len(requests) > 0, op.succeeded || effect || res.Outcome.OK() || errors.Is(err, errCrashed)
}

// may is the gate, written a second time.
func (t tenant) may(verb capability.Verb, c primitivestest.Container) bool {
	return strings.HasPrefix(c.Name, "job-") && (t.Team == "" || t.Team == c.Labels["team"]) &&
		(verb != capability.Remove || !t.OnlyStopped || c.State != "running")
}

func (m *model) charge(h *holder, c call, op *operation) {
	// If a create's reply was lost and its container has since gone, nothing shows that it was made.
	if op.effects++; c.Verb == capability.Create && op.effects > 1 {
		return
	}
	// A stop that was in doubt is finished even if the container has been started again, where it costs nothing or is paid anew.
	m.require(op.effects == 1 || c.Verb == capability.Stop, "an operation took effect twice")
	h.effects++
	m.require(h.Uses == 0 || h.effects <= h.Uses, "a token had more effects than uses")
	if h.Approve {
		m.approvals[h.owner()]--
		m.require(m.approvals[h.owner()] >= 0, "an owner had more effects than approvals")
	}
}

func (m *model) checkTruth(h *holder, c call, op *operation, res primitives.Result, effect bool, now snapshot) {
	_, named := now.find(c.Container)
	if res.Replayed {
		m.require(op.succeeded, "a replay reported a success that never was")
		m.require(op.absentFor == "" || !named || op.absentFor == h.authority(), "one token's absent container answered another's call")
		return
	}
	target, exists := now.find(res.Container.ID)
	if res.Container.ID == "" {
		exists, op.absentFor = named, h.authority()
		target, _ = now.find(c.Container)
	}
	running := exists && target.State == "running"
	asAsked := map[capability.Verb]bool{
		capability.Start: running, capability.Restart: running, capability.Stop: !running, capability.Remove: !exists,
		capability.Create: exists, capability.Exec: effect,
	}
	m.require(asAsked[c.Verb], "the container is not as a success says")
	m.require((res.Outcome == primitives.Done) == effect || c.Verb == capability.Create && op.effects > 0, "done and unchanged are the wrong way round")
}
