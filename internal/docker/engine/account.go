package engine

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/moby/moby/client"
	"github.com/moby/sys/user"
)

// maxAccountFile holds a hundred thousand lines of /etc/passwd or /etc/group.
const maxAccountFile = 8 << 20

// An account is what an image has for a container's user. It is zero if the image has no such user,
// which the daemon reports when the container starts.
type account struct {
	exists   bool
	uid, gid int
	number   string // what to call the user, if the image does not know its name

	home      string // empty if the image has none that is the user's to change
	homeFiles bool   // there is something in it
	homeOwned bool   // it exists, and is the user's
}

// account finds out who name is in an image. It costs a helper container, once for each image and user.
func (e *Engine) account(ctx context.Context, image, name string) (a account, err error) {
	if err := e.negotiate(ctx); err != nil || e.simulated.Load() {
		return a, err
	}
	var found struct {
		ID     string `json:"Id"`
		Config struct {
			User string
			Env  []string
		}
	}
	if err := e.get(ctx, imagePath(image, "json"), &found); err != nil {
		return a, err
	}
	key := found.ID + " " + name
	if a, ok := e.accounts().Get(key); ok {
		return a, nil
	}
	err = e.withHelper(ctx, "capdock-reader", found.ID, nil, func(id string) (err error) {
		a, err = e.readAccount(ctx, id, cmp.Or(name, found.Config.User), variable(found.Config.Env, "HOME"))
		return err
	})
	if err != nil {
		return a, fmt.Errorf("looking up the user in the image: %w", err)
	}
	e.accounts().Put(key, a)
	return a, nil
}

func (e *Engine) readAccount(ctx context.Context, helper, name, imageHome string) (account, error) {
	var files [2]bytes.Buffer
	for i, file := range []string{"/etc/passwd", "/etc/group"} {
		err := e.readArchive(ctx, helper, file, func(top *tar.Header, content *tar.Reader) error {
			if top.Size > maxAccountFile {
				return fmt.Errorf("%s is larger than %d MiB", file, maxAccountFile>>20)
			}
			_, err := files[i].ReadFrom(content)
			return err
		})
		if err != nil {
			return account{}, err
		}
	}
	var number string
	who, err := user.GetExecUser(name, nil, &files[0], &files[1])
	if err != nil && name == "root" { // an image built from scratch has no accounts
		who, number, err = &user.ExecUser{}, "0:0", nil
	}
	if err != nil {
		return account{}, nil //nolint:nilerr // see account
	}
	a := account{exists: true, uid: who.Uid, gid: who.Gid, number: number}
	home := path.Clean(cmp.Or(imageHome, who.Home))
	if !path.IsAbs(home) || home == "/" || strings.Contains(home, ":") {
		return a, nil
	}
	personal := home == path.Clean(who.Home) && (strings.HasPrefix(home, "/home/") || home == "/root" && a.uid == 0)
	if personal {
		a.home = home // even if it is missing
	}
	err = e.readArchive(ctx, helper, home, func(top *tar.Header, rest *tar.Reader) error {
		// System accounts name folders such as /bin, and an image's HOME may be root's private one.
		// Neither is this user's to change.
		const readableByAll = 0o005
		owned := top.Uid == a.uid
		usable := personal || owned && a.uid != 0 || imageHome != "" && (owned || top.Mode&readableByAll == readableByAll)
		if !usable || top.Typeflag != tar.TypeDir {
			a.home = ""
			return nil
		}
		_, err := rest.Next()
		if a.home, a.homeOwned, a.homeFiles = home, owned, err == nil; errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return a, err
}

// readArchive gives read the file or folder at a path in a container, if there is one. It follows a link.
func (e *Engine) readArchive(ctx context.Context, id, at string, read func(top *tar.Header, rest *tar.Reader) error) error {
	var link string
	request := func(ctx context.Context) error {
		reply, err := e.docker().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: cmp.Or(link, at)})
		if err != nil {
			return err
		}
		defer reply.Content.Close()
		if link == "" && reply.Stat.Mode&fs.ModeSymlink != 0 {
			link = reply.Stat.LinkTarget // the daemon has followed it to its end
			return nil
		}
		archive := tar.NewReader(reply.Content)
		top, err := archive.Next()
		if err != nil {
			return err
		}
		return read(top, archive)
	}
	_, err := e.call(ctx, 0, request)
	if err == nil && link != "" {
		_, err = e.call(ctx, 0, request)
	}
	if hasStatus(err, http.StatusNotFound) || isA[*Refusal](err) && strings.Contains(err.Error(), "not a directory") {
		return nil
	}
	return err
}
