package primitives_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const inputCatalog = `
commands:
  script: {argv: [sh], effect: write, stdin_data: true, secrets: {PASSWORD: db/root}}
  install: {argv: [/probe, write, /tmp/db], effect: write, stdin_data: true}
  install.slowly: {argv: [/probe, echo, ready, --then, sleep, 500ms, --then, echo, more, --then, write, /tmp/db, --then, write, /tmp/ended, "yes"], effect: write, stdin_data: true}
  install.late: {argv: [/probe, sleep, 1500ms, --then, write, /tmp/db, --then, write, /tmp/ended, "yes"], effect: write, stdin_data: true, timeout: 1s}
  installed: {argv: [/probe, read, /tmp/db], effect: read, output: raw}
  ended: {argv: [/probe, read, /tmp/ended], effect: read}
`

func TestApproverIsShownTheInput(t *testing.T) {
	t.Parallel()
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: inputCatalog, Secrets: map[string]string{"db/root": shimPassword}, Nodes: primitivestest.Nodes{shimNode: {{Name: shimBox}}},
	})
	kit.Node(shimNode).Handle([]string{"sh"}, func(_ context.Context, p primitivestest.Process) int {
		_, _ = fmt.Fprint(p.Stdout, digestOf(p.Stdin))
		return 0
	})
	client := shimClient(kit, capability.Spec{})
	for i, c := range []struct {
		script string
		shown  []string
	}{
		{"cd /srv\r\nrm -rf old\n", []string{"cd /srv", "rm -rf old"}},
		{"echo caf\xe9\x00; rm -rf old", []string{"rm -rf old"}},
		{"rm -rf old\n" + strings.Repeat("true # padding\n", 200_000), []string{"rm -rf old", "3000011 bytes", "more bytes, not shown"}},
		{"rm -rf old; " + strings.Repeat(" ", 100_000), []string{"rm -rf old", "more bytes, not shown"}},
	} {
		run := func(script string, opts ...primitives.Option) (primitives.ExecResult, error) {
			return client.Exec(t.Context(), shimBox, "script", nil,
				append(opts, primitives.Stdin(strings.NewReader(script)), primitives.OperationID(fmt.Sprint("op-", i)))...)
		}
		_, asked := run(c.script)
		requireDenied(t, asked, enforce.CodeApproval)
		denial, _ := errors.AsType[*enforce.Denial](asked)
		preview := strings.Join(denial.Approval.Entry.Preview, "\n")
		for _, text := range c.shown {
			assert.True(t, strings.Contains(preview, text), "case %d does not show %q", i, text)
		}
		assert.Less(t, len(preview), 200<<10)
		assert.False(t, strings.Contains(preview, shimPassword))

		approval := kit.Approve(asked)
		_, err := run(c.script+"\nreboot", approval)
		requireDenied(t, err, enforce.CodeApproval)
		res, err := run(c.script, approval)
		require.NoError(t, err)
		assert.Equal(t, digestOf(strings.NewReader(c.script)), string(res.Stdout))
		record, err := client.Operation(t.Context(), res.Operation)
		require.NoError(t, err)
		assert.NotContains(t, spelled(asked.Error(), kit.Audit(), record), "rm -rf", "only the approver sees it")
	}
}

func digestOf(r io.Reader) string {
	hash := sha256.New()
	_, _ = io.Copy(hash, r)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// An interruption is input that never goes on, and cancels its call when it is reached.
type interruption struct {
	cancel func()
	over   <-chan struct{}
}

func (i interruption) Read([]byte) (int, error) {
	i.cancel()
	<-i.over
	return 0, io.ErrClosedPipe
}

func TestWithoutTheShimInterruptedInputStartsNothing(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t), withCatalog(t, inputCatalog))
	c, client := d.run(""), d.client()
	for _, size := range []int64{0, 100, 3 << 20} {
		ctx, cancel := context.WithCancel(t.Context())
		half := io.MultiReader(program.Pattern(size), interruption{cancel, t.Context().Done()})
		res, err := client.Exec(ctx, c.Name, "install", nil, primitives.Stdin(half))
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, primitives.Failed, res.Outcome)
		assert.False(t, res.RetrySafe, "the reader has moved on")
		assert.Zero(t, len(d.wire.Changes()))
	}
	_, err := client.Exec(t.Context(), c.Name, "install", nil, primitives.Stdin(strings.NewReader("whole")))
	require.NoError(t, err)
	var installed strings.Builder
	_, err = client.Exec(t.Context(), c.Name, "installed", nil, primitives.Stdout(&installed))
	require.NoError(t, err)
	assert.Equal(t, "whole", installed.String())
}

func TestWithoutTheShimACommandThatIsGivenUpStillGetsAllOfItsInput(t *testing.T) {
	slow(t)
	const size = 8 << 20
	for name, c := range map[string]struct {
		command string
		close   bool
	}{
		"cancelled": {"install.slowly", false}, "timed out": {"install.late", false}, "cancelled, and the fleet closed": {"install.slowly", true},
	} {
		t.Run(name, func(t *testing.T) {
			d := onDocker(t, realtest.Local(t), withCatalog(t, inputCatalog))
			box := d.run("").Name
			ctx, cancel := context.WithCancel(t.Context())
			res, err := d.client().Exec(ctx, box, c.command, nil, primitives.Stdin(program.Pattern(size)), onOutput(cancel))
			require.Error(t, err)
			require.Equal(t, primitives.Unknown, res.Outcome)
			if c.close {
				require.NoError(t, d.fleet.Close())
			}

			witness := onDocker(t, d.engine, withCatalog(t, inputCatalog))
			witness.prefix = d.prefix
			client := witness.client()
			require.Eventually(t, func() bool {
				return shimErr(client.Exec(t.Context(), box, "ended", nil)) == nil
			}, patience, 200*time.Millisecond)
			var installed strings.Builder
			_, err = client.Exec(t.Context(), box, "installed", nil, primitives.Stdout(&installed))
			require.NoError(t, err)
			assert.Equal(t, size, installed.Len())
		})
	}
}
