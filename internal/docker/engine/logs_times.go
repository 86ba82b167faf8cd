package engine

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// maxStampLen is the length of a time with nanoseconds and an offset, and the space after it.
const maxStampLen = len("2006-01-02T15:04:05.000000000+07:00 ")

var errNoStamp = errors.New("the daemon sent a line without its time")

// A stampedLog reads logs in which each message begins with its time. A message is a line, or a part of a
// long one. The times are taken out, since one in the middle of a secret would keep that from being redacted.
type stampedLog struct {
	source         *bufio.Reader
	stdout, stderr io.Writer
	at             func(time.Time) // is told the time of what is written next
}

// copyFrames copies the logs of a container with no TTY, in which each frame is a message.
func (l stampedLog) copyFrames() error {
	buffer := make([]byte, 32<<10)
	for {
		header, err := l.source.Peek(frameHeaderLen)
		if len(header) == 0 && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cutShort(err)
		}
		size, to := int64(binary.BigEndian.Uint32(header[4:])), l.stdout
		if header[0] == stderrFrame {
			to = l.stderr
		} else if header[0] != stdoutFrame {
			return readOddFrame(l.source)
		}
		_, _ = l.source.Discard(frameHeaderLen) // it has been peeked at
		taken, err := l.takeStamp(int(min(size, int64(maxStampLen))))
		if err != nil {
			return err
		}
		text := &io.LimitedReader{R: l.source, N: size - int64(taken)}
		if _, err := io.CopyBuffer(to, text, buffer); err != nil {
			return err
		} else if text.N > 0 {
			return io.ErrUnexpectedEOF
		}
	}
}

// readOddFrame returns the error that a frame of any other kind stands for.
func readOddFrame(source io.Reader) error {
	_, err := (&frames{source: source}).Read(nil)
	return err
}

// copyLines copies the logs of a container with a TTY. They have no frames, so a time is found only at the
// start of a line.
func (l stampedLog) copyLines() error {
	for {
		if _, err := l.source.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		if _, err := l.takeStamp(maxStampLen); err != nil {
			return err
		}
		for more := true; more; {
			text, err := l.source.ReadSlice('\n')
			if _, err := l.stdout.Write(text); err != nil {
				return err
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			if more = errors.Is(err, bufio.ErrBufferFull); err != nil && !more {
				return err
			}
		}
	}
}

// takeStamp reads a time and the space after it, from at most limit bytes, and returns their length. It does
// not wait for more than that, since a followed log may have no more.
func (l stampedLog) takeStamp(limit int) (int, error) {
	for n := 1; n <= limit; n++ {
		text, err := l.source.Peek(n)
		if err != nil {
			return 0, cutShort(err)
		}
		if text, whole := bytes.CutSuffix(text, []byte(" ")); whole {
			at, err := time.Parse(time.RFC3339Nano, string(text))
			if err != nil {
				break
			}
			l.at(at.UTC())
			return l.source.Discard(n)
		}
	}
	return 0, fmt.Errorf("%w: %w", ErrLogsUnreadable, errNoStamp)
}
