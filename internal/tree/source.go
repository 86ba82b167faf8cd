package tree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A Source is a settled listing, with files that can be read any number of times.
type Source struct {
	Listing

	// Sums holds the SHA-256 of each node that is a file, once it has been read.
	Sums []wire.Version

	open  func(*wire.Node) (io.ReadCloser, error)
	close func()
}

// Close releases the content and the listing. It may be called again.
func (s *Source) Close() {
	if s.close != nil {
		s.close()
	}
	*s = Source{}
}

func (s *Source) settle() error {
	s.merges = true
	return s.Settle(func(*wire.Node) bool { return true })
}

// Each gives use the content of each file, to read to its end. It fails if one is not as it was listed, or
// as it was last read, so that what was checked and approved is what is sent.
func (s *Source) Each(ctx context.Context, use func(node *wire.Node, content io.Reader) error) error {
	if s.Sums == nil {
		s.Sums = make([]wire.Version, len(s.Nodes))
	}
	hash := sha256.New()
	for i := range s.Nodes {
		node := &s.Nodes[i]
		if node.Kind != wire.File {
			continue
		}
		file, err := s.open(node)
		if err != nil {
			return err
		}
		hash.Reset()
		content := &io.LimitedReader{R: cancellable{ctx, file}, N: node.Size}
		err = use(node, io.TeeReader(content, hash))
		if _ = file.Close(); err != nil {
			return err
		}
		sum := wire.Version(hex.EncodeToString(hash.Sum(nil)))
		if content.N > 0 || s.Sums[i] != "" && s.Sums[i] != sum {
			return errChanged(node.Path)
		}
		s.Sums[i] = sum
	}
	return nil
}

// Digest reads the tree, and returns a digest of all that a put takes from it.
func (s *Source) Digest(ctx context.Context) (string, error) {
	err := s.Each(ctx, func(_ *wire.Node, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
	hash := sha256.New()
	for i, node := range s.Nodes {
		fmt.Fprintf(hash, "%d %q %t %q %s\n", node.Kind, node.Path, node.Executable(), node.Target, s.Sums[i])
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

func errChanged(name string) error {
	return wire.Refuse(wire.Stale, name, "it changed on this machine while the tree was being moved; try again")
}

// cancellable stops a long read when its caller has gone.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.Reader.Read(p)
}
