package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func (p Process) onMachine(ctx context.Context, name string, args []string) error {
	switch name {
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		return p.stay(ctx)
	case "write":
		return p.write(args)
	case "read":
		data, err := os.ReadFile(arg(args, 0, ""))
		if err == nil {
			_, err = p.Stdout.Write(data)
		}
		return err
	case "run-from":
		return p.runFrom(args)
	case "background":
		return exec.Command(Path, args...).Start()
	case "interfaces":
		return p.interfaces()
	case "caps":
		return p.status("CapEff")
	case "status":
		return p.status(arg(args, 0, ""))
	case "ps":
		return p.ps()
	case "tree":
		return p.tree(ctx, arg(args, 0, "root"))
	case "fetch":
		return p.fetch(arg(args, 0, ""), arg(args, 1, ""))
	case "hog":
		for held := [][]byte{}; ; {
			held = append(held, bytes.Repeat([]byte{byte(len(held)) | 1}, 1<<20))
		}
	}
	return p.mischief(ctx, name, args)
}

// stay says that the process is set up, and leaves signals as they are.
func (p Process) stay(ctx context.Context) error {
	err := p.println("ready")
	for err == nil && pause(ctx, time.Hour) {
		continue
	}
	return err
}

func (p Process) write(args []string) error {
	from := p.Stdin
	if len(args) > 1 {
		from = strings.NewReader(args[1])
	}
	file, err := os.Create(arg(args, 0, ""))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, from)
	return errors.Join(err, file.Close())
}

func (p Process) runFrom(args []string) error {
	if len(args) == 0 {
		return errors.New("run-from needs a folder")
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	twin := filepath.Join(args[0], "probe-copy")
	if err := os.WriteFile(twin, self, 0o755); err != nil {
		return err
	}
	cmd := exec.Command(twin, args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.Stdin, p.Stdout, p.Stderr
	return cmd.Run()
}

func (p Process) interfaces() error {
	all, err := net.Interfaces()
	for _, nic := range all {
		// Some kernels put tunnel devices, all down, into every namespace.
		if nic.Flags&net.FlagUp != 0 {
			err = errors.Join(err, p.println(nic.Name))
		}
	}
	return err
}

func (p Process) status(field string) error {
	data, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return p.println(strings.TrimSpace(value))
		}
	}
	return fmt.Errorf("no status field %q", field)
}

func (p Process) ps() (err error) {
	for pid, line := range processes() {
		err = errors.Join(err, p.println(pid, line))
	}
	return err
}

// processes yields each live process with its command line.
func processes() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
		for _, file := range files {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			// A zombie, or a process that has just gone, has no command line.
			argv, _ := os.ReadFile(file)
			if len(argv) > 0 && !yield(pid, strings.ReplaceAll(strings.TrimSuffix(string(argv), "\x00"), "\x00", " ")) {
				return
			}
		}
	}
}
