package service

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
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

	// watchPause is how often the token of an open request is checked for revocation. Most checks need no query.
	watchPause = 500 * time.Millisecond
)

// A deadlineWriter writes the answer to one request. The answer may take any time to come, but a client
// that is slow to read it is cut off. Setting a deadline fails only on a closed connection, which the
// next write reports.
type deadlineWriter struct {
	http.ResponseWriter
	control *http.ResponseController

	mu               sync.Mutex
	reading, writing bool
	ended            bool
	timeout          time.Duration
	watcher          *time.Timer // nil once the request has ended
}

func newDeadlineWriter(w http.ResponseWriter) *deadlineWriter {
	return &deadlineWriter{ResponseWriter: w, control: http.NewResponseController(w), reading: true, timeout: stallTimeout}
}

func (w *deadlineWriter) Write(p []byte) (written int, err error) {
	defer w.setWriting(false)
	for chunk := range slices.Chunk(p, writeChunk) {
		w.setWriting(true)
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what [http.ResponseController] calls.
func (w *deadlineWriter) FlushError() error {
	w.setWriting(true)
	defer w.setWriting(false)
	return w.control.Flush()
}

// setWriting leaves no deadline between writes, where HTTP/2 would end the stream at it.
func (w *deadlineWriter) setWriting(writing bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var deadline time.Time
	if w.writing = writing; writing {
		deadline = time.Now().Add(w.timeout)
	}
	_ = w.control.SetWriteDeadline(deadline)
}

func (w *deadlineWriter) doneReading() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = false
}

// watchRevocation calls cancel, and stops waiting for the client, if verify finds its token revoked. Expiry ends
// nothing: a command may outlast its token, and its caller still needs the outcome.
func (w *deadlineWriter) watchRevocation(verify func() error, cancel context.CancelCauseFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watcher = time.AfterFunc(watchPause, func() {
		denial, denied := errors.AsType[*enforce.Denial](verify())
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case w.watcher == nil:
		case !denied || denial.Code != enforce.CodeRevoked:
			w.watcher.Reset(watchPause)
		default:
			cancel(denial)
			w.hurryLocked()
		}
	})
}

// hurry stops waiting for the client of a request that has been cancelled.
func (w *deadlineWriter) hurry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended { // the connection may be another request's by now
		w.hurryLocked()
	}
}

func (w *deadlineWriter) hurryLocked() {
	w.timeout = revokedTimeout
	if w.reading {
		w.reading = false
		_ = w.control.SetReadDeadline(time.Now())
	}
	if w.writing {
		_ = w.control.SetWriteDeadline(time.Now().Add(w.timeout))
	}
}

// Hijack leaves the connection's deadlines to whoever takes it over.
func (w *deadlineWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.doneReading()
	return w.control.Hijack()
}

// watchBody returns a body whose end the writer notes. One that is long may take any time, so long as it keeps coming.
func (w *deadlineWriter) watchBody(body io.ReadCloser, long bool) io.ReadCloser {
	if body == http.NoBody {
		w.doneReading()
		return body
	}
	return &watchedBody{body, w, long}
}

type watchedBody struct {
	io.ReadCloser
	w    *deadlineWriter
	long bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.w.mu.Lock()
	if b.long && b.w.reading && !b.w.ended {
		_ = b.w.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	b.w.mu.Unlock()
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.w.doneReading() // past the end, a deadline would cancel every request on the connection
	}
	return n, err
}

// end leaves a deadline for what net/http has yet to flush.
func (w *deadlineWriter) end() {
	w.setWriting(true)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended = true; w.watcher != nil {
		w.watcher.Stop()
		w.watcher = nil
	}
}
