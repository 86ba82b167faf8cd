// Package fakeengine is a Docker engine in memory. It speaks the HTTP API of Engine 20.10 (API
// 1.41) to whoever connects through [Engine.Dial], and opens no socket or file.
//
// It keeps Docker's traps: a name that is gone is tried as an ID prefix, a repeated start or stop
// gives 304, a missing program is exit code 126 with the message on stdout, an exec outlives its
// connection, and argv is published as an event. It isolates nothing and enforces no limit. A stop
// takes no time, and a request that it does not model gives 501.
package fakeengine

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"
)

// Config sets up an [Engine]. The zero value will do.
type Config struct {
	// Now is the engine's clock, time.Now by default. It must not call the engine.
	Now func() time.Time
	// AnyImage makes every image exist. Without it an image must be added first.
	AnyImage bool
	// Shim makes the engine play the shim in every container, and say so in its reply to a ping.
	Shim bool
	// Folders exist in every container, as if its image had them.
	Folders []string
}

// An Engine is one node. Its methods are safe for concurrent use, and hooks and scripts may call
// any of them but Close.
type Engine struct {
	config Config
	routes []route
	tasks  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond // broadcast on each event and log line
	stamped time.Time

	// uptime ends when the daemon restarts or closes, and takes the open streams with it.
	uptime      context.Context
	endUptime   context.CancelFunc
	conns       map[*conn]bool
	unreachable bool
	closed      bool

	byID, byName map[string]*instance
	added        int // orders containers made at the same instant
	addresses    int
	portsChosen  int
	execs        map[string]*execution
	images       map[string]Image
	absent       map[string]bool // images that were removed, by imageKey
	volumes      map[string]volume.Volume
	networks     []network.Network
	history      []events.Message
	subscribers  map[*subscriber]bool

	scripts  []script
	requests []Request
	faults   []fault
	hooks    []func(Request)
}

// New returns an engine with no containers. It starts no goroutine until it is used.
func New(config Config) *Engine {
	if config.Now == nil {
		config.Now = time.Now
	}
	e := &Engine{
		config: config, conns: map[*conn]bool{}, subscribers: map[*subscriber]bool{},
		byID: map[string]*instance{}, byName: map[string]*instance{}, execs: map[string]*execution{},
		images: map[string]Image{}, absent: map[string]bool{}, volumes: map[string]volume.Volume{}, networks: builtInNetworks(),
	}
	e.routes = e.routeTable()
	e.changed.L = &e.mu
	e.uptime, e.endUptime = context.WithCancel(context.Background())
	return e
}

// Close drops every connection, cancels every script and waits for them to return. The containers
// and the record can still be read.
func (e *Engine) Close() {
	e.mu.Lock()
	e.closed = true
	e.disconnect()
	for _, c := range e.byID {
		if c.kill != nil {
			c.kill()
		}
	}
	e.mu.Unlock()
	e.tasks.Wait()
}

func (e *Engine) disconnect() {
	for c := range e.conns {
		c.Close()
	}
	e.endUptime()
}

// await waits, with e.mu held, until done is true. It reports false if ctx ended first.
func (e *Engine) await(ctx context.Context, done func() bool) bool {
	defer context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.changed.Broadcast()
	})()
	for ctx.Err() == nil && !done() {
		e.changed.Wait()
	}
	return ctx.Err() == nil
}

// stamp returns the time of an event or log line. No two are equal, even on a frozen clock, since
// readers resume from the last time that they saw.
func (e *Engine) stamp() time.Time {
	now := e.config.Now().UTC()
	if !now.After(e.stamped) {
		now = e.stamped.Add(time.Nanosecond)
	}
	e.stamped = now
	return now
}

func newID() string {
	id := make([]byte, 0, 32)
	for len(id) < cap(id) {
		id = binary.BigEndian.AppendUint64(id, rand.Uint64())
	}
	return hex.EncodeToString(id)
}
