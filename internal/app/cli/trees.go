package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives"
)

// redrawEvery is often enough to look alive, and rare enough for a slow terminal.
const redrawEvery = 100 * time.Millisecond

// treeProgress shows on a terminal how far a put or a get has come, in place of the line that stopWaiting ends.
func (a *app) treeProgress(stopWaiting func()) (report func(primitives.TreeProgress), erase func()) {
	if !a.stderr.terminal {
		return nil, func() {}
	}
	const clearLine = "\r\x1b[K"
	var drawn time.Time
	report = func(p primitives.TreeProgress) {
		if time.Since(drawn) >= redrawEvery || p.Files == p.TotalFiles {
			stopWaiting()
			drawn = time.Now()
			fmt.Fprintf(a.stderr.file, "%s%d of %d files, %s (Ctrl-C cancels)", clearLine, p.Files, p.TotalFiles, size(uint64(p.Bytes)))
		}
	}
	return report, func() {
		if !drawn.IsZero() {
			fmt.Fprint(a.stderr.file, clearLine)
		}
	}
}

var omissionTexts = map[primitives.OmissionReason]string{
	primitives.OmittedLink:       "left out the link %s: it is absolute or could lead out of the tree, or its target is refused",
	primitives.OmittedSpecial:    "left out %s: it is a device, a socket or a FIFO",
	primitives.OmittedSetID:      "left out the setuid or setgid bit of %s",
	primitives.OmittedUnreadable: "left out %s: it cannot be read, is too deep, or has a name that is not UTF-8",
}

// showTree says what was left out also of a call that failed.
func (a *app) showTree(result any) {
	r, _ := result.(primitives.TreeResult)
	if r.Outcome.OK() {
		a.stdout.printf("%s: %s, %s, %s, %s%s\n", r.Outcome,
			countOf(r.Files, "file"), countOf(r.Folders, "folder"), countOf(r.Links, "link"), size(uint64(r.Bytes)), replayed(r.Result))
	}
	for _, o := range r.LeftOut {
		a.notef(omissionTexts[o.Reason], cell(o.Path))
	}
	for _, path := range r.Redacted {
		a.notef("a secret is masked in %s", cell(path))
	}
	if r.Filtered {
		a.notef("the token has a caveat on paths; whatever that refuses is left out, and is not listed")
	}
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// gcPercent is low for a call that moves a tree, whose listing would otherwise let the heap grow fivefold.
func gcPercent(call calls.Call) int {
	const treeGCPercent = 50
	if slices.ContainsFunc(calls.Local(), func(local calls.Call) bool { return local.Name == call.Name }) {
		return treeGCPercent
	}
	return oneCallGCPercent
}
