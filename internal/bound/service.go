package bound

import (
	"net/netip"
	"time"
)

// A Pull says where a container's image comes from. It has a Tag or a Digest, and never both.
type Pull struct {
	Always      bool   // also if the node has the image
	Registry    string // its host
	Repository  string // in full, with the registry
	Tag, Digest string
	LoginRef    string // the reference of the credential, if there is one
}

// Reference names the image in full.
func (p *Pull) Reference() string {
	if p.Digest != "" {
		return p.Repository + "@" + p.Digest
	}
	return p.Repository + ":" + p.Tag
}

// A Login is a registry's credential, or nil for none. It is a function so that fmt and slog cannot show it.
type Login func() (user, password string)

// Life says how a container is restarted, stopped, logged and removed. What is zero is left to the engine.
type Life struct {
	Restart    string // always, unless-stopped or on-failure
	Retries    int    // with on-failure
	AutoRemove bool
	StopSignal string
	StopGrace  time.Duration // in whole seconds
	LogDriver  string
}

// A Port of a container is published on the host. Where Host is zero, the engine picks a free one.
type Port struct {
	Address         netip.Addr
	Host, Container uint16
	Protocol        string // tcp or udp
}

// Clashes reports whether both need the same port of the host.
func (p Port) Clashes(other Port) bool {
	anywhere := p.Address.IsUnspecified() || other.Address.IsUnspecified()
	overlap := p.Address == other.Address || anywhere && p.Address.Is4() == other.Address.Is4()
	return overlap && p.Host != 0 && p.Host == other.Host && p.Protocol == other.Protocol
}

// Unlimited lifts a [Ulimit].
const Unlimited = -1

// A Ulimit is a resource limit of each process in a container.
type Ulimit struct {
	Name       string
	Soft, Hard int64
}
