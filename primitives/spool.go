package primitives

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	// spoolInMemory is how much input is held before it needs a file.
	spoolInMemory = 1 << 20

	// maxSpooled is room for a large database dump.
	maxSpooled = 64 << 30
)

// A spool is a command's input. If its digest is needed, it is first copied to where the caller
// cannot change it, so that the bytes that were approved are the bytes that are sent.
type spool struct {
	io.Reader
	file *os.File
}

func (s *spool) digest(ctx context.Context) (string, error) {
	hash := sha256.New()
	source := io.TeeReader(cancellable{ctx, s.Reader}, hash)
	head, err := io.ReadAll(io.LimitReader(source, spoolInMemory))
	if s.Reader = bytes.NewReader(head); err == nil && len(head) == spoolInMemory {
		err = s.overflow(source)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

func (s *spool) overflow(rest io.Reader) (err error) {
	if s.file, err = os.CreateTemp("", "capdock-input-"); err != nil {
		return err
	}
	// Where an open file can be removed, not even a crash leaves the data behind.
	_ = os.Remove(s.file.Name())
	size, err := io.CopyN(s.file, rest, maxSpooled)
	switch {
	case err == nil:
		return fmt.Errorf("an approval or an operation ID can cover at most %d GiB", maxSpooled>>30)
	case !errors.Is(err, io.EOF):
		return err
	}
	s.Reader = io.MultiReader(s.Reader, io.NewSectionReader(s.file, 0, size))
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}
