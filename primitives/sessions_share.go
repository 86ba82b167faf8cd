package primitives

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/inner"
	shim "github.com/capdock/capdock/internal/shim/client"
)

const (
	// pidsPerSession gives a token one shim for this many pids of the container's limit. A shim with a
	// small command takes 16, so that is a quarter of them.
	pidsPerSession = 64
	// minSessions lets a command run as one user while files are read as another, under any limit.
	minSessions = 2
	// sessionWait is as long as a call waits for a place inside a session.
	sessionWait = 30 * time.Second
)

// holderSeed hides a token's ID from the container. The shim only needs to tell one holder from another.
var holderSeed = maphash.MakeSeed()

// A tenant is all the tokens with one first link, in one container.
type tenant struct {
	holder shim.Holder
	most   int // of the container's sessions that it may use at once
}

// tenant is the same for all tokens with one first link, so that attenuating gains no further share.
func (t *target) tenant() tenant {
	holder := shim.Holder(maphash.String(holderSeed, string(inner.Of(t.permit).FirstLink())))
	if limit := t.container.PidsLimit(); limit > 0 {
		return tenant{holder, int(max(minSessions, min(limit/pidsPerSession, math.MaxInt32)))}
	}
	return tenant{holder, math.MaxInt}
}

// await is acquire, once the tenant may have the session.
func (p *sessions) await(ctx context.Context, key sessionKey, who tenant, open func() (*shim.Session, error)) (*session, error) {
	late := time.After(sessionWait)
	for {
		s, released := p.acquire(key, who, open)
		if s != nil {
			return s, nil
		}
		select {
		case <-released:
		case <-late:
			return nil, fmt.Errorf("this token has calls in progress as %d users of the container, which is its share of the pids limit; "+
				"wait for one to end, or raise the limit", who.most)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// makeRoom reports whether the tenant may open another session in key's container. If so, it ends
// those that have been idle longest, whose threads would otherwise pile up. The caller holds p.mu.
func (p *sessions) makeRoom(key sessionKey, who tenant) bool {
	var idle []sessionKey
	var others, own int
	for other, s := range p.live {
		if other == key || other.node != key.node || other.container != key.container {
			continue
		}
		if others++; len(s.users) == 0 {
			idle = append(idle, other)
		} else if s.users[who.holder] > 0 {
			own++
		}
	}
	if own >= who.most {
		return false
	}
	slices.SortFunc(idle, func(a, b sessionKey) int { return p.live[a].used.Compare(p.live[b].used) })
	for _, oldest := range idle[:min(len(idle), max(0, others+1-who.most))] {
		p.retire(oldest)
	}
	return true
}
