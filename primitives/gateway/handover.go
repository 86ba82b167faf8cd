package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"
)

const (
	// blindPause is the wait where the system cannot tell when a client has read. It sufficed on a busy machine.
	blindPause = 20 * time.Millisecond

	// maxHeaderWait ends the wait for a client that does not read.
	maxHeaderWait = 5 * time.Second

	minHeaderPoll, maxHeaderPoll = 50 * time.Microsecond, 5 * time.Millisecond
)

// awaitHeaderRead returns once the client has read the header that was sent at that time. docker-py reads the header
// through a buffer and the stream from the bare socket, so it silently loses output that arrives with the header.
// Docker is too slow for that to show, and the shim is not.
func awaitHeaderRead(ctx context.Context, conn net.Conn, agent string, sent time.Time) {
	for _, keepsItsBuffer := range []string{"Docker-Client/", "moby-client/", "Go-http-client/", "compose/"} {
		if strings.HasPrefix(agent, keepsItsBuffer) {
			return
		}
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if _, local := conn.(*net.UnixConn); !local || !seesUnread {
		time.Sleep(time.Until(sent.Add(blindPause)))
	}
	for pause := minHeaderPoll; hasUnread(conn) && ctx.Err() == nil && time.Since(sent) < maxHeaderWait; pause = min(2*pause, maxHeaderPoll) {
		time.Sleep(pause)
	}
}
