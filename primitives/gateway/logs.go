package gateway

import (
	"io"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/primitives"
)

const rawStream = "application/vnd.docker.raw-stream"

func (x *exchange) logs() error {
	q := x.query
	wantOut, wantErr, follow, times := q.Bool("stdout"), q.Bool("stderr"), q.Bool("follow"), q.Bool("timestamps")
	since, until := q.Time("since"), q.Time("until")
	tail, tailed := q.Int("tail", "all")
	switch details := q.Bool("details"); {
	case q.End() != nil:
		return q.End()
	case details:
		return dockerapi.Badf("the parameter details is not supported: it can show a container's variables")
	case !wantOut && !wantErr:
		return dockerapi.Badf("choose at least one stream: stdout or stderr")
	}
	// Only the container says whether its logs are in frames.
	found, err := x.Client.Resolve(x.ctx, x.endpoint.Name)
	if err != nil {
		return err
	}
	if !until.IsZero() && until.Before(time.Now()) {
		follow = false // nothing more can come
	}
	body := &logBody{x: x, contentType: multiplexed, flush: follow}
	var stdout, stderr io.Writer = frames{body, stdcopy.Stdout}, frames{body, stdcopy.Stderr}
	if found.TTY {
		body.contentType, stdout, stderr = rawStream, body, body
	}
	err = x.call(func(approvals primitives.Option) error {
		_, err := x.Client.Logs(x.ctx, found.ID, approvals,
			when(wantOut, primitives.Stdout(stdout)), when(wantErr, primitives.Stderr(stderr)),
			when(follow, primitives.Follow()), when(follow, primitives.OnWaiting(func() { x.begin(body.contentType) })),
			when(times, primitives.Timestamps()), when(tailed && tail >= 0, primitives.Tail(tail)),
			when(!since.IsZero(), primitives.Since(since)), when(!until.IsZero(), primitives.Until(until)))
		return err
	})
	switch {
	case err == nil:
		x.begin(body.contentType)
	case x.begun && !found.TTY:
		body.flush = true
		_, _ = io.WriteString(frames{body, stdcopy.Systemerr}, x.message(err)+"\n")
	}
	return err
}

// A logBody is the body of a reply, which begins with its first byte, so that an early error still gets its status.
type logBody struct {
	x           *exchange
	contentType string
	flush       bool
}

func (b *logBody) Write(p []byte) (int, error) {
	b.x.begin(b.contentType)
	n, err := b.x.w.Write(p)
	if err == nil && b.flush {
		err = b.x.flush()
	}
	return n, err
}
