package enforce

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// A Request describes one call. Node, Verb and Container are enough for most verbs.
type Request struct {
	Node      string          `json:"node"`
	Verb      capability.Verb `json:"verb"`
	Container Container       `json:"container,omitzero"`

	// Command, Profile and Root name the catalog entry of an exec, a create or a file verb.
	Command string `json:"command,omitzero"`
	Profile string `json:"profile,omitzero"`
	Root    string `json:"root,omitzero"`
	Args    []Arg  `json:"args,omitempty"`

	// Effect is what the command of an exec declares. If it declares none it counts as destructive.
	// Every other verb has its own.
	Effect capability.Effect `json:"effect,omitzero"`

	// Paths are the files that the call touches: clean, and relative to their root. Deletes are
	// those that a file-write also deletes; the token must allow them as a file-delete.
	Paths   []string `json:"paths,omitempty"`
	Deletes []string `json:"deletes,omitempty"`

	// Reads are the files whose content the outcome of a change reveals, as an edit's does. The
	// token must allow them as a file-read. They follow from the call's Data, so digests leave them out.
	Reads []string `json:"reads,omitempty"`

	Force bool `json:"force,omitzero"`

	// Options holds whatever else changes what the call does. Approvals and operation IDs cover it.
	// Caveats see two of them: volumes, which is "true" if a remove also deletes the container's data, and
	// the signal of a kill.
	Options map[string]string `json:"options,omitempty"`

	Entry Entry `json:"entry,omitzero"`

	// Data returns a digest of the bytes that the call sends. It is called at most once, and only
	// if an approval or an operation ID has to cover them.
	Data func() (string, error) `json:"-"`

	// Details returns lines that tell an approver what those bytes are. They follow the preview in an
	// [ApprovalRequest], and are in no error, audit record or operation, so they may show content.
	// Data must cover all that they say.
	Details func() []string `json:"-"`

	Approvals []Approval `json:"-"`

	// Operation is an ID of the caller's choosing that makes the call safe to repeat. See
	// [Enforcer.Begin].
	Operation string `json:"operation,omitzero"`

	// Background says not to wait if that operation is running, but to answer with its record as it is.
	Background bool `json:"-"`
}

// Entry holds what the catalog declares of the command, profile or root in a request.
type Entry struct {
	Digest     string   `json:"digest,omitzero"`   // changes whenever the entry does
	Preview    []string `json:"preview,omitempty"` // what will run, in lines for an approver; no operation ID covers it
	Confirm    bool     `json:"confirm,omitzero"`  // it always needs an approval
	Idempotent bool     `json:"idempotent,omitzero"`
	Secrets    bool     `json:"secrets,omitzero"`
	Egress     bool     `json:"egress,omitzero"`
}

// A Container holds the facts of the container that a call acts on. A fact left at its zero value
// is unknown, and whatever depends on it is refused. So a container with no labels has an empty
// map, not a nil one, and one with no hazards has an empty slice.
type Container struct {
	ID      string            `json:"id,omitzero"`
	Name    string            `json:"name,omitzero"`
	Image   string            `json:"image,omitzero"`
	ImageID string            `json:"image_id,omitzero"`
	Labels  map[string]string `json:"labels,omitzero"`
	State   string            `json:"state,omitzero"`
	Created time.Time         `json:"created,omitzero"`

	// ImageAliases are other names and IDs that the node has for the image. Caveats try them as well.
	ImageAliases []string `json:"image_aliases,omitempty"`

	// Started is when it last started. A repeated start or stop compares it with the recorded one, to see
	// whether the container has run since.
	Started time.Time `json:"started,omitzero"`

	// Hazards matters only to exec, create and the file verbs.
	Hazards []capability.Hazard `json:"hazards,omitempty"`
}

// reference is how a caller would name the container.
func (c *Container) reference() string { return cmp.Or(c.Name, c.ID) }

// effect is the gravest effect of the request.
func (r *Request) effect() capability.Effect {
	if len(r.Deletes) > 0 {
		return capability.Destructive
	}
	return r.effectOf(r.Verb)
}

func (r *Request) effectOf(verb capability.Verb) capability.Effect {
	return cmp.Or(verb.Effect(), r.Effect, capability.Destructive)
}

// sources returns the files that the request only reads on the way to changing others.
func (r *Request) sources() []string {
	if len(r.Reads) == 0 {
		return nil
	}
	changed := slices.Concat(r.Paths, r.Deletes)
	slices.Sort(changed)
	var sources []string
	for _, path := range r.Reads {
		if _, found := slices.BinarySearch(changed, path); !found {
			sources = append(sources, path)
		}
	}
	return sources
}

// repeatable reports whether making the call twice does no more than making it once.
func (r *Request) repeatable() bool {
	return verbs.Of(r.Verb).Repeatable || r.Entry.Idempotent || r.effect() == capability.Read
}

// check refuses a request that makes no sense, whatever the token.
func (r *Request) check() error {
	switch verb := verbs.Of(r.Verb); {
	case verb.Name == "":
		return badRequest("the verb is none of %v", capability.Verbs())
	case r.Node == "":
		return badRequest("no node is named")
	case r.Effect != "" && !r.Effect.Valid():
		return badRequest("the effect is none of read, write and destructive")
	case verb.Entry == verbs.Command && r.Command == "", verb.Entry == verbs.Profile && r.Profile == "", verb.Entry == verbs.Root && r.Root == "":
		return badRequest("exec needs a command, create a profile, and the file verbs a root")
	case len(r.Deletes) > 0 && r.Verb != capability.FileWrite:
		return badRequest("only a file-write can also delete")
	case len(r.Reads) > 0 && r.Verb != capability.FileWrite && r.Verb != capability.FileDelete:
		return badRequest("only a file-write or a file-delete can also read")
	case len(r.Approvals) > capability.MaxQuorum:
		return badRequest("%d approvals; the limit is %d", len(r.Approvals), capability.MaxQuorum)
	case r.Operation != "" && !names.Valid(r.Operation):
		return badRequest("an operation ID has %s", names.Rule)
	}
	for _, paths := range [...][]string{r.Paths, r.Deletes, r.Reads} {
		if i := slices.IndexFunc(paths, unclean); i >= 0 {
			return badRequest("the path %.200q is not clean and relative to its root", paths[i])
		}
	}
	return checkArgs(r.Args)
}

func unclean(path string) bool { return !fs.ValidPath(path) }

func badRequest(format string, args ...any) error {
	return &Denial{Code: CodeRequest, Reason: fmt.Sprintf(format, args...)}
}
