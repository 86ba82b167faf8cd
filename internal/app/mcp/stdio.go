package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
)

// ServeStdio serves one token to one client, and shuts the server down when in or ctx ends. It writes
// nothing but MCP to out.
func (s *Server) ServeStdio(ctx context.Context, token capability.Token, in io.Reader, out io.Writer) error {
	if _, err := s.identify(ctx, s.current.Load(), token); err != nil {
		return err
	}
	p := &pipe{Server: s, token: token, out: out, incoming: make(chan jsonrpc.Message), done: make(chan struct{}), unanswered: map[jsonrpc.ID]bool{}}
	session, err := s.stdio.Connect(through(context.WithoutCancel(ctx), p.enter), p, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- p.readFrom(in) }()
	go func() { ended <- session.Wait() }()

	drain := s.options.Drain
	select {
	case <-ctx.Done():
	case err = <-ended:
		// A script may have sent its last request just before the end, and that one has yet to begin.
		began := time.Now()
		await(ctx, drain, p.owed)
		drain -= time.Since(began)
	}
	s.shutDown(drain)
	await(context.Background(), lastWords, p.owed)
	return errors.Join(err, p.Close())
}

// A pipe is MCP's stdio transport. The SDK's own takes batches, and hangs up on a line that it cannot
// read, which would cancel every call in progress.
type pipe struct {
	*Server
	token    capability.Token
	incoming chan jsonrpc.Message
	done     chan struct{}
	once     sync.Once

	writing sync.Mutex
	out     io.Writer

	mu         sync.Mutex
	unanswered map[jsonrpc.ID]bool
}

// enter checks the token anew for each request, as over HTTP.
func (p *pipe) enter(ctx context.Context) (context.Context, *caller, func(), error) {
	c, release, err := p.admit(ctx, p.current.Load(), p.token)
	return ctx, c, release, err
}

func (p *pipe) readFrom(in io.Reader) error {
	for lines := bufio.NewReader(in); ; {
		limit := p.settings().MaxRequestSize
		line, err := readLine(lines, limit)
		var refused *refusal
		if int64(len(line)) > limit {
			refused = tooLarge(limit)
		} else if len(bytes.TrimSpace(line)) > 0 {
			refused = p.deliver(line)
		}
		if refused != nil {
			err = errors.Join(err, p.writeLine(refused.encode()))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine reads a whole line, and keeps little more than limit bytes of it.
func readLine(r *bufio.Reader, limit int64) (line []byte, err error) {
	for {
		part, more, err := r.ReadLine()
		if int64(len(line)) <= limit {
			line = append(line, part...)
		}
		if !more {
			return line, err
		}
	}
}

func (p *pipe) deliver(line []byte) *refusal {
	if _, refused := readEnvelope(line); refused != nil {
		return refused
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return malformed(invalidRequest(err.Error()))
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && request.Method != methodListen {
		p.mu.Lock()
		p.unanswered[request.ID] = true
		p.mu.Unlock()
	}
	select {
	case p.incoming <- message:
	case <-p.done:
	}
	return nil
}

func (p *pipe) owed() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unanswered)
}

func (p *pipe) writeLine(message []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	_, err := p.out.Write(append(message, '\n'))
	return err
}

// The rest is [mcp.Transport] and [mcp.Connection].

func (p *pipe) Connect(context.Context) (mcp.Connection, error) { return p, nil }

func (p *pipe) SessionID() string { return "" }

func (p *pipe) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-p.incoming:
		return message, nil
	case <-p.done:
		return nil, io.EOF
	}
}

func (p *pipe) Write(_ context.Context, message jsonrpc.Message) error {
	encoded, err := jsonrpc.EncodeMessage(message)
	if err == nil {
		err = p.writeLine(encoded)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if response, ok := message.(*jsonrpc.Response); ok {
		delete(p.unanswered, response.ID)
	}
	if err != nil {
		clear(p.unanswered) // the SDK writes nothing more
	}
	return err
}

func (p *pipe) Close() error {
	p.once.Do(func() { close(p.done) })
	return nil
}
