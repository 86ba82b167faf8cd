// Package memprobe puts the test image and its program on an in-memory engine, so that one suite
// of tests can run on that engine and on a real one.
package memprobe

import (
	"context"
	"strconv"
	"strings"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/probe/program"
)

// Image is the name of the image that [Install] adds.
const Image = "capdock-probe:memory"

// Install adds [Image], and scripts the probe with the subcommands that need no real machine.
// It takes the test kit's engine, or a bare one in [inner.New].
func Install(engine inner.Holder[*fakeengine.Engine]) {
	e := inner.Of(engine)
	e.AddImage(fakeengine.Image{
		Name: Image, Command: []string{program.Path, "sleep"}, Env: []string{"PATH=/bin:/"}, Users: []string{"root", "app"},
		Folders: []string{"/tmp", "/work", "/home/app"},
	})
	e.Handle([]string{program.Path}, run)
}

func run(ctx context.Context, p fakeengine.Process) int {
	user, group, hasGroup := strings.Cut(p.User, ":")
	uid, gid := number(user), number(group)
	if !hasGroup && uid == number("app") {
		gid = uid
	}
	return program.Process{
		Args: p.Argv[1:], Env: p.Env, UID: uid, GID: gid, Dir: p.Dir, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr,
	}.Run(ctx)
}

func number(account string) int {
	if account == "app" {
		return 1000
	}
	n, _ := strconv.Atoi(account) // root and the default are 0
	return n
}
