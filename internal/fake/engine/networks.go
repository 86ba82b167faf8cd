package fakeengine

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/network"
)

func builtInNetworks() []network.Network {
	return []network.Network{
		{Name: "bridge", Driver: "bridge", ID: newID()},
		{Name: "host", Driver: "host", ID: newID()},
		{Name: "none", Driver: "null", ID: newID()},
	}
}

func builtIn(name string) bool { return name == "bridge" || name == "host" || name == "none" }

// Networks returns the names of the networks that were made on the engine, oldest first.
func (e *Engine) Networks() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	var made []string
	for _, n := range e.networks {
		if !builtIn(n.Name) {
			made = append(made, n.Name)
		}
	}
	return made
}

func (e *Engine) ensureNetwork(name string) {
	if !slices.ContainsFunc(e.networks, func(n network.Network) bool { return n.Name == name }) {
		e.networks = append(e.networks, network.Network{Name: name, Driver: "bridge", ID: newID()})
	}
}

// findNetwork resolves a reference as Docker does: a name, then an ID or its prefix.
func (e *Engine) findNetwork(ref string) (network.Network, reply) {
	var byName, byID []network.Network
	for _, n := range e.networks {
		if n.Name == ref {
			byName = append(byName, n)
		} else if strings.HasPrefix(n.ID, ref) {
			byID = append(byID, n)
		}
	}
	switch found := slices.Concat(byName, byID); {
	case len(byName) == 1 || len(found) == 1:
		return found[0], reply{}
	case len(found) > 1:
		return network.Network{}, refusal(http.StatusBadRequest, "network %s is ambiguous (%d matches found)", ref, len(found))
	}
	return network.Network{}, refusal(http.StatusNotFound, "network %s not found", ref)
}

// createNetwork keeps a trap of this API version: unless asked to check, it makes a second network
// of the same name.
func (e *Engine) createNetwork(r Request) reply {
	var asked struct {
		network.CreateRequest
		CheckDuplicate bool
	}
	if err := json.Unmarshal(r.Body, &asked); err != nil {
		return badRequest(err)
	}
	if builtIn(asked.Name) {
		return refusal(http.StatusForbidden, "%s is a pre-defined network and cannot be created", asked.Name)
	}
	if asked.CheckDuplicate && slices.ContainsFunc(e.networks, func(n network.Network) bool { return n.Name == asked.Name }) {
		return refusal(http.StatusConflict, "network with name %s already exists", asked.Name)
	}
	n := network.Network{
		Name: asked.Name, ID: newID(), Created: e.config.Now(), Driver: cmp.Or(asked.Driver, "bridge"),
		Internal: asked.Internal, Attachable: asked.Attachable, Options: asked.Options, Labels: asked.Labels,
	}
	e.networks = append(e.networks, n)
	return jsonReply(http.StatusCreated, network.CreateResponse{ID: n.ID})
}

// members returns the running containers on a network, by ID.
func (e *Engine) members(name string) map[string]network.EndpointResource {
	members := map[string]network.EndpointResource{}
	for id, c := range e.byID {
		if address, ok := c.networks[name]; ok && c.running() {
			members[id] = network.EndpointResource{Name: c.name, IPv4Address: netip.PrefixFrom(address, prefixLength)}
		}
	}
	return members
}

func (e *Engine) inspectNetwork(n network.Network, _ Request) reply {
	n.Scope = "local"
	return jsonReply(http.StatusOK, network.Inspect{Network: n, Containers: e.members(n.Name)})
}

func (e *Engine) removeNetwork(n network.Network, _ Request) reply {
	switch {
	case builtIn(n.Name):
		return refusal(http.StatusForbidden, "%s is a pre-defined network and cannot be removed", n.Name)
	case len(e.members(n.Name)) > 0:
		return refusal(http.StatusForbidden, "error while removing network: network %s id %s has active endpoints", n.Name, n.ID)
	}
	e.networks = slices.DeleteFunc(e.networks, func(other network.Network) bool { return other.ID == n.ID })
	return noContent()
}

func (e *Engine) connectNetwork(r Request) reply {
	var asked network.ConnectRequest
	if err := json.Unmarshal(r.Body, &asked); err != nil {
		return badRequest(err)
	}
	c, missing := e.lookUp(asked.Container)
	if c == nil {
		return missing
	}
	n, missing := e.findNetwork(r.Ref)
	if missing.refused() {
		return missing
	}
	_, joined := c.networks[n.Name]
	_, private := c.networks["none"]
	switch {
	case c.running() && joined:
		return refusal(http.StatusForbidden, "endpoint with name %s already exists in network %s", c.name, n.Name)
	case c.running() && private:
		return refusal(http.StatusBadRequest, "container cannot be connected to multiple networks with one of the networks in private (none) mode")
	}
	c.join(n.Name, c.networks[n.Name])
	c.noteAliases(n.Name, asked.EndpointConfig)
	e.assignAddresses(c)
	return reply{status: http.StatusOK}
}

// Every network hands out addresses from Docker's default range, 172.17.0.0/16.
const prefixLength = 16

func (c *instance) join(name string, address netip.Addr) {
	if c.networks == nil {
		c.networks = map[string]netip.Addr{}
	}
	c.networks[name] = address
}

func (c *instance) noteAliases(name string, asked *network.EndpointSettings) {
	if c.aliases == nil {
		c.aliases = map[string][]string{}
	}
	if asked != nil {
		c.aliases[name] = asked.Aliases
	}
}

func (e *Engine) assignAddresses(c *instance) {
	for name, address := range c.networks {
		if !address.IsValid() && name != "host" && name != "none" {
			e.addresses++
			n := e.addresses + 1 // the gateway has the first
			c.networks[name] = netip.AddrFrom4([4]byte{172, 17, byte(n >> 8), byte(n)})
		}
	}
}

func (c *instance) endpoints() map[string]*network.EndpointSettings {
	endpoints := make(map[string]*network.EndpointSettings, len(c.networks))
	for name, address := range c.networks {
		endpoints[name] = &network.EndpointSettings{Aliases: c.aliases[name]}
		if c.running() && address.IsValid() {
			endpoints[name].IPAddress, endpoints[name].IPPrefixLen = address, prefixLength
		}
	}
	return endpoints
}

// attachments is [instance.endpoints] with what only the engine knows of each network.
func (e *Engine) attachments(c *instance) map[string]*network.EndpointSettings {
	endpoints := c.endpoints()
	for name, endpoint := range endpoints {
		n, _ := e.findNetwork(name) // one that is missing has no ID
		if endpoint.NetworkID = n.ID; endpoint.IPAddress.Is4() && !n.Internal {
			endpoint.Gateway = netip.PrefixFrom(endpoint.IPAddress, prefixLength).Masked().Addr().Next()
		}
	}
	return endpoints
}
