// Package stage sets a Docker engine up as a Benchpress node, as an operator would have before the
// service first ran. It is no part of the service, and so it calls the engine directly.
//
// Its images are busybox and the scripts in programs, which stand in for a bench's programs and for
// the database's. A "database" is a folder. The service pulls the database's image from a registry on loopback.
package stage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/capdock/capdock/examples/practice"
)

const prefix = "benchpress-"

// A Machine is an engine on which the cache and the gateway run. The service starts the database server itself.
type Machine struct {
	Host, RootPassword string
	Image              string // for a bench; the engine has it
	DatabaseImage      string // the engine must pull it

	docker *practice.Docker
	found  []network // were there before
}

type network struct{ ID, Name string }

// Local is [Open] on the local engine.
func Local(ctx context.Context, registry net.Listener) (*Machine, error) {
	docker, err := practice.Find(ctx)
	if err != nil {
		return nil, err
	}
	return Open(ctx, docker, registry)
}

// Open starts the cache and the gateway. If one of their names is taken, it leaves that container alone
// and fails. It serves a registry until the listener, which must be on the engine's loopback, is closed.
func Open(ctx context.Context, docker *practice.Docker, registry net.Listener) (m *Machine, err error) {
	m = &Machine{Host: docker.Host(), RootPassword: rand.Text(), docker: docker}
	if m.found, err = m.networks(ctx); err != nil {
		return nil, err
	}
	files, err := standIns(ctx)
	if err != nil {
		return nil, err
	}
	if m.DatabaseImage, err = serveImage(registry, files); err != nil {
		return nil, err
	}
	if m.Image, err = docker.MakeImage(ctx, "capdock-benchpress", files...); err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"Image": %q, "HostConfig": {"NetworkMode": "bridge"}}`, m.Image)
	for _, service := range []string{"cache", "gateway"} {
		if _, err := docker.Run(ctx, prefix+service, config); err != nil {
			return nil, errors.Join(fmt.Errorf("starting %s: %w", prefix+service, err), m.removeImage(context.WithoutCancel(ctx), m.Image))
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

// Close removes the stand-in images, their containers and data, and the networks made for them.
func (m *Machine) Close(ctx context.Context) error {
	errs := []error{m.removeImage(ctx, m.Image)}
	if pulled := m.docker.Call(ctx, "GET", "/images/"+m.DatabaseImage+"/json", "", nil) == nil; pulled {
		errs = append(errs, m.removeImage(ctx, m.DatabaseImage))
	}
	networks, err := m.networks(ctx)
	for _, n := range networks {
		if strings.HasPrefix(n.Name, prefix) && !slices.Contains(m.found, n) {
			errs = append(errs, m.docker.Call(ctx, "DELETE", "/networks/"+n.ID, "", nil))
		}
	}
	return errors.Join(append(errs, err)...)
}

// removeImage removes the image's containers and their data too. Only this machine has used it.
func (m *Machine) removeImage(ctx context.Context, image string) error {
	var containers []struct {
		ID     string
		Mounts []struct{ Name, Destination string }
	}
	filter := url.QueryEscape(fmt.Sprintf(`{"ancestor": [%q]}`, image))
	errs := []error{m.docker.Call(ctx, "GET", "/containers/json?all=1&filters="+filter, "", &containers)}
	for _, c := range containers {
		errs = append(errs, m.docker.Remove(ctx, c.ID))
		for _, mount := range c.Mounts {
			if slices.Contains([]string{"/sites", "/databases", "/backups"}, mount.Destination) {
				errs = append(errs, m.docker.Call(ctx, "DELETE", "/volumes/"+mount.Name, "", nil))
			}
		}
	}
	return errors.Join(append(errs, m.docker.RemoveImage(ctx, image))...)
}

func (m *Machine) networks(ctx context.Context) (all []network, err error) {
	err = m.docker.Call(ctx, "GET", "/networks", "", &all)
	return all, err
}
