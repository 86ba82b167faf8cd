package caveat

import (
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
)

// Facts describe one call. A container fact that holds its zero value is unbound: a caveat that
// needs it fails, and is never run on a made-up value.
type Facts struct {
	Node, Verb, Effect     string
	Command, Profile, Path string
	Now                    time.Time
	Force                  bool

	// Args holds strings, int64s, bools and lists of strings.
	Args map[string]any

	ID, Name, Image, ImageID, State string
	Labels                          map[string]string
	Created                         time.Time
}

// A Fact is a set of the things that a caveat can read.
type Fact uint

// The facts that a decision may not know yet, or that change by themselves.
const (
	Now Fact = 1 << iota
	Args
	Path
	Force
	State
	labels
	identity

	Container = State | labels | identity
)

type variable struct {
	kind *cel.Type
	fact Fact
}

// variables lists each field of container as a variable of its own, so that each can be unbound.
var variables = map[string]variable{
	"node":               {kind: cel.StringType},
	"verb":               {kind: cel.StringType},
	"effect":             {kind: cel.StringType},
	"command":            {kind: cel.StringType},
	"profile":            {kind: cel.StringType},
	"path":               {cel.StringType, Path},
	"now":                {cel.TimestampType, Now},
	"force":              {cel.BoolType, Force},
	"args":               {cel.MapType(cel.StringType, cel.DynType), Args},
	"container.id":       {cel.StringType, identity},
	"container.name":     {cel.StringType, identity},
	"container.image":    {cel.StringType, identity},
	"container.image_id": {cel.StringType, identity},
	"container.created":  {cel.TimestampType, identity},
	"container.state":    {cel.StringType, State},
	"container.labels":   {cel.MapType(cel.StringType, cel.StringType), labels},
}

// ResolveName gives CEL the value of a variable.
func (r *Run) ResolveName(name string) (any, bool) {
	known := func(s string) (ref.Val, bool) { return r.text(s), s != "" }
	switch name {
	case "node":
		return r.text(r.Node), true
	case "verb":
		return r.text(r.Verb), true
	case "effect":
		return r.text(r.Effect), true
	case "command":
		return r.text(r.Command), true
	case "profile":
		return r.text(r.Profile), true
	case "path":
		return r.text(r.Path), true
	case "now":
		return timestamp(r.Now)
	case "force":
		return r.Force, true
	case "args":
		return r.Args, true
	case "container.id":
		return known(r.ID)
	case "container.name":
		return known(r.Name)
	case "container.image":
		return known(r.Image)
	case "container.image_id":
		return known(r.ImageID)
	case "container.created":
		return timestamp(r.Created)
	case "container.state":
		return known(r.State)
	case "container.labels":
		return labelMap{r}, r.Labels != nil
	}
	return nil, false
}

// extent measures the facts that p can read.
func (f *Facts) extent(p *Program) (x extent) {
	for _, s := range [...]string{f.Node, f.Verb, f.Effect, f.Command, f.Profile, f.Path, f.ID, f.Name, f.Image, f.ImageID, f.State} {
		x.text = max(x.text, len(s))
	}
	x.total = x.text
	if p.Reads(labels) {
		x.elements = len(f.Labels)
		for key, value := range f.Labels {
			x.add(key)
			x.add(value)
		}
	}
	if p.Reads(Args) {
		x.elements = max(x.elements, len(f.Args))
		for name, value := range f.Args {
			x.add(name)
			switch value := value.(type) {
			case string:
				x.add(value)
			case []string:
				x.elements = max(x.elements, len(value))
				for _, s := range value {
					x.add(s)
				}
			}
		}
	}
	return x
}
