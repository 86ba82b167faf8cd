package fakeengine

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"syscall"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

const (
	apiVersion    = "1.41"
	engineVersion = "20.10.24"
	commonHeaders = "Api-Version: " + apiVersion + "\r\nOstype: linux\r\n"
)

// Dial connects to the engine, whatever address it is given.
func (e *Engine) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	err := ctx.Err()
	if e.closed || e.unreachable {
		err = os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: address{}.Network(), Addr: address{}, Err: err}
	}
	client, server := connect()
	e.conns[server] = true
	e.tasks.Go(func() { e.serve(server) })
	return client, nil
}

// A reply has at most one of body, stream and hijack. The last two run without the engine's lock.
type reply struct {
	status  int
	headers string // whole lines
	body    []byte
	stream  func(ctx context.Context, w io.Writer)
	hijack  func(stdin io.Reader, c *conn)
}

// jsonReply leaves out zero fields, which a Go client cannot tell from present ones. Decoding them
// would be most of the cost of an inspect.
func jsonReply(status int, value any) reply {
	body, err := json.Marshal(value, jsonv1.DefaultOptionsV1(), json.OmitZeroStructFields(true))
	if err != nil {
		return refusal(http.StatusInternalServerError, "%v", err)
	}
	return reply{status: status, body: body}
}

func refusal(status int, format string, args ...any) reply {
	return jsonReply(status, map[string]string{"message": fmt.Sprintf(format, args...)})
}

func (r reply) refused() bool { return r.status >= http.StatusBadRequest }

// serve is not an http.Server, which would cost a second goroutine a request and could not be
// waited for.
func (e *Engine) serve(c *conn) {
	defer func() {
		c.Close()
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.conns, c)
	}()
	for in := bufio.NewReader(c); ; {
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return
		}
		out, uptime, lost := e.answer(c, req, body)
		if lost {
			c.Close() // what follows still acts, unheard
		}
		switch {
		case out.hijack != nil:
			_, _ = io.WriteString(c, "HTTP/1.1 101 UPGRADED\r\nContent-Type: application/vnd.docker.raw-stream\r\n"+
				"Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
			defer context.AfterFunc(uptime, func() { c.Close() })()
			out.hijack(in, c)
			return
		case out.stream != nil:
			sendStream(uptime, c, out.stream)
			return
		}
		if req.Method == http.MethodHead {
			out.body = nil
		}
		_, err = fmt.Fprintf(c, "HTTP/1.1 %d %s\r\n"+commonHeaders+"%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			out.status, http.StatusText(out.status), out.headers, len(out.body), out.body)
		if err != nil || req.Close {
			return
		}
	}
}

// sendStream ends the body properly when the daemon restarts, so that the client sees a clean EOF.
func sendStream(uptime context.Context, c *conn, stream func(context.Context, io.Writer)) {
	ctx, cancel := context.WithCancel(uptime)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	// A write fails only once the client has gone, which also ends ctx.
	_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\n"+commonHeaders+"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
	stream(ctx, httputil.NewChunkedWriter(c))
	_, _ = io.WriteString(c, "0\r\n\r\n")
}

// answer records a request, runs its hooks, and then acts on it or fails it.
func (e *Engine) answer(c *conn, req *http.Request, body []byte) (out reply, uptime context.Context, lost bool) {
	r, handle := e.route(req, body)
	planned := e.arrive(&r, e.describe)

	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed || e.unreachable:
		c.Close()
	case planned.status != 0:
		out = refusal(planned.status, "%s", planned.message)
	default:
		out = handle(r)
	}
	return out, e.uptime, planned.loseReply
}
