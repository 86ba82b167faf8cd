package shim

import (
	"slices"
	"sync"
)

// A Holder stands for the callers who share one allowance of a session's places.
type Holder int64

// places shares out a fixed number of places. A holder gets another only while it has fewer than
// are free. So one takes at most half, the next half of the rest, and a new holder finds some left.
type places struct {
	mu      sync.Mutex
	free    int
	held    map[Holder]int
	waiting []*claim
}

// A claim is a request for one place.
type claim struct {
	holder  Holder
	granted chan struct{} // closed once it has the place
}

func newPlaces(n int) *places { return &places{free: n, held: map[Holder]int{}} }

// ask returns a claim, which the caller must drop whether or not it is ever granted.
func (p *places) ask(holder Holder) *claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &claim{holder, make(chan struct{})}
	if !p.grant(c) {
		p.waiting = append(p.waiting, c)
	}
	return c
}

func (p *places) grant(c *claim) bool {
	if p.held[c.holder] >= p.free {
		return false
	}
	p.held[c.holder]++
	p.free--
	close(c.granted)
	return true
}

// drop gives back a claim's place, or takes it out of the queue.
func (p *places) drop(c *claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiting, c); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
		return
	}
	p.free++
	if p.held[c.holder]--; p.held[c.holder] == 0 {
		delete(p.held, c.holder)
	}
	p.waiting = slices.DeleteFunc(p.waiting, p.grant)
}

func (p *places) heldBy(holder Holder) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[holder]
}
