package egress

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// maxHeader bounds the head of a request or a response, well above any real one.
	maxHeader = 256 << 10
	// headerWait keeps idle connections from using up a command's few.
	headerWait = 30 * time.Second
)

// Serve answers one proxy request on conn, CONNECT or plain HTTP, and closes it. A connection never
// carries a second request, so none can go unchecked. Serve returns, with its goroutines, when the
// exchange or ctx ends.
func (p *Proxy) Serve(ctx context.Context, conn net.Conn) {
	defer closeWith(ctx, conn)()
	head := &io.LimitedReader{R: conn, N: maxHeader}
	client := bufio.NewReader(head)
	_ = conn.SetReadDeadline(time.Now().Add(headerWait))
	request, err := http.ReadRequest(client)
	if head.N == maxHeader {
		return // it asked for nothing
	}
	head.N = math.MaxInt64
	_ = conn.SetReadDeadline(time.Time{})

	t, ok := target{}, false
	if err == nil {
		t, ok = destination(request)
	}
	if !ok {
		p.deny(ctx, Attempt{}, Malformed, http.StatusBadRequest, "send CONNECT host:port, or a request for an http:// URL").send(conn)
		return
	}
	tunnel := request.Method == http.MethodConnect
	server, rejected := p.connect(ctx, t, tunnel)
	if rejected != nil {
		rejected.send(conn)
		return
	}
	defer closeWith(ctx, server)()
	if tunnel {
		splice(conn, client, server)
	} else {
		forward(conn, request, server)
	}
}

// closeWith closes conn when ctx ends or the returned function is called.
func closeWith(ctx context.Context, conn net.Conn) func() {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func() { stop(); _ = conn.Close() }
}

func destination(r *http.Request) (target, bool) {
	if r.Method == http.MethodConnect {
		return parseTarget(r.RequestURI)
	}
	t, ok := parseTarget(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
	return t, ok && r.URL.Scheme == "http"
}

func (r *rejection) send(w io.Writer) {
	body := "capdock egress: " + r.text + "\n"
	_, _ = fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		r.status, http.StatusText(r.status), len(body), body)
}

// splice joins the two ends of a tunnel. The client may finish sending and still be answered; when
// the server has finished, so has the tunnel.
func splice(conn net.Conn, client io.Reader, server net.Conn) {
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	relay(conn, server, func() {
		_, err := io.Copy(server, client)
		if half, ok := server.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			_ = server.Close()
		}
	}, func() { _, _ = io.Copy(conn, server) })
}

// relay runs both directions, and ends up when down is over.
func relay(conn, server net.Conn, up, down func()) {
	var sending sync.WaitGroup
	sending.Go(up)
	down()
	_ = server.Close()
	_ = conn.Close()
	sending.Wait()
}

// forward passes one request on. It is written afresh from its parsed form, with the Host that was
// checked, so nothing that follows it reaches the server.
func forward(conn net.Conn, request *http.Request, server net.Conn) {
	dropHopHeaders(request.Header)
	request.Close = true
	if _, ok := request.Header["User-Agent"]; !ok {
		request.Header.Set("User-Agent", "") // or Go adds its own
	}
	// Write copies the body into a buffer, and a client that expects 100 Continue sends none yet.
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		request.Header.Del("Expect")
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	relay(conn, server, func() {
		if request.Write(server) != nil {
			// The server may have answered early. If it still awaits the body, do not wait with it.
			_ = server.SetReadDeadline(time.Now().Add(time.Second))
		}
	}, func() {
		response, err := finalResponse(server, request) //nolint:bodyclose // relay closes the connection under it
		if err != nil {
			(&rejection{http.StatusBadGateway, "the server gave no valid answer"}).send(conn)
			return
		}
		dropHopHeaders(response.Header)
		response.Close = true
		if !request.ProtoAtLeast(1, 1) {
			response.TransferEncoding = nil
		}
		_ = response.Write(conn)
	})
}

// finalResponse skips informational responses.
func finalResponse(server io.Reader, request *http.Request) (*http.Response, error) {
	head := &io.LimitedReader{R: server, N: maxHeader}
	reader := bufio.NewReader(head)
	for {
		response, err := http.ReadResponse(reader, request)
		if err != nil || response.StatusCode >= http.StatusOK {
			head.N = math.MaxInt64
			return response, err
		}
	}
}

func dropHopHeaders(h http.Header) {
	for name := range strings.SplitSeq(strings.Join(h.Values("Connection"), ","), ",") {
		h.Del(strings.TrimSpace(name))
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade"} {
		h.Del(name)
	}
}
