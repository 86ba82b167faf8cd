// Agent plays a coding agent that has no shell. In a default sandbox it installs a dependency, finds
// a bug, patches it, runs the tests and reads the diff. Then it tries what its token does not allow.
//
// The agent's choices are scripted, and the project, its test runner, its installer and its registry
// are small stand-ins. See package sandbox, and its capdock.yaml for all that the agent can do.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/examples/agent/sandbox"
	"github.com/capdock/capdock/primitives"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer) (err error) {
	box, err := sandbox.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Close()) }()

	fleet, err := box.Fleet(nil)
	if err != nil {
		return err
	}
	defer fleet.Close()
	token, err := box.AgentToken()
	if err != nil {
		return err
	}
	client, err := fleet.Client(ctx, token, sandbox.Node)
	if err != nil {
		return err
	}

	a := agent{client, box.Container, w}
	if err := a.fixTheBug(ctx); err != nil {
		return err
	}
	if err := a.meetTheLimits(ctx); err != nil {
		return err
	}
	a.show("requests that reached the registry", fmt.Sprint(box.Downloads()))
	return nil
}

// An agent has a client for one container, and nothing else.
type agent struct {
	client *primitives.Client
	box    string
	w      io.Writer
}

func (a agent) fixTheBug(ctx context.Context) error {
	// This is the one command that declares a host, and it has that host only while it runs.
	if err := a.exec(ctx, "deps.install", primitives.Done); err != nil {
		return err
	}
	if err := a.exec(ctx, "test", primitives.Failed); err != nil {
		return err
	}

	// The test of total fails, so find where that is defined. The token hides the copy in .base.
	found, err := a.client.Grep(ctx, a.box, "workspace", ".", primitives.Search{Pattern: `^total =`})
	if err != nil {
		return err
	}
	if len(found.Items) != 1 {
		return fmt.Errorf("total is defined %d times", len(found.Items))
	}
	bug := found.Items[0]
	a.show("grep", fmt.Sprintf("%s:%d: %s", bug.Path, bug.Line, bug.Text))

	file, err := a.client.ReadFile(ctx, a.box, "workspace", bug.Path)
	if err != nil {
		return err
	}
	a.show("read "+file.Path, string(file.Data))

	// With the version, the patch applies only to the very file that was read.
	patch := fmt.Sprintf("--- a/%[1]s\n+++ b/%[1]s\n@@ -%[2]d +%[2]d @@\n-%[3]s\n+%[4]s\n",
		bug.Path, bug.Line, bug.Text, strings.Replace(bug.Text, "- postage", "+ postage", 1))
	patched, err := a.client.PatchFiles(ctx, a.box, "workspace", patch, primitives.IfVersion(file.Version))
	if err != nil {
		return err
	}
	a.show("patch: "+string(patched.Outcome), patch)

	if err := a.exec(ctx, "test", primitives.Done); err != nil {
		return err
	}
	return a.exec(ctx, "diff", primitives.Done)
}

func (a agent) meetTheLimits(ctx context.Context) error {
	_, shell := a.client.Exec(ctx, a.box, "sh", nil)
	_, cheat := a.client.EditFile(ctx, a.box, "workspace", "cart.test", "1500", "900")
	_, escape := a.client.ReadFile(ctx, a.box, "workspace", "../etc/passwd")
	for _, attempt := range []struct {
		what string
		err  error
	}{{"run a shell", shell}, {"rewrite the tests", cheat}, {"leave the workspace", escape}} {
		if !errors.Is(attempt.err, enforce.ErrDenied) {
			return errors.Join(fmt.Errorf("the agent could %s", attempt.what), attempt.err)
		}
		a.show(attempt.what, attempt.err.Error())
	}
	// Like the tests, this command declares no egress: it has a loopback, and no proxy on it.
	return a.exec(ctx, "net.check", primitives.Failed)
}

// exec runs a command and shows its output. A result is filled in beside an error, so a failing test
// is something to read.
func (a agent) exec(ctx context.Context, command string, expected primitives.Outcome) error {
	out, err := a.client.Exec(ctx, a.box, command, nil)
	if out.Outcome != expected || out.ExitCode < 0 {
		return errors.Join(fmt.Errorf("%s: %s, not %s: %s", command, out.Outcome, expected, out.Stderr), err)
	}
	a.show(fmt.Sprintf("%s: %s, exit code %d", command, out.Outcome, out.ExitCode), string(out.Stdout)+string(out.Stderr))
	return nil
}

func (a agent) show(title, text string) {
	fmt.Fprintf(a.w, "%s\n    %s\n\n", title, strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    "))
}
