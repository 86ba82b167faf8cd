package learn

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/docker/engine"
)

const (
	// maxKept bounds the bytes of all that is kept for the draft. What is seen twice is kept once.
	maxKept = 16 << 20

	// itemCost is about what a map spends on an item, beside its text.
	itemCost = 128

	// maxCalls bounds the different execs and creates. A draft with more could not be reviewed.
	maxCalls = 2048

	// maxIDs bounds the IDs that are remembered, of containers that the program made and again of execs. Far fewer are in
	// use at once.
	maxIDs = 32768
)

// A call is an exec or a create, with no password and only the variables that may be written. Of an exec it has Cmd, User,
// Dir and Env.
type call struct {
	Verb capability.Verb
	bound.Request
	ImageUser string

	unkept                  set[string] // the variables that it sets, and whose values may not be written
	fed, attached, detached bool
	longest                 time.Duration
}

// A use is something that the program did to a container.
type use struct {
	verb    capability.Verb
	call    *call  // for an exec or a create
	folder  string // for a copy
	hazards hazardSet
}

// A target is a container, or a family of those that the program made.
type target struct {
	targetKey
	labels map[string]string // those of a container that was there already
	uses   set[use]
}

type targetKey struct {
	name string // or a pattern; empty for all that were made with no name
	made bool
}

type set[T comparable] = map[T]bool

// A history is what a program did.
type history struct {
	calls   []*call
	targets map[targetKey]*target
	notes   set[Finding]
	signals set[string]
	images  map[string]bool // those that it asked for, and whether it pulled each

	watched   set[capability.Verb] // list and events
	filter    map[string]string    // the labels that every list and stream of events asked for
	followsUp bool                 // it inspects what those show

	passwords passwords
}

// seen gathers a history in bounded memory. It is safe for concurrent use.
type seen struct {
	mu sync.Mutex
	history
	kept    int
	closed  bool
	keepEnv []string
	byText  map[string]*call
	made    cache.Cache[*target] // by ID
	execs   cache.Cache[*call]   // by ID

	madeCount, execCount int // of all that were put in those
}

func newSeen(options Options) *seen {
	s := &seen{
		history: history{
			targets: map[targetKey]*target{}, notes: set[Finding]{}, signals: set[string]{}, images: map[string]bool{}, watched: set[capability.Verb]{},
		},
		keepEnv: options.KeepEnv, byText: map[string]*call{},
		made:  cache.New(maxIDs, func(string, *target) int { return 1 }),
		execs: cache.New(maxIDs, func(string, *call) int { return 1 }),
	}
	s.passwords.addEnviron(options.Environ)
	return s
}

// update makes a change, unless the history has been handed over.
func (s *seen) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		change()
	}
}

func (s *seen) close() *history {
	s.update(func() { s.closed = true })
	s.passwords.withholdFrom(s.calls)
	return &s.history
}

// room reports whether one more item of that size may be kept, and counts it.
func (s *seen) room(size int) bool {
	if s.kept+size+itemCost > maxKept {
		s.reportFull(fmt.Sprintf("%d MiB in all", maxKept>>20))
		return false
	}
	s.kept += size + itemCost
	return true
}

func (s *seen) note(kind Kind, text string) { s.update(func() { s.keepNote(Finding{kind, text}) }) }

func (s *seen) keepNote(f Finding) {
	if !s.notes[f] && s.room(len(f.Text)) {
		s.notes[f] = true
	}
}

func (s *seen) signal(name string) { s.update(func() { s.signals[name] = true }) }

func (s *seen) image(name string, pulled bool) {
	s.update(func() {
		if earlier, known := s.images[name]; known || s.room(len(name)) {
			s.images[name] = earlier || pulled
		}
	})
}

func (s *seen) watch(verb capability.Verb, labels map[string]string) {
	s.update(func() { s.watched[verb], s.filter = true, shared(s.filter, labels) })
}

// shared returns the labels that both have. A nil first one has every label.
func shared(first, second map[string]string) map[string]string {
	both := map[string]string{}
	for name, value := range second {
		if other, has := first[name]; first == nil || has && other == value {
			both[name] = value
		}
	}
	return both
}

// scrub takes the passwords out of c. Before any is forgotten, it is taken out of the calls that came earlier.
func (s *seen) scrub(c *call) {
	for _, f := range s.passwords.takeFrom(c, s.keepEnv) {
		s.keepNote(f)
	}
	if s.passwords.crowded() {
		s.passwords.withholdFrom(s.calls)
		s.passwords.forgetOldest()
		s.reportf(Dangerous, "It passed more passwords and values of variables than can be remembered (%d, or %d MiB).\n"+
			"The draft lacks the execs and creates that first came after that, and its folders and labels may show a value. Learn from shorter runs.", maxPasswords, maxPasswordBytes>>20)
	}
}

// call returns the one copy that is kept of c, without its passwords, or nil if it cannot be kept.
func (s *seen) call(c *call) (kept *call) {
	s.update(func() {
		s.scrub(c)
		text, _ := json.Marshal(c) // which holds nothing that could fail
		if kept = s.byText[string(text)]; kept == nil {
			if len(s.calls) == maxCalls {
				s.reportFull(fmt.Sprintf("%d execs and creates", maxCalls))
				return
			}
			// A call that is new may hold a password that was forgotten.
			if s.passwords.forgot || !s.room(2*len(text)) {
				return
			}
			kept = new(*c)
			kept.unkept = set[string]{}
			s.calls, s.byText[string(text)] = append(s.calls, kept), kept
		}
		for name := range c.unkept {
			if !kept.unkept[name] && s.room(len(name)) {
				kept.unkept[name] = true
			}
		}
	})
	return kept
}

func (s *seen) planned(id string, c *call) {
	if id != "" && c != nil {
		s.update(func() { s.execCount++ })
		s.execs.Put(id, c)
	}
}

func (s *seen) started(id string, detached bool) *call {
	c, known := s.execs.Get(id)
	s.update(func() {
		if known {
			c.detached, c.attached = c.detached || detached, c.attached || !detached
		} else if s.execCount > maxIDs {
			s.reportf(ToChange, "It made more than %d execs, and started one that is not remembered.\n"+
				"Its command may lack stdin_data, detach or timeout. Learn from a shorter run.", maxIDs)
		}
	})
	return c
}

// target returns nil if there is no room.
func (s *seen) target(key targetKey, labels map[string]string) *target {
	t := s.targets[key]
	if t != nil {
		return t
	}
	size := len(key.name) + 2*itemCost
	for name, value := range labels {
		size += len(name) + len(value) + itemCost
	}
	if s.room(size) {
		t = &target{key, maps.Clone(labels), set[use]{}}
		s.targets[key] = t
	}
	return t
}

func (s *seen) add(t *target, u use) {
	lacksCall := u.call == nil && (u.verb == capability.Exec || u.verb == capability.Create)
	if t != nil && !lacksCall && !t.uses[u] && s.room(len(u.folder)) {
		t.uses[u] = true
	}
}

func (s *seen) create(id, name string, u use) {
	s.update(func() {
		t := s.target(targetKey{family(name), true}, nil)
		if s.add(t, u); t != nil && id != "" {
			s.madeCount++
			s.made.Put(id, t)
		}
	})
}

// use notes a use of a container. Programs inspect by its ID each one that a list or an event shows, and that is no sign
// that they care for it.
func (s *seen) use(c *engine.Container, u use, inspectsByID bool) {
	s.update(func() {
		watching := inspectsByID && len(s.watched) > 0
		s.followsUp = s.followsUp || watching
		if t, made := s.made.Get(c.ID); made {
			s.add(t, u)
		} else if !watching {
			key := targetKey{c.Name, false}
			if s.madeCount > maxIDs && s.targets[key] == nil {
				s.reportf(ToChange, "It made more than %d containers, and used one that is not remembered.\n"+
					"The draft may name that one as if it had been there before. Learn from a shorter run.", maxIDs)
			}
			s.add(s.target(key, c.Labels), u)
		}
	})
}

// useAbsent notes a use of a name that no container has. The gateway says "not found" only of names that a grant covers.
func (s *seen) useAbsent(name string, u use) {
	s.update(func() {
		key := targetKey{family(name), true}
		if s.targets[key] == nil && key.name == name {
			key.made = false
		}
		s.add(s.target(key, nil), u)
	})
}
