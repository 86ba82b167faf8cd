package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/primitives"
)

var errEntryGone = &enforce.Denial{Code: enforce.CodeExpired, Node: "gateway", Reason: "a reload of the config removed or replaced this socket's entry"}

// An entry is one of the config's gateway section, being served on its socket.
type entry struct {
	identity
	socket *socketFile
	server *http.Server

	life context.Context // of its requests
	end  context.CancelCauseFunc

	last        atomic.Pointer[entryClient]
	connections atomic.Int64
}

// An identity is what must stay as it is for an entry to keep its connections through a reload. A change to its grants
// needs no new entry, since its next token has them.
type identity struct {
	name, node, host, tokenFile string
	place                       config.Socket
}

func identityOf(c *config.Config, name string) identity {
	g := c.Gateways[name]
	return identity{name, g.Node, c.Nodes[g.Node].Host, g.TokenFile, g.Socket}
}

// An entryClient serves an entry's requests until its token or the config changes.
type entryClient struct {
	*primitives.Client
	snapshot *Snapshot
	token    string
}

// entries holds the entries that are being served.
type entries struct {
	mu      sync.Mutex        // held through a reload
	byPath  map[string]*entry // nil unless the service serves them
	closing sync.WaitGroup
}

// OpenGateways begins to serve each entry of the gateway section on its socket, or else none. From then on a reload
// opens and closes sockets too. [Service.Serve] ends them.
func (s *Service) OpenGateways(ctx context.Context) error {
	s.entries.mu.Lock()
	defer s.entries.mu.Unlock()
	s.entries.byPath = map[string]*entry{}
	next, err := s.prepareEntries(ctx, s.Current().Config)
	if err == nil {
		next.issue()
		s.commitEntries(next)
	}
	return err
}

// nextEntries are those of a config that is not yet in force.
type nextEntries struct {
	byPath map[string]*entry
	fresh  []*entry
	issue  func() // puts their tokens in force
}

func (n *nextEntries) abandon() {
	for _, e := range n.fresh {
		_ = e.socket.Close() // nobody has been served on it
	}
}

// prepareEntries does all that can fail, and changes nothing that is being served.
func (s *Service) prepareEntries(ctx context.Context, c *config.Config) (next *nextEntries, err error) {
	next = &nextEntries{issue: func() {}}
	if s.entries.byPath == nil {
		return next, nil
	}
	if next.issue, err = s.system.Issuer.Prepare(c); err != nil {
		return nil, err
	}
	next.byPath = map[string]*entry{}
	for _, name := range slices.Sorted(maps.Keys(c.Gateways)) {
		id, listen := identityOf(c, name), listenUnix
		if old := s.entries.byPath[id.place.Path]; old != nil && old.socket.inPlace() {
			if listen = listenBeside; old.identity == id {
				next.byPath[id.place.Path] = old
				continue
			}
		}
		e := &entry{identity: id}
		if err = os.MkdirAll(filepath.Dir(id.place.Path), folderMode); err == nil {
			e.socket, err = listen(ctx, id.place)
		}
		if err != nil {
			next.abandon()
			return nil, fmt.Errorf("gateway %s: %w", name, err)
		}
		next.byPath[id.place.Path], next.fresh = e, append(next.fresh, e)
	}
	return next, nil
}

func (s *Service) commitEntries(next *nextEntries) {
	for _, e := range next.fresh {
		if err := e.socket.moveTo(e.place.Path); err != nil {
			s.Log().Error("a gateway has no socket; reload to try again", "gateway", e.name, "error", err)
		}
		s.serveEntry(e)
	}
	for path, old := range s.entries.byPath {
		if next.byPath[path] != old {
			old.end(errEntryGone)
			s.closeEntry(old)
		}
	}
	s.entries.byPath = next.byPath
	for _, path := range slices.Sorted(maps.Keys(next.byPath)) {
		s.logEntry(next.byPath[path])
	}
}

// logEntry tells the ID by which to revoke an entry's token, or why it has none that works.
func (s *Service) logEntry(e *entry) {
	snapshot := s.Current()
	token, err := s.sourceOf(e, snapshot)(s.closed)
	if err == nil {
		_, err = s.identify(s.closed, snapshot, token)
	}
	if err != nil {
		s.Log().Warn("gateway listening, and refusing calls until it has a token that works", "gateway", e.name, "socket", e.place.Path, "error", err)
		return
	}
	s.Log().Info("gateway listening", "gateway", e.name, "socket", e.place.Path, "token", token.ID())
}

func (s *Service) serveEntry(e *entry) {
	e.life, e.end = context.WithCancelCause(s.closed)
	e.server = s.newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveDocker(w, r, e) }))
	// Idle connections count against no other limit, and one program must not use up the descriptors of all.
	e.server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			e.connections.Add(-1)
		} else if state == http.StateNew && e.connections.Add(1) > int64(max(minConnections, requestLimit(s.Settings()))) {
			s.CountRefusal(ReasonLoad)
			_ = conn.Close()
		}
	}
	go func() {
		if err := e.server.Serve(e.socket); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			s.Log().Error("a gateway has stopped listening", "gateway", e.name, "error", err)
		}
	}()
}

// closeEntry removes the socket at once, and gives the last answers time to leave.
func (s *Service) closeEntry(e *entry) {
	_ = e.socket.Close()
	s.entries.closing.Go(func() { _ = shutDown(e.server) }) // its only error is that the socket is closed already
}

func (s *Service) closeEntries() {
	s.entries.mu.Lock()
	defer s.entries.mu.Unlock()
	for _, e := range s.entries.byPath {
		s.closeEntry(e)
	}
	s.entries.byPath = nil
	s.entries.closing.Wait()
}

// sourceOf returns the entry's tokens. A file is read each time, so a change to it counts at once.
func (s *Service) sourceOf(e *entry, snapshot *Snapshot) capability.Source {
	if e.tokenFile != "" {
		return capability.FileSource(e.tokenFile)
	}
	return s.system.Issuer.Source(e.name, snapshot.Config.MaxLifetime)
}

// entryToken returns the entry's token of this moment. Its error does not name the server's files.
func (s *Service) entryToken(ctx context.Context, e *entry, snapshot *Snapshot) (capability.Token, error) {
	token, err := s.sourceOf(e, snapshot)(ctx)
	switch {
	case err == nil:
		return token, nil
	case e.tokenFile == "":
		return token, errEntryGone
	}
	return token, &enforce.Denial{Code: enforce.CodeSource, Node: "gateway", Retryable: true, Reason: "this socket's token file cannot be used" + s.withhold(err.Error())}
}

// clientOf returns a client whose streams carry on under the entry's later tokens.
func (s *Service) clientOf(ctx context.Context, e *entry, snapshot *Snapshot, token capability.Token) (*primitives.Client, error) {
	if last := e.last.Load(); last != nil && last.snapshot == snapshot && last.token == token.Encode() {
		return last.Client, nil
	}
	client, err := snapshot.Fleet.ClientFrom(ctx, func(ctx context.Context) (capability.Token, error) {
		// A stream stays with the fleet that it began on. It must not be renewed for ever under a key that has been removed.
		now := s.Current()
		if now != snapshot {
			if err := snapshot.Enforcer.SetKeys(now.Keys); err != nil {
				return capability.Token{}, err
			}
		}
		return s.entryToken(ctx, e, now)
	}, e.node)
	if err == nil {
		e.last.Store(&entryClient{client, snapshot, token.Encode()})
	}
	return client, err
}
