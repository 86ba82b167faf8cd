package mcpserver

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// progressPause is often enough for a person, and for a client that gives up on silence.
	progressPause = time.Second

	// maxProgress is the most bytes of output that one notification shows.
	maxProgress = 200
)

// A progress tells a client, while it waits, how long its call has run and what it last printed. A
// slow client never holds a command up. It is nil, and does nothing, if the client did not ask.
type progress struct {
	cancel context.CancelFunc
	ended  chan struct{}

	mu     sync.Mutex
	state  string
	latest []byte
}

func startProgress(ctx context.Context, request *mcp.CallToolRequest) *progress {
	token := request.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	p, began := &progress{ended: make(chan struct{}), state: "running"}, time.Now()
	running, cancel := context.WithCancel(ctx)
	p.cancel = cancel
	go func() {
		defer close(p.ended)
		for {
			select {
			case <-running.Done():
				return
			case <-time.After(progressPause):
			}
			params := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Round(time.Millisecond).Seconds(), Message: p.message()}
			if request.Session.NotifyProgress(ctx, params) != nil {
				return
			}
		}
	}()
	return p
}

// stop returns once no notification can follow the answer.
func (p *progress) stop() {
	if p != nil {
		p.cancel()
		<-p.ended
	}
}

func (p *progress) say(state string) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.state = state
	}
}

// Write keeps the end of a command's output, from which the library has taken its secrets.
func (p *progress) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = append(p.latest, output[max(0, len(output)-maxProgress):]...)
	p.latest = p.latest[max(0, len(p.latest)-maxProgress):]
	return len(output), nil
}

// message quotes the last line, since clients show it in a terminal.
func (p *progress) message() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := bytes.TrimRight(p.latest, "\r\n")
	if len(text) == 0 {
		return p.state
	}
	return fmt.Sprintf("%s: %q", p.state, text[bytes.LastIndexAny(text, "\r\n")+1:])
}
