package caveat

import (
	"time"

	"github.com/google/cel-go/cel"
)

// Facts describe one call. A container fact that holds its zero value is unbound: a caveat that
// needs it fails, and is never run on a made-up value.
type Facts struct {
	Node, Verb, Effect     string
	Command, Profile, Path string
	Now                    time.Time
	Force, Volumes         bool

	// Signal is empty unless the verb is kill. There, an empty one is unbound.
	Signal string

	// Args holds strings, int64s, bools and lists of strings.
	Args map[string]any

	ID, Name, Image, ImageID, State string
	Labels                          map[string]string
	Created                         time.Time

	// ImageAliases are other names and IDs of the image, beyond the spellings that follow from Image.
	ImageAliases []string
}

// A Fact is a set of the things that a caveat can read.
type Fact uint

// The facts that a decision may not know yet, or that change by themselves.
const (
	Now Fact = 1 << iota
	Args
	Path
	Options
	State
	Name
	ID
	labels
	origin
	call // which node, verb and entry: always known

	Container = State | Name | ID | labels | origin
)

const (
	argsVariable   = "args"
	labelsVariable = "container.labels"
)

type variable struct {
	kind *cel.Type
	fact Fact
}

// variables lists each field of container as a variable of its own, so that each can be unbound.
var variables = map[string]variable{
	"node":              {cel.StringType, call},
	"verb":              {cel.StringType, call},
	"effect":            {cel.StringType, call},
	"command":           {cel.StringType, call},
	"profile":           {cel.StringType, call},
	"path":              {cel.StringType, Path},
	"now":               {cel.TimestampType, Now},
	"force":             {cel.BoolType, Options},
	"volumes":           {cel.BoolType, Options},
	signalVariable:      {cel.StringType, Options},
	argsVariable:        {cel.MapType(cel.StringType, cel.DynType), Args},
	"container.id":      {cel.StringType, ID},
	"container.name":    {cel.StringType, Name},
	imageVariable:       {cel.StringType, origin},
	imageIDVariable:     {cel.StringType, origin},
	"container.created": {cel.TimestampType, origin},
	"container.state":   {cel.StringType, State},
	labelsVariable:      {cel.MapType(cel.StringType, cel.StringType), labels},
}

// ResolveName gives CEL the value of a variable.
func (r *Run) ResolveName(name string) (any, bool) {
	switch name {
	case "now":
		return timestamp(r.Now)
	case "force":
		return r.Force, true
	case "volumes":
		return r.Volumes, true
	case argsVariable:
		return r.Args, true
	case "container.created":
		return timestamp(r.Created)
	case labelsVariable:
		return labelMap{r}, r.Labels != nil
	case runVariable:
		return r, true
	}
	text, bound := r.textOf(name)
	return r.text(text), bound
}

// textOf returns the value of a variable that is a string.
func (f *Facts) textOf(name string) (text string, bound bool) {
	switch name {
	case "node":
		return f.Node, true
	case "verb":
		return f.Verb, true
	case "effect":
		return f.Effect, true
	case "command":
		return f.Command, true
	case "profile":
		return f.Profile, true
	case "path":
		return f.Path, true
	case signalVariable:
		return f.Signal, f.Signal != "" || f.Verb != "kill"
	case "container.id":
		text = f.ID
	case "container.name":
		text = f.Name
	case imageVariable:
		text = f.Image
	case imageIDVariable:
		text = f.ImageID
	case "container.state":
		text = f.State
	}
	return text, text != ""
}
