package cli

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// quietWait is how long a wait may last before a person wonders whether anything is happening.
const quietWait = 2 * time.Second

// progress shows on a terminal how long a wait has lasted, until stop is called.
func (a *app) progress(what string) (stop func()) {
	if !a.stderr.terminal {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	stopped := make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		began, ending := time.Now(), ""
		for pause := quietWait; ; pause, ending = time.Second, clearLine {
			select {
			case <-stopped:
				fmt.Fprint(a.stderr.file, ending)
				return
			case <-time.After(pause):
				fmt.Fprintf(a.stderr.file, "%s%.40s: %v (Ctrl-C cancels)", clearLine, cell(what), time.Since(began).Round(time.Second))
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); shown.Wait() })
}

// A liveWriter takes the progress line away before there is output to show.
type liveWriter struct {
	to           io.Writer
	stopProgress func()
}

func (w liveWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.stopProgress()
	}
	return w.to.Write(p)
}
