// Package egress is the proxy through which a command in a container with no network reaches its
// declared hosts. It decides, audits and dials on the library's side.
//
// It controls where connections go, not what they carry: an allowed address that also serves
// other sites, as a CDN does, can be asked for those inside a tunnel.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/capdock/capdock/internal/docker/redact"
)

const (
	// reachWait bounds a look-up, and each attempt to connect.
	reachWait = 10 * time.Second
	// maxAttempts bounds how many of a name's addresses are tried.
	maxAttempts = 4

	// Each record is written to disk, and code in the container chooses how many there are.

	// maxRefusals bounds the refusals of one command that are audited: more than anyone will read.
	maxRefusals = 1000
	// dialBurst is how many dials a command gets with no wait: one for each package of a large install.
	dialBurst = 2000
	// dialsPerSecond is how fast it may dial after that.
	dialsPerSecond = 20
)

// A Proxy serves the connections of one command.
type Proxy struct {
	Policy Policy
	// Audit is called before each dial and for each denial up to [Muted], possibly concurrently. If it
	// fails, or is nil, nothing is dialled.
	Audit func(ctx context.Context, attempt Attempt) error
	// Resolve is the system's resolver if nil.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial is a plain TCP dial if nil.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	// Secrets are kept out of the host that an Attempt or a rejection names.
	Secrets [][]byte

	refusals atomic.Int64
	pace     sync.Once
	dials    *rate.Limiter
	learn    sync.Once
	hidden   redact.Set
}

// An Attempt is a request to reach a destination. It holds no URL or header, which may be secret.
type Attempt struct {
	Host    string // a checked name or address, less any secret; empty if Verdict is Malformed
	Port    uint16
	Tunnel  bool       // CONNECT rather than plain HTTP
	Addr    netip.Addr // what is dialled or was refused; zero if the name was not resolved
	Verdict Verdict
}

// A Verdict is what the proxy decided.
type Verdict string

// The verdicts. Only Allowed is followed by a dial.
const (
	Allowed    Verdict = "allowed"
	Malformed  Verdict = "malformed"  // not a proxy request for a host and a port
	Undeclared Verdict = "undeclared" // not in the policy, and so never resolved
	Unresolved Verdict = "unresolved"
	NotPublic  Verdict = "not-public" // the name has no address that may be dialled

	// Muted stands for the first refusal past the limit. Later ones are not audited.
	Muted Verdict = "too many refusals; this command's later ones are not recorded"
)

// A rejection is what the command is told in place of an answer. It never tells an address.
type rejection struct {
	status int
	text   string
}

func (p *Proxy) audit(ctx context.Context, attempt Attempt) error {
	if p.Audit == nil {
		return errors.New("no audit callback")
	}
	return p.Audit(ctx, attempt)
}

func (p *Proxy) deny(ctx context.Context, attempt Attempt, verdict Verdict, status int, text string) *rejection {
	attempt.Verdict = verdict
	n := p.refusals.Add(1)
	if n > maxRefusals {
		attempt.Verdict = Muted
	}
	if n <= maxRefusals+1 {
		_ = p.audit(ctx, attempt) // it is denied whether or not the record is written
	}
	return &rejection{status, text}
}

func (p *Proxy) awaitTurn(ctx context.Context) error {
	p.pace.Do(func() { p.dials = rate.NewLimiter(dialsPerSecond, dialBurst) })
	return p.dials.Wait(ctx)
}

// connect is the only way to a connection: check the name, resolve once, check the address, audit,
// and dial that address.
func (p *Proxy) connect(ctx context.Context, t target, tunnel bool) (net.Conn, *rejection) {
	attempt := Attempt{Host: p.show(t), Port: t.port, Tunnel: tunnel}
	name := net.JoinHostPort(attempt.Host, fmt.Sprint(t.port))
	if !p.Policy.allows(t) {
		return nil, p.deny(ctx, attempt, Undeclared, http.StatusForbidden, name+" is not in this command's egress list")
	}
	addrs, err := p.resolve(ctx, t)
	if err != nil || len(addrs) == 0 {
		return nil, p.deny(ctx, attempt, Unresolved, http.StatusBadGateway, name+" did not resolve")
	}
	var tried int
	for _, addr := range addrs {
		attempt.Addr = addr.Unmap()
		if !p.Policy.mayDial(attempt.Addr, t.port) || tried == maxAttempts {
			continue
		}
		tried++
		if p.awaitTurn(ctx) != nil {
			return nil, &rejection{http.StatusServiceUnavailable, "the command ended before its turn to reach " + name}
		}
		attempt.Verdict = Allowed
		if p.audit(ctx, attempt) != nil {
			return nil, &rejection{http.StatusForbidden, "the connection to " + name + " could not be audited"}
		}
		if conn, err := p.dial(ctx, netip.AddrPortFrom(attempt.Addr, t.port)); err == nil {
			return conn, nil
		}
	}
	if tried == 0 {
		return nil, p.deny(ctx, attempt, NotPublic, http.StatusForbidden,
			name+" has no public address; to allow it, add its address and port to the egress list")
	}
	return nil, &rejection{http.StatusBadGateway, name + " could not be reached"}
}

// show returns t's host without secrets. One that the policy spells out is no secret, though a secret
// such as a URL may contain it.
func (p *Proxy) show(t target) string {
	if len(p.Secrets) == 0 || slices.Contains(p.Policy.entries, t) {
		return t.host()
	}
	p.learn.Do(func() { p.hidden = redact.HostSet(p.Secrets) })
	return p.hidden.Line(t.host(), true)
}

func (p *Proxy) resolve(ctx context.Context, t target) ([]netip.Addr, error) {
	if t.addr.IsValid() {
		return []netip.Addr{t.addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, reachWait)
	defer cancel()
	if p.Resolve != nil {
		return p.Resolve(ctx, t.name)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", t.name)
}

func (p *Proxy) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, reachWait)
	defer cancel()
	if p.Dial != nil {
		return p.Dial(ctx, addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}
