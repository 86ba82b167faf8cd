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
	return Cache{cache.New(cacheSize, func(text string, c compiled) int {
		const base, perByte, perInstruction = 4096, 128, 512
		size := base + perByte*len(text)
		if c.program != nil && c.program.cost != nil {
			for _, instructions := range c.program.cost.patternSizes {
				size += perInstruction * instructions
			}
		}
		return size
	})}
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
