package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/verbs"
	"github.com/capdock/capdock/primitives"
)

// oneCallGCPercent lets the heap reach 16 MiB before it is collected, which most calls never do.
const oneCallGCPercent = 400

// A caller makes one call from the command line.
type caller struct {
	*app
	call   calls.Call
	dryRun bool

	node          string
	deadline      time.Duration
	approvalFiles []string
	await, follow bool

	input        calls.Input
	streamsStdin bool            // so the call can be made only once
	firstPart    *calls.FileInfo // of a file that is read in parts
	linesEnd     int64           // once a read of lines goes on by bytes, the offset at which they end

	bearer bearer
	system *config.System
	client *primitives.Client
}

func (c *caller) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	if err := c.readInput(cmd, args); err != nil {
		return err
	}
	switch {
	case c.deadline < 0:
		return misuse(cmd, "--deadline is negative")
	case c.await && c.streamsStdin:
		return misuse(cmd, "--wait-approval cannot read stdin a second time; leave it out, and run the call again once it is approved")
	}
	approvals, err := c.readApprovals(ctx)
	if err != nil {
		return err
	}
	return c.connect(ctx, func(ctx context.Context) error {
		entry, known := c.entry()
		if known {
			c.makeLists(entry)
		}
		if entry.Output == bound.Raw && !c.dryRun && (c.json || c.stdout.terminal) {
			return errors.New("the command's output is raw, and fits neither JSON nor a terminal; leave --json out, and send it to a file or a pipe")
		}
		if c.deadline > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.deadline)
			defer cancel()
		}
		for {
			reply, err := c.approved(ctx, approvals)
			if err != nil {
				return err
			}
			if err := c.show(reply); err != nil {
				return err
			}
			if more, err := c.goOn(ctx, reply.Result); !more {
				return failed(err)
			}
		}
	})
}

// connect runs use once the token has a client on the node.
func (c *caller) connect(ctx context.Context, use func(context.Context) error) error {
	debug.SetGCPercent(gcPercent(c.call))
	loaded, err := c.loadConfig()
	if err == nil && c.node == "" {
		c.node, err = onlyNode(loaded)
	}
	if err == nil {
		c.bearer, err = c.token(ctx)
	}
	if err != nil {
		return err
	}
	if c.dryRun || verbs.Of(c.call.Verb).Entry == verbs.NoEntry {
		loaded.Shims = nil // a bad one must not stand in the way of a call that does not use it
	}
	return c.withSystem(ctx, loaded.Open, func(system *config.System) (err error) {
		c.system = system
		var lost atomic.Pointer[error]
		system.AuditFailed = func(_ string, err error) { lost.Store(&err) }
		defer func() {
			if err := lost.Load(); err != nil {
				c.notef("a record is missing from %s: %v", loaded.Audit, *err)
			}
		}()
		if verbs.Of(c.call.Verb).Streams {
			c.client, err = system.Fleet.ClientFrom(ctx, c.source(c.bearer), c.node)
		} else {
			c.client, err = system.Fleet.Client(ctx, c.bearer.token, c.node)
		}
		if err != nil {
			return failed(err)
		}
		return use(ctx)
	})
}

// entry returns the command, profile or root that the call names, if the catalog has it.
func (c *caller) entry() (bound.Entry, bool) {
	if i := slices.IndexFunc(c.call.Fields, isEntry); i >= 0 {
		for _, entry := range declared(c.system.Config, c.call.Verb) {
			if entry.Name == c.input[c.call.Fields[i].Name] {
				return entry, true
			}
		}
	}
	return bound.Entry{}, false
}

func isEntry(f calls.Field) bool { return f.Type == calls.Entry }

// attempt makes the call once, with live output.
func (c *caller) attempt(ctx context.Context, approvals []enforce.Approval) calls.Reply {
	stopProgress := c.progress(c.call.Name + " is in progress")
	defer stopProgress()
	// The call cannot end, nor its outcome be recorded, while a reader keeps a write waiting.
	c.stdout.giveUp = func() error { return c.ended(ctx) }
	c.stderr.giveUp = c.stdout.giveUp
	defer func() { c.stdout.giveUp, c.stderr.giveUp = nil, nil }()
	extras := calls.Extras{Approvals: approvals, DryRun: c.dryRun}
	if !c.json {
		extras.Stdout, extras.Stderr = liveWriter{c.stdout, stopProgress}, liveWriter{c.stderr, stopProgress}
		extras.Pull = func(line string) {
			stopProgress()
			c.notef("%s", line)
		}
	}
	extras.Event = func(e primitives.Event) error {
		stopProgress()
		c.report(e, func() { c.showEvent(e) })
		return c.stdout.err
	}
	first := true
	extras.Sample = func(s primitives.Stats) error {
		stopProgress()
		c.report(s, func() { c.showStats(s, first) })
		first = false
		return c.stdout.err
	}
	var erase func()
	extras.Moved, erase = c.treeProgress(stopProgress)
	defer erase()
	reply := c.call.Run(ctx, c.client, c.input, extras)
	if reply.Status == calls.Invalid {
		c.nameFlag(reply.Error)
	}
	return reply
}

// ended returns the reason to give up a call in progress, or nil if there is none.
func (c *caller) ended(ctx context.Context) error {
	_, err := inner.Of(c.system.Enforcer).Identify(ctx, c.bearer.token)
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Code == enforce.CodeRevoked {
		return err
	}
	return ctx.Err()
}

// nameFlag rewords a problem with a field as one with its flag.
func (c *caller) nameFlag(problem *calls.Problem) {
	bad, _ := errors.AsType[*calls.InputError](problem)
	for _, f := range c.call.Fields {
		if f.Name == bad.Field && !f.Positional && !fromFile(f) {
			problem.Message = "--" + flagName(f) + " " + bad.Reason
		}
	}
}

// goOn sets up the call for the next part of a result, if there is one.
func (c *caller) goOn(ctx context.Context, result any) (more bool, err error) {
	const pollInterval = 250 * time.Millisecond
	switch r := result.(type) {
	case calls.File:
		c.firstPart = cmp.Or(c.firstPart, &r.FileInfo)
		if first := c.firstPart; first.Version != r.Version || first.Size != r.Size || !first.Modified.Equal(r.Modified) {
			return false, &calls.Problem{Code: "stale", Message: "the file changed while it was read in parts; read it again"}
		}
		if !r.Truncated || c.json || c.linesEnd == 0 && c.input["length"] != nil || r.NextOffset == c.linesEnd {
			return false, nil
		}
		c.input["offset"] = r.NextOffset
		// Going on by bytes spares the shim from counting the lines again for each part.
		if c.linesEnd = cmp.Or(c.linesEnd, r.LinesEnd); c.linesEnd > 0 {
			const partSize = 1 << 20
			c.input["lines"], c.input["length"] = nil, min(c.linesEnd-r.NextOffset, partSize)
		}
	case calls.Progress:
		if !r.Running || !c.follow {
			return false, nil
		}
		c.input["stdout_from"], c.input["stderr_from"], c.input["retry"] = r.Next.Stdout, r.Next.Stderr, r.Next.Retry
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return false, fmt.Errorf("the operation goes on: %w", ctx.Err())
		}
	default:
		return false, nil
	}
	return c.stdout.err == nil, c.stdout.err
}
