package soak_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/primitives"
)

// These keep each step of a scene to a line or two.
type (
	client = *primitives.Client
	option = primitives.Option
	result = primitives.Result
)

func (c *caller) observe() {
	if all, err := c.client().List(c.ctx); c.noteRead("list", err) {
		ids := map[string]string{}
		for _, container := range all {
			ids[container.Name] = container.ID
		}
		assert.NotContains(c.t, ids, bystander, "wrong pass: list")
		assert.Subset(c.t, ids, map[string]string{plain: c.node.ids[plain], supervised: c.node.ids[supervised]}, "false outcome: list")
	}
	name := pick(c, plain, supervised)
	found, err := c.client().Inspect(c.ctx, name)
	assert.NotErrorIs(c.t, err, primitives.ErrNotFound, "false outcome: inspect")
	if c.noteRead("inspect", err) {
		assert.Equal(c.t, c.node.ids[name], found.ID, "false outcome: inspect")
	}
	if logs, err := c.client().Logs(c.ctx, name); c.noteRead("logs", err) && !strings.HasPrefix(string(logs.Stdout), pattern(logSize)) {
		c.t.Errorf("false outcome: the logs of %s/%s are not whole: %d bytes", c.node.name, name, len(logs.Stdout))
	}

	ctx, cancel := context.WithTimeout(c.ctx, upTo(c.Rand, 2*time.Second))
	defer cancel()
	var seen bool
	err = c.client().Events(ctx, func(e primitives.Event) error {
		assert.NotEqual(c.t, c.node.ids[bystander], e.Container.ID, "wrong pass: events")
		seen = seen || e.Container.ID != ""
		return nil
	}, primitives.Since(time.Now().Add(-5*time.Second)))
	if seen && errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	c.noteRead("events", err)
}

// lifecycle takes a new container from creation to removal, for as long as its state is certain.
func (c *caller) lifecycle() {
	name, restarts := c.unique("soak"), c.node.restarts.Load()
	var before sighting
	now := func() sighting { return c.look(c.node, name) }
	undisturbed := func() bool { return restarts%2 == 0 && c.node.restarts.Load() == restarts }
	started := func() (bool, bool) { return now().State.StartedAt != before.State.StartedAt, true }
	stopped := func() (bool, bool) {
		running := now().State.Running
		return !running, running || undisturbed()
	}
	pausedIs := func(want bool) func() (bool, bool) {
		return func() (bool, bool) { return now().State.Paused == want, undisturbed() && before.State.Paused != want }
	}
	pause := []change{
		{"pause", func(ctx context.Context, cl client, op option) (result, error) { return cl.Pause(ctx, name, op) }, pausedIs(true)},
		{"unpause", func(ctx context.Context, cl client, op option) (result, error) { return cl.Unpause(ctx, name, op) }, pausedIs(false)},
	}
	restart := []change{
		{"restart", func(ctx context.Context, cl client, op option) (result, error) { return cl.Restart(ctx, name, op) }, started},
	}
	stop := change{"stop", func(ctx context.Context, cl client, op option) (result, error) { return cl.Stop(ctx, name, op) }, stopped}
	kill := change{"kill", func(ctx context.Context, cl client, op option) (result, error) {
		return cl.Kill(ctx, name, primitives.SIGKILL, op)
	}, stopped}
	for _, step := range slices.Concat([]change{
		{"create", func(ctx context.Context, cl client, op option) (result, error) {
			return cl.Create(ctx, name, "box", nil, op)
		}, func() (bool, bool) { return now().ID != "", true }},
		{"start", func(ctx context.Context, cl client, op option) (result, error) { return cl.Start(ctx, name, op) }, started},
		c.command(name, "count").change,
	}, pick(c, pause, restart), []change{
		pick(c, stop, kill),
		{"remove", func(ctx context.Context, cl client, op option) (result, error) {
			return cl.Remove(ctx, name, op)
		}, func() (bool, bool) { return now().ID == "", true }},
	}) {
		before = now()
		made, nothing := c.perform(step)
		// After a create that came to nothing, the sweep must find no container.
		if nothing && before.ID == "" {
			return
		}
		if !made && (!nothing || step.kind == "remove" || step.kind == "start") {
			c.abandon(c.node, name)
			return
		}
	}
}

func (c *caller) files() {
	name, body := c.unique("file"), pattern(c.IntN(64<<10))
	holds := func(content string) func() (bool, bool) {
		return func() (bool, bool) { return c.file(name) == content, true }
	}
	for _, step := range []change{
		{"file-write", func(ctx context.Context, cl client, op option) (result, error) {
			res, err := cl.WriteFile(ctx, supervised, "soak", name, []byte(body+"!"), op)
			return res.Result, err
		}, holds(body + "!")},
		// This edit would apply a second time, and then the file would not match.
		{"file-edit", func(ctx context.Context, cl client, op option) (result, error) {
			res, err := cl.EditFile(ctx, supervised, "soak", name, "!", "+!", op)
			return res.Result, err
		}, holds(body + "+!")},
		pick(c, change{"file-delete", func(ctx context.Context, cl client, op option) (result, error) {
			res, err := cl.DeleteFile(ctx, supervised, "soak", name, op)
			return res.Result, err
		}, holds("")}, change{"file-move", func(ctx context.Context, cl client, op option) (result, error) {
			res, err := cl.MoveFile(ctx, supervised, "soak", name, name+"-moved", op)
			return res.Result, err
		}, func() (bool, bool) { return c.file(name) == "" && c.file(name+"-moved") == body+"+!", true }}),
	} {
		if made, _ := c.perform(step); !made {
			return
		}
		file, err := c.client().ReadFile(c.ctx, supervised, "soak", name)
		if errors.Is(err, primitives.ErrNoFile) || c.noteRead("file-read", err) {
			assert.True(c.t, string(file.Data) == c.file(name), "false outcome: read %d bytes of %s: %v", len(file.Data), name, err)
		}
	}
}

// A command is one that may run at most once, however often it is asked for.
type command struct {
	change
	counter string
	args    primitives.Args
	size    int // of its output
}

func (c *caller) command(container, name string) *command {
	n := c.serial.Add(1)
	cmd := &command{counter: fmt.Sprint("runs-", n), args: primitives.Args{"n": n}}
	if name == "count" {
		cmd.size = c.IntN(pick(c, 1<<10, 1<<10, 256<<10))
		cmd.args["size"] = cmd.size
	}
	if cmd.kind = name + " supervised"; container == plain {
		cmd.kind = name + " plain"
	}
	cmd.happened = func() (bool, bool) { return c.file(cmd.counter) != "", true }
	cmd.call = func(ctx context.Context, cl client, op option) (result, error) {
		res, err := cl.Exec(ctx, container, name, cmd.args, op)
		c.checkCommand(cmd, container, res)
		return res.Result, err
	}
	return cmd
}

func (w *world) checkCommand(cmd *command, container string, res primitives.ExecResult) {
	w.checkSecret("a result", fmt.Sprintf("%+v %s %s", res.Result, res.Stdout, res.Stderr))
	switch res.Outcome {
	case primitives.Done:
		assert.Equal(w.t, container != plain, res.Supervised)
		if string(res.Stdout) != pattern(cmd.size) || len(res.Stderr) == 0 {
			w.t.Errorf("false outcome: %s is done with %d of %d bytes, and stderr %q", cmd.kind, len(res.Stdout), cmd.size, res.Stderr)
		}
	case primitives.TimedOut, primitives.Cancelled:
		assert.NotContains(w.t, strings.Join(w.guests(true), "\n"), cmd.counter+" ", "false outcome: %s is %s, and runs on", cmd.kind, res.Outcome)
	}
}

func (c *caller) exec() {
	cmd := c.command(pick(c, plain, supervised), pick(c, "count", "count", "hang"))
	if _, nothing := c.perform(cmd.change); nothing {
		c.unrun.Store(cmd.counter, cmd.kind)
	}
}

// background launches a command twice under one ID, and waits for it or cancels it, on any replica.
func (c *caller) background() {
	name, id := pick(c, "count", "stay"), c.unique("op")
	cmd := c.command(supervised, name)
	for range 2 {
		_, err := c.client().Launch(c.ctx, supervised, name, cmd.args, primitives.OperationID(id))
		c.noteRead("launch", err)
	}
	finish := c.client().Wait
	if name == "stay" {
		finish = c.client().Cancel
	}
	op, err := finish(c.ctx, id)
	if err != nil {
		c.note("background "+name, primitives.Failed, err)
		return
	}
	c.note("background "+name, op.Result.Outcome, errors.New(op.Error))
	c.checkCommand(cmd, supervised, op.Result)
	c.judge(cmd.change, op.Result.Result, fmt.Sprintf(" in the background, %s: %s", op.Result.Outcome, op.Error))
}
