package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func marked(s string) string {
	var b strings.Builder
	for _, part := range split(s, func(name string) bool { return name == "n" }) {
		if part.slot {
			part.text = "<" + part.text + ">"
		}
		b.WriteString(part.text)
	}
	return b.String()
}

func TestOnlyANameInSingleBracesIsASlot(t *testing.T) {
	for in, want := range map[string]string{
		"a{n}b{other}": "a<n>b<other>", "{{n}}": "{n}", "{{{n}}}": "{{n}}", "${n} ${HOME} ${{n}}": "$<n> ${HOME} ${n}",
		`{"a":{"b":{n}}}`: `{"a":{"b":<n>}}`, "{{n},1}": "{<n>,1}",
	} {
		assert.Equal(t, want, marked(in))
	}
	for _, text := range []string{"", "{}", "{", "}{", "{n", "{{.Name}}", "{print $1}", "a{1,3}", "{16}"} {
		assert.Equal(t, text, marked(text))
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`a{n}{{n}}${x}{"a":{b}}`)
	f.Fuzz(func(t *testing.T, s string) {
		var rebuilt strings.Builder
		parts := split(s, func(string) bool { return true })
		for i, part := range parts {
			require.NotEmpty(t, part.text)
			if part.slot {
				require.True(t, isSlotName(part.text))
				part.text = "{" + part.text + "}"
			} else {
				require.True(t, i == 0 || parts[i-1].slot)
			}
			rebuilt.WriteString(part.text)
		}
		if !strings.Contains(s, "{{") {
			require.Equal(t, s, rebuilt.String())
		}
		unbraced := strings.NewReplacer("{", "", "}", "")
		require.Equal(t, unbraced.Replace(s), unbraced.Replace(rebuilt.String()))
	})
}
