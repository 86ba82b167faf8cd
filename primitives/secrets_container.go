package primitives

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/redact"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// secretsLabel names the variables that hold a container's secrets, so that they stay hidden when its
// profile changes, and from a process that has another catalog.
const secretsLabel = "capdock.secrets"

// labelSecrets notes on a container to be made which of its variables are secret.
func (t *target) labelSecrets(spec *bound.Container) {
	for _, profile := range t.fleet.catalog.Entries(capability.Create) {
		if profile.Name == t.request.Profile && len(profile.SecretVariables) > 0 {
			spec.Labels[secretsLabel] = strings.Join(profile.SecretVariables, ",")
		}
	}
}

// containerSecrets returns the secrets that every process in the container inherits. They come from
// the container, since a resolver may have moved on to newer values. Without the label, any variable
// that some profile declares as a secret counts as one.
func (t *target) containerSecrets() (secrets [][]byte) {
	label, labelled := t.container.Labels[secretsLabel]
	variables := strings.Split(label, ",")
	if !labelled {
		variables = nil
		for _, profile := range t.fleet.catalog.Entries(capability.Create) {
			variables = append(variables, profile.SecretVariables...)
		}
	}
	slices.Sort(variables)
	for _, name := range slices.Compact(variables) {
		if value := t.container.Variable(name); value != "" {
			secrets = append(secrets, []byte(value))
		}
	}
	return secrets
}

// secretsOf returns all the secrets that a process can see.
func (t *target) secretsOf(p bound.Process) [][]byte {
	return slices.Concat(p.Private().Secrets, p.Private().Given, t.containerSecrets())
}

// readMasked reads a part of a file with the container's secrets masked.
func (t *target) readMasked(ctx context.Context, s *shim.Session, root wire.Root, name string, part shim.Part) (File, error) {
	content, err := s.ReadPart(ctx, root, name, part)
	file, offset := File{FileInfo: fileInfo(content.Entry), Data: content.Data, Truncated: content.Truncated}, content.Offset
	if part.FirstLine > 0 {
		file.Offset, file.LinesEnd = offset, content.LinesEnd
		file.Truncated = file.Truncated && file.LinesEnd-offset > int64(len(file.Data))
	}
	secrets := t.containerSecrets()
	if err != nil || len(secrets) == 0 || len(file.Data) == 0 {
		return file, err
	}

	// A secret may lie across either end of the range, so what surrounds the range is read too.
	set := redact.NewSet(secrets)
	reach := int64(set.Reach())
	var before, after shim.Content
	if lead := min(offset, reach); lead > 0 {
		before, err = s.Read(ctx, root, name, offset-lead, lead)
	}
	if err == nil && content.Truncated {
		after, err = s.Read(ctx, root, name, offset+int64(len(file.Data)), reach)
	}
	if err != nil {
		return File{}, err
	}
	file.Data = set.Mask(slices.Concat(before.Data, content.Data, after.Data))[len(before.Data):][:len(content.Data):len(content.Data)]
	file.Redacted = !slices.Equal(file.Data, content.Data)
	return file, nil
}

// redactMatches takes the container's secrets out of the lines that a search found.
func (t *target) redactMatches(matches []wire.Match) {
	if secrets := t.containerSecrets(); len(matches) > 0 && len(secrets) > 0 {
		set := redact.NewSet(secrets)
		for i, m := range matches {
			matches[i].Text = set.Line(m.Text, m.Cut)
		}
	}
}

// keepSecrets refuses to write a masked copy of a file over the secret that it holds. That happens when a
// caller reads the file, changes a line and writes it back.
func (t *target) keepSecrets(ctx context.Context, s *shim.Session, root wire.Root, steps []wire.Change) error {
	secrets := t.containerSecrets()
	if len(secrets) == 0 {
		return nil
	}
	set := redact.NewSet(secrets)
	for _, step := range steps {
		if step.Op != wire.Write || !set.MayBeMasked(step.Data) {
			continue
		}
		old, err := s.Read(ctx, root, step.Path, 0, wire.MaxFileSize)
		if _, unreadable := errors.AsType[*wire.Refusal](err); err != nil && !unreadable {
			return err
		}
		if set.Holds(old.Data) && !set.Holds(step.Data) {
			return fmt.Errorf("writing %.200q would replace a secret with its mask; edit the file instead", step.Path)
		}
	}
	return nil
}
