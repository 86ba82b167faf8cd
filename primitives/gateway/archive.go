package gateway

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

// A place is the path of an archive call, under the root that holds it.
type place struct {
	container, root, name string
	args                  primitives.Option
	given                 string // as the client spelt it
}

// place ends the reading of the query.
func (x *exchange) place(write bool) (p place, err error) {
	p.given = x.query.String("path")
	if err := x.query.End(); err != nil {
		return p, err
	} else if p.given == "" {
		return p, dockerapi.Badf("the parameter path is missing")
	}
	// A copy may take several calls, and all must reach one container.
	found, err := x.Client.Resolve(x.ctx, x.endpoint.Name)
	if err != nil {
		return p, err
	}
	s, name, err := x.Client.MatchRoot(x.ctx, found.Name, p.given, write)
	return place{found.ID, s.Name, name, primitives.RootArgs(s.Args), p.given}, err
}

// base is the name of the top of a tar. As in Docker, a path that ends in /. means what is in the folder.
func (p *place) base() string {
	clean := path.Join("/", p.given)
	if clean == "/" || path.Base(p.given) == "." {
		return "."
	}
	return path.Base(clean)
}

func (x *exchange) archiveStat() error {
	p, err := x.place(false)
	if err == nil {
		_, err = x.stat(&p)
	}
	return err
}

// stat describes a file, and puts that in the reply's header.
func (x *exchange) stat(p *place) (info primitives.FileInfo, err error) {
	err = x.call(func(approvals primitives.Option) (err error) {
		info, err = x.Client.StatFile(x.ctx, p.container, p.root, p.name, p.args, approvals)
		return err
	})
	switch {
	case errors.Is(err, primitives.ErrNoFile):
		return info, refusef(http.StatusNotFound, "Could not find the file %.512q in container %s", p.given, x.endpoint.Name)
	case err != nil:
		return info, err
	case info.Mode.IsRegular() && (strings.HasSuffix(p.given, "/") || p.base() == "."):
		return info, dockerapi.Badf("the path ends as a folder's does, and names a file")
	}
	stat := container.PathStat{Name: p.base(), Size: info.Size, Mode: info.Mode, Mtime: info.Modified, LinkTarget: info.Target}
	if info.Mode&fs.ModeSymlink != 0 && info.Target != "" && !path.IsAbs(info.Target) {
		stat.LinkTarget = path.Join("/", p.given, "..", info.Target)
	}
	data, err := json.Marshal(stat)
	x.w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString(data))
	return info, err
}

func (x *exchange) archivePut() error {
	x.query.Ignore("noOverwriteDirNonDir") // a put never swaps a folder and a file
	if x.query.Bool("copyUIDGID") {
		return refusef(http.StatusForbidden, "copyUIDGID: files belong to the root's user; leave out -a")
	}
	p, err := x.place(true)
	if err != nil {
		return err
	}
	var res primitives.TreeResult
	var archive io.Reader = x.r.Body
	put := func(approvals primitives.Option) (err error) {
		res, err = x.Client.PutTree(x.ctx, p.container, p.root, p.name, archive, p.args, approvals)
		return err
	}
	// An approval covers the content, so the tar is kept for the second try, if it is small enough.
	var kept []byte
	if x.Approve != nil {
		if kept, err = io.ReadAll(io.LimitReader(archive, maxApprovedInput+1)); err != nil {
			return dockerapi.Badf("reading the tar: %v", err)
		}
	}
	if x.Approve != nil && len(kept) <= maxApprovedInput {
		archive = bytes.NewReader(kept)
		err = x.call(put)
	} else {
		archive = io.MultiReader(bytes.NewReader(kept), archive)
		err = put(primitives.Option{})
	}
	if err != nil {
		return err
	}
	return leftOut(&res, "the rest has been copied")
}

// leftOut fails a copy that lacks something, since Docker's API has no way to warn.
func leftOut(res *primitives.TreeResult, then string) error {
	i := slices.IndexFunc(res.LeftOut, func(o primitives.Omission) bool { return o.Reason != primitives.OmittedSetID })
	if i < 0 {
		return nil
	}
	return refusef(http.StatusForbidden, "%.200q cannot be copied (%s): only files, folders and links that stay inside the tree can; %s",
		res.LeftOut[i].Path, res.LeftOut[i].Reason, then)
}
