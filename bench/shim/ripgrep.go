package shim

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

// everyMatch is above what any of the patterns finds, so that neither side stops early.
const everyMatch = 200_000

// ripgrepBox has Go's source tree at /work, and this machine's ripgrep with its libraries. It has no limit on CPUs.
const ripgrepBox = `{"HostConfig": {"Binds": [%q, %q, "/lib:/lib:ro", "/lib64:/lib64:ro"]}}`

// ripgrep searches the .go files of Go's source tree, with a token that has no caveat on paths.
// The two differ on binary files, so their counts need only be near.
func ripgrep(pattern string) func(*rig) (interleave.Contender, func() error, error) {
	return func(r *rig) (guarded interleave.Contender, raw func() error, err error) {
		rg, err := exec.LookPath("rg")
		if err != nil {
			return guarded, nil, err
		}
		root, err := exec.Command("go", "env", "GOROOT").Output()
		if err != nil {
			return guarded, nil, err
		}
		box, err := r.foreign(fmt.Sprintf(ripgrepBox, filepath.Join(strings.TrimSpace(string(root)), "src")+":/work:ro", rg+":/rg:ro"))
		if err != nil {
			return guarded, nil, err
		}
		client, err := r.connectWith(r.anyPath)
		if err != nil {
			return guarded, nil, err
		}
		count := func() (int, error) {
			var lines strings.Builder
			err := r.rawExec(box, nil, &lines, "/rg", "--line-number", "--hidden", "--glob", "*.go", pattern, "/work")
			return strings.Count(lines.String(), "\n"), err
		}
		want, err := count()
		near := func(got int, err error) error {
			if err == nil && 100*max(got-want, want-got) <= want {
				return nil
			}
			return expect(got, want, err)
		}
		return capdock(func() error {
			found, err := client.Grep(r.ctx, box, "work", ".", primitives.Search{Pattern: pattern, Glob: "**/*.go"}, primitives.Limit(everyMatch))
			return near(len(found.Items), err)
		}), func() error { return near(count()) }, err
	}
}

// foreign runs a container that no profile made.
func (r *rig) foreign(config string) (string, error) {
	c, err := r.docker.Run(r.ctx, realengine.UniqueName("shimbench"), config)
	if err == nil {
		r.undo = append(r.undo, func() error { return r.docker.Remove(r.ctx, c.ID) })
	}
	return c.Name, err
}
