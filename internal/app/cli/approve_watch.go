package cli

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/queue"
)

// A watcher shows each request as it comes. With a key it also asks about each.
type watcher struct {
	*approver
	system *config.System
	key    ed25519.PrivateKey
	typed  <-chan string
}

func (ap *approver) watchQueue(ctx context.Context) error {
	w := &watcher{approver: ap}
	if ap.keyFile != "" {
		// From a pipe, `yes` would sign every call unseen, for as long as it ran.
		if ap.json || ap.keyFile == stdinName || !ap.stdout.terminal || !term.IsTerminal(int(ap.stdin.Fd())) {
			return errors.New("--watch with --key asks a person about each call, so it needs a terminal, and no --json; leave --key out to only see them")
		}
		w.typed = typedLines(ap.stdin)
	}
	return ap.withStore(ctx, func(system *config.System) (err error) {
		if w.system = system; ap.keyFile != "" {
			if w.key, err = ap.approverKey(ctx, system); err != nil {
				return err
			}
		}
		return w.run(ctx)
	})
}

func (w *watcher) run(ctx context.Context) error {
	w.notef("watching for calls that need approval; Ctrl-C ends it")
	var lastFault string
	for e, err := range w.system.Queue.Watch(ctx) {
		if err != nil {
			if fault := err.Error(); fault != lastFault {
				lastFault = fault
				w.notef("the queue cannot be read, and will be tried again: %s", fault)
			}
			continue
		}
		lastFault = ""
		w.discardTyped()
		w.reportf(e, "\n%s  request %s, open for another %v\n%s", cell(e.Added), queue.Short(e.Digest), time.Until(e.Expires).Round(time.Second), describeRequest(e))
		if w.stdout.err != nil || w.key != nil && !w.ask(ctx, e) {
			break
		}
	}
	return failed(ctx.Err())
}

// ask takes an answer about the call that has just been shown, and reports whether more can follow.
func (w *watcher) ask(ctx context.Context, e queue.Entry) (more bool) {
	w.stdout.printf("Sign this call? [y]es, [r]eject with a reason, or Enter to leave it: ")
	var line string
	select {
	case <-ctx.Done():
	case line, more = <-w.typed:
	}
	var err error
	switch answer, reason, _ := strings.Cut(strings.TrimSpace(line), " "); {
	case !more:
		w.stdout.printf("\n")
	case reason == "" && (strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")):
		var approval enforce.Approval
		if approval, err = enforce.Approve(w.key, e.Request, time.Time{}, w.ttl); err == nil {
			err = w.submit(ctx, w.system, w.key, e, approval)
		}
	case strings.EqualFold(answer, "r") || strings.EqualFold(answer, "reject"):
		w.reason = strings.TrimSpace(reason)
		err = w.refuse(ctx, w.system, e)
	default:
		w.stdout.printf("left unsigned\n")
	}
	if err != nil {
		w.notef("request %s is not answered: %v", queue.Short(e.Digest), err)
	}
	return more
}

// discardTyped keeps a yes that was typed before a call was shown from signing it.
func (w *watcher) discardTyped() {
	select {
	case <-w.typed:
	default:
	}
}

// typedLines reads lines as they are typed, and keeps only one that has not been taken.
func typedLines(terminal io.Reader) <-chan string {
	typed := make(chan string, 1)
	go func() {
		defer close(typed)
		for lines := bufio.NewScanner(terminal); lines.Scan(); {
			select {
			case typed <- lines.Text():
			default:
			}
		}
	}()
	return typed
}
