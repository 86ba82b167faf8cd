package primitives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/redact"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/tree"
)

// GetTree writes what is in a folder under a root as a tar, with the container's secrets masked. It keeps
// executable bits, and links that are relative and stay inside the tree; the result lists what it left out.
// A file that the token's caveats refuse is never opened.
//
// If something cannot be read, or the call breaks off once it has begun to write, the error is [ErrIncomplete].
// The call cannot return while a write to archive blocks.
func (c *Client) GetTree(ctx context.Context, container, root, dir string, archive io.Writer, opts ...Option) (TreeResult, error) {
	check := func() error {
		if archive == nil {
			return errors.New("the writer for the tar is missing")
		}
		return nil
	}
	return c.get(ctx, container, root, dir, opts, check, func() (tree.Sink, error) { return tree.NewTar(archive), nil })
}

// GetFolder is [Client.GetTree] into an empty or new folder of this machine. Whatever the container sends,
// nothing is written outside that folder or through a link.
func (c *Client) GetFolder(ctx context.Context, container, root, dir string, to HostFolder, opts ...Option) (TreeResult, error) {
	check := func() error { return tree.CheckEmpty(string(to)) }
	return c.get(ctx, container, root, dir, opts, check, func() (tree.Sink, error) { return tree.NewFolder(string(to)) })
}

func (c *Client) get(ctx context.Context, container, root, dir string, opts []Option, check func() error, open func() (tree.Sink, error)) (res TreeResult, err error) {
	get := call{verb: capability.FileRead, container: container, entry: root, given: opts, accepts: transferring, into: &res}
	get.bind = func(d *draft) (err error) {
		// As in a search, the folder is left out of the request's paths.
		dir, err = cleanPath(dir)
		d.request.Entry.Preview = append(d.request.Entry.Preview, "get every file")
		d.request.Options = map[string]string{"in": dir, "get": "true"}
		return cmp.Or(err, check())
	}
	err = c.guardFiles(ctx, fileCall{call: get, tree: true}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		res.Filtered = mayJudgePaths(t.token)
		d := &download{target: t, dir: dir, res: &res, masker: t.masker()}
		if err := d.list(ctx, s, root); err != nil {
			return Failed, err
		}
		files, err := s.Fetch(ctx, root, d.paths())
		if err != nil {
			return Failed, err
		}
		defer files.Close()
		if d.sink, err = open(); err != nil {
			return Failed, err
		}
		err = d.copy(files)
		return Done, d.finish(cmp.Or(err, d.sink.Close(err == nil)))
	})
	return res, err
}

// A download is a get in progress.
type download struct {
	*target
	tree.Listing
	dir    string
	res    *TreeResult
	masker *redact.Masker // nil if there are no secrets
	sink   tree.Sink
}

// list learns and checks all of the tree, before any of it is written.
func (d *download) list(ctx context.Context, s *shim.Session, root wire.Root) error {
	below := func(name string) string {
		if name == d.dir {
			return "."
		}
		return strings.TrimPrefix(name, d.dir+"/")
	}
	allows := d.permit.AllowsPath
	if !d.res.Filtered {
		allows = fs.ValidPath
	}
	err := s.ListTree(ctx, root, d.dir, allows, func(node wire.Node) error {
		node.Path = below(node.Path)
		return d.Add(node)
	}, func(name string) error { return d.Skip(below(name)) })
	// An error about a refused folder would tell whether it exists.
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Path == d.dir && len(d.Nodes) == 0 && !allows(d.dir) {
		err = nil
	}
	if err != nil {
		return err
	}
	secrets := redact.NewSet(d.containerSecrets())
	return d.Settle(func(link *wire.Node) bool {
		return allows(path.Join(d.dir, link.Leads)) && !secrets.Holds([]byte(link.Target))
	})
}

func (d *download) paths() (paths []string) {
	for _, node := range d.Nodes {
		if node.Kind == wire.File {
			paths = append(paths, path.Join(d.dir, node.Path))
		}
	}
	return paths
}

// copy writes the links last, so that there is none to write through.
func (d *download) copy(files *shim.Download) (err error) {
	progress := d.meter(&d.Listing)
	for i := 0; i < len(d.Nodes) && err == nil; i++ {
		switch node := d.Nodes[i]; node.Kind {
		case wire.Directory:
			err = d.write(&wire.Header{Node: node}, nil)
		case wire.File:
			err = d.copyFile(node.Path, files, progress)
		}
	}
	for i := 0; i < len(d.Nodes) && err == nil; i++ {
		if node := d.Nodes[i]; node.Kind == wire.Link {
			err = d.write(&wire.Header{Node: node}, nil)
		}
	}
	return err
}

func (d *download) copyFile(name string, files *shim.Download, progress *meter) error {
	defer progress.add(1, 0)
	header, err := files.Next()
	if err != nil {
		return err
	} else if header == nil {
		d.Omit(name, tree.Unreadable)
		return nil
	}
	if err := d.Grow(header.Size); err != nil {
		return err
	}
	if header.Path = name; header.SetID {
		d.Omit(name, tree.SetID)
	}
	content := io.TeeReader(files, progress)
	if d.masker == nil {
		return d.write(header, content)
	}
	d.masker.Reset(content)
	if err = d.write(header, d.masker); d.masker.Found {
		d.res.Redacted = append(d.res.Redacted, path.Join(d.dir, name))
	}
	return err
}

func (d *download) write(header *wire.Header, content io.Reader) error {
	err := d.sink.Add(header, content)
	if err == nil {
		d.res.count(&header.Node)
	}
	return err
}

// finish returns the error of a get that has begun to write.
func (d *download) finish(err error) error {
	d.res.LeftOut = omissions(d.dir, &d.Listing)
	unread := slices.IndexFunc(d.res.LeftOut, func(o Omission) bool { return o.Reason == OmittedUnreadable })
	switch {
	case errors.Is(err, shim.ErrLost): // only its text is kept, or a new shim would write the tree again
		return fmt.Errorf("%w: %s", ErrIncomplete, strings.Replace(err.Error(), shim.ErrNotDone.Error()+": ", "", 1))
	case err != nil:
		return fmt.Errorf("%w: %w", ErrIncomplete, err)
	case unread >= 0:
		return fmt.Errorf("%w: it lacks what cannot be read or named, such as %.200q", ErrIncomplete, d.res.LeftOut[unread].Path)
	}
	return nil
}
