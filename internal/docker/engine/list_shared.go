package engine

import (
	"context"
	"sync"
	"time"
)

// maxListWait is how long a list waits for the one before it, which may never be answered.
const maxListWait = time.Second

// sharedLists lets callers who list at the same time share a request. They join only one that has not been sent,
// so each answer is from after its caller asked.
type sharedLists struct {
	mu     sync.Mutex
	unsent *sharedList
	sent   *sharedList // the latest, until it is answered
}

type sharedList struct {
	waiting int
	cancel  context.CancelFunc
	done    chan struct{}

	containers []Container
	err        error
}

// ListAll is [Engine.List] with no labels. Other callers may get the same slice, so it must not be changed.
func (e *Engine) ListAll(ctx context.Context) ([]Container, error) {
	s := &e.lists
	s.mu.Lock()
	list := s.unsent
	if list == nil {
		// The request lasts as long as any of its callers waits.
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		list = &sharedList{cancel: cancel, done: make(chan struct{})}
		s.unsent = list
		go e.sendList(shared, list, s.sent)
	}
	list.waiting++
	s.mu.Unlock()

	select {
	case <-list.done:
		return list.containers, list.err
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if list.waiting--; list.waiting == 0 {
		if list.cancel(); s.unsent == list {
			s.unsent = nil
		}
	}
	return nil, context.Cause(ctx)
}

func (e *Engine) sendList(ctx context.Context, list, before *sharedList) {
	defer list.cancel()
	if before != nil {
		select {
		case <-before.done:
		case <-time.After(maxListWait):
		case <-ctx.Done():
		}
	}
	s := &e.lists
	s.mu.Lock()
	if s.unsent == list {
		s.unsent, s.sent = nil, list
	}
	s.mu.Unlock()

	list.containers, list.err = e.List(ctx, nil)
	s.mu.Lock()
	if s.sent == list {
		s.sent = nil
	}
	s.mu.Unlock()
	close(list.done)
}
