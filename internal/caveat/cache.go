package caveat

import (
	"github.com/google/cel-go/common/ast"

	"github.com/capdock/capdock/internal/cache"
)

// These hold some thousands of ordinary caveats, and some hundreds of their outlines.
const programsSize, outlinesSize = 32 << 20, 8 << 20

// A Cache compiles each caveat once, mistakes included. It is safe for concurrent use.
type Cache struct {
	compiled cache.Cache[compiled]
	outlines cache.Cache[*ast.AST] // nil for one that does not compile
}

type compiled struct {
	program *Program
	err     error
}

// NewCache returns an empty cache.
func NewCache() Cache {
	return Cache{cache.New(programsSize, weigh), cache.New(outlinesSize, weighTree)}
}

// weighTree bounds the heap that an outline holds.
func weighTree(text string, _ *ast.AST) int {
	const base, perByte = 4096, 256
	return base + perByte*len(text)
}

// weigh bounds the heap that a caveat holds, which includes a tree.
func weigh(text string, c compiled) int {
	const base, perClause, perInstruction, perWideClass = 4096, 1024, 256, 32 << 10
	if c.program == nil {
		return base + len(text) + len(c.err.Error())
	}
	patterns := perInstruction*c.program.patterns.Instructions + perWideClass*c.program.patterns.WideClasses
	if c.program.clauses > 0 {
		patterns *= 3 // a clause compiles its patterns again, and so does the loop around it
	}
	return weighTree(text, nil) + perClause*c.program.clauses + patterns
}

// Compile is [Compile], remembered.
func (c Cache) Compile(text string) (*Program, error) {
	entry, ok := c.compiled.Get(text)
	if !ok {
		if entry.program = c.fromOutline(text); entry.program == nil {
			entry.program, entry.err = Compile(text)
		}
		c.compiled.Put(text, entry)
	}
	return entry.program, entry.err
}

// fromOutline returns nil if anything is amiss, since only the text itself has the positions to say what.
func (c Cache) fromOutline(text string) *Program {
	if checkText(text) != nil {
		return nil
	}
	o, ok := outlineOf(text)
	if !ok {
		return nil
	}
	numbered, ok := c.outlines.Get(o.text)
	if !ok {
		numbered, _ = typedTree(o.text)
		c.outlines.Put(o.text, numbered)
	}
	if numbered == nil {
		return nil
	}
	tree, ok := o.fill(numbered)
	if !ok {
		return nil
	}
	program, _ := prepare(tree)
	return program
}
