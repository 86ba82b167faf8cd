package engine

import (
	"context"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
)

// A summary is the part of a listed container that is used. Decoding only this saves more time than
// checking the token against each container takes.
type summary struct {
	ID                            string `json:"Id"`
	Names                         []string
	Image, ImageID, State, Status string
	Created                       int64
	Labels                        map[string]string
	NetworkSettings               networkSettings
	Ports                         []listedPort
	HostConfig                    struct{ NetworkMode string }
	ImageManifestDescriptor       struct{ Digest string }
}

// List returns every container that has the labels, stopped ones included.
func (e *Engine) List(ctx context.Context, labels map[string]string) ([]Container, error) {
	var listed []summary
	if err := e.get(ctx, "/containers/json?all=1&"+filterQuery(labelFilters(labels)), &listed); err != nil {
		return nil, err
	}
	containers := make([]Container, len(listed))
	for i := range listed {
		containers[i] = summarize(&listed[i])
		e.nameImage(&containers[i])
		e.dialect().translateContainer(&containers[i])
	}
	if err := e.dialect().completeList(ctx, labels, containers); err != nil {
		return nil, err
	}
	return containers, nil
}

func summarize(s *summary) Container {
	c := Container{ID: s.ID, ImageID: s.ImageID, Labels: known(s.Labels), State: s.State, Status: s.Status, Created: time.Unix(s.Created, 0).UTC()}
	for _, name := range s.Names {
		// The others are aliases of the form /parent/link.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			c.Name = name
		}
	}
	// Once a tag has moved, a list gives the image's ID in its place, and the tag is unknown.
	if s.Image != s.ImageID {
		c.Image = s.Image
	}
	// Before API 1.52, health is only in the status line.
	switch {
	case strings.HasSuffix(s.Status, "(healthy)"):
		c.Health = string(container.Healthy)
	case strings.HasSuffix(s.Status, "(unhealthy)"):
		c.Health = string(container.Unhealthy)
	case strings.HasSuffix(s.Status, "(health: starting)"):
		c.Health = string(container.Starting)
	}
	s.NetworkSettings.fill(&c)
	c.Ports, c.NetworkMode, c.manifest = readPorts(s.Ports), networkKind(s.HostConfig.NetworkMode), s.ImageManifestDescriptor.Digest
	return c
}
