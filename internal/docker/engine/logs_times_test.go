package engine

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const someStamp = "2030-01-02T03:04:05.000000006Z "

func logFrame(kind byte, text string) string {
	return string(binary.BigEndian.AppendUint32([]byte{kind, 0, 0, 0}, uint32(len(text)))) + text
}

// unstamp returns the two streams, with the second of each time that was told.
func unstamp(log string, tty bool) (stdout, stderr string, seconds []int, err error) {
	var out, errs bytes.Buffer
	l := stampedLog{bufio.NewReader(strings.NewReader(log)), &out, &errs, func(at time.Time) { seconds = append(seconds, at.Second()) }}
	if tty {
		err = l.copyLines()
	} else {
		err = l.copyFrames()
	}
	return out.String(), errs.String(), seconds, err
}

func TestTimesAreTakenOutOfLogs(t *testing.T) {
	long := strings.Repeat("x", 70_000)
	stdout, stderr, seconds, err := unstamp(logFrame(1, someStamp+long)+logFrame(2, "2030-01-02T04:04:07+01:00 oops\n")+logFrame(1, someStamp+someStamp+"\n"), false)
	require.NoError(t, err)
	assert.Equal(t, []any{long + someStamp + "\n", "oops\n", []int{5, 7, 5}}, []any{stdout, stderr, seconds})

	stdout, _, seconds, err = unstamp(someStamp+long+"\r\n"+someStamp+"$ ", true)
	require.NoError(t, err)
	assert.Equal(t, []any{long + "\r\n$ ", []int{5, 5}}, []any{stdout, seconds})

	whole := logFrame(1, someStamp+"text\n")
	for log, want := range map[string]error{
		whole[:4]: io.ErrUnexpectedEOF, whole[:20]: io.ErrUnexpectedEOF, whole[:len(whole)-1]: io.ErrUnexpectedEOF,
		logFrame(1, "no time\n"): ErrLogsUnreadable, logFrame(1, ""): ErrLogsUnreadable, logFrame(3, "bad"): errBrokenOff,
	} {
		_, _, _, err := unstamp(log, false)
		assert.ErrorIs(t, err, want, "%q", log)
	}
}

func FuzzStampedLog(f *testing.F) {
	f.Add(logFrame(1, someStamp+"a\n")+logFrame(2, someStamp+"b"), false)
	f.Add(someStamp+"a\r\n", true)
	f.Fuzz(func(t *testing.T, log string, tty bool) {
		stdout, stderr, seconds, _ := unstamp(log, tty)
		assert.LessOrEqual(t, len(stdout)+len(stderr)+len(seconds)*len("2030-01-02T3:04:05Z "), len(log))
	})
}
