package caveat

import "github.com/capdock/capdock/internal/cache"

// cacheSize holds some thousands of ordinary caveats.
const cacheSize = 32 << 20

// A Cache compiles each caveat once, mistakes included. It is safe for concurrent use.
type Cache struct{ compiled cache.Cache[compiled] }

type compiled struct {
	program *Program
	err     error
}

// NewCache returns an empty cache.
func NewCache() Cache {
	return Cache{cache.New(cacheSize, weigh)}
}

// weigh bounds the heap that a cache entry holds.
func weigh(text string, c compiled) int {
	const base, perByte, perInstruction, perWideClass = 4096, 256, 256, 32 << 10
	if c.program == nil {
		return base + len(text) + len(c.err.Error())
	}
	return base + perByte*len(text) + perInstruction*c.program.instructions + perWideClass*c.program.wideClasses
}

// Compile is [Compile], remembered.
func (c Cache) Compile(text string) (*Program, error) {
	entry, ok := c.compiled.Get(text)
	if !ok {
		entry.program, entry.err = Compile(text)
		c.compiled.Put(text, entry)
	}
	return entry.program, entry.err
}
