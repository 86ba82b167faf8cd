package primitives_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func collectLines(into *[]primitives.LogLine) primitives.Option {
	return primitives.OnLine(func(line primitives.LogLine) error {
		*into = append(*into, line)
		return nil
	})
}

func TestLogsHaveTimesAndAnEnd(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	at := func(second int) time.Time { return time.Date(2020, 1, 2, 3, 4, second, 0, time.UTC) }
	m.engine.Log(m.c, primitivestest.LogLine{Text: "one", Time: at(1)}, primitivestest.LogLine{Text: "oops", Stderr: true, Time: at(2)},
		primitivestest.LogLine{Time: at(3)}, primitivestest.LogLine{Text: "late", Time: at(9)})

	var lines []primitives.LogLine
	var writes []string
	out, err := client.Logs(ctx, m.c, primitives.Timestamps(), primitives.Until(at(5)), collectLines(&lines),
		primitives.Stdout(writerFunc(func(p []byte) (int, error) { writes = append(writes, string(p)); return len(p), nil })))
	require.NoError(t, err)
	assert.Equal(t, []string{"2020-01-02T03:04:01.000000000Z one\n", "2020-01-02T03:04:03.000000000Z \n"}, writes)
	assert.Equal(t, []string{strings.Join(writes, ""), "2020-01-02T03:04:02.000000000Z oops\n"}, []string{string(out.Stdout), string(out.Stderr)})
	assert.Equal(t, []primitives.LogLine{{Time: at(1), Text: "one\n"}, {Time: at(2), Stderr: true, Text: "oops\n"}, {Time: at(3), Text: "\n"}}, lines)

	enough := errors.New("enough")
	out, err = client.Logs(ctx, m.c, primitives.Follow(), primitives.OnLine(func(primitives.LogLine) error { return enough }))
	require.ErrorIs(t, err, enough)
	assert.Equal(t, "one\n", string(out.Stdout))

	m.forget()
	for remedy, opts := range map[string][]primitives.Option{
		"deadline": {primitives.UntilAgo(0), primitives.Follow()}, "swap": {primitives.SinceAgo(time.Minute), primitives.UntilAgo(time.Hour)},
		"1970": {primitives.Until(time.Unix(0, 0))}, "negative": {primitives.UntilAgo(-1)},
	} {
		_, err := client.Logs(ctx, m.c, opts...)
		requireDenied(t, err, enforce.CodeRequest)
		require.ErrorContains(t, err, remedy)
	}
	assert.Empty(t, m.requests())
}

func TestALongLineComesInPartsWithOneTime(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	const limit = 1 << 20
	m.engine.Log(m.c, primitivestest.LogLine{Text: strings.Repeat("x", limit-1)}, primitivestest.LogLine{Text: strings.Repeat("y", limit+5)})
	var lines []primitives.LogLine
	var all strings.Builder
	_, err := m.client().Logs(t.Context(), m.c, primitives.Timestamps(), collectLines(&lines), primitives.Stdout(&all))
	require.NoError(t, err)
	assert.Equal(t, []int{limit, limit, 6}, each(lines, func(l primitives.LogLine) int { return len(l.Text) }))
	assert.Equal(t, 2, strings.Count(all.String(), "Z "))
}

func TestTimesNeverUncoverASecret(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	add := func(name string, tty bool, secrets string) string {
		m.engine.Add(primitivestest.Container{
			Name: m.c + name, TTY: tty, Env: []string{"PASSWORD=" + marker}, Labels: map[string]string{"capdock.secrets": secrets},
			Logs: []primitivestest.LogLine{{Text: "it is " + marker}},
		})
		return m.c + name
	}
	var lines []primitives.LogLine
	require.NoError(t, failureOf(m.client().Logs(t.Context(), add("-plain", false, "PASSWORD"), collectLines(&lines))))
	require.ErrorContains(t, failureOf(m.client().Logs(t.Context(), add("-tty", true, "PASSWORD"), collectLines(&lines))), "without times")
	require.NoError(t, failureOf(m.client().Logs(t.Context(), add("-open", true, "OTHER"), collectLines(&lines))))
	assert.Equal(t, []string{"it is [redacted]\n", "it is " + marker + "\r\n"}, each(lines, func(l primitives.LogLine) string { return l.Text }))
}
