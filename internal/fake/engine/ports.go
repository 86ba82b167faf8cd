package fakeengine

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
)

// firstFreePort is where Docker begins to look when it is to choose a host's port.
const firstFreePort = 32768

// expose gives a container to add its ports.
func (c *instance) expose(ports map[string]netip.AddrPort) error {
	c.config.ExposedPorts, c.host.PortBindings = network.PortSet{}, network.PortMap{}
	for text, host := range ports {
		port, err := network.ParsePort(text)
		if err != nil {
			return fmt.Errorf(`port %q is not like "80/tcp"`, text)
		}
		if c.config.ExposedPorts[port] = struct{}{}; host.IsValid() {
			c.host.PortBindings[port] = []network.PortBinding{{HostIP: host.Addr(), HostPort: strconv.Itoa(int(host.Port()))}}
		}
	}
	return nil
}

// publishPorts binds a starting container's ports. Unlike Docker, it lets two containers have the same one.
func (e *Engine) publishPorts(c *instance) {
	c.published = network.PortMap{}
	for port := range c.config.ExposedPorts {
		c.published[port] = nil
		for _, b := range c.host.PortBindings[port] {
			if b.HostIP = cmp.Or(b.HostIP, netip.IPv4Unspecified()); b.HostPort == "" || b.HostPort == "0" {
				b.HostPort = strconv.Itoa(firstFreePort + e.portsChosen%firstFreePort)
				e.portsChosen++
			}
			c.published[port] = append(c.published[port], b)
		}
	}
}

func (c *instance) ports() network.PortMap {
	if !c.running() {
		return nil
	}
	return c.published
}

func (c *instance) listedPorts() (listed []container.PortSummary) {
	for port, bindings := range c.ports() {
		summary := container.PortSummary{PrivatePort: port.Num(), Type: string(port.Proto())}
		if len(bindings) == 0 {
			listed = append(listed, summary)
		}
		for _, b := range bindings {
			number, _ := strconv.ParseUint(b.HostPort, 10, 16) // a range shows as 0
			summary.IP, summary.PublicPort = b.HostIP, uint16(number)
			listed = append(listed, summary)
		}
	}
	return listed
}

// portsNow returns the ports as [Container] has them.
func (c *instance) portsNow() (ports map[string]netip.AddrPort) {
	for _, p := range c.listedPorts() {
		if ports == nil {
			ports = map[string]netip.AddrPort{}
		}
		ports[fmt.Sprintf("%d/%s", p.PrivatePort, p.Type)] = netip.AddrPortFrom(p.IP, p.PublicPort)
	}
	return ports
}
