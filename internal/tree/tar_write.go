package tree

import (
	"archive/tar"
	"bufio"
	"io"
	"io/fs"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A Sink takes the nodes of a settled listing: its folders and files in order, and then its links.
type Sink interface {
	// Add writes a node. A file's content is read to its end.
	Add(header *wire.Header, content io.Reader) error
	// Close ends the tree. whole says that every Add has succeeded, and no more were to come.
	Close(whole bool) error
}

const folderMode = 0o755

// fileMode leaves a file private if it was, and lets its owner alone change it.
func fileMode(node *wire.Node) fs.FileMode {
	mode := node.Mode&folderMode | 0o600
	if node.Executable() {
		mode |= 0o100
	}
	return mode
}

// NewTar returns a sink that writes a tar. One that is not whole lacks the blocks that end it.
func NewTar(w io.Writer) Sink {
	buffered := bufio.NewWriterSize(w, wire.MaxChunk)
	return &tarSink{buffered: buffered, archive: tar.NewWriter(buffered), began: time.Now(), buf: make([]byte, wire.MaxChunk)}
}

type tarSink struct {
	buffered *bufio.Writer
	archive  *tar.Writer
	began    time.Time
	buf      []byte
}

func (t *tarSink) Add(h *wire.Header, content io.Reader) error {
	header := &tar.Header{Name: h.Path, ModTime: t.began.Truncate(time.Second)}
	switch h.Kind {
	case wire.Directory:
		header.Typeflag, header.Name, header.Mode = tar.TypeDir, h.Path+"/", folderMode
	case wire.Link:
		header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, h.Target, int64(fs.ModePerm)
	default:
		header.Typeflag, header.Size, header.Mode, header.ModTime = tar.TypeReg, h.Size, int64(fileMode(&h.Node)), h.ModTime
	}
	err := t.archive.WriteHeader(header)
	if err == nil && h.Kind == wire.File {
		_, err = io.CopyBuffer(t.archive, content, t.buf)
	}
	return err
}

func (t *tarSink) Close(whole bool) error {
	if whole {
		if err := t.archive.Close(); err != nil {
			return err
		}
	}
	return t.buffered.Flush()
}
