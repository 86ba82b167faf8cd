package engine

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Port is one that a container exposes. Host is valid if it is published.
type Port struct {
	Number   uint16
	Protocol string
	Host     netip.AddrPort
}

// An Attachment is a container's place on one network.
type Attachment struct {
	ID      string
	Gateway netip.Addr
	Aliases []string
}

// networkSettings holds addresses and ports as text, since a daemon may put a word where it has none.
type networkSettings struct {
	Networks map[string]struct {
		NetworkID, IPAddress, GlobalIPv6Address, Gateway, IPv6Gateway string
		Aliases                                                       []string
	}
	Ports map[string][]struct{ HostIP, HostPort string } // by "80/tcp"
}

// A listedPort is how a list gives a port.
type listedPort struct {
	IP, Type                string
	PrivatePort, PublicPort int
}

// firstAddress returns the first of the two that is one.
func firstAddress(v4, v6 string) netip.Addr {
	for _, text := range [...]string{v4, v6} {
		if text == "" {
			continue // an error costs an allocation, and a list has many
		}
		if addr, err := netip.ParseAddr(text); err == nil {
			return addr
		}
	}
	return netip.Addr{}
}

// fill gives c its addresses and networks.
func (s *networkSettings) fill(c *Container) {
	if len(s.Networks) > 0 {
		c.Networks = make(map[string]Attachment, len(s.Networks))
	}
	for name, n := range s.Networks {
		// Some engines count the start of the ID as an alias.
		aliases := slices.DeleteFunc(n.Aliases, func(alias string) bool { return len(alias) == 12 && strings.HasPrefix(c.ID, alias) })
		c.Networks[name] = Attachment{ID: n.NetworkID, Gateway: firstAddress(n.Gateway, n.IPv6Gateway), Aliases: append([]string(nil), aliases...)}
		if addr := firstAddress(n.IPAddress, n.GlobalIPv6Address); addr.IsValid() {
			if c.Addresses == nil {
				c.Addresses = map[string]netip.Addr{}
			}
			c.Addresses[name] = addr
		}
	}
}

// listed returns the ports of an inspect as a list gives them.
func (s *networkSettings) listed() (ports []listedPort) {
	for spec, bindings := range s.Ports {
		number, protocol, _ := strings.Cut(spec, "/")
		port := listedPort{Type: protocol}
		port.PrivatePort, _ = strconv.Atoi(number) // readPorts leaves out a 0
		if len(bindings) == 0 {
			ports = append(ports, port)
		}
		for _, b := range bindings {
			port.IP = b.HostIP
			port.PublicPort, _ = strconv.Atoi(b.HostPort)
			ports = append(ports, port)
		}
	}
	return ports
}

// readPorts returns the ports in order.
func readPorts(listed []listedPort) (ports []Port) {
	valid := func(n int) bool { return n > 0 && n < 1<<16 }
	for _, p := range listed {
		if !valid(p.PrivatePort) {
			continue
		}
		port := Port{Number: uint16(p.PrivatePort), Protocol: cmp.Or(p.Type, "tcp")}
		if valid(p.PublicPort) {
			port.Host = netip.AddrPortFrom(firstAddress(p.IP, "0.0.0.0"), uint16(p.PublicPort))
		}
		ports = append(ports, port)
	}
	slices.SortFunc(ports, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol), a.Host.Compare(b.Host))
	})
	return ports
}

// networkKind leaves out what follows a colon, which is another container's ID or a path on the host.
func networkKind(mode string) string {
	if mode == "default" {
		return "bridge"
	}
	kind, _, _ := strings.Cut(mode, ":")
	return kind
}
