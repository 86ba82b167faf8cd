package engine

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPodmansExitCodeIsTakenOnlyIfTheProgramGaveIt(t *testing.T) {
	for exit, want := range map[execExit]error{
		{code: -1}:                  ErrUncertain,
		{code: 126, foreseen: true}: ErrNotStarted,
		{code: 127, foreseen: true}: ErrNotStarted,
		{code: 0}:                   nil,
		{code: 127}:                 nil,
		{code: 1, foreseen: true}:   nil,
	} {
		assert.ErrorIs(t, podman{}.exitError(t.Context(), nil, exit), want, "%+v", exit)
	}
}

func TestDockersCode126IsTakenOnlyIfAnEventConfirmsIt(t *testing.T) {
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		if strings.HasSuffix(r.URL.Path, "/events") {
			const died = `{"Type": "container", "Action": "exec_die", "Actor": {"Attributes": {"execID": %q, "exitCode": %q}}}` + "\n"
			fmt.Fprintf(w, died+died, "gave-126", "126", "gave-0", "0")
		}
	}))
	defer daemon.Close()
	e, err := New(Endpoint{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", daemon.Listener.Addr().String())
	}})
	require.NoError(t, err)
	defer e.Close()
	require.NoError(t, e.Ping(t.Context()))

	for id, want := range map[string]error{"gave-126": nil, "gave-0": ErrUncertain, "runs-on": ErrUncertain} {
		err := dockerd{e}.exitError(t.Context(), &Container{ID: "box"}, execExit{id: id, code: brokenAttachCode, pid: 7})
		assert.ErrorIs(t, err, want, id)
	}
}
