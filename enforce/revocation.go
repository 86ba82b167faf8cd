package enforce

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
)

const (
	// revocationLease is how long an enforcer trusts its copy of the revoked set.
	revocationLease = time.Second

	// revocationMargin covers machines whose monotonic clocks run at slightly different rates.
	revocationMargin = 10 * time.Millisecond

	// filterWords makes a filter of 256 KiB, which 100,000 revocations leave 95% clear.
	filterWords = 1 << 15
)

// Revoke ends a link and all of its descendants, and cancels what they are running. It takes a
// second: once it returns nil, no enforcer on the same store authorizes them. If it returns an
// error they may or may not be revoked, so call it again.
func (e *Enforcer) Revoke(ctx context.Context, id capability.ID) error {
	switch {
	case e.store == nil:
		return fmt.Errorf("revoke: %w", ErrNoStore)
	case !id.Valid():
		// The text is not repeated: it may be a token, pasted in place of its ID.
		return errors.New("revoke: a link ID is 64 lower-case hex digits")
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := e.store.Revoke(limited, id); err != nil {
		return fmt.Errorf("revoke: the store is unavailable: %w", err)
	}
	select {
	case <-time.After(revocationLease + revocationMargin):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("revoke: stored, but enforcers may not know for another second: %w", context.Cause(ctx))
	}
}

// revocations is a leased copy of the store's revoked set.
type revocations struct {
	store      Store
	refreshing chan struct{} // held by the one caller who is asking the store

	mu     sync.RWMutex
	ids    idSet
	cursor int64
	asOf   time.Time // on the monotonic clock, from before the last query
}

func newRevocations(store Store) *revocations {
	return &revocations{store: store, refreshing: make(chan struct{}, 1)}
}

// check denies if a link is revoked, or if that cannot be known.
func (r *revocations) check(ctx context.Context, links []capability.Link) error {
	revoked, fresh := r.find(links)
	if revoked < 0 && !fresh {
		// A slow query, such as the first on a large set, brings a copy that is stale already.
		if err := ask(ctx, func(ctx context.Context) (err error) {
			for err == nil && revoked < 0 && !fresh {
				err = r.refresh(ctx)
				revoked, fresh = r.find(links)
			}
			return err
		}); err != nil {
			return err
		}
	}
	if revoked >= 0 {
		return linkDenial(CodeRevoked, revoked, "is revoked")
	}
	return nil
}

func (r *revocations) find(links []capability.Link) (revoked int, fresh bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i := range links {
		if r.ids.has(links[i].ID) {
			return i, true
		}
	}
	return -1, time.Since(r.asOf) < revocationLease
}

func (r *revocations) refresh(ctx context.Context) error {
	select {
	case r.refreshing <- struct{}{}:
		defer func() { <-r.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, fresh := r.find(nil); fresh || ctx.Err() != nil {
		return ctx.Err()
	}
	asOf := time.Now()
	ids, cursor, err := r.store.Revocations(ctx, r.cursor)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.ids.add(id)
	}
	if r.cursor = cursor; len(ids) < RevocationsPage {
		r.asOf = asOf
	}
	return nil
}

// An idSet is a set that is quick to say no. A miss in a large map costs several trips to memory, and
// nearly every check is a miss, so one bit for each ID is tested first.
type idSet struct {
	exact  map[capability.ID]struct{}
	filter *[filterWords]uint64
	seed   maphash.Seed
}

func (s *idSet) add(id capability.ID) {
	if s.exact == nil {
		*s = idSet{map[capability.ID]struct{}{}, new([filterWords]uint64), maphash.MakeSeed()}
	}
	word, bit := s.place(id)
	*word |= bit
	s.exact[id] = struct{}{}
}

func (s *idSet) has(id capability.ID) (found bool) {
	if s.exact == nil {
		return false
	}
	if word, bit := s.place(id); *word&bit != 0 {
		_, found = s.exact[id]
	}
	return found
}

func (s *idSet) place(id capability.ID) (word *uint64, bit uint64) {
	hash := maphash.String(s.seed, string(id))
	return &s.filter[hash/64%filterWords], 1 << (hash % 64)
}
