package primitives

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/redact"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/tree"
)

// PutTree unpacks a tar into a folder under a root, making the folder if need be. It replaces files and
// links, and removes nothing. All of it is checked and staged before anything changes. It keeps executable
// bits, and links that are relative and stay inside the tree; the result lists what it left out.
//
// The token must allow file-write on each file, link and empty folder, and on each link's target. So the tar
// is first read to its end, through a temporary file if it is large. If the call does not succeed, a
// reader that is an [io.Seeker] is put back where it was; with any other it is not safe to retry.
func (c *Client) PutTree(ctx context.Context, container, root, dir string, archive io.Reader, opts ...Option) (TreeResult, error) {
	input := spool{drained: true}
	input.open(archive)
	res, err := c.put(ctx, container, root, dir, opts, func() (*tree.Source, error) {
		if archive == nil {
			return nil, errors.New("the tar is missing")
		}
		return tree.ReadTar(ctx, &input)
	})
	if !res.Outcome.OK() && !input.rewind() {
		res.RetrySafe = false
	}
	return res, err
}

// PutFolder is [Client.PutTree] for what is in a folder of this machine. It needs no temporary file, and
// fails with [ErrStale] if a file changes between the checks and its turn.
func (c *Client) PutFolder(ctx context.Context, container, root, dir string, from HostFolder, opts ...Option) (TreeResult, error) {
	return c.put(ctx, container, root, dir, opts, func() (*tree.Source, error) { return tree.ReadFolder(ctx, string(from)) })
}

func (c *Client) put(ctx context.Context, container, root, dir string, opts []Option, read func() (*tree.Source, error)) (res TreeResult, err error) {
	var source *tree.Source
	defer func() {
		if source != nil {
			source.Close()
		}
	}()
	put := call{verb: capability.FileWrite, container: container, entry: root, given: opts, accepts: changing | transferring, into: &res}
	put.bind = func(d *draft) (err error) {
		if dir, err = cleanPath(dir); err != nil {
			return err
		}
		if source, err = read(); err != nil {
			return err
		}
		return d.bindTree(ctx, dir, source)
	}
	err = c.guardFiles(ctx, fileCall{call: put, tree: true}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		err := s.Put(ctx, &wire.Tree{Root: root, Nodes: placeUnder(dir, source.Nodes)}, func(w io.Writer) error {
			masked, err := t.upload(ctx, w, source)
			for i := 0; i < len(masked) && err == nil; i++ {
				err = t.keepSecretsIn(ctx, s, root, path.Join(dir, masked[i]))
			}
			return err
		})
		if err != nil {
			return "", err
		}
		res.LeftOut = omissions(dir, &source.Listing)
		for i, node := range source.Nodes {
			if res.count(&node); node.Kind != wire.Directory {
				t.recordFile(path.Join(dir, node.Path), node.Size, source.Sums[i])
			}
		}
		source.Close() // the audit record can then use its memory
		return Done, nil
	})
	return res, err
}

// bindTree puts the tree's paths in the request.
func (d *draft) bindTree(ctx context.Context, dir string, source *tree.Source) error {
	r, size := &d.request, 0
	r.Paths, r.Options = source.Paths(), map[string]string{"tree": dir}
	for i, name := range r.Paths {
		r.Paths[i] = path.Join(dir, name)
		if err := wire.CheckPath(r.Paths[i]); err != nil {
			return err
		}
		size += len(r.Paths[i])
	}
	if size > wire.MaxTreeNames || strings.Count(dir, "/") >= wire.MaxTreeDepth {
		return wire.Refuse(wire.TooLarge, dir, "a tree may have %d MiB of paths, counted from the root, and start %d folders deep",
			wire.MaxTreeNames>>20, wire.MaxTreeDepth)
	}
	r.Data = func() (string, error) { return source.Digest(ctx) }
	r.Details = func() []string { return previewTree(dir, source) }
	return nil
}

// previewTree tells an approver what the paths alone do not.
func previewTree(dir string, source *tree.Source) []string {
	var notable strings.Builder
	for _, node := range source.Nodes {
		if name := path.Join(dir, node.Path); node.Kind == wire.Link {
			fmt.Fprintf(&notable, "link %q to %q\n", name, node.Target)
		} else if node.Executable() {
			fmt.Fprintf(&notable, "executable %q\n", name)
		}
	}
	p := changePreview{room: maxPreviewText, lines: []string{
		fmt.Sprintf("put %d file(s) of %d bytes, whose content is not shown, into: %s", source.Count(wire.File), source.Bytes, dir),
	}}
	p.show("  ", notable.String())
	return p.lines
}

// placeUnder returns the nodes by their paths from the root, after the folders that lead to dir.
func placeUnder(dir string, nodes []wire.Node) []wire.Node {
	placed := make([]wire.Node, 0, len(nodes)+strings.Count(dir, "/")+1)
	for i, r := range dir + "/" {
		if r == '/' && dir != "." {
			placed = append(placed, wire.Node{Path: dir[:i], Kind: wire.Directory})
		}
	}
	for _, node := range nodes {
		if node.Path = path.Join(dir, node.Path); node.Kind == wire.Link {
			node.Leads = path.Join(dir, node.Leads)
		}
		placed = append(placed, node)
	}
	return placed
}

// upload writes the files end to end. It returns those that may be masked copies of files with a secret.
func (t *target) upload(ctx context.Context, w io.Writer, source *tree.Source) (masked []string, err error) {
	progress, masker := t.meter(&source.Listing), t.masker()
	err = source.Each(ctx, func(node *wire.Node, content io.Reader) (err error) {
		defer progress.add(1, 0)
		if content = io.TeeReader(content, progress); masker == nil {
			_, err = io.Copy(w, content)
			return err
		}
		masker.Reset(io.TeeReader(content, w))
		if _, err = io.Copy(io.Discard, masker); masker.Marked && !masker.Found {
			masked = append(masked, node.Path)
		}
		return err
	})
	return masked, err
}

// masker returns nil if the container has no secrets.
func (t *target) masker() *redact.Masker {
	if secrets := t.containerSecrets(); len(secrets) > 0 {
		return redact.NewSet(secrets).NewMasker()
	}
	return nil
}

// keepSecretsIn is [target.keepSecrets] for a file of any size, whose new content may be a masked copy.
func (t *target) keepSecretsIn(ctx context.Context, s *shim.Session, root wire.Root, name string) error {
	old, err := s.Fetch(ctx, root, []string{name})
	if err != nil {
		return err
	}
	defer old.Close()
	if header, err := old.Next(); header == nil {
		if errors.Is(err, ErrNoFile) { // the shim has yet to make the root
			return nil
		}
		return err
	}
	masker := t.masker()
	masker.Reset(old)
	if _, err = io.Copy(io.Discard, masker); masker.Found {
		return fmt.Errorf("writing %.200q would replace a secret with its mask; leave it out of the tree", name)
	}
	return err
}
