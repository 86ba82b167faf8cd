// Package tokens runs one authorization job on capdock, biscuit-go, cedar-go and plain go-jose with CEL.
//
// Each starts from the token as a string and the call as a plain Go value, and reads the clock on
// every call. None records an audit log or looks for revocations.
package tokens

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

var errDenied = errors.New("denied")

// A call is a request to act on a container.
type call struct {
	node, verb, container string
	labels                map[string]string

	// priority is the workload's number. A stop has no arguments, so capdock has to parse it from the
	// label of that name. The peers get it as an integer.
	priority int
}

// A link allows a call if one of its grants does and all of its caveats hold.
type link struct {
	ttl     time.Duration // only in the first link
	grants  []grant
	caveats []caveat
}

type grant struct {
	Node      string            `json:"node"`
	Verbs     []string          `json:"verbs"`
	Container string            `json:"container"` // a name, or a prefix and *
	Labels    map[string]string `json:"labels,omitempty"`
}

func (g grant) prefix() (string, bool) { return strings.CutSuffix(g.Container, "*") }

// A caveat tests a label and a number.
type caveat struct {
	label, value string
	maxPriority  int
	reworded     bool // each limit also gives capdock's text an outline of its own
}

// A system is a contender. Its methods do beforehand whatever the library lets a service do once,
// such as parsing rules, and return the function that is timed.
type system interface {
	name() string
	minter(link) (func() (string, error), error)
	attenuator(link) (func(token string) (string, error), error)

	// checker returns a new verifier. With remember, a peer keeps the tokens that it has verified in
	// a map with no bound. Without, it is spared that cost. capdock always remembers.
	checker(remember bool) (checker, error)
}

type checker func(token string, c *call) error

// issuer is the key that signs first links.
type issuer struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

func newIssuer() issuer {
	public, private, _ := ed25519.GenerateKey(nil) // the system's source of randomness does not fail
	return issuer{public, private}
}

// chain returns the first n links of the workload. Each narrows the grant and adds a caveat.
func chain(n int) []link {
	return []link{
		{time.Hour, []grant{{Node: "n1", Verbs: []string{"stop", "exec"}, Container: "bench-*"}}, []caveat{{label: "team", value: "blue", maxPriority: 30}}},
		{0, []grant{{Node: "n1", Verbs: []string{"stop"}, Container: "bench-*"}}, []caveat{{label: "env", value: "test", maxPriority: 20}}},
		{0, []grant{{Node: "n1", Verbs: []string{"stop"}, Container: "bench-7"}}, []caveat{{label: "tier", value: "web", maxPriority: 10}}},
	}[:n]
}

// stopBench7 is the workload's request.
func stopBench7() *call {
	c := &call{node: "n1", verb: "stop", container: "bench-7", labels: map[string]string{"team": "blue", "env": "test", "tier": "web"}}
	c.setPriority(5)
	return c
}

func (c *call) setPriority(n int) { c.priority, c.labels["priority"] = n, strconv.Itoa(n) }

// tenfold returns one link with ten grants, of which the last matches, ten labels in each, and ten
// caveats; and a call on a container with ten times the labels.
func tenfold() ([]link, *call) {
	c, l := stopBench7(), link{ttl: time.Hour}
	for i, n := 0, 9*len(c.labels); i < n; i++ {
		c.labels[fmt.Sprint("label", i)] = fmt.Sprint("value", i)
	}
	required := map[string]string{}
	for i := range 10 {
		label := fmt.Sprint("label", i)
		required[label] = c.labels[label]
		l.grants = append(l.grants, grant{"n1", []string{"stop", "exec"}, fmt.Sprintf("other%d-*", i), required})
		label = fmt.Sprint("label", 10+i)
		l.caveats = append(l.caveats, caveat{label: label, value: c.labels[label], maxPriority: 30 + i})
	}
	l.grants[9].Container = "bench-*"
	return []link{l}, c
}

// maker returns a function that makes a new token each time: links, on top of parent if there is one.
func maker(s system, parent string, links []link) (func() (string, error), error) {
	if len(links) == 0 {
		return func() (string, error) { return parent, nil }, nil
	}
	last := len(links) - 1
	if last == 0 && parent == "" {
		return s.minter(links[0])
	}
	makeParent, err := maker(s, parent, links[:last])
	if err != nil {
		return nil, err
	}
	attenuate, err := s.attenuator(links[last])
	return func() (string, error) {
		token, err := makeParent()
		if err != nil {
			return "", err
		}
		return attenuate(token)
	}, err
}

func issue(s system, links []link) (string, error) {
	next, err := maker(s, "", links)
	if err != nil {
		return "", err
	}
	return next()
}

// memo is the cheapest cache that parallel callers can share. It has no bound.
type memo[V any] struct {
	off     bool
	entries sync.Map
}

func (m *memo[V]) get(key string, compute func(string) (V, error)) (V, error) {
	if m.off {
		return compute(key)
	}
	if known, ok := m.entries.Load(key); ok {
		return known.(V), nil
	}
	value, err := compute(key)
	if err == nil {
		m.entries.Store(key, value)
	}
	return value, err
}
