package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
)

// ImageNeeds says what a token's caveats may ask about an image. The answers cost requests, which
// other tokens are spared.
type ImageNeeds struct {
	name, id bool
	asked    map[string][]string // by image; see Remembering
}

// imageNeeds reads the caveats of the call's token, which the enforcer has verified by then.
func (l *lookup) imageNeeds() (needs ImageNeeds) {
	contents, err := inner.Of(l.enforcer).Contents(l.call.Token)
	if err != nil || l.renewing {
		return ImageNeeds{name: true, id: true}
	}
	for _, link := range contents.Links {
		for _, text := range link.Caveats {
			// CEL has no way to read a fact without spelling out its name.
			needs.name = needs.name || strings.Contains(text, "image")
			needs.id = needs.id || strings.Contains(text, "image_id")
		}
	}
	return needs
}

// Remembering returns a copy that asks the daemon about each image only once, for one pass over a list. It
// is not safe for concurrent use.
func (n ImageNeeds) Remembering() ImageNeeds {
	if n.id {
		n.asked = map[string][]string{}
	}
	return n
}

// Facts is [Facts], with the other IDs of the image if the token may ask for them.
func (n ImageNeeds) Facts(ctx context.Context, e *engine.Engine, c *engine.Container) (facts enforce.Container, err error) {
	if facts = Facts(c); !n.id {
		return facts, nil
	}
	ids, ok := n.asked[c.ImageKey()]
	if !ok {
		if ids, err = e.ImageIDs(ctx, c); err != nil && !errors.Is(err, engine.ErrNoImage) {
			return enforce.Container{}, err
		}
		if n.asked != nil {
			n.asked[c.ImageKey()] = ids
		}
	}
	if ids == nil {
		facts.ImageID = "" // the image was deleted, so nothing rules out that it had any given ID
		return facts, nil
	}
	facts.ImageAliases = slices.Concat(c.ImageAliases, ids[1:])
	return facts, nil
}

// propose fills in the image's name as this engine would report it, for a container that is to be made.
func (n ImageNeeds) propose(ctx context.Context, e *engine.Engine, c enforce.Container) (_ enforce.Container, err error) {
	if n.name {
		c.Image, c.ImageAliases, err = e.ProposedImage(ctx, c.Image)
	}
	return c, err
}
