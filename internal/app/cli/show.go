package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives"
)

// show prints a reply, and returns what it means for the exit code.
func (c *caller) show(reply calls.Reply) error {
	streamed := false
	switch reply.Result.(type) {
	case calls.List[primitives.Event], calls.List[primitives.Stats]:
		streamed = true
	}
	switch {
	case c.json && reply.Error == nil && !streamed:
		c.printJSON(reply)
	case c.json:
	case reply.Status == calls.Allowed:
		c.stdout.printf("allowed\n")
	case reply.Error == nil:
		c.showResult(reply.Result)
	default:
		c.showReplayed(reply.Result)
	}
	if !c.json {
		c.showKilled(reply.Result)
		c.showTree(reply.Result)
	}
	if !c.json && reply.Warning != "" {
		c.notef("%s", reply.Warning)
	}
	if reply.Error != nil {
		return &exitError{Reply: reply}
	}
	c.acted = !c.dryRun && (c.call.Name == calls.OpCancel || c.call.Verb != "" && c.call.Verb.Effect() != capability.Read)

	// Whoever waits for an operation, or ends it, wants to know what became of it.
	op, _ := reply.Result.(calls.Operation)
	if c.call.Name == calls.OpWait && op.Status != calls.Done && op.Status != calls.Unchanged || c.call.Name == calls.OpCancel && op.Status == calls.Unknown {
		return &exitError{Reply: calls.Reply{Status: op.Status, Error: op.Problem()}, printed: true}
	}
	return nil
}

func (a *app) showResult(result any) {
	switch r := result.(type) {
	case calls.List[primitives.Container]:
		a.showContainers(r.Items)
	case primitives.Container:
		a.showContainer(r)
	case primitives.Stats:
		a.showStats(r, true)
	case calls.Exit:
		a.stdout.printf("%d\n", r.ExitCode)
	case calls.Pong:
		a.stdout.printf("the node answers\n")
	case calls.List[primitives.Finding]:
		a.showHazards(r.Items)
	case primitives.Result:
		a.stdout.printf("%s: %s is %s%s\n", r.Outcome, cell(cmp.Or(r.Container.Name, r.Container.ID)), cell(state(r.Container)), replayed(r))
	case calls.Execution:
		a.showReplayed(r)
	case calls.File:
		a.showStream(a.stdout, r.Content)
	case calls.FileInfo:
		a.showFiles(calls.List[calls.FileInfo]{Items: []calls.FileInfo{r}})
	case calls.List[calls.FileInfo]:
		a.showFiles(r)
	case calls.List[primitives.Match]:
		a.showMatches(r)
	case primitives.FileResult:
		a.stdout.printf("%s%s\n", r.Outcome, replayed(r.Result))
		t := a.table()
		for _, path := range slices.Sorted(maps.Keys(r.Versions)) {
			t.row(path, r.Versions[path])
		}
		t.end()
	case calls.Operation:
		a.showOperations(r)
	case calls.List[calls.Operation]:
		if a.showOperations(r.Items...); r.Truncated {
			a.notef("there may be more; give the last ID to --after")
		}
	case calls.Progress:
		a.showStreams(r.Streams)
	}
}

func size(bytes uint64) string { return units.BytesSize(float64(bytes)) }

func state(c primitives.Container) string {
	text := cmp.Or(string(c.State), "in an unknown state")
	if c.Health != "" {
		text += " (" + string(c.Health) + ")"
	}
	return text
}

func replayed(r primitives.Result) string {
	if r.Replayed {
		return " (from the operation's record; nothing ran)"
	}
	return ""
}

// showReplayed prints a command's recorded output. That of a command that ran was shown as it came.
func (a *app) showReplayed(result any) {
	if r, ok := result.(calls.Execution); ok && r.Replayed {
		a.showStreams(r.Streams)
		a.notef("%s%s", r.Outcome, replayed(r.Result))
	}
}

// showKilled says what a command left running, whether it has just run or is looked up.
func (a *app) showKilled(result any) {
	if op, ok := result.(calls.Operation); ok {
		result = op.Result
	}
	if r, ok := result.(calls.Execution); ok && r.Note != "" {
		a.notef("%s", r.Note)
	}
}

func (a *app) showStreams(s calls.Streams) {
	a.showStream(a.stdout, s.Stdout)
	a.showStream(a.stderr, s.Stderr)
}

func (a *app) showStream(to *output, s calls.Stream) {
	head, tail := s.Bytes()
	to.printf("%s", head)
	if s.Dropped > 0 {
		a.notef("%d bytes are missing here, since more was written than is kept", s.Dropped)
	}
	to.printf("%s", tail)
}

func (a *app) showContainers(containers []primitives.Container) {
	t := a.table("NAME", "STATE", "IMAGE", "CREATED")
	for _, c := range containers {
		t.row(c.Name, state(c), c.Image, strings.ToLower(units.HumanDuration(time.Since(c.Created)))+" ago")
	}
	t.end()
}

func (a *app) showContainer(c primitives.Container) {
	t := a.table()
	t.field("name", c.Name)
	t.field("id", c.ID)
	t.field("image", c.Image)
	t.field("image id", c.ImageID)
	t.field("state", state(c))
	t.field("created", c.Created)
	t.field("started", c.Started)
	t.field("finished", c.Finished)
	if c.State == primitives.Exited {
		t.field("exit code", c.ExitCode)
		t.field("out of memory", c.OOMKilled)
	}
	for _, network := range slices.Sorted(maps.Keys(c.Addresses)) {
		t.field("address", c.Addresses[network].String()+" on "+network)
	}
	showSettings(t, c)
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		t.field("label", key+"="+c.Labels[key])
	}
	t.end()
}

func (a *app) showHazards(findings []primitives.Finding) {
	if len(findings) == 0 {
		a.stdout.printf("no hazards\n")
	}
	for _, f := range findings {
		a.stdout.printf("%s: %s\n  why:     %s\n  instead: %s\n", cell(f.Hazard), cell(f.What), cell(f.Why), cell(f.Alternative))
	}
}

func (a *app) showEvent(e primitives.Event) {
	detail := string(e.Container.Health)
	if e.Action == primitives.ActionDie {
		detail = fmt.Sprintf("exit code %d", e.Container.ExitCode)
	}
	a.stdout.printf("%s\n", strings.TrimSpace(fmt.Sprintf("%s  %-13s  %s  %s", cell(e.Time), cell(e.Action), cell(e.Container.Name), cell(detail))))
}

func (a *app) showFiles(found calls.List[calls.FileInfo]) {
	t := a.table("TYPE", "MODE", "SIZE", "MODIFIED", "PATH")
	for _, f := range found.Items {
		if f.Target != "" {
			f.Path += " -> " + f.Target
		}
		t.row(f.Type, f.Mode, f.Size, f.Modified, f.Path, f.Version)
	}
	t.end()
	a.showOmissions(found.Truncated, found.Skipped, found.Note)
}

func (a *app) showMatches(found calls.List[primitives.Match]) {
	grouped := slices.ContainsFunc(found.Items, func(m primitives.Match) bool { return m.Context })
	for i, m := range found.Items {
		if before := found.Items[max(0, i-1)]; grouped && i > 0 && (before.Path != m.Path || before.Line+1 != m.Line) {
			a.stdout.printf("--\n")
		}
		mark := ":"
		if m.Context {
			mark = "-"
		}
		if m.Cut {
			m.Text += "…"
		}
		a.stdout.printf("%s%s%d%s%s\n", cell(m.Path), mark, m.Line, mark, cell(m.Text))
	}
	a.showOmissions(found.Truncated, found.Skipped, found.Note)
}

func (a *app) showOmissions(truncated bool, skipped []string, note string) {
	if note != "" {
		a.notef("%s", note)
	}
	for _, path := range skipped {
		a.notef("left out %s: it is unreadable or binary, or its name is not UTF-8", cell(path))
	}
	if truncated {
		a.notef("there is more; raise --limit")
	}
}

func (a *app) showOperations(operations ...calls.Operation) {
	t := a.table("ID", "STATUS", "CALL", "CONTAINER", "ATTEMPTS", "STARTED", "ERROR")
	for _, op := range operations {
		t.row(op.ID, op.Status, strings.TrimSpace(string(op.Verb)+" "+op.Command), op.Result.Container.Name, op.Attempts, op.Started, op.Error)
	}
	t.end()
}
