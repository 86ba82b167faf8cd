package gateway

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"

	"github.com/capdock/capdock/primitives"
)

// presencePoll is how often a quiet attach looks whether its client is still there.
const presencePoll = time.Second

// attach sends its header once no output can be missed, since clients start the container only then.
func (x *exchange) attach() error {
	q := x.query
	wantOut, wantErr, wantIn, past, live := q.Bool("stdout"), q.Bool("stderr"), q.Bool("stdin"), q.Bool("logs"), q.Bool("stream")
	q.Ignore("detachKeys")
	switch {
	case q.End() != nil:
		return q.End()
	case wantIn:
		return refusef(http.StatusForbidden, "stdin: an attach gives output only; exec a command that declares stdin_data")
	case past || !live:
		return refusef(http.StatusForbidden, "an attach gives only what is printed from now on; set stream and not logs, or ask for the logs")
	}
	found, err := x.Client.Resolve(x.ctx, x.endpoint.Name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(x.ctx)
	defer cancel(nil)
	var stream *duplex
	var out struct{ io.Writer } // filled in before the first write
	var stdout, stderr io.Writer = frames{&out, stdcopy.Stdout}, frames{&out, stdcopy.Stderr}
	if found.TTY {
		stdout, stderr = &out, &out
	}
	begin := func() {
		var err error
		if stream, err = x.hijack(); err != nil {
			out.Writer = io.Discard
			cancel(err)
			return
		}
		out.Writer = stream
		go stream.watch(ctx, cancel)
	}
	err = x.call(func(approvals primitives.Option) error {
		return x.Client.Attach(ctx, found.ID, approvals, primitives.OnWaiting(begin),
			when(wantOut, primitives.Stdout(stdout)), when(wantErr, primitives.Stderr(stderr)))
	})
	if stream == nil {
		return err
	}
	defer stream.close()
	if err != nil {
		if !found.TTY {
			stderr = frames{stream, stdcopy.Systemerr}
		}
		_, _ = io.WriteString(stderr, x.message(err)+"\n")
	}
	return nil
}

// watch calls gone once the client has left. The end of its input says nothing, since clients that send none end it
// at once. But even an empty write fails.
func (d *duplex) watch(ctx context.Context, gone context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(presencePoll):
		}
		if _, err := d.conn.Write(nil); err != nil {
			gone(err)
		}
	}
}
