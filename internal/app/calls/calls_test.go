package calls_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

type fixture struct {
	*primitivestest.Kit
	t      *testing.T
	client *primitives.Client
}

func newFixture(t *testing.T, audit enforce.Audit) *fixture {
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes: primitivestest.Nodes{"a": {{Name: "web", Files: map[string]string{"/work/f": "ééé"}}}},
		CatalogYAML: `
commands:
  it: {argv: [/probe, lines, "1000"], effect: write}
  fail: {argv: [/probe, exit, "7", broken], effect: write}
  sleep: {argv: [/probe, sleep], effect: write}
profiles: {it: {image: app}}
roots: {it: {path: /work}}`,
		Enforce: func(c *enforce.Config) { c.Audit = audit },
	})
	memprobe.Install(kit.Node("a"))
	f := &fixture{Kit: kit, t: t}
	f.allow(capability.Verbs()...)
	return f
}

func (f *fixture) allow(verbs ...capability.Verb) {
	all := []string{"*"}
	f.client = f.Client(f.Token(capability.Grant{Nodes: all, Containers: all, Verbs: verbs, Commands: all, Profiles: all, Roots: all}), "a")
}

func (f *fixture) run(name, input string, extras calls.Extras) calls.Reply {
	call, ok := calls.Named(name)
	require.True(f.t, ok)
	var decoded calls.Input
	require.NoError(f.t, json.Unmarshal([]byte(input), &decoded))
	return call.Run(f.t.Context(), f.client, decoded, extras)
}

func TestEachCallNeedsTheVerbThatItNames(t *testing.T) {
	f := newFixture(t, nil)
	samples := map[string]any{
		"container": "web", "to": "other", "diff": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n",
		"changes": []any{map[string]any{"action": "write", "path": "f", "content": ""}},
	}
	for _, call := range calls.All() {
		if call.Verb == "" {
			continue
		}
		input := calls.Input{}
		for _, field := range call.Fields {
			if sample, ok := samples[field.Name]; ok {
				input[field.Name] = sample
			} else if field.Required {
				input[field.Name] = "it"
			}
		}
		for _, verb := range capability.Verbs() {
			f.allow(verb)
			if (call.Name == "file-edit" || call.Name == "file-patch") && verb == call.Verb {
				assert.Equal(t, calls.Denied, call.Run(t.Context(), f.client, input, calls.Extras{DryRun: true}).Status, "a match tells the content")
				f.allow(verb, capability.FileRead)
			}
			if call.Name == "file-mv" && verb == call.Verb {
				assert.Equal(t, calls.Denied, call.Run(t.Context(), f.client, input, calls.Extras{DryRun: true}).Status, "it also reads and deletes")
				f.allow(call.Needs()...)
			}
			want := map[bool]calls.Status{true: calls.Allowed, false: calls.Denied}[verb == call.Verb]
			reply := call.Run(t.Context(), f.client, input, calls.Extras{DryRun: true})
			assert.Equal(t, want, reply.Status, "%s with %s: %v", call.Name, verb, reply.Error)
		}
	}
	assert.Empty(t, f.Changes())
}

func TestInputThatDoesNotFitAsksNothing(t *testing.T) {
	f := newFixture(t, nil)
	for _, c := range []struct{ call, input, want string }{
		{"stop", `{}`, "container is missing"},
		{"stop", `{"container": 7}`, "container must be a string"},
		{"stop", `{"container": "web", "garce": "1s"}`, `did you mean "grace"`},
		{"stop", `{"container": "web", "grace": 10}`, "grace must be a duration"},
		{"rm", `{"container": "web", "force": "no"}`, "force must be true or false"},
		{"logs", `{"container": "web", "tail": 1.5}`, "tail must be a whole number"},
		{"logs", `{"container": "web", "tail": 1e30}`, "tail must be a whole number"},
		{"logs", `{"container": "web", "since": "01/02/2026"}`, "since must be a time"},
		{"ps", `{"labels": {"a": 1}}`, "labels must be an object of strings"},
		{"exec", `{"container": "web", "command": "it", "args": []}`, "args must be an object"},
		{"file-write", `{"container": "web", "root": "it", "path": "f", "content": {"base64": "!"}}`, "content must be a string"},
		{"file-rm", `{"container": "web", "root": "it", "path": "f", "if_version": ""}`, "if_version is empty"},
		{"file-batch", `{"container": "web", "root": "it", "changes": [{"action": "write", "path": "f"}]}`, "at 1: content is missing"},
	} {
		reply := f.run(c.call, c.input, calls.Extras{})
		assert.Equal(t, calls.Invalid, reply.Status, c.input)
		assert.ErrorContains(t, reply.Error, c.want)
	}
	assert.Empty(t, f.Node("a").Requests())
	assert.Equal(t, calls.Done, f.run("stop", `{"container": "web", "grace": "1s", "operation": null}`, calls.Extras{}).Status)
}

func TestAChangeThatCouldNotBeRecordedIsNeitherDeniedNorFailed(t *testing.T) {
	f := newFixture(t, func(_ context.Context, r enforce.Record) error {
		if r.Event == enforce.EventOutcome {
			return errors.New("the disk is full")
		}
		return nil
	})
	reply := f.run("exec", `{"container": "web", "command": "it"}`, calls.Extras{})
	assert.Len(t, f.Changes(), 1)
	assert.Equal(t, calls.Unknown, reply.Status)
	assert.False(t, reply.Error.Retryable)
	assert.Equal(t, primitives.Done, reply.Result.(calls.Execution).Outcome)
}

func TestACommandInTheBackgroundIsFoundByItsIDAndCapped(t *testing.T) {
	f := newFixture(t, nil)
	reply := f.run("exec", `{"container": "web", "command": "it"}`, calls.Extras{Background: true})
	require.Equal(t, calls.Running, reply.Status)
	op := f.run("op-wait", `{"id": "`+reply.Result.(calls.Launched).Operation+`"}`, calls.Extras{MaxOutput: 20}).Result.(calls.Operation)
	assert.Equal(t, calls.Done, op.Status)
	assert.Equal(t, calls.Stream{Text: "line 1\nlin", Dropped: 8873, Tail: "line 1000\n"}, op.Result.Stdout)
}

func TestAnOperationThatHasEndedIsNotSaidToBeRunning(t *testing.T) {
	f := newFixture(t, nil)
	for command, want := range map[string]calls.Status{"it": calls.Done, "fail": calls.Failed} {
		input := `{"container": "web", "command": "` + command + `", "operation": "` + command + `"}`
		first, again := f.run("exec", input, calls.Extras{}), f.run("exec", input, calls.Extras{Background: true})
		require.Equal(t, want, again.Status)
		assert.Equal(t, want == calls.Failed, again.Error != nil)
		assert.Equal(t, first.Result.(calls.Execution).ExitCode, again.Result.(calls.Execution).ExitCode)
		assert.True(t, again.Result.(calls.Execution).Replayed)
	}
	assert.Len(t, f.Changes(), 2)
	assert.Equal(t, calls.Running, f.run("exec", `{"container": "web", "command": "sleep", "operation": "s"}`, calls.Extras{Background: true}).Status)
}

func ended(t *testing.T, cause error) context.Context {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	return ctx
}

func TestGivingUpIsNoDenial(t *testing.T) {
	f := newFixture(t, nil)
	id := f.run("exec", `{"container": "web", "command": "sleep"}`, calls.Extras{Background: true}).Result.(calls.Launched).Operation
	wait, _ := calls.Named("op-wait")
	stop, _ := calls.Named("stop")
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	for _, c := range []struct {
		reply calls.Reply
		want  calls.Status
	}{
		{wait.Run(brief, f.client, calls.Input{"id": id}, calls.Extras{}), calls.TimedOut},
		{stop.Run(ended(t, context.DeadlineExceeded), f.client, calls.Input{"container": "web"}, calls.Extras{}), calls.TimedOut},
		{stop.Run(ended(t, errors.New("interrupt")), f.client, calls.Input{"container": "web"}, calls.Extras{}), calls.Cancelled},
	} {
		require.Equal(t, c.want, c.reply.Status, c.reply.Error)
		assert.Nil(t, c.reply.Error.Denial)
		assert.NotContains(t, c.reply.Error.Message, "denied")
	}
}

func TestAFileIsReadInWholeCharacters(t *testing.T) {
	file := newFixture(t, nil).run("file-read", `{"container": "web", "root": "it", "path": "f"}`, calls.Extras{MaxOutput: 3}).Result.(calls.File)
	assert.Equal(t, calls.Stream{Text: "é"}, file.Content)
	assert.EqualValues(t, 2, file.NextOffset)
}

func TestOutputIsReadInPartsThatMissNothing(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("aé€😀")))
		head, lost, tail := text.Draw(t, "head"), text.Draw(t, "lost"), text.Draw(t, "tail")
		limit, end := rapid.IntRange(4, 20).Draw(t, "limit"), int64(len(head+lost+tail))
		var read string
		var dropped, from int64
		for p := (calls.Progress{Truncated: true}); p.Truncated; {
			data, gap := (head + lost + tail)[from:], primitives.Gap{}
			if at := len(head) - int(from); at >= 0 && lost != "" {
				data, gap = head[from:]+tail, primitives.Gap{At: at, Dropped: int64(len(lost))}
			}
			p, from = calls.Progress{}, end
			part := calls.Part(&p, []byte(data), gap, &from, limit)
			require.Empty(t, part.Encoding)
			require.LessOrEqual(t, len(part.Text+part.Tail), limit)
			read, dropped = read+part.Text+part.Tail, dropped+part.Dropped
		}
		require.Equal(t, head+tail, read)
		require.EqualValues(t, len(lost), dropped)
		require.Equal(t, end, from)
	})
}

func TestEventsThatAreCollectedEnd(t *testing.T) {
	f := newFixture(t, nil)
	f.run("stop", `{"container": "web"}`, calls.Extras{})
	reply := f.run("events", `{"since": "1h", "limit": 1}`, calls.Extras{})
	assert.Equal(t, calls.Done, reply.Status)
	assert.Len(t, reply.Result.(calls.List[primitives.Event]).Items, 1)
	assert.True(t, reply.Result.(calls.List[primitives.Event]).Truncated)
	assert.False(t, f.run("events", `{"since": "1h", "wait": "500ms"}`, calls.Extras{}).Result.(calls.List[primitives.Event]).Truncated)
}

func TestAStreamAccountsForEveryByteAndKeepsTextAsText(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := rapid.Bool().Draw(t, "text")
		whole := rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
		if text {
			whole = []byte(strings.ReplaceAll(rapid.String().Draw(t, "string"), "\x00", ""))
		}
		from := rapid.IntRange(0, len(whole)).Draw(t, "from")
		to, limit := rapid.IntRange(from, len(whole)).Draw(t, "to"), rapid.IntRange(0, 20).Draw(t, "limit")

		s := calls.NewStream(append(bytes.Clone(whole[:from]), whole[to:]...), primitives.Gap{At: from, Dropped: int64(to - from)}, limit)
		head, tail := s.Bytes()
		require.True(t, bytes.HasPrefix(whole, head) && bytes.HasSuffix(whole, tail))
		require.Equal(t, len(whole), len(head)+int(s.Dropped)+len(tail))
		require.True(t, limit == 0 || len(head)+len(tail) <= limit)
		require.False(t, text && s.Encoding != "")
	})
}
