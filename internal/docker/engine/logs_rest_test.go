package engine

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheRestOfALogRepeatsNothingAndLosesNothing(t *testing.T) {
	// Each message is its time and its letter, which is a capital on stderr.
	for name, c := range map[string]struct {
		tail                 *int
		followed, rest, want string
	}{
		"all had come":        {nil, "1a 2B 3c", "1a 2B 3c", "aBc"},
		"the end was cut":     {nil, "1a", "1a 2b 3C", "abC"},
		"cut within one time": {nil, "1a 2b", "1a 2b 2c 2D 3e", "abcDe"},
		"streams out of step": {nil, "1a 3b", "1a 3b 2C 4d", "abCd"},
		"nothing had come":    {nil, "", "1a 1B", "aB"},
		"after a tail":        {new(1), "2c 3d", "1A 2b 2B 2c 3d 3e 4F", "cdeF"},
	} {
		var got strings.Builder
		l := &followedLog{query: LogQuery{Tail: c.tail}}
		l.stdout, l.stderr = logPlace{log: l, to: &got}, logPlace{log: l, to: &got}
		play := func(messages string) {
			for _, m := range strings.Fields(messages) {
				l.stamp(time.Unix(int64(m[0]), 0))
				_, err := io.WriteString(map[bool]*logPlace{true: &l.stderr, false: &l.stdout}[m[1] < 'a'], m[1:])
				assert.NoError(t, err)
			}
		}
		play(c.followed)
		for range 2 { // as when a log was saved too
			l.rewind()
			play(c.rest)
			assert.Equal(t, c.want, got.String(), name)
		}
	}
}
