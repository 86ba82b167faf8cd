// Package gateway measures unmodified Docker clients on a socket of `capdock serve`, as `capdock init` sets it up,
// beside the engine's own socket and a plain reverse proxy.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/internal/testing/realengine"
)

const (
	goRow      = "gateway: exec from the Go client"
	pythonRow  = "gateway: exec from docker-py"
	commandRow = "gateway: exec from the docker command"
	inspectRow = "gateway: one inspect"
	listRow    = "gateway: one list of 100 containers"
	listsRow   = "gateway: lists of 100 containers, 16 callers"
	loadRow    = "gateway: 200 clients for a minute"
)

const config = `  greet: {argv: [/bin/echo, hello], effect: read}
gateway:
  program:
    socket: %q
    allow:
      - {containers: ["%s-*"], verbs: [list, inspect, exec], commands: [greet]}
`

// A way is a socket that speaks Docker's API.
type way struct {
	name string
	*realengine.Engine
}

// A rig is three ways to the same containers, whose names begin with prefix.
type rig struct {
	ctx                 context.Context
	site                *site.Site
	server              *site.Server
	gateway, raw, proxy way
	prefix, box         string
}

// Suite runs the comparisons, or says why it cannot.
func Suite(report *interleave.Report) error {
	crowded := []string{listRow, listsRow, loadRow}
	return site.With(report, append([]string{goRow, pythonRow, commandRow, inspectRow}, crowded...), func(ctx context.Context, s *site.Site) error {
		r := &rig{ctx: ctx, site: s, prefix: realengine.UniqueName("bench-gateway")}
		err := r.open()
		if errors.Is(err, realengine.ErrNoBusybox) {
			report.Skip("gateway", err)
			return nil
		}
		if err == nil {
			err = r.execs(report)
		}
		if err == nil {
			err = report.Compare(r.inspect())
		}
		if err == nil && slices.ContainsFunc(crowded, report.Wants) {
			err = r.lists(report)
		}
		if err != nil || !report.Wants(loadRow) {
			return err
		}
		return r.server.Load(report, loadRow, r.mixedClient)
	})
}

func (r *rig) open() error {
	s := r.site
	r.raw = way{"raw socket", s.Docker}
	r.gateway = way{"capdock gateway", &realengine.Engine{Socket: s.Path("gateway.sock")}}
	r.proxy = way{"plain proxy", &realengine.Engine{Socket: s.Path("proxy.sock")}}
	image, err := s.Docker.ShellImage(r.ctx)
	if err != nil {
		return err
	}
	if r.box, err = s.Add(r.ctx, s.Docker.Run, r.prefix, fmt.Sprintf(`{"Image": %q}`, image)); err != nil {
		return err
	}
	path, err := s.Configure(fmt.Sprintf(config, r.gateway.Socket, r.prefix))
	if err != nil {
		return err
	}
	if r.server, err = s.Serve(path); err != nil {
		return err
	}
	return r.startProxy()
}

func (r *rig) startProxy() error {
	source, err := site.Source()
	if err != nil {
		return err
	}
	if _, err := r.site.Run("go", "build", "-C", filepath.Join(source, "bench"), "-o", r.site.Path("proxy"), "./gateway/proxy"); err != nil {
		return err
	}
	ask, err := r.site.Start("./proxy", r.proxy.Socket, r.raw.Socket)
	if err != nil {
		return err
	}
	return site.Expect("listening", ask)()
}

// contenders returns the gateway, and then the others with how many times faster than each it should be.
func (r *rig) contenders(overRaw, overProxy float64, on func(way) func() error) []interleave.Contender {
	raw, proxy := interleave.Repeat(r.raw.name, on(r.raw)), interleave.Repeat(r.proxy.name, on(r.proxy))
	raw.Target, proxy.Target = overRaw, overProxy
	return []interleave.Contender{interleave.Repeat(r.gateway.name, on(r.gateway)), raw, proxy}
}

// failing returns an operation that reports why it could not be set up.
func failing(err error) func() error { return func() error { return err } }
