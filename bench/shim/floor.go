package shim

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/moby/moby/client"

	"github.com/capdock/capdock/bench/interleave"
)

// A floor does only the part of a row's work that no shim can avoid. It checks nothing, and can stop nothing.
type floor func(r *rig, callers int) (interleave.Contender, error)

// openShell runs a command line in shells that raw execs keep open, one for each caller. That costs one
// trip through the daemon and the program's start.
func openShell(container func(*rig) (string, error), line string) floor {
	return func(r *rig, callers int) (interleave.Contender, error) {
		box, err := container(r)
		idle := make(chan *shell, callers)
		for err == nil && len(idle) < callers {
			var s *shell
			s, err = r.openShell(box)
			idle <- s
		}
		return interleave.Repeat("floor: an open shell", func() error {
			s := <-idle
			defer func() { idle <- s }()
			return s.run(line)
		}), err
	}
}

type shell struct {
	in  io.Writer
	out *bufio.Reader
}

func (r *rig) openShell(container string) (*shell, error) {
	created, err := r.raw.ExecCreate(r.ctx, container, client.ExecCreateOptions{Cmd: []string{"/bin/sh"}, AttachStdin: true, AttachStdout: true})
	if err != nil {
		return nil, err
	}
	attached, err := r.raw.ExecAttach(r.ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	r.undo = append(r.undo, attached.Conn.Close)
	return &shell{attached.Conn, attached.Reader}, nil
}

func (s *shell) run(line string) error {
	const exitedWell = "\x01\x00\x00\x00\x00\x00\x00\x020\n" // Docker's frame of two bytes of stdout
	if _, err := io.WriteString(s.in, line+"; echo $?\n"); err != nil {
		return err
	}
	answer, err := s.out.ReadString('\n')
	if err == nil && answer != exitedWell {
		err = fmt.Errorf("%s: the shell answered %q", line, answer)
	}
	return err
}

// throughCat is the raw exec with one more process in the output's way.
func throughCat(r *rig, _ int) (interleave.Contender, error) {
	box, err := r.withBusybox()
	return interleave.Repeat("floor: raw, through cat", func() error {
		var got counter
		err := r.rawExec(box, nil, &got, "/bin/sh", "-c", fmt.Sprintf("/probe emit %d | cat", bulk))
		return expect(int(got), bulk, err)
	}), err
}

// copyThenExec puts the shim's file into a container, and then makes one raw exec.
func copyThenExec(r *rig, _ int) (interleave.Contender, error) {
	program, err := os.ReadFile(r.config.Shim)
	if err != nil {
		return interleave.Contender{}, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err = w.WriteHeader(&tar.Header{Name: "copy", Mode: 0o111, Size: int64(len(program))}); err == nil {
		_, err = w.Write(program)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return interleave.Contender{}, err
	}
	box, err := r.start("bare")
	return interleave.Repeat("floor: a raw copy and exec", func() error {
		_, err := r.raw.CopyToContainer(r.ctx, box, client.CopyToContainerOptions{DestinationPath: "/", Content: bytes.NewReader(archive.Bytes())})
		return errors.Join(err, r.rawExec(box, nil, io.Discard, "/probe", "true"))
	}), err
}
