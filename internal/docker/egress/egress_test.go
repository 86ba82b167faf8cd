package egress_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/capdock/capdock/internal/docker/egress"
)

func TestMain(m *testing.M) {
	// The fuzzing engine leaves a signal handler behind.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

const publicAddr = "203.0.113.7"

// A network stands in for DNS and every server. Nothing here opens a socket.
type network struct {
	egress.Proxy
	answers  []string
	server   func(net.Conn)
	servers  sync.WaitGroup
	resolved []string
	dialled  []string
	audited  []egress.Attempt
}

func newNetwork(t *testing.T, entries ...string) *network {
	policy, err := egress.ParsePolicy(entries)
	require.NoError(t, err)
	n := &network{answers: []string{publicAddr}, server: func(net.Conn) {}}
	n.Proxy = egress.Proxy{
		Policy: policy,
		Audit: func(_ context.Context, a egress.Attempt) error {
			n.audited = append(n.audited, a)
			return nil
		},
		Resolve: func(_ context.Context, host string) (addrs []netip.Addr, _ error) {
			n.resolved = append(n.resolved, host)
			for _, answer := range n.answers {
				addrs = append(addrs, netip.MustParseAddr(answer))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
			n.dialled = append(n.dialled, addr.String())
			near, far := net.Pipe()
			n.servers.Go(func() { defer far.Close(); n.server(far) })
			return near, nil
		},
	}
	return n
}

// exchange sends request to the proxy, and returns all that comes back.
func (n *network) exchange(ctx context.Context, request string) string {
	client, conn := net.Pipe()
	var running sync.WaitGroup
	running.Go(func() { n.Serve(ctx, conn) })
	running.Go(func() { _, _ = io.WriteString(client, request) })
	answer, _ := io.ReadAll(client)
	running.Wait()
	n.servers.Wait()
	return string(answer)
}

func connect(hostPort string) string { return "CONNECT " + hostPort + " HTTP/1.1\r\n\r\n" }

func TestOnlyDeclaredDestinationsAreResolved(t *testing.T) {
	for destination, want := range map[string]egress.Verdict{
		"registry.test:443": egress.Allowed, "REGISTRY.test.:443": egress.Allowed,
		"a.cdn.test:443": egress.Allowed, "a.b.cdn.test:443": egress.Allowed,
		"registry.test:80": egress.Undeclared, "x.registry.test:443": egress.Undeclared,
		"cdn.test:443": egress.Undeclared, "evilcdn.test:443": egress.Undeclared,
		"a.cdn.test.evil.test:443": egress.Undeclared, publicAddr + ":443": egress.Undeclared,
		".cdn.test:443": egress.Malformed, "registry.test": egress.Malformed, "127.1:443": egress.Malformed,
		"x@registry.test:443": egress.Malformed, "\u212A.cdn.test:443": egress.Malformed,
	} {
		n := newNetwork(t, "registry.test:443", "*.cdn.test:443")
		answer := n.exchange(t.Context(), connect(destination))
		require.Len(t, n.audited, 1, destination)
		assert.Equal(t, want, n.audited[0].Verdict, destination)
		if want == egress.Allowed {
			assert.Contains(t, answer, " 200 ")
			assert.Len(t, n.resolved, 1)
			assert.Equal(t, []string{publicAddr + ":443"}, n.dialled)
		} else {
			assert.Regexp(t, "^HTTP/1.1 40[03] ", answer)
			assert.Empty(t, n.resolved, destination)
			assert.Empty(t, n.dialled, destination)
		}
	}
}

func TestAnInnerAddressIsDialledOnlyIfDeclared(t *testing.T) {
	for _, addr := range strings.Fields(`127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1
		0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 240.0.0.1 :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::10.0.0.1
		::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2002:6440:1:: 2001::1`) {
		n := newNetwork(t, "host.test:443", net.JoinHostPort(addr, "80"))
		n.answers = []string{addr}
		assert.Contains(t, n.exchange(t.Context(), connect("host.test:443")), " 403 ", addr)
		assert.Empty(t, n.dialled, addr)
		assert.Equal(t, egress.NotPublic, n.audited[0].Verdict, addr)

		n = newNetwork(t, "host.test:443", net.JoinHostPort(addr, "443"))
		n.answers = []string{addr}
		n.exchange(t.Context(), connect("host.test:443"))
		n.exchange(t.Context(), connect(net.JoinHostPort(addr, "443")))
		assert.Len(t, n.dialled, 2, addr)
	}
	for _, addr := range []string{publicAddr, "2001:db8::1", "64:ff9b::cb00:7107", "2002:cb00:7107::"} {
		n := newNetwork(t, "host.test:443")
		n.answers = []string{"10.0.0.1", addr}
		n.exchange(t.Context(), connect("host.test:443"))
		assert.Equal(t, []string{net.JoinHostPort(addr, "443")}, n.dialled)
	}
}

func TestNoAuditRecordMeansNoConnection(t *testing.T) {
	failing := func(context.Context, egress.Attempt) error { return errors.New("disk full") }
	for _, audit := range []func(context.Context, egress.Attempt) error{failing, nil} {
		n := newNetwork(t, "host.test:443")
		n.Audit = audit
		assert.Contains(t, n.exchange(t.Context(), connect("host.test:443")), "could not be audited")
		assert.Empty(t, n.dialled)
	}
}

func TestATunnelCarriesBytesUntilItsContextEnds(t *testing.T) {
	n := newNetwork(t, "host.test:443")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n.server = func(conn net.Conn) {
		_, _ = io.CopyN(conn, conn, int64(len("early")))
		_, _ = conn.Write(nil) // returns once the proxy has passed the echo on and reads again
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	}
	assert.Equal(t, "HTTP/1.1 200 Connection established\r\n\r\nearly", n.exchange(ctx, connect("host.test:443")+"early"))
}

func TestPlainHTTPCannotSwitchHosts(t *testing.T) {
	n := newNetwork(t, "host.test:80")
	var received strings.Builder
	n.server = func(conn net.Conn) {
		reader := bufio.NewReader(io.TeeReader(conn, &received))
		for {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
			_, _ = io.WriteString(conn, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nhi")
		}
	}
	answer := n.exchange(t.Context(),
		"POST http://host.test/a%2Fb?q=1 HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nContent-Length: 4\r\n\r\nbody"+
			"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n")
	assert.Equal(t, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi", answer)
	assert.Equal(t, "POST /a%2Fb?q=1 HTTP/1.1\r\nHost: host.test\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody", received.String())
	assert.Equal(t, []egress.Attempt{{Host: "host.test", Port: 80, Addr: netip.MustParseAddr(publicAddr), Verdict: egress.Allowed}}, n.audited)
}

func TestWhatIsNotAProxyRequestGoesNowhere(t *testing.T) {
	for _, request := range []string{
		"GET / HTTP/1.1\r\nHost: host.test\r\n\r\n",
		"GET https://host.test:80/ HTTP/1.1\r\n\r\n",
		"GET http://host.test/ HTTP/1.1\r\nX: " + strings.Repeat("x", 1<<20) + "\r\n\r\n",
		"\x16\x03\x01\n",
	} {
		n := newNetwork(t, "host.test:80")
		assert.Contains(t, n.exchange(t.Context(), request), " 400 ")
		assert.Empty(t, n.resolved)
	}
}

func TestABadEntryIsExplained(t *testing.T) {
	for _, entry := range []string{
		"", "host.test", "*:443", "*.:443", "a.*.test:443", "https://host.test:443", "host.test:0", "host.test:65536",
		"*.10.0.0.1:80", "bücher.test:443", "[fe80::1%eth0]:80", "host.test:http",
	} {
		_, err := egress.ParsePolicy([]string{"fine.test:443", entry})
		assert.ErrorContains(t, err, "write host:port", entry)
	}
}

// A oneShot sends a fixed request, and then ends.
type oneShot struct {
	net.Conn
	request io.Reader
}

func (o oneShot) Read(p []byte) (int, error) { return o.request.Read(p) }
func (oneShot) Write(p []byte) (int, error)  { return len(p), nil }

func FuzzServe(f *testing.F) {
	f.Add(connect("a.host.test:80"))
	f.Add("GET http://u@a.host.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n")
	f.Fuzz(func(t *testing.T, request string) {
		n := newNetwork(t, "*.host.test:80")
		conn, _ := net.Pipe()
		n.Serve(t.Context(), oneShot{conn, strings.NewReader(request)})
		n.servers.Wait()
		require.LessOrEqual(t, len(n.resolved), 1)
		require.Len(t, n.dialled, len(n.resolved))
		for _, host := range n.resolved {
			require.Regexp(t, `^([a-z0-9_-]+\.)+host\.test$`, host)
		}
	})
}
