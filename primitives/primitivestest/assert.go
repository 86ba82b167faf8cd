package primitivestest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// Allowed fails the test unless call returns nil, and reports whether it did. An error that is no
// denial fails it too, since a call that never got to a decision proves nothing.
func (k *Kit) Allowed(t testing.TB, call func() error) bool {
	t.Helper()
	err := call()
	switch {
	case errors.Is(err, enforce.ErrDenied):
		t.Errorf("want the call allowed, but it was %v", err)
	case err != nil:
		t.Errorf("want the call allowed and done, but it returned: %v", err)
	}
	return err == nil
}

// Denied fails the test unless call is denied with this code and nothing changes while it runs. It
// returns the denial, which is empty if there was none. As a value it is no error, so a linter lets a
// test ignore it.
func (k *Kit) Denied(t testing.TB, code enforce.Code, call func() error) enforce.Denial {
	t.Helper()
	changes, err := k.watch(call)
	denial, denied := errors.AsType[*enforce.Denial](err)
	switch {
	case err == nil:
		t.Errorf("want the call denied (%s), but it was allowed", code)
	case !denied:
		t.Errorf("want the call denied (%s), but it returned: %v", code, err)
	case denial.Code != code:
		t.Errorf("want the call denied (%s), but it was %v", code, err)
	}
	if len(changes) > 0 {
		t.Errorf("want nothing changed, but there was:%s", indented(changes))
	}
	if !denied {
		return enforce.Denial{}
	}
	return *denial
}

// Changes returns the [Engine.Changes] of every node, by node and then in order, each as a line such
// as "node-a: stop bench-7". Of a node that is not in memory it knows only what the audit log says was
// allowed.
func (k *Kit) Changes() (changes []string) {
	for _, node := range k.nodes {
		changes = append(changes, k.changesOn(node)...)
	}
	return changes
}

func (k *Kit) changesOn(node string) (changes []string) {
	if engine := k.engines[node]; engine != nil {
		for _, r := range engine.Changes() {
			changes = append(changes, fmt.Sprintf("%s: %v", node, r))
		}
		return changes
	}
	for _, r := range k.Audit() {
		if r.Node == node && r.Event == enforce.EventAllowed && r.Verb.Effect() != capability.Read {
			changes = append(changes, fmt.Sprintf("%s: %s %s", node, r.Verb, r.ContainerName))
		}
	}
	return changes
}

// watch returns what changed while call ran, and its error.
func (k *Kit) watch(call func() error) (changes []string, err error) {
	before := map[string]int{}
	for _, node := range k.nodes {
		before[node] = len(k.changesOn(node))
	}
	err = call()
	for _, node := range k.nodes {
		changes = append(changes, k.changesOn(node)[before[node]:]...)
	}
	return changes, err
}

func indented(lines []string) string { return "\n  " + strings.Join(lines, "\n  ") }
