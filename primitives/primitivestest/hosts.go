package primitivestest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/primitives"
)

// firstHost begins the range for documentation, which passes the egress checks and is routed nowhere.
const firstHost = "2001:db8::"

// serveHosts returns a network in memory that holds these hosts and nothing else.
func serveHosts(t testing.TB, hosts map[string]http.Handler) primitives.Egress {
	addresses, listeners := map[string]netip.Addr{}, map[netip.Addr]*fakeengine.Listener{}
	last := netip.MustParseAddr(firstHost)
	for host, handler := range hosts {
		addr, err := netip.ParseAddr(host)
		if err != nil {
			last = last.Next()
			addr = last
		}
		listener, server := fakeengine.Listen(), &http.Server{Handler: handler}
		addresses[strings.ToLower(host)], listeners[addr] = addr, listener
		var serving sync.WaitGroup
		serving.Go(func() { _ = server.Serve(listener) }) // it ends only when it is closed
		t.Cleanup(func() {
			_ = server.Close() // its listener's Close cannot fail
			serving.Wait()
		})
	}
	return primitives.Egress{
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			if addr, ok := addresses[host]; ok {
				return []netip.Addr{addr}, nil
			}
			return nil, fmt.Errorf("primitivestest.Config.Hosts has no %q", host)
		},
		Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if listener, ok := listeners[to.Addr()]; ok {
				return listener.Dial(ctx)
			}
			return nil, fmt.Errorf("primitivestest.Config.Hosts has nothing at %v", to)
		},
	}
}
