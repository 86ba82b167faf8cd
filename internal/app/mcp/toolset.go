package mcpserver

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// toolSetCacheSize holds the tools of about a thousand tokens, in bytes.
const toolSetCacheSize = 32 << 20

// A toolSetCache keeps the tools of recent tokens, as one snapshot of the config offers them.
type toolSetCache struct {
	mu       sync.Mutex
	snapshot *service.Snapshot
	sets     cache.Cache[*toolSet]
}

// of returns the cache for a snapshot, and forgets that of any other.
func (c *toolSetCache) of(snapshot *service.Snapshot) cache.Cache[*toolSet] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshot != snapshot {
		c.snapshot, c.sets = snapshot, cache.New(toolSetCacheSize, func(_ string, set *toolSet) int { return toolOverhead + set.size })
	}
	return c.sets
}

// toolSetKey is the same for tokens that must have the same tools. A holder makes a presentation for
// each request, and one that narrows nothing shares the tools of those before it.
func toolSetKey(c *service.Caller) string {
	last := c.Links[len(c.Links)-1]
	if last.Node != "" && len(c.Links) > 1 && len(last.Grants)+len(last.Caveats) == 0 {
		return string(c.Links[len(c.Links)-2].ID) + "@" + last.Node
	}
	return string(last.ID)
}

// toolsOf returns the caller's tools. Only the token and the config decide them, so they can be kept.
func (s *Server) toolsOf(ctx context.Context, c *service.Caller) (*toolSet, error) {
	snapshot, release := s.service.Acquire()
	defer release()
	sets, key := s.toolSets.of(snapshot), toolSetKey(c)
	if set, ok := sets.Get(key); ok {
		return set, nil
	}
	// This is where a new token's caveats are compiled, which can take most of a second.
	unlock, err := s.service.LockCompiler(ctx, c)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if set, ok := sets.Get(key); ok {
		return set, nil
	}
	offers := map[string][]primitives.Offer{}
	for _, node := range snapshot.Nodes {
		if offers[node], err = offersOn(ctx, snapshot, c.Token, node); err != nil {
			return nil, err
		}
	}
	// If a presentation expired during the loop, its tools are incomplete, and must not be kept for the next one.
	if _, err := inner.Of(snapshot.Enforcer).Identify(ctx, c.Token); err != nil {
		return nil, err
	}
	set := newToolSet(offers, bound.Of(snapshot.Config.Catalog), s.service.HasStore())
	sets.Put(key, set)
	s.countToolSet()
	return set, nil
}

// covers reports whether the token may be good on a node. It writes no record.
func covers(ctx context.Context, snapshot *service.Snapshot, token capability.Token, node string) bool {
	_, err := inner.Of(snapshot.Enforcer).Offers(ctx, token, enforce.Request{Node: node, Verb: capability.List})
	denial, denied := errors.AsType[*enforce.Denial](err)
	return !denied || denial.Code != enforce.CodeNode
}

// offersOn returns nothing for a node that the token does not cover.
func offersOn(ctx context.Context, snapshot *service.Snapshot, token capability.Token, node string) ([]primitives.Offer, error) {
	if !covers(ctx, snapshot, token, node) {
		return nil, nil // Fleet.Client would record a denial, though the caller never asked for this node
	}
	client, err := snapshot.Fleet.Client(ctx, token, node)
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Code == enforce.CodeNode {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	offers, err := client.Offers(ctx)
	// A node that is dialled by a function may be the test kit's, which has a shim built in.
	if len(snapshot.Config.Shims) == 0 && snapshot.Config.Nodes[node].Dial == nil {
		for i := range offers {
			if offers[i].NeedsShim {
				offers[i].Blocked = primitives.ErrNeedsShim.Error()
			}
		}
	}
	// A result is capped, and a raw stream such as a backup is worthless unless it is whole.
	return slices.DeleteFunc(offers, func(o primitives.Offer) bool { return o.Output == catalog.Raw }), err
}
