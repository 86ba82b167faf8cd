package gateway

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"

	"github.com/capdock/capdock/primitives"
)

const (
	// heldArchive is how much of a tar is held back. Until it is sent, a failure can still get its status and message.
	heldArchive = 1 << 20

	// filePart is how much of a file one call reads. Most files take one.
	filePart = 8 << 20
)

func (x *exchange) archiveGet() error {
	p, err := x.place(false)
	if err != nil {
		return err
	}
	info, err := x.stat(&p)
	if err != nil {
		return err
	}
	body := bufio.NewWriterSize(&logBody{x: x, contentType: "application/x-tar"}, heldArchive)
	out, top := tar.NewWriter(body), &tar.Header{Name: p.base(), Mode: int64(info.Mode.Perm()), ModTime: info.Modified}
	switch {
	case info.Mode.IsDir():
		err = x.sendFolder(&p, out, top)
	case info.Mode.IsRegular():
		err = x.sendFile(&p, out, top)
	case info.Mode&fs.ModeSymlink != 0 && info.Target != "":
		top.Typeflag, top.Linkname = tar.TypeSymlink, info.Target
		err = out.WriteHeader(top)
	default:
		err = refusef(http.StatusForbidden, "the path names a special file, or a link to what the token may not read")
	}
	if err != nil {
		return err
	}
	return cmp.Or(out.Close(), body.Flush())
}

func (x *exchange) sendFile(p *place, out *tar.Writer, top *tar.Header) error {
	for offset := int64(0); ; {
		var part primitives.File
		err := x.call(func(approvals primitives.Option) (err error) {
			part, err = x.Client.ReadFile(x.ctx, p.container, p.root, p.name, p.args, primitives.Range(offset, filePart), approvals)
			return err
		})
		switch {
		case err != nil:
		case offset == 0:
			top.Typeflag, top.Size, top.ModTime = tar.TypeReg, part.Size, part.Modified
			if !part.Truncated {
				top.Size = int64(len(part.Data))
			}
			err = out.WriteHeader(top)
		case part.Size != top.Size || !part.Modified.Equal(top.ModTime) || len(part.Data) == 0:
			err = errors.New("the file changed while it was being copied")
		}
		if err == nil {
			_, err = out.Write(part.Data)
		}
		if offset += int64(len(part.Data)); err != nil || offset >= top.Size {
			return err
		}
	}
}

// sendFolder puts the folder's own name before each path of its tree, as Docker does.
func (x *exchange) sendFolder(p *place, out *tar.Writer, top *tar.Header) error {
	top.Typeflag, top.Name = tar.TypeDir, top.Name+"/"
	if err := out.WriteHeader(top); err != nil {
		return err
	}
	from, to := io.Pipe()
	go func() {
		to.CloseWithError(x.call(func(approvals primitives.Option) error {
			res, err := x.Client.GetTree(x.ctx, p.container, p.root, p.name, to, p.args, approvals)
			return cmp.Or(err, leftOut(&res, "copy the other parts one by one"))
		}))
	}()
	// A write fails only when the client has left, which ends the get too.
	err := copyUnder(top.Name, out, tar.NewReader(from))
	_, ended := io.Copy(io.Discard, from)
	return cmp.Or(ended, err)
}

func copyUnder(folder string, out *tar.Writer, in *tar.Reader) error {
	for {
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case path.Clean(header.Name) == ".":
			continue
		}
		header.Name, header.Format, header.PAXRecords = folder+header.Name, tar.FormatUnknown, nil
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}
