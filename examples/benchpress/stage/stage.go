// Package stage sets a Docker engine up as a Benchpress node, as an operator would have before the
// service first ran. It is no part of the service, and so it calls the engine directly.
//
// Its image is busybox and the scripts in programs, which stand in for a bench's programs and for
// the database client. A "database" is a folder.
package stage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/capdock/capdock/examples/practice"
)

const prefix = "benchpress-"

// A Machine is an engine on which the three shared containers run.
type Machine struct {
	Host, Image, RootPassword string

	docker *practice.Docker
	found  []network // were there before
}

type network struct{ ID, Name string }

// Local is [Open] on the local engine.
func Local(ctx context.Context) (*Machine, error) {
	docker, err := practice.Find(ctx)
	if err != nil {
		return nil, err
	}
	return Open(ctx, docker)
}

// Open starts the shared containers. If one of their names is taken, it leaves that container alone
// and fails.
func Open(ctx context.Context, docker *practice.Docker) (m *Machine, err error) {
	m = &Machine{Host: docker.Host(), RootPassword: rand.Text(), docker: docker}
	if m.found, err = m.networks(ctx); err != nil {
		return nil, err
	}
	if m.Image, err = image(ctx, docker); err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"Image": %q, "Env": ["ROOT_PASSWORD=%s"], "HostConfig": {"NetworkMode": "bridge"}}`, m.Image, m.RootPassword)
	for _, service := range []string{"db", "cache", "gateway"} {
		if _, err := docker.Run(ctx, prefix+service, config); err != nil {
			return nil, errors.Join(fmt.Errorf("starting %s: %w", prefix+service, err), m.removeImage(context.WithoutCancel(ctx)))
		}
	}
	return m, nil
}

// FillNetwork makes a network that has room for the shared containers, and for no bench.
func (m *Machine) FillNetwork(ctx context.Context, name string) error {
	const ipam = `{"Config": [{"Subnet": "198.18.77.0/29", "AuxiliaryAddresses": {"a": "198.18.77.5", "b": "198.18.77.6"}}]}`
	return m.docker.Call(ctx, "POST", "/networks/create", fmt.Sprintf(`{"Name": %q, "CheckDuplicate": true, "IPAM": %s}`, name, ipam), nil)
}

// BuildShim builds capdock-shim for the engine into dir, and returns its path.
func (m *Machine) BuildShim(ctx context.Context, dir string) (string, error) {
	return m.docker.BuildShim(ctx, dir)
}

// Close removes the stand-in image, its containers, their sites, and the networks made for them.
func (m *Machine) Close(ctx context.Context) error {
	errs := []error{m.removeImage(ctx)}
	networks, err := m.networks(ctx)
	for _, n := range networks {
		if strings.HasPrefix(n.Name, prefix) && !slices.Contains(m.found, n) {
			errs = append(errs, m.docker.Call(ctx, "DELETE", "/networks/"+n.ID, "", nil))
		}
	}
	return errors.Join(append(errs, err)...)
}

// removeImage removes the image's containers and their sites too. Only this machine has used it.
func (m *Machine) removeImage(ctx context.Context) error {
	var containers []struct {
		ID     string
		Mounts []struct{ Name, Destination string }
	}
	filter := url.QueryEscape(fmt.Sprintf(`{"ancestor": [%q]}`, m.Image))
	errs := []error{m.docker.Call(ctx, "GET", "/containers/json?all=1&filters="+filter, "", &containers)}
	for _, c := range containers {
		errs = append(errs, m.docker.Remove(ctx, c.ID))
		for _, mount := range c.Mounts {
			if mount.Destination == "/sites" {
				errs = append(errs, m.docker.Call(ctx, "DELETE", "/volumes/"+mount.Name, "", nil))
			}
		}
	}
	return errors.Join(append(errs, m.docker.RemoveImage(ctx, m.Image))...)
}

func (m *Machine) networks(ctx context.Context) (all []network, err error) {
	err = m.docker.Call(ctx, "GET", "/networks", "", &all)
	return all, err
}
