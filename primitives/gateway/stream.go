package gateway

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
)

// lingerTime is how long a client gets to read the end of a stream, once the call is over. Closing a connection that has
// unread input resets it, and the client may then lose output.
const lingerTime = 2 * time.Second

// A client that takes stallTime over stallChunk bytes has stopped reading, and must not hold its call for ever.
const (
	stallTime  = 30 * time.Second
	stallChunk = 32 << 10
)

// A duplex is a connection that has been taken over for a command's or a container's streams.
type duplex struct {
	in   io.Reader
	conn net.Conn
	ctx  context.Context // of the request

	headerRead func() // waits, once, until output is safe to send
	unwatch    func() bool
	broken     atomic.Bool // a frame was cut short, so nothing can follow it
}

// hijack takes the connection over, and sends the reply's header. When the request's context ends, reads and writes
// fail soon after.
func (x *exchange) hijack() (*duplex, error) {
	conn, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return nil, fmt.Errorf("this call needs a connection of its own, over HTTP/1.1: %w", err)
	}
	status := "200 OK\r\nConnection: close"
	if x.r.Header.Get("Upgrade") != "" {
		status = "101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp"
	}
	_ = conn.SetDeadline(time.Time{})
	// A failure here is met again by the first write of output.
	_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\nContent-Type: "+multiplexed+"\r\nApi-Version: "+apiVersion+"\r\n\r\n")
	sent, agent := time.Now(), x.r.UserAgent()
	return &duplex{
		in: io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), conn), conn: conn, ctx: x.ctx,
		headerRead: sync.OnceFunc(func() { awaitHeaderRead(x.ctx, conn, agent, sent) }),
		unwatch:    context.AfterFunc(x.ctx, func() { _ = conn.SetDeadline(time.Now().Add(lingerTime)) }),
	}, nil
}

func (d *duplex) Write(p []byte) (written int, err error) {
	if d.headerRead(); d.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	// Left in place, the deadline would pass in a long silence, and fail the empty write of [duplex.watch].
	defer func() { _ = d.conn.SetWriteDeadline(time.Time{}) }()
	for chunk := range slices.Chunk(p, stallChunk) {
		// The context is read last, so that this deadline cannot outlast the one that its end sets.
		if _ = d.conn.SetWriteDeadline(time.Now().Add(stallTime)); d.ctx.Err() != nil {
			_ = d.conn.SetWriteDeadline(time.Now().Add(lingerTime))
		}
		n, err := d.conn.Write(chunk)
		if written += n; err != nil {
			d.broken.Store(true)
			return written, err
		}
	}
	return written, nil
}

// close ends the output, and returns at once. The connection closes when the client has ended its side too.
func (d *duplex) close() {
	d.unwatch()
	if half, ok := d.conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		_ = d.conn.Close()
		return
	}
	_ = d.conn.SetReadDeadline(time.Now().Add(lingerTime))
	go func() {
		_, _ = io.Copy(io.Discard, d.conn)
		_ = d.conn.Close()
	}()
}

const multiplexed = "application/vnd.docker.multiplexed-stream"

// frames writes one stream of Docker's multiplexed form. Each write is one frame.
type frames struct {
	to     io.Writer
	stream stdcopy.StdType
}

func (f frames) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	const headerLen = 8
	frame := append(make([]byte, 0, headerLen+len(p)), byte(f.stream), 0, 0, 0)
	frame = append(binary.BigEndian.AppendUint32(frame, uint32(len(p))), p...)
	if _, err := f.to.Write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}
