package egress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Policy is the destinations that one command may reach. The zero Policy allows none.
type Policy struct{ entries []target }

// A target is a destination in its one spelling: a lower-case name or an address, and a port.
type target struct {
	name string // in a policy, a leading dot stands for "*."
	addr netip.Addr
	port uint16
}

func (t target) host() string {
	if t.addr.IsValid() {
		return t.addr.String()
	}
	return t.name
}

// ParsePolicy reads entries of the forms "host:port", "*.suffix:port", "192.0.2.1:port" and
// "[2001:db8::1]:port". A suffix covers the names below it at any depth, but not itself.
func ParsePolicy(entries []string) (Policy, error) {
	var p Policy
	for _, entry := range entries {
		rest, wild := strings.CutPrefix(entry, "*.")
		t, ok := parseTarget(rest)
		if !ok || wild && t.name == "" {
			return Policy{}, fmt.Errorf("egress entry %q: write host:port, *.suffix:port or address:port, "+
				"such as registry.example.com:443, with no scheme or path and with names in ASCII", entry)
		}
		if wild {
			t.name = "." + t.name
		}
		p.entries = append(p.entries, t)
	}
	return p, nil
}

func parseTarget(hostPort string) (target, bool) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return target{}, false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return target{}, false
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return target{addr: addr.Unmap(), port: uint16(port)}, addr.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	return target{name: strings.ToLower(host), port: uint16(port)}, validName(host)
}

func validName(name string) bool {
	const maxName, maxLabel = 253, 63 // DNS's own limits
	const digits = "0123456789"
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_" + digits
	if len(name) > maxName {
		return false
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > maxLabel || strings.Trim(last, allowed) != "" {
			return false
		}
	}
	// Some resolvers read "127.1" as an address.
	return strings.Trim(last, digits) != ""
}

func (p Policy) allows(t target) bool {
	return slices.ContainsFunc(p.entries, func(e target) bool {
		return e == t || e.port == t.port && strings.HasPrefix(e.name, ".") && strings.HasSuffix(t.name, e.name)
	})
}

// Direct returns, as no_proxy spells them, the hosts by which a command reaches its own container.
// It leaves out those that the policy names, which stand for the library's machine.
func (p Policy) Direct() []string {
	return slices.DeleteFunc([]string{"localhost", "127.0.0.1", "127.0.0.0/8", "0.0.0.0", "::1"}, func(host string) bool {
		block, _ := netip.ParsePrefix(host) // anything else gives one that contains nothing
		return slices.ContainsFunc(p.entries, func(e target) bool {
			return e.host() == host || strings.HasSuffix(e.name, "."+host) || block.Contains(e.addr)
		})
	})
}

// mayDial accepts a public address, or one that the policy names with this port.
func (p Policy) mayDial(addr netip.Addr, port uint16) bool {
	return public(addr) || p.allows(target{addr: addr, port: port})
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
	// globalV6 is all the IPv6 space that is given out for public use.
	globalV6 = netip.MustParsePrefix("2000::/3")
	// notPublic is what netip's own predicates leave out.
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
		netip.MustParsePrefix("240.0.0.0/4"),      // reserved
		netip.MustParsePrefix("2001::/32"),        // Teredo, which hides an IPv4 address
	}
)

func public(addr netip.Addr) bool {
	raw := addr.As16()
	switch {
	case nat64.Contains(addr):
		addr = netip.AddrFrom4([4]byte(raw[12:]))
	case sixToFour.Contains(addr):
		addr = netip.AddrFrom4([4]byte(raw[2:6]))
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalV6.Contains(addr)) &&
		!slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(addr) })
}
