package catalog

import (
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
)

// A stage says when a command is compiled. A command refers only to those of earlier stages.
type stage int

const (
	refersToNone stage = iota
	hasListed
	hasVerify
)

func stageOf(s Command) stage {
	if s.Verify != "" {
		return hasVerify
	}
	for _, p := range s.Params {
		if p.Type == Listed {
			return hasListed
		}
	}
	return refersToNone
}

// listers finds the command that lists each listed parameter of c, and returns their digests.
func (k *compiler) listers(c *command, known []string) (digests []any) {
	for _, p := range k.params {
		if p.Type != Listed {
			continue
		}
		// Whoever controls the container writes the lines, and must gain nothing by that.
		p.reaches = c.effect == capability.Destructive || c.namedUser != "" || c.hasSecrets || len(c.settings.Egress) > 0
		at, by := k.at.Key("params").Key(p.name).Key("by"), k.catalog.commands[p.By]
		switch _, declared := slices.BinarySearch(known, p.By); {
		case p.By == "":
			k.Addf(at, "is required; name the read command that prints the values, one on each line")
		case !declared:
			k.Addf(at, "no command is named %s; %s", quote(p.By), strictyaml.Hint(p.By, known))
		case by == nil || by.stage != refersToNone:
			k.Addf(at, "%s has a verify or a listed parameter of its own; name a command that has neither", quote(p.By))
		case !by.runsAside() || by.hasSecrets:
			k.Addf(at, "%s must be a read command with no secrets, confirm, egress, stdin_data, detach or raw output", quote(p.By))
		case by.namedUser != "" && by.namedUser != c.namedUser:
			k.Addf(at, "%s names another user; give both commands the same user, or give it none", quote(p.By))
		default:
			k.lend(at, by.entry)
			p.by, digests = by, append(digests, by.digest)
		}
	}
	return digests
}

// runsAside reports whether c may run under the permit of another command.
func (c *command) runsAside() bool {
	s := c.settings
	return c.effect == capability.Read && !c.confirm && len(s.Egress) == 0 && !s.StdinData && !s.Detach && s.Output != bound.Raw
}

// bindListings binds the commands that must print b's listed values. They run as user.
func (b binding) bindListings(user string) (listings []bound.Listing, err error) {
	for _, p := range b.entry.params {
		if p.by == nil {
			continue
		}
		by, err := p.by.bindAs(aside{user: user}, b.lend(p.by.entry))
		if err != nil {
			return nil, err
		}
		listings = append(listings, bound.Listing{Param: p.name, Value: b.values[p.index][0], By: by})
	}
	return listings, nil
}

// An aside says how a command runs when another calls for it. The zero one is a call of its own.
type aside struct {
	user    string // that of the command whose values it lists
	checked bool   // it is a verify, whose listed values were looked for before the command ran
}
