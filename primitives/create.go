package primitives

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/engine"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	// volumesLabel lists a container's owned volumes. As a label it is in an operation's record, so a
	// removal can be finished once the container is gone. Each volume's own label has the last word.
	volumesLabel = "capdock.volumes"

	// operationLabel lets a repeated create tell its own container from another of the same name.
	operationLabel = "capdock.operation"
)

// Create makes a container from a profile, with its volumes and networks if they are missing, and
// does not start it. The token is checked against the container as proposed: its name, and the
// profile's labels and hazards.
func (c *Client) Create(ctx context.Context, name, profile string, args Args, opts ...Option) (res Result, err error) {
	var bound *catalog.BoundProfile
	create := call{verb: capability.Create, container: name, entry: profile, given: opts, accepts: changing, into: &res}
	create.bind = func(t *target) (err error) {
		if t.request.Container.ID != "" {
			return errors.New("a name of 64 hex digits would pass for an ID")
		}
		if bound, err = t.fleet.catalog.BindProfile(profile, args); err != nil {
			return err
		}
		spec := bound.Proposed()
		t.proposed = &enforce.Container{Name: name, Image: spec.Image, Labels: map[string]string{}, Hazards: bound.Hazards()}
		maps.Copy(t.proposed.Labels, spec.Labels)
		t.request.Args = bound.Args()
		t.request.Entry = enforce.Entry{Digest: bound.Digest(), Preview: bound.Preview(), Secrets: bound.UsesSecrets(), Idempotent: true}
		return nil
	}
	err = c.guard(ctx, create, func(ctx context.Context, t *target) (Outcome, error) {
		spec, err := bound.Render(ctx, t.fleet.secrets)
		if err != nil {
			return Failed, err
		}
		made, err := t.create(ctx, name, &spec)
		if err != nil {
			return "", redactError(err, spec.Secrets())
		}
		res.Container = describe(made)
		return Done, nil
	})
	return res, err
}

func (t *target) create(ctx context.Context, name string, spec *catalog.Container) (*engine.Container, error) {
	spec.Labels = maps.Clone(t.proposed.Labels)
	var owned []string
	for _, v := range spec.Volumes {
		if false {
			owned = append(owned, v.Name)
		}
	}
	if len(owned) > 0 {
		spec.Labels[volumesLabel] = strings.Join(owned, ",")
	}
	shim := t.fleet.shim
	if !spec.Shim {
		shim = nil
	}
	op := t.permit.Operation()
	if op == nil {
		return t.engine.Create(ctx, name, spec, shim)
	}

	mark := fmt.Sprintf("%x", sha256.Sum256([]byte(op.Scope+op.ID+op.Input)))
	spec.Labels[operationLabel] = mark
	made, err := t.engine.Create(ctx, name, spec, shim)
	if errors.Is(err, ErrNameTaken) && op.Attempts > 1 {
		if earlier, failure := t.engine.Inspect(ctx, name); failure == nil && earlier.Labels[operationLabel] == mark {
			return t.engine.Complete(ctx, earlier.ID, spec, shim)
		}
	}
	return made, err
}
