// Package cache remembers what is costly to work out from a string, in bounded memory.
package cache

import (
	"strings"

	"github.com/maypok86/otter/v2"
)

// A Cache favours the keys that are asked for often, so that a stream of new ones does not push
// them out. It starts no goroutine, and is safe for concurrent use.
type Cache[V any] struct{ entries *otter.Cache[string, V] }

// New returns a cache that holds at most capacity bytes, as size reckons them.
func New[V any](capacity uint64, size func(key string, value V) int) Cache[V] {
	return Cache[V]{otter.Must(&otter.Options[string, V]{
		MaximumWeight: capacity,
		Weigher:       func(key string, value V) uint32 { return uint32(size(key, value)) },
		Executor:      func(upkeep func()) { upkeep() },
	})}
}

// Get returns the value kept under key.
func (c Cache[V]) Get(key string) (V, bool) { return c.entries.GetIfPresent(key) }

// Put keeps value under a copy of key, which may be part of a string that holds a secret.
func (c Cache[V]) Put(key string, value V) { c.entries.Set(strings.Clone(key), value) }
