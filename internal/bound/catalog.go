// Package bound is a catalog as the gate sees it. Package catalog builds it, and shows users none of it.
//
// Use takes two steps. Binding checks a caller's arguments, and gives all that a decision needs.
// Rendering comes after the decision, and is the only step that fetches secrets. What binding returns
// shares memory with the catalog, and must not be changed.
package bound

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/internal/verbs"
)

// A Catalog is what a *catalog.Catalog holds; see [Of]. A nil one declares nothing.
type Catalog struct {
	commands []Declared[Command]
	profiles []Declared[Profile]
	roots    []Declared[Root]
}

// Declared is an entry, and the way to bind it.
type Declared[T Command | Profile | Root] struct {
	Entry

	// Bind copies args. Its error is an [*ArgError].
	Bind func(args map[string]any) (*T, error)
}

// An Entry describes a command, profile or root to those who may call it.
type Entry struct {
	Name        string
	Description string
	Effect      capability.Effect // empty for a root, where it depends on the verb

	// These are set for commands only.
	Confirm, Idempotent, StdinData bool
	Output                         Output
	Argv, Egress                   []string // with slots, as {name}
	NeedsShim                      bool
	OKExit                         []int

	// Secrets says that a command or profile uses one. Pulls says that a profile may fetch its image.
	Secrets, Pulls bool

	// CallerSecrets names the secrets that a caller must pass, in order.
	CallerSecrets []string

	// MatchLine, for a command only, finds the arguments with which it renders a line.
	MatchLine func(Line) (Match, error)

	// MatchRequest is the same for a profile, and MatchPath for a root that holds a path.
	MatchRequest func(*Request) (Match, error)
	MatchPath    func(absolute string) (Match, error)

	// HasImage, for a profile only, reports whether some arguments give it that image.
	HasImage func(image string) bool

	// SecretVariables, for a profile only, names the variables in which its container holds secrets.
	SecretVariables []string

	// Needs is set for a profile only.
	Needs Needs

	// Params holds each parameter's name and default, and whether all of its values are declared.
	Params []enforce.Arg

	// Schema returns a JSON Schema for the arguments. A parameter that listed names becomes an enum
	// of those values that it also admits. The schema guides a caller; binding decides.
	Schema func(listed map[string][]string) json.RawMessage
}

// An Output is a catalog.Output.
type Output string

// The kinds of output that change how a command is run.
const (
	JSON Output = "json"
	Raw  Output = "raw"
)

// NewCatalog takes each list sorted by name.
func NewCatalog(commands []Declared[Command], profiles []Declared[Profile], roots []Declared[Root]) *Catalog {
	return &Catalog{commands, profiles, roots}
}

func (c *Catalog) orEmpty() *Catalog {
	if c == nil {
		return &Catalog{}
	}
	return c
}

// Entries returns what a call of the verb can name, sorted by name. If it names nothing, that is
// one zero Entry, which has no Schema.
func (c *Catalog) Entries(verb capability.Verb) []Entry {
	switch c = c.orEmpty(); verbs.Of(verb).Entry {
	case verbs.Command:
		return entries(c.commands)
	case verbs.Profile:
		return entries(c.profiles)
	case verbs.Root:
		return entries(c.roots)
	}
	return []Entry{{}}
}

func entries[T Command | Profile | Root](list []Declared[T]) (all []Entry) {
	for _, declared := range list {
		all = append(all, declared.Entry)
	}
	return all
}

// Command binds the named command. The error is an [*UnknownError] or an [*ArgError].
func (c *Catalog) Command(name string, args map[string]any) (*Command, error) {
	return bind(c.orEmpty().commands, "command", name, args)
}

// Profile is [Catalog.Command] for a profile. It also refuses arguments that make a hazard which the
// profile does not name.
func (c *Catalog) Profile(name string, args map[string]any) (*Profile, error) {
	return bind(c.orEmpty().profiles, "profile", name, args)
}

// Root is [Catalog.Command] for a root.
func (c *Catalog) Root(name string, args map[string]any) (*Root, error) {
	return bind(c.orEmpty().roots, "root", name, args)
}

func bind[T Command | Profile | Root](list []Declared[T], kind, name string, args map[string]any) (*T, error) {
	i, ok := slices.BinarySearchFunc(list, name, func(d Declared[T], name string) int { return strings.Compare(d.Name, name) })
	if !ok {
		return nil, &UnknownError{kind, name}
	}
	return list[i].Bind(args)
}

// A Call is what a decision needs to know of an entry with checked arguments.
type Call struct {
	Name string
	Args []enforce.Arg // sorted by name, with defaults filled in

	// Entry's digest covers the roots and commands that it refers to. It does not depend on the
	// arguments, nor on how the YAML was laid out. Its preview shows each secret as its reference.
	Entry enforce.Entry
}

// An UnknownError says that the catalog declares nothing by a name. It suggests no other, since
// the caller may not be allowed to know them.
type UnknownError struct {
	Kind string // "command", "profile" or "root"
	Name string
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("the catalog declares no %s %s", e.Kind, strictyaml.Quote(e.Name))
}

// An ArgError says that an argument was refused. It never holds the value.
type ArgError struct {
	Kind  string // "command", "profile" or "root"
	Name  string // of that entry
	Param string
	Rule  string

	Secret bool // Param names a secret
}

func (e *ArgError) Error() string {
	if e.Secret {
		return fmt.Sprintf("%s %s: secret %s: %s", e.Kind, strictyaml.Quote(e.Name), strictyaml.Quote(e.Param), e.Rule)
	}
	return fmt.Sprintf("%s %s: argument %s %s", e.Kind, strictyaml.Quote(e.Name), strictyaml.Quote(e.Param), e.Rule)
}
