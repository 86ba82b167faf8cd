package mcpserver

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/capdock/capdock/enforce"
)

const (
	// stallTimeout is how long a client may take over writeChunk bytes of its answer.
	stallTimeout = 30 * time.Second
	writeChunk   = 32 << 10

	// revokedTimeout replaces it once the client's token is revoked. It is enough to be told so.
	revokedTimeout = time.Second

	// watchPause is how often an open request looks for its revocation. Most looks cost no query.
	watchPause = 500 * time.Millisecond
)

// A client is the other end of one request. It may wait for its answer for any time, but may not
// keep the server waiting. Deadlines fail only on a closed connection, which the next write reports.
type client struct {
	http.ResponseWriter
	control *http.ResponseController

	mu               sync.Mutex
	reading, writing bool
	timeout          time.Duration
	watcher          *time.Timer // nil once the request has ended
}

func newClient(w http.ResponseWriter) *client {
	return &client{ResponseWriter: w, control: http.NewResponseController(w), reading: true, timeout: stallTimeout}
}

func (c *client) Write(p []byte) (written int, err error) {
	defer c.setWriting(false)
	for chunk := range slices.Chunk(p, writeChunk) {
		c.setWriting(true)
		n, err := c.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what [http.ResponseController] calls.
func (c *client) FlushError() error {
	c.setWriting(true)
	defer c.setWriting(false)
	return c.control.Flush()
}

// setWriting leaves no deadline between writes, where HTTP/2 would end the stream at it.
func (c *client) setWriting(writing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var deadline time.Time
	if c.writing = writing; writing {
		deadline = time.Now().Add(c.timeout)
	}
	_ = c.control.SetWriteDeadline(deadline)
}

func (c *client) doneReading() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading = false
}

// watch calls cancel, and stops waiting for the client, if verify finds its token revoked. Expiry ends
// nothing: a command may outlast its token, and its caller still needs the outcome.
func (c *client) watch(verify func() error, cancel context.CancelCauseFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watcher = time.AfterFunc(watchPause, func() {
		denial, denied := errors.AsType[*enforce.Denial](verify())
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case c.watcher == nil:
		case !denied || denial.Code != enforce.CodeRevoked:
			c.watcher.Reset(watchPause)
		default:
			cancel(denial)
			c.timeout = revokedTimeout
			if c.reading {
				_ = c.control.SetReadDeadline(time.Now())
			}
			if c.writing {
				_ = c.control.SetWriteDeadline(time.Now().Add(c.timeout))
			}
		}
	})
}

// end leaves a deadline for what net/http has yet to flush.
func (c *client) end() {
	c.setWriting(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watcher != nil {
		c.watcher.Stop()
		c.watcher = nil
	}
}
