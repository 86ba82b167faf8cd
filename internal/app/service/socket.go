package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/capdock/capdock/internal/app/config"
)

// folderMode lets a program of another user reach a socket, whose own mode says who may open it.
const folderMode = 0o755

// A socketFile is a unix listener that removes its file when it closes, unless another has taken that path.
type socketFile struct {
	*net.UnixListener
	path   string
	info   fs.FileInfo
	remove sync.Once
}

// listenUnix makes a socket that is at no moment open to more than it asks for. It replaces one that a crash left.
func listenUnix(ctx context.Context, socket config.Socket) (*socketFile, error) {
	if err := clearPath(ctx, socket.Path); err != nil {
		return nil, err
	}
	listener, err := (&net.ListenConfig{Control: restrictSocket}).Listen(ctx, "unix", socket.Path)
	if err != nil {
		return nil, err
	}
	f := &socketFile{UnixListener: listener.(*net.UnixListener), path: socket.Path}
	if socket.Group != config.NoGroup {
		if err = os.Lchown(f.path, -1, socket.Group); err != nil {
			err = fmt.Errorf("%w; the server's user must be in the group %d", err, socket.Group)
		}
	}
	if err == nil {
		err = os.Chmod(f.path, socket.Mode)
	}
	if err == nil {
		f.info, err = os.Lstat(f.path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	f.SetUnlinkOnClose(false)
	return f, nil
}

func clearPath(ctx context.Context, path string) error {
	if strings.HasPrefix(path, "@") {
		return errors.New("an abstract socket has no mode, and is open to every user; give a path")
	}
	switch info, _ := os.Lstat(path); {
	case info == nil: // if it cannot be reached, listening says so
	case info.IsDir():
		return fmt.Errorf("%s is a folder, as Docker makes when a missing socket is mounted; remove it, and mount the socket's folder instead", path)
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is no socket; remove it, or give another path", path)
	default:
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err == nil {
			return errors.Join(fmt.Errorf("a server is listening on %s already", path), conn.Close())
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if it stays, listening says so
		}
	}
	return nil
}

// listenBeside is listenUnix for a path that the server holds already. The socket has another name until it is moved there.
func listenBeside(ctx context.Context, socket config.Socket) (*socketFile, error) {
	folder, name := filepath.Split(socket.Path)
	random := "." + rand.Text()
	socket.Path = folder + random[:min(max(len(name), 3), len(random))] // a longer path might not fit
	return listenUnix(ctx, socket)
}

// moveTo gives the socket its path, with no moment at which a client would find none.
func (f *socketFile) moveTo(path string) error {
	if f.path == path {
		return nil
	}
	if err := os.Rename(f.path, path); err != nil {
		return err
	}
	f.path = path
	return nil
}

// inPlace reports whether the socket's path still leads to it.
func (f *socketFile) inPlace() bool {
	info, err := os.Lstat(f.path)
	return err == nil && os.SameFile(info, f.info)
}

func (f *socketFile) Close() error {
	f.remove.Do(func() {
		if f.inPlace() {
			_ = os.Remove(f.path) // the next server replaces one that stays
		}
	})
	return f.UnixListener.Close()
}
