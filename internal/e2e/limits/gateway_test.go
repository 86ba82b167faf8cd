//go:build linux && !race

package limits_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A front is a gateway before a box, which approves whatever asks. Its commands print the size of their input.
type front struct {
	box
	handler http.Handler
	docker  *client.Client
}

func newFront(t *testing.T, spec capability.Spec) front {
	const commands = "commands: {look: {effect: read, argv: [look]}, load: {effect: write, argv: [load], stdin_data: true}}"
	f := front{box: newBox(t, primitivestest.Config{CatalogYAML: commands}, spec)}
	f.node.Handle([]string{"look"}, primitivestest.Reply("0", "", 0))
	f.node.Handle([]string{"load"}, func(_ context.Context, p primitivestest.Process) int {
		must(fmt.Fprint(p.Stdout, must(io.Copy(io.Discard, p.Stdin))))
		return 0
	})
	f.handler = gateway.New(f.Client, gateway.Options{
		Approve: func(_ context.Context, denial *enforce.Denial, again func([]enforce.Approval) error) error {
			return again([]enforce.Approval{must(enforce.Approve(f.Approvers[0], denial.Approval, f.Now(), time.Minute))})
		},
	})
	server := httptest.NewServer(f.handler)
	t.Cleanup(server.Close)
	f.docker = must(client.New(client.WithHost("tcp://" + server.Listener.Addr().String())))
	return f
}

func approvingWrites() capability.Spec {
	return capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}}
}

// send gives the body no declared length, so that the gateway must count it.
func (f front) send(method, target string, body io.Reader) (string, error) {
	reply := httptest.NewRecorder()
	f.handler.ServeHTTP(reply, httptest.NewRequestWithContext(f.t.Context(), method, target, io.MultiReader(body)))
	if reply.Code >= http.StatusBadRequest {
		return "", fmt.Errorf("%d: %s", reply.Code, reply.Body)
	}
	return reply.Body.String(), nil
}

// listed lists the containers with a query, which must find the box.
func listed(query func(n int) string) attempt {
	return func(t *testing.T, n int) error {
		list, err := newFront(t, capability.Spec{}).send(http.MethodGet, "/containers/json?"+query(n), http.NoBody)
		if err == nil {
			require.Contains(t, list, `"/box"`)
		}
		return err
	}
}

func named(patterns ...string) string {
	return "filters=" + url.QueryEscape(`{"name":["`+strings.Join(patterns, `","`)+`"]}`)
}

func (f front) createExec(program string) (string, error) {
	made, err := f.docker.ExecCreate(f.t.Context(), "box", client.ExecCreateOptions{
		Cmd: []string{program}, AttachStdin: program == "load", AttachStdout: true, AttachStderr: true,
	})
	return made.ID, err
}

// exec runs a command with n bytes of input, and returns the exec's ID. Its stderr is the error.
func (f front) exec(program string, n int) (string, error) {
	id := must(f.createExec(program))
	stream := must(f.docker.ExecAttach(f.t.Context(), id, client.ExecAttachOptions{}))
	defer stream.Close()
	if n > 0 {
		must(io.WriteString(stream.Conn, x(n)))
		require.NoError(f.t, stream.CloseWrite())
	}
	var stdout, stderr strings.Builder
	must(stdcopy.StdCopy(&stdout, &stderr, stream.Reader))
	if stderr.Len() > 0 {
		return id, errors.New(stderr.String())
	}
	require.Equal(f.t, fmt.Sprint(n), stdout.String())
	return id, nil
}

func TestGateway(t *testing.T) {
	const tarOverhead = 3 * 512 // one header, and the two blocks that end a tar
	check(t, []limit{
		{name: "body", at: 256 * KiB, far: huge, refusal: "larger than 256 KiB", try: func(t *testing.T, n int) error {
			_, err := newFront(t, capability.Spec{}).send(http.MethodPost, "/containers/box/exec", strings.NewReader(fill(n, `{"Cmd":["look"]`, " ", "}")))
			return err
		}},
		{name: "query", at: 64 * KiB, far: huge, refusal: "longer than 64 KiB", try: listed(func(n int) string {
			query := named("box")
			return query + strings.Repeat("+", n-len(query))
		})},
		{name: "names of 24 bytes in a filter", at: 511, far: 1500, refusal: "name is too large", try: listed(func(n int) string {
			return named(append(each(n, "%024d"), "box")...)
		})},
		{name: "thousands of repeats in a filter", at: 8, far: 4000, refusal: "name is too large", try: listed(func(n int) string {
			return named("box|" + strings.Repeat("a{1000}", n))
		})},
		{name: "Unicode classes in a filter", at: 0, far: 4000, refusal: "no Unicode classes", try: listed(func(n int) string {
			return named("(?i)BOX|" + strings.Repeat(`\\pL`, n) + "z")
		})},
		{name: "repeats of a large class in a filter", at: 1000, refusal: "regular expression", try: listed(func(n int) string {
			var class strings.Builder
			for i := range 6000 {
				class.WriteRune(rune(0x4e00 + 2*i))
			}
			return named(fmt.Sprintf("^(?:/?box|[%s]{%d})$", &class, n))
		})},
		{name: "execs that wait to be started", at: 256, refusal: "256 execs are waiting", try: func(t *testing.T, n int) (err error) {
			for f := newFront(t, capability.Spec{}); n > 0 && err == nil; n-- {
				_, err = f.createExec("look")
			}
			return err
		}},
		{name: "execs that have ended", at: 4096, refusal: "No such exec", cpu: 15 * time.Second, try: func(t *testing.T, n int) error {
			f := newFront(t, capability.Spec{})
			first := must(f.exec("look", 0))
			for range n - 1 {
				must(f.exec("look", 0))
			}
			_, err := f.docker.ExecInspect(t.Context(), first, client.ExecInspectOptions{})
			return err
		}},
		{name: "input that waits for an approval", at: 16 * MiB, refusal: "at most 16 MiB", mib: 384, try: func(t *testing.T, n int) error {
			f := newFront(t, approvingWrites())
			_, err := f.exec("load", n)
			return f.changed(err)
		}},
		{name: "copy that waits for an approval", at: 16 * MiB, past: 16*MiB + 512, refusal: "(approval", mib: 384, try: func(t *testing.T, n int) error {
			f := newFront(t, approvingWrites())
			_, err := f.send(http.MethodPut, "/containers/box/archive?path=/work", treetest.Tree{"f": x(n - tarOverhead)}.Tar(t))
			return f.changed(err)
		}},
	})
}
