package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	frameHeaderLen = 8
	stdoutFrame    = 1
	stderrFrame    = 2
	errorFrame     = 3
)

var errBrokenOff = errors.New("the daemon broke off the stream")

// frames reads the standard output from Docker's framed stream, and passes its standard error on in
// order. Unlike the client's own, it can be read from, and it reports a frame that is cut short.
type frames struct {
	source io.Reader
	stderr io.Writer
	left   int64 // of the current frame of standard output
	header [frameHeaderLen]byte
}

func (f *frames) Read(p []byte) (int, error) {
	for f.left == 0 {
		if _, err := io.ReadFull(f.source, f.header[:]); err != nil {
			return 0, err
		}
		size := int64(binary.BigEndian.Uint32(f.header[4:]))
		switch f.header[0] {
		case stdoutFrame:
			f.left = size
		case stderrFrame:
			if _, err := io.CopyN(f.stderr, f.source, size); err != nil {
				return 0, cutShort(err)
			}
		case errorFrame:
			message, _ := io.ReadAll(io.LimitReader(f.source, min(size, 500)))
			return 0, fmt.Errorf("%w: %q", errBrokenOff, message)
		default:
			return 0, fmt.Errorf("the daemon sent a frame of the unknown kind %d", f.header[0])
		}
	}
	n, err := f.source.Read(p[:min(int64(len(p)), f.left)])
	if f.left -= int64(n); f.left > 0 {
		err = cutShort(err)
	}
	return n, err
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
