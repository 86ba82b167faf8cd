package catalog

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
)

const (
	// defaultBridge is the engine's own network, which resolves no names.
	defaultBridge = "bridge"

	// hostGateway is the engine's word for the host's address on the default bridge.
	hostGateway = "host-gateway"

	// maxPorts is more than an engine starts in reasonable time, and bounds the search for a clash.
	maxPorts = 4096

	portForms = `"80", "8080:80" or "0.0.0.0:8080:80/udp"`
)

type network struct {
	fixed        Network
	name, subnet setting[string]
	aliases      []setting[string]
}

type port struct {
	fixed           bound.Port // its address and protocol
	host, container setting[uint16]
}

type extraHost struct{ name, address setting[string] }

func (k *compiler) networks(s Profile) (list []network) {
	if s.HostNetwork && len(s.Networks) > 0 {
		k.Addf(k.at.Key("host_network"), "cannot be combined with networks; keep one of them")
	}
	for i, n := range s.Networks {
		at := k.at.Key("networks").Index(i)
		for j, container := range n.Attach {
			if !names.Valid(container) {
				k.Addf(at.Key("attach").Index(j), "must be a container's fixed name: %s", names.Rule)
			}
		}
		n.Attach = slices.Clone(n.Attach)
		rule := networkName
		if len(n.Aliases) > 0 {
			rule = aliasedNetworkName
		}
		compiled := network{fixed: n, name: required(k, at, "name", n.Name, inSetting, rule), subnet: optional(k, at, "subnet", n.Subnet, inSetting, subnet)}
		for j, alias := range n.Aliases {
			compiled.aliases = append(compiled.aliases, compileSetting(k, at.Key("aliases").Index(j), "alias", cmp.Or(alias, " "), inSetting, dnsName))
		}
		list = append(list, compiled)
	}
	return list
}

func aliasedNetworkName(s string) (string, error) {
	if s == defaultBridge {
		return "", errors.New("must not be the default bridge, which has no aliases; name a network of your own")
	}
	return networkName(s)
}

func dnsName(s string) (string, error) {
	const maxDNSName = 253
	if len(s) > maxDNSName || !isHostname(s) {
		return "", errors.New("must be a host name, such as db or db.internal")
	}
	return s, nil
}

func (k *compiler) ports(s Profile) (list []port) {
	at := k.at.Key("ports")
	switch {
	case len(s.Ports) == 0:
	case len(s.Ports) > maxPorts:
		k.Addf(at, "has more than %d ports; publish a proxy's instead", maxPorts)
		return nil
	case s.HostNetwork:
		k.Addf(at, "cannot be combined with host_network, where every port is the host's already; keep one of them")
	case !slices.ContainsFunc(s.Networks, func(n Network) bool { return !n.Internal }):
		k.Addf(at, "needs a network that is not internal; add one under networks:")
	}
	var fixed []bound.Port
	for i, text := range s.Ports {
		p := k.port(at.Index(i), text)
		if list = append(list, p); !p.host.constant() {
			continue
		}
		known := p.fixed
		known.Host = p.host.fill(&filler{binding: binding{entry: k.entry}})
		if slices.ContainsFunc(fixed, known.Clashes) {
			k.Addf(at.Index(i), "the host's port %d is published twice; keep one", known.Host)
		}
		fixed = append(fixed, known)
	}
	return list
}

// port reads [[ADDRESS:][HOST]:]CONTAINER[/PROTOCOL]. It splits before slots are filled, so that no value
// can add an address.
func (k *compiler) port(at place, text string) port {
	p := port{fixed: bound.Port{Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Protocol: "tcp"}}
	text, protocol, named := strings.Cut(text, "/")
	if named {
		if p.fixed.Protocol = protocol; protocol != "tcp" && protocol != "udp" {
			k.Addf(at, "the protocol must be tcp or udp, written out")
		}
	}
	rest, container, _ := cutLast(text, ":")
	address, host, addressed := cutLast(rest, ":")
	if addressed {
		inner, bracketed := strings.CutPrefix(address, "[")
		inner, closed := strings.CutSuffix(inner, "]")
		parsed, err := netip.ParseAddr(inner)
		if p.fixed.Address = parsed.Unmap(); err != nil || parsed.Zone() != "" || bracketed != parsed.Is6() || closed != bracketed {
			k.Addf(at, "the address must be written out, with no slot, as in 127.0.0.1 or [::1]")
		}
	}
	p.host = compileSetting(k, at, "a port", host, inNumber, portNumber)
	p.container = compileSetting(k, at, "a port", cmp.Or(container, " "), inNumber, portNumber)
	return p
}

// cutLast is [strings.Cut] from the end. Without a separator, all of s comes after it.
func cutLast(s, separator string) (before, after string, found bool) {
	if i := strings.LastIndex(s, separator); i >= 0 {
		return s[:i], s[i+len(separator):], true
	}
	return "", s, false
}

func portNumber(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 || strconv.FormatUint(n, 10) != s {
		return 0, errors.New("must be one number from 1 to 65535, as in " + portForms)
	}
	return uint16(n), nil
}

func (k *compiler) extraHosts(s Profile) (list []extraHost) {
	for i, text := range s.ExtraHosts {
		at := k.at.Key("extra_hosts").Index(i)
		name, address, _ := strings.Cut(text, ":")
		if name == "" || address == "" {
			k.Addf(at, `must be a name and an address, as in "db:10.0.0.5"`)
			continue
		}
		list = append(list, extraHost{
			compileSetting(k, at, "an extra host", name, inSetting, dnsName), compileSetting(k, at, "an extra host", address, inSetting, hostAddress),
		})
	}
	return list
}

func hostAddress(s string) (string, error) {
	if s == hostGateway {
		return s, nil
	}
	address, err := netip.ParseAddr(s)
	if err != nil || address.Zone() != "" {
		return "", errors.New("must be an IP address with no brackets, or " + hostGateway)
	}
	return address.Unmap().String(), nil
}

// fillNetworks adds the profile's networks, ports and extra hosts to c.
func (p *profile) fillNetworks(f *filler, c *bound.Container) {
	for _, n := range p.networks {
		filled := bound.Network{Name: n.name.fill(f), Internal: n.fixed.Internal, Subnet: n.subnet.fill(f), Attach: n.fixed.Attach}
		for _, alias := range n.aliases {
			filled.Aliases = append(filled.Aliases, alias.fill(f))
		}
		c.Networks = append(c.Networks, filled)
	}
	for _, port := range p.ports {
		filled := port.fixed
		filled.Host, filled.Container = port.host.fill(f), port.container.fill(f)
		if i := slices.IndexFunc(c.Ports, filled.Clashes); i >= 0 {
			f.refuse(slices.Concat(port.host.template, p.ports[i].host.template), "is refused: one port of the host would be published twice")
		}
		c.Ports = append(c.Ports, filled)
	}
	for _, h := range p.extraHosts {
		c.ExtraHosts = append(c.ExtraHosts, h.name.fill(f)+":"+h.address.fill(f))
	}
}
