package redact_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/docker/redact"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func secrets(list ...string) (out [][]byte) {
	for _, s := range list {
		out = append(out, []byte(s))
	}
	return out
}

func stream(t require.TestingT, input string, list []string, size func() int) string {
	var out strings.Builder
	w := redact.NewWriter(&out, secrets(list...))
	for input != "" {
		chunk := input[:min(size(), len(input))]
		n, err := io.WriteString(w, chunk)
		require.NoError(t, err)
		require.Equal(t, len(chunk), n)
		input = input[n:]
	}
	require.NoError(t, w.Close())
	return out.String()
}

func TestSecretsAreHiddenHoweverTheyAreSplit(t *testing.T) {
	for name, c := range map[string]struct {
		secrets  []string
		in, want string
	}{
		"none":                {nil, "plain", "plain"},
		"empty":               {[]string{""}, "plain", "plain"},
		"twice":               {[]string{"hunter2"}, "a hunter2hunter2 b", "a ## b"},
		"false start":         {[]string{"hunter2"}, "hunthunter2 hunter3", "hunt# hunter3"},
		"overlapping":         {[]string{"abcdef", "defghi"}, "<abcdefghi>", "<#>"},
		"one inside another":  {[]string{"xxsecretyy", "secret"}, "xxsecretyy xxsecrety.", "# xx#y."},
		"overlapping itself":  {[]string{"abab"}, "ababab.", "#."},
		"lines, CRLF output":  {[]string{"line-one\nline-two\n"}, "line-one\r\n  line-two\r\n", "#\r\n  #\r\n"},
		"lines, CRLF secret":  {[]string{"line-one\r\nline-two"}, "2: line-two\n", "2: #\n"},
		"lone braces stay":    {[]string{"{\n key: value\n}"}, "{} key: value", "{} #"},
		"punctuation alone":   {[]string{"!?"}, "a!?b", "a#b"},
		"quoted":              {[]string{`pa"ss\word`}, `got "pa\"ss\\word"`, `got "#"`},
		"cut off":             {[]string{"correct-horse"}, "is corr", "is #"},
		"most of a short one": {[]string{"abc"}, "is ab", "is #"},
		"barely begun":        {[]string{"correct-horse"}, "the end: cor", "the end: cor"},
	} {
		t.Run(name, func(t *testing.T) {
			want := strings.ReplaceAll(c.want, "#", redact.Marker)
			assert.Equal(t, want, redact.String(c.in, secrets(c.secrets...)))
			for size := 1; size <= len(c.in); size++ {
				assert.Equal(t, want, stream(t, c.in, c.secrets, func() int { return size }), "writes of %d", size)
			}
		})
	}
}

func TestOnlyTheStartOfASecretIsHeldBack(t *testing.T) {
	var out strings.Builder
	w := redact.NewWriter(&out, secrets("hunter2"))
	for _, step := range [][2]string{{"10% ", "10% "}, {"a hun", "a "}, {"g", "hung"}, {"hunter2", redact.Marker}} {
		out.Reset()
		_, err := io.WriteString(w, step[0])
		require.NoError(t, err)
		assert.Equal(t, step[1], out.String())
	}
}

func TestAFailedOrClosedWriterTakesNoMore(t *testing.T) {
	r, dst := io.Pipe()
	require.NoError(t, r.CloseWithError(assert.AnError))
	w := redact.NewWriter(dst, secrets("hunter2"))
	_, err := io.WriteString(w, "text")
	require.ErrorIs(t, err, assert.AnError)
	require.ErrorIs(t, w.Close(), assert.AnError)

	var out strings.Builder
	w = redact.NewWriter(&out, secrets("hunter2"))
	require.NoError(t, w.Close())
	require.NoError(t, w.Close())
	_, err = io.WriteString(w, "text")
	require.Error(t, err)
	assert.Empty(t, out.String())
}

func TestFormattingTheWriterShowsNoSecret(t *testing.T) {
	w := redact.NewWriter(io.Discard, secrets("hunter2"))
	for _, verb := range []string{"%v", "%+v", "%s"} {
		assert.NotContains(t, fmt.Sprintf(verb, w), "hunter2")
		assert.NotContains(t, fmt.Sprintf(verb, w), "104 117 110")
	}
}

// slowly redacts by trying every secret at every offset.
func slowly(input string, list []string) string {
	var out strings.Builder
	hidden := 0
	for i := range len(input) {
		end := 0
		for _, s := range list {
			if strings.HasPrefix(input[i:], s) {
				end = max(end, i+len(s))
			}
		}
		switch {
		case i < hidden:
		case end > 0:
			out.WriteString(redact.Marker)
		default:
			out.WriteByte(input[i])
		}
		hidden = max(hidden, end)
	}
	return out.String()
}

func TestTheWriterAgreesWithASlowSearch(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for range 20 {
			list := rapid.SliceOfN(rapid.StringMatching(`[xyz]{1,7}`), 1, 4).Draw(t, "secrets")
			words := rapid.SliceOf(rapid.SampledFrom(slices.Concat(list, []string{"x", "y", "z", " "}))).Draw(t, "words")
			input := strings.Join(words, "") + "."
			require.Equal(t, slowly(input, list), stream(t, input, list, func() int { return rapid.IntRange(1, 9).Draw(t, "size") }))
		}
	})
}

func FuzzWriter(f *testing.F) {
	f.Add("a hunter2 b hunt", "hunter2", "2 b\r\nzz", uint8(3))
	f.Fuzz(func(t *testing.T, input, a, b string, size uint8) {
		got := stream(t, input, []string{a, b}, func() int { return int(size) + 1 })
		require.Equal(t, redact.String(input, secrets(a, b)), got)
		if a != "" && !strings.ContainsAny(a, "\n"+redact.Marker) {
			require.NotContains(t, got, a)
		}
	})
}

func BenchmarkWriter(b *testing.B) {
	for name, c := range map[string]struct{ secret, input string }{
		"log":        {"c0rrect-horse-battery", "2027-01-02 INFO compiled module 42 of 977 in 13 ms\n"},
		"worst case": {strings.Repeat("a", 4096) + "b", "a"},
	} {
		b.Run(name, func(b *testing.B) {
			input := bytes.Repeat([]byte(c.input), 32<<10/len(c.input))
			w := redact.NewWriter(io.Discard, secrets(c.secret, "another-secret"))
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				_, err := w.Write(input)
				require.NoError(b, err)
			}
		})
	}
}
