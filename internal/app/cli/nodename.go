package cli

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var notInName = regexp.MustCompile(`^[^a-z0-9]+|[^a-z0-9._-]+`)

// nodeName names the engine at an address for the host that it runs on, where machine is this one's
// name. A token is good on every node of a name that it lists, so two engines must not share one.
func nodeName(address, machine string) string {
	host, suffix := machine, ""
	if u, err := url.Parse(address); err == nil && u.Scheme != "unix" && !isLoopback(u.Hostname()) {
		if host = u.Hostname(); !slices.Contains([]string{"", "22", "2375", "2376"}, u.Port()) {
			suffix = "-" + u.Port()
		}
	} else if address != defaultHost {
		sum := sha256.Sum256([]byte(address)) // a second engine here, or a tunnel to one elsewhere
		suffix = fmt.Sprintf("-%x", sum[:3])
	}
	name := strings.TrimLeft(notInName.ReplaceAllString(strings.ToLower(host), "-"), "-")
	if isLoopback(name) {
		return "node-" + strings.ToLower(rand.Text()[:8]) // the machine has no name of its own
	}
	return name + suffix
}

func isLoopback(host string) bool {
	first, _, _ := strings.Cut(strings.ToLower(host), ".")
	addr, err := netip.ParseAddr(host)
	return first == "" || first == "localhost" || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}
