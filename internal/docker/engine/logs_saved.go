package engine

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"
)

// savePatience is how long a removal waits for logs to be saved.
const savePatience = 5 * time.Second

// saveLogs opens a container's logs anew for each who follows them, since a removal is about to take them away. The
// daemon keeps an open log until it has been read, so nothing is buffered here, and no reader can hold the removal up.
func (e *Engine) saveLogs(ctx context.Context, c *Container) {
	ctx, cancel := context.WithTimeout(ctx, savePatience)
	defer cancel()
	var saving sync.WaitGroup
	for l, following := range e.followersOf(c) {
		saving.Go(func() { e.saveFor(ctx, following, l, c) })
	}
	saving.Wait()
}

// dropSavedLogs is for a container that has not been removed after all, and may write more.
func (e *Engine) dropSavedLogs(c *Container) {
	for l := range e.followersOf(c) {
		l.keep(nil)
	}
}

func (e *Engine) followersOf(c *Container) iter.Seq2[*followedLog, context.Context] {
	return func(yield func(*followedLog, context.Context) bool) {
		e.followers.Range(func(key, following any) bool {
			l := key.(*followedLog)
			return l.container.ID != c.ID || yield(l, following.(context.Context))
		})
	}
}

// saveFor gives up when ctx ends. What it has saved lasts as long as following. A failure is for the follower to report.
func (e *Engine) saveFor(ctx, following context.Context, l *followedLog, now *Container) {
	following, giveUp := context.WithCancelCause(following)
	defer context.AfterFunc(ctx, func() { giveUp(nil) })()
	logs, err := e.openLogs(following, now, l.wholeRun(now))
	if err != nil {
		giveUp(nil)
		return
	}
	logs.cancel = giveUp // so that closing the stream frees this context too

	// The daemon answers first, and then opens its file.
	if _, err := logs.source.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		giveUp(nil)
		return
	}
	l.keep(logs)
}

func (l *followedLog) keep(logs *logStream) {
	if earlier := l.saved.Swap(logs); earlier != nil {
		earlier.cancel(nil)
	}
}
