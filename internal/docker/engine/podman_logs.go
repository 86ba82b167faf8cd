package engine

import (
	"bytes"
	"context"
	"errors"
	"io"
)

// These let a checkedReader read up to 1 MiB ahead, so that a busy log needs few checks.
const readAheadChunks, readAheadSize = 256, 4 << 10

// errMayHaveGaps ends followed logs whose rest must be fetched anew.
var errMayHaveGaps = errors.New("the container has exited, and the logs that follow may have gaps")

// checkNoGaps fails once a container has exited. From then on, Podman leaves out each line of followed logs that it
// cannot send at once. What came before a check that passes is whole.
func (e *Engine) checkNoGaps(ctx context.Context, c *Container) error {
	now, err := e.Inspect(ctx, c.ID)
	if errors.Is(err, ErrNoContainer) || err == nil && c.endedBy(now) {
		return errMayHaveGaps
	}
	return err
}

// A checkedReader gives out what it has read only after a check has passed.
type checkedReader struct {
	check  func() error
	chunks chan []byte
	end    error // the source's, once chunks is closed
	passed bytes.Buffer
	failed error
}

// newCheckedReader reads source until that or ctx ends.
func newCheckedReader(ctx context.Context, source io.Reader, check func() error) *checkedReader {
	r := &checkedReader{check: check, chunks: make(chan []byte, readAheadChunks)}
	go func() {
		defer close(r.chunks)
		for buffer := make([]byte, readAheadSize); r.end == nil; {
			var n int
			if n, r.end = source.Read(buffer); n == 0 {
				continue
			}
			select {
			case r.chunks <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				r.end = context.Cause(ctx)
			}
		}
	}()
	return r
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.passed.Len() == 0 && r.failed == nil {
		chunk, open := <-r.chunks
		if !open {
			return 0, r.end
		}
		r.passed.Write(chunk)
		for range len(r.chunks) {
			r.passed.Write(<-r.chunks)
		}
		r.failed = r.check()
	}
	if r.failed != nil {
		return 0, r.failed
	}
	return r.passed.Read(p)
}
