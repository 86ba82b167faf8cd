package shim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (w *world) rearrange(action wire.Action, name, to string) error {
	r := wire.Rearrangement{Root: w.root, Action: action, Path: name, To: to}
	if action == wire.Move || action == wire.RemoveAll {
		census, err := w.Census(w.ctx, w.root, name)
		if err != nil {
			return err
		}
		r.Checked = census.Sum
	}
	result, err := w.Rearrange(w.ctx, r)
	if result.Failure != "" {
		return errors.New(result.Failure)
	}
	return err
}

// Each call works on dir while that is exchanged, as fast as can be, with a link to its twin outside the root.
func TestSwappingAParentForALinkRearrangesNothingOutside(t *testing.T) {
	const link = "diff --git a/dir/l b/dir/l\nnew file mode 120000\n--- /dev/null\n+++ b/dir/l\n@@ -0,0 +1 @@\n+f\n\\ No newline at end of file\n"
	carry := func(how string) string {
		return fmt.Sprintf("diff --git a/dir/sub/g b/got\n%[1]s from dir/sub/g\n%[1]s to got\n", how)
	}
	for name, call := range map[string]func(*world) error{
		"move out":        func(w *world) error { return w.rearrange(wire.Move, "dir/sub", "got") },
		"move in":         func(w *world) error { return w.rearrange(wire.Move, "mine", "dir/new/mine") },
		"move it":         func(w *world) error { return w.rearrange(wire.Move, "dir", "got") },
		"remove below":    func(w *world) error { return w.rearrange(wire.RemoveAll, "dir/sub", "") },
		"remove it":       func(w *world) error { return w.rearrange(wire.RemoveAll, "dir", "") },
		"make a folder":   func(w *world) error { return w.rearrange(wire.MakeFolder, "dir/new/deep", "") },
		"set a mode":      func(w *world) error { return w.rearrange(wire.MakeExecutable, "dir/f", "") },
		"delete a link":   func(w *world) error { _, err := w.apply(wire.Change{Op: wire.Delete, Path: "dir/alias"}); return err },
		"patch: a rename": func(w *world) error { return w.patch(carry("rename")) },
		"patch: a copy":   func(w *world) error { return w.patch(carry("copy")) },
		"patch: a link":   func(w *world) error { return w.patch(link) },
	} {
		t.Run(name, func(t *testing.T) {
			raceWithSwaps(t, "dir", "../outside", call)
		})
	}
	t.Run("set the mode of the link itself", func(t *testing.T) {
		raceWithSwaps(t, "mine", "../outside/f", func(w *world) error { return w.rearrange(wire.MakeExecutable, "mine", "") })
	})
}

func raceWithSwaps(t *testing.T, swapped, target string, call func(*world) error) {
	const enough = 10 // of each result
	w := hostWorld(t)
	fill := func(folder, text string) {
		w.seed(map[string]string{folder + "/f": text, folder + "/sub/g": text})
		w.symlink("f", folder+"/alias")
	}
	outside := func() map[string]fakeshim.Node {
		all := w.snapshot()
		maps.DeleteFunc(all, func(name string, node fakeshim.Node) bool {
			inside := !strings.HasPrefix(name, "/outside")
			require.False(t, inside && node.Data == "SECRET", name)
			return inside
		})
		return all
	}
	fill("../outside", "SECRET")
	want := outside()
	for done, refused, round := 0, 0, 0; done < enough || refused < enough; round++ {
		require.Less(t, round, 20_000, "%d done, %d refused", done, refused)
		require.NoError(t, os.RemoveAll(w.root.Path))
		fill("dir", "inside")
		w.write("mine", "inside", 0o644)
		w.symlink(target, "link")
		ctx, stop := context.WithCancel(t.Context())
		var swapper sync.WaitGroup
		started := make(chan struct{})
		swapper.Go(func() {
			for swaps := 0; ctx.Err() == nil; swaps++ { // it fails once the call has taken the name away
				_ = unix.Renameat2(unix.AT_FDCWD, w.root.Path+"/"+swapped, unix.AT_FDCWD, w.root.Path+"/link", unix.RENAME_EXCHANGE)
				if swaps == 0 {
					close(started)
				}
				// A call of many steps seldom gets through at full speed, so some rounds are slower.
				time.Sleep(time.Duration(round%4) * time.Duration(round%4) * 200 * time.Microsecond)
			}
		})
		<-started
		if call(w) == nil {
			done++
		} else {
			refused++
		}
		stop()
		swapper.Wait()
		require.Equal(t, want, outside())
	}
}

func TestAModeIsNotSetThroughAHardLink(t *testing.T) {
	w := hostWorld(t)
	w.write("../outside/f", "", 0o644)
	require.NoError(t, os.Link(w.root.Path+"/../outside/f", w.root.Path+"/f"))
	assert.ErrorContains(t, w.rearrange(wire.MakeExecutable, "f", ""), "2 hard links")
	assert.EqualValues(t, 0o644, w.snapshot()["f"].Mode)
	require.NoError(t, os.Remove(w.root.Path+"/../outside/f"))
	require.NoError(t, w.rearrange(wire.MakeExecutable, "f", ""))
	assert.EqualValues(t, 0o755, w.snapshot()["f"].Mode)
}

func TestACensusThatBreaksTheRulesEndsTheSession(t *testing.T) {
	top, member := frame(wire.Found, &wire.Member{Path: ".", Kind: wire.Directory}), func(path string) []byte {
		return frame(wire.Found, &wire.Member{Path: path, Kind: wire.File})
	}
	for _, answer := range []func(io.Writer){
		flood(nil, frame(wire.Done, nil)), flood(nil, member("f")), flood(top, top), flood(top, member("../f")), flood(top, member(strings.Repeat("f", 4000))),
	} {
		_, err := liar(t, answer).Census(t.Context(), anyRoot, "dir")
		assert.ErrorIs(t, err, wire.ErrProtocol)
	}
}
