package enforce

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
)

const (
	// revocationLease is how long an enforcer trusts what it knows of revocations.
	revocationLease = time.Second

	// maxKnownLinks bounds the cache of links at about 10 MB. Past it, each link in use is looked up again.
	maxKnownLinks = 100_000
)

// revocations knows whether the links in use are revoked. It looks a link up when it first sees it, and
// then follows the store's new revocations, so neither time nor memory depends on how many there are.
type revocations struct {
	store      ledger.Store
	refreshing chan struct{} // held by the one caller who is asking for new revocations

	mu      sync.RWMutex
	revoked map[capability.ID]bool
	cursor  int64     // revoked takes account of every revocation up to this one
	asOf    time.Time // on the monotonic clock, from before the last query
}

func newRevocations(store ledger.Store) *revocations {
	return &revocations{store: store, refreshing: make(chan struct{}, 1), revoked: map[capability.ID]bool{}, cursor: math.MaxInt64}
}

// A chainStatus is what the cache knows of a chain, without asking the store.
type chainStatus struct {
	revoked int // the index of a revoked link, or -1
	unseen  []capability.ID
	fresh   bool
	cursor  int64
}

func (k chainStatus) settled() bool { return k.revoked >= 0 || k.fresh && len(k.unseen) == 0 }

// check denies if a link is revoked, or if that cannot be known.
func (r *revocations) check(ctx context.Context, links []capability.Link) error {
	known := r.find(links)
	if !known.settled() {
		// A slow query brings an answer that is stale already, so this may take more than one.
		if err := ask(ctx, func(ctx context.Context) (err error) {
			for ; err == nil && !known.settled(); known = r.find(links) {
				if known.fresh {
					err = r.lookUp(ctx, known)
				} else {
					err = r.refresh(ctx)
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	if known.revoked >= 0 {
		return linkDenial(CodeRevoked, known.revoked, "is revoked")
	}
	return nil
}

func (r *revocations) find(links []capability.Link) chainStatus {
	r.mu.RLock()
	defer r.mu.RUnlock()
	known := chainStatus{revoked: -1, fresh: time.Since(r.asOf) < revocationLease, cursor: r.cursor}
	for i := range links {
		switch revoked, seen := r.revoked[links[i].ID]; {
		case revoked:
			known.revoked = i
			return known
		case !seen:
			known.unseen = append(known.unseen, links[i].ID)
		}
	}
	return known
}

// lookUp learns about links that have not been seen.
func (r *revocations) lookUp(ctx context.Context, known chainStatus) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	revoked, err := r.store.Revoked(ctx, known.unseen)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cursor != known.cursor {
		return nil // a refresh ran meanwhile and skipped these links, so this answer may miss a revocation
	}
	if len(r.revoked) >= maxKnownLinks {
		clear(r.revoked)
	}
	for _, id := range known.unseen {
		if _, seen := r.revoked[id]; !seen {
			r.revoked[id] = false
		}
	}
	for _, id := range revoked {
		r.revoked[id] = true
	}
	return nil
}

// refresh learns of new revocations.
func (r *revocations) refresh(ctx context.Context) error {
	select {
	case r.refreshing <- struct{}{}:
		defer func() { <-r.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	known := r.find(nil)
	if known.fresh || ctx.Err() != nil {
		return ctx.Err()
	}
	asOf := time.Now()
	ids, latest, err := r.store.Revocations(ctx, known.cursor)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(ids) == ledger.RevocationsPage {
		clear(r.revoked) // looking up the links in use is quicker than reading on
	}
	for _, id := range ids {
		if _, seen := r.revoked[id]; seen {
			r.revoked[id] = true
		}
	}
	r.cursor, r.asOf = latest, asOf
	return nil
}
