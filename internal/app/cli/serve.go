package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/internal/app/config"
	mcpserver "github.com/capdock/capdock/internal/app/mcp"
	"github.com/capdock/capdock/internal/app/service"
)

const (
	// garbagePercent halves Go's usual allowance, since most of a busy server's heap is its commands' output.
	garbagePercent = 50

	// headroom is added to the heap, and never touched. The MCP SDK leaves some 300 KB of garbage for each
	// request, and with a heap as small as an idle server's the collector would run after every few.
	headroom = 64 << 20
)

// A server is the serve command with its flags.
type server struct {
	*app
	options        service.Options
	stdio          bool
	listen, socket string
}

func (a *app) serveCommand() *cobra.Command {
	s := &server{app: a}
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the gateway's sockets, and the calls as MCP tools", Args: between(0, 0),
		Long: "Serve Docker's API on each socket of the config's gateway section, and offer the calls as MCP tools.\n" +
			"Over HTTP each request brings its own token. --stdio serves MCP for one token, and opens no socket.\n\n" +
			"SIGHUP reloads the config file. SIGTERM lets running calls finish, and then cancels them.",
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	f := cmd.Flags()
	f.BoolVar(&s.stdio, "stdio", false, "serve one client on stdin and stdout, with the token in $"+tokenVariable+" or --token-file")
	f.StringVar(&s.listen, "listen", "", "listen on this `host:port`, whatever the config file says")
	f.StringVar(&s.socket, "socket", "", "listen on a unix socket at this `path`, whatever the config file says")
	f.DurationVar(&s.options.ApprovalWait, "approval-wait", service.DefaultApprovalWait, "how long a request waits for an approval")
	f.DurationVar(&s.options.Drain, "drain", service.DefaultDrain, "how long a shutdown waits for running calls")
	cmd.MarkFlagsMutuallyExclusive("stdio", "listen", "socket")
	return cmd
}

func (s *server) run(ctx context.Context) error {
	// Until this, a SIGHUP would end the process.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	s.options.Log = slog.New(slog.NewTextHandler(s.stderr.file, nil))
	if s.json {
		// The flag shapes the log. It must not put an error on stdout, which may belong to MCP.
		s.options.Log, s.json = slog.New(slog.NewJSONHandler(s.stderr.file, nil)), false
	}
	switch {
	case s.options.ApprovalWait < 0 || s.options.Drain < 0:
		return errors.New("--approval-wait and --drain cannot be negative")
	case !s.stdio && s.tokenFile != "":
		return errors.New("--token-file needs --stdio; over HTTP each request brings its own token")
	}
	c, err := s.loadConfig()
	if err != nil {
		return err
	}
	return s.withSystem(ctx, c.Open, func(system *config.System) error {
		svc := service.New(system, s.options)
		defer svc.Close()
		mcp := mcpserver.New(svc, version())
		go func() {
			for range hangUps {
				_ = svc.Reload(s.loadConfig) // which logs what came of it
			}
		}()
		if s.stdio {
			return s.serveStdio(ctx, mcp)
		}
		return s.serveHTTP(ctx, svc, mcp, c)
	})
}

func (s *server) serveStdio(ctx context.Context, mcp *mcpserver.Server) error {
	if s.tokenFile == stdinName || s.tokenFile == "" && os.Getenv(tokenVariable) == "" {
		return errors.New("stdin carries MCP, so give the token in " + tokenVariable + ", or in a file with --token-file")
	}
	b, err := s.token(ctx)
	if err != nil {
		return err
	}
	return failed(mcp.ServeStdio(ctx, s.source(b), s.stdin, s.stdout.file))
}

func (s *server) serveHTTP(ctx context.Context, svc *service.Service, mcp *mcpserver.Server, c *config.Config) (err error) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(garbagePercent)
	}
	defer runtime.KeepAlive(make([]byte, headroom))
	settings, listens := c.Serve, c.Listens
	if s.listen != "" || s.socket != "" {
		settings.Listen, settings.Socket, listens = s.listen, s.socket, true
	}
	var listener net.Listener
	if listens {
		if listener, err = service.Listen(ctx, settings); err != nil {
			return err
		}
		defer listener.Close()
	}
	if err := svc.OpenGateways(ctx); err != nil {
		return err
	}
	if listens {
		s.options.Log.Info("listening", "address", listener.Addr().String(), "path", "/mcp", "tls", settings.TLS != nil)
	}
	return failed(svc.Serve(ctx, listener, mcp.Mount()))
}
