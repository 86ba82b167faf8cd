package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoTime is how soon after a signal another is taken for the same one. timeout(1) signals its child and
// then the whole group, and sudo passes on a Ctrl-C that the terminal has sent already.
const echoTime = 500 * time.Millisecond

// untilSignalled returns a context that ends when the process is asked to, so that a call in progress
// is ended and its outcome recorded. A second request does not wait for that.
func untilSignalled() (context.Context, context.CancelFunc) {
	// A reader that goes away must not kill us either. The write fails instead.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	context.AfterFunc(ctx, func() { time.AfterFunc(echoTime, stop) })
	return ctx, stop
}

// untilHangUp also ends when the terminal goes away, unless nohup has said to go on. No number of
// hang-ups kills the process, since a second one, unlike a second Ctrl-C, is not a request to stop waiting.
func untilHangUp(ctx context.Context) context.Context {
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	return ctx
}
