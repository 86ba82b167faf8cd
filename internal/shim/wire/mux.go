package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// Greeting is the shim's first line. The number changes with every change to the protocol.
	Greeting = GreetingPrefix + "3\n"
	// GreetingPrefix starts the greeting of every version.
	GreetingPrefix = "capdock-shim protocol "

	// MaxCalls bounds the calls in progress on one session, and with window, their memory. One
	// holder gets at most half.
	MaxCalls = 256
	// MaxTunnels does the same for egress connections.
	MaxTunnels = 256
	// window is how much one stream may have in flight: two chunks, so that one can travel while the
	// other is read. A shim that floods can make the library hold every stream's window.
	window = 2 * MaxChunk

	// beat is the time between the library's pings. The shim's replies are its own heartbeat.
	beat = 500 * time.Millisecond
	// hostPatience is how long the library bears silence: far above a busy machine's stalls.
	hostPatience = 5 * time.Second
	// shimPatience is longer, because the shim kills its commands when it gives up.
	shimPatience = 10 * time.Second
	// stuckAfter bounds a write or a ping to a peer that still sends but has stopped reading.
	stuckAfter = 20 * time.Second
	// closeWait is how long the shim may keep a stream that the library has closed.
	closeWait = 10 * time.Second
)

// A Mux is a multiplexed connection that closes itself when its peer goes silent.
type Mux struct {
	*yamux.Session
	conn  *watchedConn
	tasks sync.WaitGroup
}

// HostMux starts the library's end, after the greeting.
func HostMux(conn io.ReadWriteCloser) (*Mux, error) {
	m, err := newMux(&watchedConn{conn: conn, distrust: true}, yamux.Client, closeWait, hostPatience)
	if err == nil {
		m.tasks.Go(m.ping)
	}
	return m, err
}

// ShimMux starts the shim's end, after the greeting.
func ShimMux(conn io.ReadWriteCloser) (*Mux, error) {
	return newMux(&watchedConn{conn: conn}, yamux.Server, 0, shimPatience)
}

func newMux(conn *watchedConn, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error),
	closeWait, patience time.Duration,
) (*Mux, error) {
	session, err := start(conn, &yamux.Config{
		AcceptBacklog:          2 * (MaxCalls + MaxTunnels),
		KeepAliveInterval:      beat, // unused, but required
		ConnectionWriteTimeout: stuckAfter,
		MaxStreamWindowSize:    window,
		StreamCloseTimeout:     closeWait,
		LogOutput:              io.Discard,
	})
	if err != nil {
		return nil, err
	}
	m := &Mux{Session: session, conn: conn}
	m.tasks.Go(func() { m.watch(patience) })
	return m, nil
}

// Fail closes the connection, and records why unless it has failed already.
func (m *Mux) Fail(cause error) {
	m.conn.blame(cause)
	_ = m.Close() // always nil
}

// Cause says why a closed connection closed.
func (m *Mux) Cause() error {
	if cause := m.conn.cause.Load(); cause != nil {
		return *cause
	}
	return ErrProtocol // yamux itself hung up
}

// Wait returns when the connection has closed and its goroutines have ended.
func (m *Mux) Wait() {
	m.tasks.Wait()
	_ = m.Close() // waits for a Close in progress
}

func (m *Mux) ping() {
	for m.sleep() {
		if _, err := m.Ping(); err != nil && !m.IsClosed() {
			m.Fail(fmt.Errorf("a ping went unanswered: %w", err))
		}
	}
}

// watch counts beats instead of reading a clock, so that a stall of this process is not held
// against the peer.
func (m *Mux) watch(patience time.Duration) {
	var silence time.Duration
	for m.sleep() {
		if silence += beat; m.conn.heard.Swap(false) {
			silence = 0
		}
		if silence >= patience {
			m.Fail(fmt.Errorf("no heartbeat for %v", patience))
		}
	}
}

func (m *Mux) sleep() bool {
	select {
	case <-time.After(beat):
		return true
	case <-m.CloseChan():
		return false
	}
}

// The parts of yamux's published framing that watchedConn reads.
const (
	muxHeaderSize = 12
	muxData       = 0
	muxWindow     = 1
	muxSYN        = 1
	muxACK        = 2
)

type muxHeader [muxHeaderSize]byte

func (h *muxHeader) kind() byte    { return h[1] }
func (h *muxHeader) flags() uint16 { return binary.BigEndian.Uint16(h[2:]) }

func (h *muxHeader) bodySize() int64 {
	if h.kind() != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[8:]))
}

// A watchedConn sits under yamux. It notes signs of life, screens what an untrusted peer sends,
// and joins small writes, each of which would wake three processes on its way through Docker.
type watchedConn struct {
	conn     io.ReadWriteCloser
	distrust bool
	heard    atomic.Bool
	closed   atomic.Bool
	cause    atomic.Pointer[error]

	header     muxHeader
	headerSeen int
	bodyLeft   int64

	held     []byte
	bodyNext bool
}

func (c *watchedConn) blame(cause error) {
	if cause != nil && !c.closed.Load() {
		c.cause.CompareAndSwap(nil, &cause)
	}
}

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return c.conn.Close()
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	if c.distrust && !c.screen(p[:n]) {
		n, err = 0, fmt.Errorf("%w: the shim opened a stream or sent a ping", ErrProtocol)
	}
	c.blame(err)
	return n, err
}

// screen refuses SYN, which starts a stream or a ping. Yamux spends a goroutine on every ping, so
// a flood of them would cost memory without bound.
func (c *watchedConn) screen(p []byte) bool {
	for len(p) > 0 && c.headerSeen < muxHeaderSize {
		skip := min(c.bodyLeft, int64(len(p)))
		c.bodyLeft -= skip
		n := copy(c.header[c.headerSeen:], p[skip:])
		p = p[int(skip)+n:]
		c.headerSeen += n
		if c.headerSeen == muxHeaderSize && c.header.flags()&muxSYN == 0 {
			c.headerSeen, c.bodyLeft = 0, c.header.bodySize()
		}
	}
	return c.headerSeen < muxHeaderSize // a refused header stays, and refuses all that follows
}

// Write relies on yamux writing each header, and each body, in one call.
func (c *watchedConn) Write(p []byte) (int, error) {
	const worthJoining = 16 << 10
	if !c.bodyNext && len(p) == muxHeaderSize {
		h := (*muxHeader)(p)
		c.bodyNext = h.bodySize() > 0
		// The opening of a stream is followed by its first frame, or at worst by a heartbeat.
		if c.bodyNext || h.kind() == muxWindow && (h.flags() == muxSYN || h.flags() == muxACK) {
			c.held = append(c.held, p...)
			return len(p), nil
		}
	}
	c.bodyNext = false
	joined := min(len(p), worthJoining)
	c.held = append(c.held, p[:joined]...)
	_, err := c.conn.Write(c.held)
	c.held = c.held[:0]
	if err == nil && joined < len(p) {
		_, err = c.conn.Write(p[joined:])
	}
	if err != nil {
		c.blame(err)
		return 0, err
	}
	return len(p), nil
}
