// Package learn watches a program that holds Docker's socket, and drafts the narrowest config under which it still works.
//
// It enforces nothing: each request goes to the engine as it came. It reads requests as the gateway does, and checks the
// draft with the catalog's own matching, so that what is learned is what is matched.
package learn

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"github.com/capdock/capdock/internal/docker/engine"
)

// Options say where to write, and what may be written.
type Options struct {
	// Dir holds the draft. One that is there already is widened, and names the engine.
	Dir string

	// Head begins a new draft. It is YAML, with the nodes section.
	Head string

	// Name is that of a new draft's gateway entry.
	Name string

	// KeepEnv names the variables whose values may be written.
	KeepEnv []string

	// Environ is the program's environment. The passwords in it are withheld wherever they turn up.
	Environ []string
}

// A Watcher passes a program's requests on, and notes them.
type Watcher struct {
	// Host is the engine's address.
	Host string

	options Options
	engine  *engine.Engine
	proxy   *proxy
	server  *http.Server
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// Watch serves listener until [Watcher.Finish]. It first writes an empty draft if there is none, so that a folder which
// cannot be used is found before the program runs.
func Watch(listener net.Listener, options Options) (*Watcher, error) {
	d, err := openDraft(options)
	if err != nil {
		return nil, err
	}
	endpoint := engine.Endpoint(d.node)
	dial, err := endpoint.Dialer()
	if err != nil {
		return nil, err
	}
	w := &Watcher{Host: endpoint.Host, options: options}
	if w.engine, err = engine.New(endpoint); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w.proxy, w.stop = newProxy(dial, w.engine, newSeen(options)), stop
	w.server = &http.Server{Handler: w.proxy, BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(io.Discard, "", 0)}
	w.serving.Go(func() { _ = w.server.Serve(listener) }) // it ends with Finish
	return w, nil
}

// Finish ends the streams that are still open, and writes what was seen into the draft.
func (w *Watcher) Finish() (*Report, error) {
	w.stop()
	closed := w.server.Close()
	w.serving.Wait()
	w.proxy.transport.CloseIdleConnections()
	report, err := write(w.proxy.seen.close(), w.options, w.engine.Sockets())
	return report, errors.Join(err, closed, w.engine.Close())
}
