package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// spoolInMemory is how much of a tar's content is held before it needs a file.
	spoolInMemory = 1 << 20

	// tarEnd is the two empty blocks that end a tar.
	tarEnd = 1024
	// maxPadding is far above the 10 KiB to which tar pads its output.
	maxPadding = 1 << 20
)

// ReadTar reads a tar to its end. It keeps the content where the caller cannot change it, in a temporary file
// if it is large. A hard link becomes a copy.
func ReadTar(ctx context.Context, r io.Reader) (*Source, error) {
	t := &tarSource{files: map[string]spooled{}}
	t.open, t.close = t.section, t.spool.close
	err := t.read(cancellable{ctx, r})
	if err == nil {
		err = t.settle()
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("reading the tar: %w", err)
	}
	return &t.Source, nil
}

type tarSource struct {
	Source
	spool spool
	files map[string]spooled
}

type spooled struct{ offset, size int64 }

func (t *tarSource) read(r io.Reader) error {
	input := &counter{Reader: bufio.NewReaderSize(r, wire.MaxChunk)}
	archive := tar.NewReader(input)
	for entries := 0; ; entries++ {
		before := input.read
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && min(input.read-before, input.zeros) < tarEnd:
			// Otherwise a tar whose writer died between two files would look whole.
			return wire.Refuse(wire.Invalid, "", "it breaks off before its end")
		case errors.Is(err, io.EOF):
			return cmp.Or(input.skipPadding(), t.spool.flush())
		case errors.Is(err, tar.ErrHeader):
			return wire.Refuse(wire.Invalid, "", "it is damaged, or is no tar; if it is compressed, decompress it first")
		case err != nil:
			return err
		case entries > 2*wire.MaxTreeNodes: // the listing does not count those that add nothing
			return wire.Refuse(wire.TooLarge, "", "it has too many entries")
		}
		if err := t.add(header, archive); err != nil {
			return err
		}
	}
}

func (t *tarSource) add(header *tar.Header, content io.Reader) error {
	const setIDBits = 0o6000
	// A name may be a slice of an extended header, and would keep the whole MiB of that alive.
	node := wire.Node{Path: strings.Clone(path.Clean(header.Name)), Kind: wire.Special}
	file := spooled{t.spool.size, header.Size}
	switch header.Typeflag {
	case tar.TypeXGlobalHeader: // git archive notes its commit in one
		return nil
	case tar.TypeDir:
		node.Kind = wire.Directory
	case tar.TypeSymlink:
		node.Kind, node.Target = wire.Link, strings.Clone(header.Linkname)
	case tar.TypeLink:
		var found bool
		if file, found = t.files[path.Clean(header.Linkname)]; !found {
			break
		}
		fallthrough
	case tar.TypeReg, tar.TypeGNUSparse:
		node.Kind, node.Size, node.Mode, node.SetID = wire.File, file.size, fs.FileMode(header.Mode).Perm(), header.Mode&setIDBits != 0
		t.files[node.Path] = file
	}
	if err := t.Add(node); err != nil {
		return err
	}
	if node.Kind != wire.File {
		return nil
	}
	return t.spool.take(content)
}

func (t *tarSource) section(node *wire.Node) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(t.spool.reader(), t.files[node.Path].offset, node.Size)), nil
}

// A counter counts the bytes that are read, and the zeros at their end.
type counter struct {
	io.Reader
	read, zeros int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	zeros := n - len(bytes.TrimRight(p[:n], "\x00"))
	if zeros < n {
		c.zeros = 0
	}
	c.read, c.zeros = c.read+int64(n), c.zeros+int64(zeros)
	return n, err
}

// skipPadding reads what follows the end, since a pipe's writer waits for that.
func (c *counter) skipPadding() error {
	n, err := io.Copy(io.Discard, io.LimitReader(c, maxPadding))
	if c.zeros < n {
		return wire.Refuse(wire.Invalid, "", "something follows its end; give one tar at a time")
	}
	return err
}

// A spool holds content end to end, in memory until there is too much.
type spool struct {
	held bytes.Buffer // what is not in the file yet
	file *os.File
	size int64
}

func (s *spool) take(content io.Reader) error {
	for {
		n, err := s.held.ReadFrom(io.LimitReader(content, spoolInMemory-int64(s.held.Len())))
		if s.size += n; err != nil || s.held.Len() < spoolInMemory {
			return err
		}
		if s.file == nil {
			if s.file, err = os.CreateTemp("", "capdock-tree-"); err != nil {
				return err
			}
			// Where an open file can be removed, not even a crash leaves the data behind.
			_ = os.Remove(s.file.Name())
		}
		if err := s.flush(); err != nil {
			return err
		}
	}
}

func (s *spool) flush() (err error) {
	if s.file != nil {
		_, err = s.held.WriteTo(s.file)
	}
	return err
}

func (s *spool) reader() io.ReaderAt {
	if s.file != nil {
		return s.file
	}
	return bytes.NewReader(s.held.Bytes())
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
