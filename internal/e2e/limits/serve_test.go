//go:build linux && !race

package limits_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/cli"
	"github.com/capdock/capdock/internal/app/config"
	mcpserver "github.com/capdock/capdock/internal/app/mcp"
	"github.com/capdock/capdock/internal/app/service"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// configOf returns a config that trusts the box's issuer, and leaves every limit at its default.
func configOf(b box) string {
	key := forge.JWK(forge.Public(b.Issuer))
	return fmt.Sprintf("nodes: {node-a: \"unix://./absent.sock\"}\nkeys: [%q]\nshim: none\nstore: {sqlite: db}\nroots: {work: {path: /work}}\n%s\n",
		fileOf(b.t, key, len(key)), command("a], timeout: 1h"))
}

// A site is a server in front of a box's engine, on a listener in memory.
type site struct {
	box
	system *config.System
	client *http.Client
	token  capability.Token
}

func newSite(t *testing.T) site {
	s := site{box: plainBox(t)}
	text := configOf(s.box)
	c := must(config.Load(fileOf(t, text, len(text))))
	c.Nodes["node-a"] = primitives.Node{Dial: s.node.Dial}
	s.system, s.token = must(c.Open(t.Context())), s.Token(anything())
	listener, ended := fakeengine.Listen(), make(chan error)
	go func() {
		svc := service.New(s.system, service.Options{Log: slog.New(slog.DiscardHandler), Drain: time.Millisecond})
		ended <- svc.Serve(t.Context(), listener, mcpserver.New(svc, "test").Mount())
	}()
	t.Cleanup(func() { require.NoError(t, errors.Join(<-ended, s.system.Close())) })
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.Dial(ctx) }
	s.client = &http.Client{Transport: &http.Transport{DialContext: dial}}
	return s
}

type answer struct {
	Cut    string
	Error  struct{ Code, Message string }
	Result struct {
		Stdout, Content struct{ Text, Tail string }
		Items           []struct{}
		Truncated       bool
	}
}

func message(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{%s}}}`, tool, arguments)
}

// post sends a body of no declared length, so that the server must count it.
func (s site) post(token, body string) (answer, error) {
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://localhost/mcp", io.MultiReader(strings.NewReader(body))))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text := must(io.ReadAll(response.Body))
	var reply struct {
		Result *struct{ StructuredContent answer }
	}
	if json.Unmarshal(text, &reply) != nil || reply.Result == nil {
		return answer{}, fmt.Errorf("%d: %s", response.StatusCode, text)
	}
	a := reply.Result.StructuredContent
	if a.Error.Code != "" {
		return a, fmt.Errorf("%s: %s", a.Error.Code, a.Error.Message)
	}
	return a, nil
}

func (s site) call(tool, arguments string) (answer, error) {
	return s.post(s.token.Encode(), message(tool, arguments))
}

func (s site) ping(times int) (err error) {
	for ; times > 0 && err == nil; times-- {
		_, err = s.post(s.token.Encode(), `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	}
	return err
}

// queued puts n calls in the queue of approvals, which must keep exactly those that it accepts.
func queued(owners int) attempt {
	return func(t *testing.T, n int) (err error) {
		queue, accepted := newSite(t).system.Queue, 0
		for i, name := range each(n, "box-%d") {
			owner := capability.ID(fmt.Sprintf("%064d", i%owners))
			token := capability.Contents{Links: []capability.Link{{ID: owner, Expires: time.Now().Add(time.Hour)}}}
			if _, err = queue.Add(t.Context(), token, &enforce.ApprovalRequest{Token: owner, Quorum: 1, Node: "node-a", Verb: capability.Stop, Effect: capability.Write, ContainerName: name}); err == nil {
				accepted++
			}
		}
		require.Equal(t, accepted, len(must(queue.List(t.Context()))))
		return err
	}
}

func TestServer(t *testing.T) {
	const inBox = `"container":"box"`
	check(t, []limit{
		{name: "request", at: 4 * MiB, refusal: "413", mib: 256, try: func(t *testing.T, n int) error {
			s := newSite(t)
			head, tail, _ := strings.Cut(message("file_write", inBox+`,"path":"f","content":"@"`), "@")
			_, err := s.post(s.token.Encode(), fill(n, head, `\n`, tail))
			return s.changed(err)
		}},
		{name: "request of tiny values", at: 4 * MiB, refusal: "413", mib: 1024, cpu: 10 * time.Second, try: func(t *testing.T, n int) error {
			s := newSite(t)
			head, tail, _ := strings.Cut(message("stop", inBox+`},"_meta":{"a":[@{}]`), "@")
			_, err := s.post(s.token.Encode(), fill(n, head, `{},`, tail))
			return s.changed(err)
		}},
		{name: "token in a header", at: 32768, refusal: "401", try: func(t *testing.T, n int) error {
			s := newSite(t)
			root := forge.Root(s.Issuer, s.Now()).Set("grants", forge.JSON([]capability.Grant{anything()}))
			_, err := s.post(padded(n, root.Header.String(), root.Claims.String(), root.Raw), message("stop", inBox))
			return s.changed(err)
		}},
		{name: "burst", at: 400, refusal: "429", try: inBubble(func(t *testing.T, n int) error { return newSite(t).ping(n) })},
		{name: "rate", at: 200, refusal: "429", try: inBubble(func(t *testing.T, n int) error {
			s := newSite(t)
			require.NoError(t, s.ping(400))
			time.Sleep(time.Second)
			return s.ping(n)
		})},
		{name: "events", at: 999, refusal: cut, try: inBubble(func(t *testing.T, n int) error {
			s := newSite(t)
			go func() {
				for i := range n {
					time.Sleep(time.Millisecond)
					s.node.Rename([]string{"box", "other"}[i%2], []string{"other", "box"}[i%2])
				}
			}()
			events, _ := calls.Named("events") // an answer of the server holds only the first page
			client := must(s.system.Fleet.Client(t.Context(), s.token, "node-a"))
			list := events.Run(t.Context(), client, calls.Input{"limit": 2000}, calls.Extras{}).Result.(calls.List[primitives.Event])
			require.Len(t, list.Items, n)
			return cutIf(list.Truncated) // said on reaching the 1,000th, since more may follow
		})},
		{name: "calls of one token", at: 128, refusal: "busy", mib: 256, cpu: 5 * time.Second, try: func(t *testing.T, n int) (err error) {
			s := newSite(t)
			s.node.Handle(nil, func(ctx context.Context, _ primitivestest.Process) int { <-ctx.Done(); return 0 })
			for i := 0; i < n && err == nil; i++ {
				_, err = s.call("exec_c", inBox+`,"background":true`)
			}
			must(s.post(s.Token(anything()).Encode(), message("inspect", inBox)))
			return err
		}},
		{name: "stream in an answer", at: 16 * KiB, far: MiB, refusal: cut, try: func(t *testing.T, n int) error {
			s := newSite(t)
			s.node.Handle(nil, primitivestest.Reply(x(n), "", 0))
			a := must(s.call("exec_c", inBox))
			require.Equal(t, x(16*KiB), a.Result.Stdout.Text+a.Result.Stdout.Tail)
			return cutIf(a.Cut != "")
		}},
		{name: "file in an answer", at: 16 * KiB, far: 4 * MiB, refusal: cut, try: func(t *testing.T, n int) error {
			s := newSite(t)
			s.put(x(n), "f")
			a := must(s.call("file_read", inBox+`,"path":"f"`))
			require.Equal(t, x(16*KiB), a.Result.Content.Text)
			return cutIf(a.Cut != "")
		}},
		{name: "list in an answer, in KiB", at: 32, far: 1000, refusal: cut, try: func(t *testing.T, n int) error {
			s := newSite(t)
			s.put(x(KiB-len(`{"path":"0000","line":1,"text":""}`)), each(n, "%04d")...)
			a := must(s.call("file_grep", inBox+`,"pattern":"x"`))
			require.Len(t, a.Result.Items, 32)
			return cutIf(a.Cut != "")
		}},
		{name: "queue of one token", at: 32, refusal: "32 of this token's", try: queued(1)},
		{name: "queue of all", at: 1024, refusal: "1024 in all", cpu: 10 * time.Second, try: queued(64)},
	})
}

func run(t *testing.T, args ...string) error {
	_, err := output(t, args...)
	return err
}

// output runs the command in this process, which is the test's own, and returns its stdout and stderr together.
func output(t *testing.T, args ...string) (string, error) {
	stdout, stderr := os.Stdout, os.Stderr
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	printed := must(os.Create(fileOf(t, "", 0)))
	os.Args, os.Stdout, os.Stderr = append([]string{"capdock"}, args...), printed, printed
	code := cli.Main()
	text := string(must(os.ReadFile(printed.Name())))
	if code != 0 {
		return text, fmt.Errorf("exit %d: %s", code, text)
	}
	return text, nil
}

func TestCommandLine(t *testing.T) {
	check(t, []limit{
		{name: "config", at: 4 * MiB, far: 1 << 36, refusal: "larger than 4 MiB", try: func(t *testing.T, n int) error {
			return run(t, "validate", "--config", fileOf(t, fill(4*MiB, configOf(plainBox(t)), "\n", ""), n))
		}},
		{name: "token file", at: 4 * MiB, far: 1 << 36, refusal: "more than 4 MiB", try: func(t *testing.T, n int) error {
			return run(t, "attenuate", "--read-only", "--token-file", fileOf(t, fill(4*MiB, plainBox(t).Token(anything()).Encode(), "\r\n", ""), n))
		}},
		{name: "secret file", at: MiB, far: 1 << 36, refusal: "larger than 1048576", try: func(t *testing.T, n int) error {
			dir, name := filepath.Split(fileOf(t, "", n))
			value, err := primitives.DirSecrets(dir)(t.Context(), name)
			require.Equal(t, err == nil, len(value) == n)
			return err
		}},
	})
}
