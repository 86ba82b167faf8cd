package learn

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives/catalog"
)

// A section is a draft's commands, profiles or roots.
type section struct {
	key      string
	verb     capability.Verb
	node     *yaml.Node
	disabled []string // entries to be written as comments
	taken    []string // names
}

func parseCatalog(sections *yaml.Node) (*bound.Catalog, error) {
	written, err := encode(sections)
	if err != nil {
		return nil, err
	}
	c, err := catalog.Parse([]byte(written))
	return bound.Of(c), err
}

// compile returns what the catalog makes of an entry on its own.
func (s *section) compile(entry *yaml.Node) (bound.Entry, error) {
	c, err := parseCatalog(mapping(text(s.key), mapping(text("entry"), entry)))
	if err != nil {
		return bound.Entry{}, ruleOf(err)
	}
	return c.Entries(s.verb)[0], nil
}

// usable reports whether an entry loads, and does not run what its caller picks.
func (s *section) usable(entry *yaml.Node) bool {
	compiled, err := s.compile(entry)
	return err == nil && !compiled.Confirm
}

func (s *section) renders(entry *yaml.Node, c *call) bool {
	compiled, err := s.compile(entry)
	if err == nil {
		_, err = c.match(&compiled)
	}
	return err == nil
}

func (s *section) name(wanted string) string {
	name := unique(wanted, "-", s.taken)
	s.taken = append(s.taken, name)
	return name
}

func (s *section) add(name string, entry *yaml.Node, comments ...string) {
	key := text(name)
	if len(comments) > 0 {
		key.HeadComment = asComment(strings.Join(comments, "\n"))
	}
	s.node.Content = append(s.node.Content, key, entry)
}

// disable writes an entry as a comment, below the reasons.
func (s *section) disable(name string, entry *yaml.Node, reasons ...string) error {
	written, err := encode(mapping(text(name), entry))
	s.disabled = append(s.disabled, asComment(strings.Join(reasons, "\n"))+"\n"+strings.TrimSpace(written))
	return err
}

// match is what the gateway asks of an entry.
func (c *call) match(entry *bound.Entry) (bound.Match, error) {
	if c.Verb == capability.Create {
		return entry.MatchRequest(&c.Request)
	}
	return entry.MatchLine(bound.Line{Argv: c.Cmd, User: c.User, Dir: c.Dir, Env: c.Env})
}

// A fit is an entry that renders a call.
type fit struct {
	entry string
	args  []enforce.Arg
}

// fits returns the entries that render a call. If there is none, miss says how one that comes near differs.
func (c *call) fits(cat *bound.Catalog, entries []bound.Entry) (found []fit, miss error) {
	for i := range entries {
		m, err := c.match(&entries[i])
		var args []enforce.Arg
		if err == nil {
			args, err = c.bind(cat, entries[i].Name, m.Args)
		}
		if err == nil {
			found = append(found, fit{entries[i].Name, args})
		} else if !errors.Is(err, bound.ErrUnrelated) {
			miss = errors.New(entries[i].Name + " " + err.Error())
		}
	}
	return found, miss
}

func (c *call) bind(cat *bound.Catalog, name string, args map[string]any) ([]enforce.Arg, error) {
	if c.Verb == capability.Create {
		p, err := cat.Profile(name, args)
		if err != nil {
			return nil, err
		}
		return p.Args, nil
	}
	command, err := cat.Command(name, args)
	if err != nil {
		return nil, err
	}
	return command.Args, nil
}

func (c *call) hasWithheld() bool {
	holds := func(text string) bool { return strings.Contains(text, withheld) }
	for _, value := range c.Labels {
		if holds(value) {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(c.Entrypoint, c.Cmd, c.HealthArgv), holds)
}
