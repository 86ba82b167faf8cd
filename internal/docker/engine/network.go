package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/bound"
)

const (
	// maxNetworkRounds, with pauses that grow and differ, lets callers who race for one name take turns.
	maxNetworkRounds = 10

	// networkBackoff is about how long the daemon takes to make a bridge.
	networkBackoff = 100 * time.Millisecond
)

// errContended means that another process is making a network of the same name.
var errContended = errors.New("another caller is making it too")

// ensureNetwork makes the network, or checks that the one which exists is what the profile means,
// and attaches its service containers.
func (e *Engine) ensureNetwork(ctx context.Context, n bound.Network) (networkInfo, error) {
	for round := 1; ; round++ {
		found, err := e.tryNetwork(ctx, n)
		// A subnet is taken a moment before the network that takes it can be seen.
		contended := errors.Is(err, errContended) || round <= 2 && n.Subnet != "" && hasStatus(err, http.StatusForbidden)
		if !contended || round == maxNetworkRounds {
			return found, err
		}
		if err := sleep(ctx, networkBackoff+rand.N(time.Duration(round)*2*networkBackoff)); err != nil {
			return found, err
		}
	}
}

func (e *Engine) tryNetwork(ctx context.Context, n bound.Network) (found networkInfo, err error) {
	// These come first, so that a missing one leaves no network behind.
	services := make([]*Container, len(n.Attach))
	for i, name := range n.Attach {
		if services[i], err = e.Inspect(ctx, name); err != nil {
			return found, attachError(name, err)
		}
	}
	found, err = e.soleNetwork(ctx, n)
	if err == nil {
		err = checkNetwork(&found, n)
	}
	if err != nil {
		return found, err
	}
	for _, service := range services {
		if found.holds(service) {
			continue
		}
		err := e.connect(ctx, n.Name, service)
		if unsettled(err) {
			return found, fmt.Errorf("%w: %w", errContended, attachError(service.Name, err))
		}
		if err != nil {
			return found, attachError(service.Name, err)
		}
	}
	return found, nil
}

// attachError keeps only the text, lest a missing service read as the new container being missing.
func attachError(service string, err error) error {
	return fmt.Errorf("attaching %s: %s", service, err.Error())
}

// A networkInfo is the part of an inspected network that is used.
type networkInfo struct {
	Name, Driver string
	Internal     bool
	IPAM         struct{ Config []addressRange }
	Containers   map[string]struct{} // by ID
}

// holds reports whether a container is on the network, or will be when it starts. While it runs, its own word is
// not enough: Docker 20.10 leaves the network's name in it after a connect that failed, as one to a twin can.
func (n *networkInfo) holds(c *Container) bool {
	_, hasEndpoint := n.Containers[c.ID]
	return slices.Contains(c.networks, n.Name) && (hasEndpoint || !c.hasProcess())
}

type addressRange struct{ Subnet string }

func checkNetwork(found *networkInfo, n bound.Network) error {
	ranges := found.IPAM.Config
	switch {
	case found.Driver != "bridge":
		return fmt.Errorf("it exists with the driver %q, and a profile joins only bridges", found.Driver)
	case n.Internal && !found.Internal:
		return errors.New("it exists, and is not internal")
	case n.Subnet != "" && len(ranges) > 0 && !slices.Contains(ranges, addressRange{n.Subnet}):
		return fmt.Errorf("it exists with the subnet %s, and not %s", ranges[0].Subnet, n.Subnet)
	}
	return nil
}

// soleNetwork returns the one network of that name, which it makes if need be.
//
// Before API 1.44, the daemon's check for a duplicate is not atomic, and two networks of one name
// are both unusable. So this process makes one at a time, and takes its own back if another process
// has made a twin.
func (e *Engine) soleNetwork(ctx context.Context, n bound.Network) (found networkInfo, err error) {
	answered := func() bool {
		found, err = e.network(ctx, n.Name)
		// The daemon also answers with a network whose ID merely begins with the name.
		return err == nil && found.Name == n.Name || err != nil && !unsettled(err)
	}
	if answered() {
		return found, err
	}
	if err := e.networking.lock(ctx); err != nil {
		return found, err
	}
	defer e.networking.unlock()
	if answered() {
		return found, err
	}
	made, failure := e.createNetwork(ctx, n)
	switch {
	case answered():
		return found, err
	case failure == nil:
		failure = e.removeNetwork(context.WithoutCancel(ctx), made)
	case !hasStatus(failure, http.StatusConflict):
		return found, failure
	}
	return found, errors.Join(errContended, err, failure)
}

// unsettled reports whether the daemon says that no network, or more than one, has the name.
func unsettled(err error) bool {
	return err != nil && strings.Contains(err.Error(), "is ambiguous") || hasStatus(err, http.StatusNotFound) && !errors.Is(err, ErrNoContainer)
}

func (e *Engine) removeNetwork(ctx context.Context, id string) error {
	_, err := ask(ctx, e, (*client.Client).NetworkRemove, id, client.NetworkRemoveOptions{})
	return err
}

func (e *Engine) network(ctx context.Context, name string) (found networkInfo, err error) {
	err = e.get(ctx, "/networks/"+url.PathEscape(name), &found)
	return found, err
}

func (e *Engine) createNetwork(ctx context.Context, n bound.Network) (id string, err error) {
	// Without CheckDuplicate, a daemon before API 1.44 does not even look for another of the name.
	request := struct {
		network.CreateRequest
		CheckDuplicate bool
	}{network.CreateRequest{Name: n.Name, Driver: "bridge", Internal: n.Internal}, true}
	if n.Subnet != "" {
		subnet, err := netip.ParsePrefix(n.Subnet)
		if err != nil {
			return "", err
		}
		request.IPAM = &network.IPAM{Driver: "default", Config: []network.IPAMConfig{{Subnet: subnet}}}
	}
	var made network.CreateResponse
	err = e.direct(ctx, http.MethodPost, "/networks/create", request, &made)
	return made.ID, err
}

// connect puts a container on a network. It is no error if another caller has just done so.
func (e *Engine) connect(ctx context.Context, name string, c *Container, aliases ...string) error {
	options := client.NetworkConnectOptions{Container: c.ID}
	if len(aliases) > 0 {
		options.EndpointConfig = &network.EndpointSettings{Aliases: aliases}
	}
	_, err := ask(ctx, e, (*client.Client).NetworkConnect, name, options)
	if err != nil && (strings.Contains(err.Error(), "already exists") || strings.Contains(err.Error(), "already connected")) { // Docker, Podman
		return nil
	}
	return err
}
