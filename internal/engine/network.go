package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/primitives/catalog"
)

// ensureNetwork makes the network, or checks that the one which exists is what the profile means,
// and attaches its service containers.
func (e *Engine) ensureNetwork(ctx context.Context, n catalog.Network) error {
	found, err := e.network(ctx, n.Name)
	if hasStatus(err, http.StatusNotFound) || err == nil && found.Name != n.Name {
		// If this fails because another caller has just made it, the look-up still succeeds.
		failure := e.createNetwork(ctx, n)
		if found, err = e.network(ctx, n.Name); failure != nil && (err != nil || found.Name != n.Name) {
			return failure
		}
	}
	switch {
	case err != nil:
		return err
	case found.Driver != "bridge":
		return fmt.Errorf("it exists with the driver %q, and a profile joins only bridges", found.Driver)
	case n.Internal && !found.Internal:
		return errors.New("it exists, and is not internal")
	}
	for _, name := range n.Attach {
		service, err := e.Inspect(ctx, name)
		if err == nil {
			err = e.connect(ctx, n.Name, service)
		}
		if err != nil {
			// As text, lest a missing service read as the new container being missing.
			return fmt.Errorf("attaching %s: %s", name, err.Error())
		}
	}
	return nil
}

func (e *Engine) network(ctx context.Context, name string) (network.Inspect, error) {
	result, err := ask(ctx, e, func(ctx context.Context) (client.NetworkInspectResult, error) {
		return e.docker.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	})
	return result.Network, err
}

func (e *Engine) createNetwork(ctx context.Context, n catalog.Network) error {
	// Without CheckDuplicate, a daemon before API 1.44 makes a second network of the same name, after
	// which neither can be used by name.
	request := struct {
		network.CreateRequest
		CheckDuplicate bool
	}{network.CreateRequest{Name: n.Name, Driver: "bridge", Internal: n.Internal}, true}
	if n.Subnet != "" {
		subnet, err := netip.ParsePrefix(n.Subnet)
		if err != nil {
			return err
		}
		request.IPAM = &network.IPAM{Driver: "default", Config: []network.IPAMConfig{{Subnet: subnet}}}
	}
	// Nor is that daemon's check atomic.
	e.networking.Lock()
	defer e.networking.Unlock()
	return e.direct(ctx, http.MethodPost, "/networks/create", request, new(network.CreateResponse))
}

// connect puts a container on a network, unless it is there already.
func (e *Engine) connect(ctx context.Context, name string, c *Container) error {
	if slices.Contains(c.networks, name) {
		return nil
	}
	_, err := ask(ctx, e, func(ctx context.Context) (client.NetworkConnectResult, error) {
		return e.docker.NetworkConnect(ctx, name, client.NetworkConnectOptions{Container: c.ID})
	})
	if err != nil && strings.Contains(err.Error(), "already exists") {
		return nil
	}
	return err
}
