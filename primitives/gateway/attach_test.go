package gateway_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A hastyConn makes 30 seconds' patience with a write into half a second's.
type hastyConn struct{ *net.UnixConn }

func (c hastyConn) SetWriteDeadline(at time.Time) error {
	if !at.IsZero() {
		at = time.Now().Add(time.Until(at) / 60)
	}
	return c.UnixConn.SetWriteDeadline(at)
}

type hastyWriter struct{ http.ResponseWriter }

func (w hastyWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	local, _ := conn.(*net.UnixConn)
	return hastyConn{local}, buffered, err
}

func TestAttachOutlastsALongSilence(t *testing.T) {
	t.Parallel()
	s := webSite(t, capability.Logs, capability.Start)
	handler := gateway.New(s.Client(s.token, node), gateway.Options{})
	docker := connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(hastyWriter{w}, r) })))
	s.engine.Add(primitivestest.Container{Name: "web-slow", State: primitives.Created, Command: []string{"slow"}})
	s.engine.Handle([]string{"slow"}, func(_ context.Context, p primitivestest.Process) int {
		_, _ = io.WriteString(p.Stdout, "begun\n")
		time.Sleep(1700 * time.Millisecond) // past the deadline, and then past a look for the client
		_, _ = io.WriteString(p.Stdout, "ended\n")
		return 0
	})
	attached, err := docker.ContainerAttach(t.Context(), "web-slow", client.ContainerAttachOptions{Stream: true, Stdout: true})
	require.NoError(t, err)
	defer attached.Close()
	_, err = docker.ContainerStart(t.Context(), "web-slow", client.ContainerStartOptions{})
	require.NoError(t, err)
	var stdout strings.Builder
	_, err = stdcopy.StdCopy(&stdout, io.Discard, attached.Reader)
	require.NoError(t, err)
	assert.Equal(t, "begun\nended\n", stdout.String())
}
