package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/peer"
)

// ServeStdio serves one client, and shuts the service down when in or ctx ends. It asks source for the token
// of each request, and writes nothing but MCP to out.
func (s *Server) ServeStdio(ctx context.Context, source capability.Source, in io.Reader, out io.Writer) error {
	token, err := source(ctx)
	if err != nil {
		return err
	}
	ctx = enforce.WithOrigin(ctx, enforce.Origin{Via: enforce.ViaMCPStdio, Peer: peer.Parent()})
	if _, err := s.service.Identify(ctx, token); err != nil {
		return err
	}
	p := &pipe{service: s.service, source: source, out: out, incoming: make(chan jsonrpc.Message), done: make(chan struct{}), unanswered: map[jsonrpc.ID]bool{}}
	session, err := s.stdio.Connect(withAdmitter(context.WithoutCancel(ctx), p.admit), p, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- p.readFrom(in) }()
	go func() { ended <- session.Wait() }()

	select {
	case <-ctx.Done():
	case err = <-ended:
	}
	s.service.Shutdown(ctx, p.countUnanswered)
	return errors.Join(err, p.Close())
}

// A pipe is MCP's stdio transport. The SDK's own takes batches, and hangs up on a line that it cannot
// read, which would cancel every call in progress.
type pipe struct {
	service  *service.Service
	source   capability.Source
	incoming chan jsonrpc.Message
	done     chan struct{}
	once     sync.Once

	writing sync.Mutex
	out     io.Writer

	mu         sync.Mutex
	unanswered map[jsonrpc.ID]bool
}

// admit checks the token anew for each request, as over HTTP.
func (p *pipe) admit(ctx context.Context) (context.Context, *service.Caller, func(), error) {
	token, err := p.source(ctx)
	if err != nil {
		return ctx, nil, nil, &enforce.Denial{Code: enforce.CodeSource, Node: "token", Reason: err.Error(), Retryable: true, Cause: err}
	}
	c, release, err := p.service.Admit(ctx, token)
	return ctx, c, release, err
}

func (p *pipe) readFrom(in io.Reader) error {
	for lines := bufio.NewReader(in); ; {
		limit := p.service.Settings().MaxRequestSize
		line, err := readLine(lines, limit)
		if int64(len(line)) > limit {
			err = errors.Join(err, p.writeLine(encodeRefusal(service.TooLarge(limit).Problem)))
		} else if malformed := p.deliver(line); malformed != nil {
			err = errors.Join(err, p.writeLine(encodeError(malformed)))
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

// deliver passes a line to the SDK, or returns what is wrong with it.
func (p *pipe) deliver(line []byte) *jsonrpc.Error {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	if _, malformed := readEnvelope(line); malformed != nil {
		return malformed
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return invalidRequest(err.Error())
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

func (p *pipe) countUnanswered() int {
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
