package program

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	forever = "100000h"

	// leakPause is long enough for the engine to send each piece in a frame of its own.
	leakPause = 10 * time.Millisecond

	// patternLine has a prime length, so that a lost block of any usual size shifts what follows.
	patternLine = "abcdefghijklmnopqrstuvwxyz0123456789\n"
)

func (p Process) portable(ctx context.Context, name string, args []string) error {
	switch name {
	case "true":
		return nil
	case "exit":
		return p.exit(args)
	case "sleep":
		return p.sleep(ctx, arg(args, 0, forever))
	case "echo":
		return p.println(strings.Join(args, " "))
	case "stderr":
		_, err := fmt.Fprintln(p.Stderr, strings.Join(args, " "))
		return err
	case "argv":
		return json.NewEncoder(p.Stdout).Encode(args)
	case "env":
		if len(args) == 0 {
			return p.println(strings.Join(p.Env, "\n"))
		}
		_, err := io.WriteString(p.Stdout, p.getenv(args[0]))
		return err
	case "id":
		return p.println(fmt.Sprintf("uid=%d gid=%d", p.UID, p.GID))
	case "pwd":
		return p.println(p.Dir)
	case "cat":
		_, err := io.Copy(p.Stdout, p.Stdin)
		return err
	case "sha256":
		sum := sha256.New()
		if _, err := io.Copy(sum, p.Stdin); err != nil {
			return err
		}
		return p.println(hex.EncodeToString(sum.Sum(nil)))
	case "emit":
		return p.emit(args)
	case "leak":
		return p.leak(ctx, args)
	case "lines":
		return p.lines(ctx, args)
	}
	if !p.real {
		return fmt.Errorf("no subcommand %q outside a real container", name)
	}
	return p.onMachine(ctx, name, args)
}

func (p Process) exit(args []string) error {
	code, err := strconv.Atoi(arg(args, 0, ""))
	if err != nil {
		return err
	}
	if len(args) > 1 {
		fmt.Fprintln(p.Stderr, strings.Join(args[1:], " "))
	}
	return exitCode(code)
}

func (p Process) sleep(ctx context.Context, duration string) error {
	d, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	if p.real {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGTERM)
		defer stop()
	}
	if !pause(ctx, d) {
		return exitCode(0)
	}
	return nil
}

// pause reports whether all of d passed.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (p Process) getenv(name string) string {
	for _, entry := range p.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Pattern returns the n bytes that "emit n" writes: one line of letters and digits, over and over.
func Pattern(n int64) io.Reader {
	return io.LimitReader(&cycle{text: strings.Repeat(patternLine, 1024)}, n)
}

type cycle struct {
	text string
	at   int
}

func (c *cycle) Read(b []byte) (int, error) {
	n := copy(b, c.text[c.at:])
	c.at = (c.at + n) % len(patternLine)
	return n, nil
}

func (p Process) emit(args []string) error {
	n, err := strconv.ParseInt(arg(args, 0, ""), 10, 64)
	if err != nil {
		return err
	}
	w := p.Stdout
	if arg(args, 1, "") == "stderr" {
		w = p.Stderr
	}
	_, err = io.Copy(w, Pattern(n))
	return err
}

func (p Process) leak(ctx context.Context, args []string) error {
	size, err := strconv.Atoi(arg(args, 1, "3"))
	if err != nil {
		return err
	}
	for _, w := range []io.Writer{p.Stdout, p.Stderr} {
		for piece := range slices.Chunk([]byte(p.getenv(arg(args, 0, ""))+"\n"), max(size, 1)) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			pause(ctx, leakPause)
		}
	}
	return exitCode(1)
}

func (p Process) lines(ctx context.Context, args []string) error {
	n, err := strconv.Atoi(arg(args, 0, ""))
	if err != nil {
		return err
	}
	gap, err := time.ParseDuration(arg(args, 1, "0"))
	for i := 1; i <= n && err == nil; i++ {
		if i > 1 && gap > 0 && !pause(ctx, gap) {
			return ctx.Err()
		}
		err = p.println("line", i)
	}
	return err
}
