// Package serve measures a running `capdock serve`, as `capdock init` sets it up.
package serve

import (
	"context"
	"time"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/capability"
)

const (
	commandRow = "serve: a command"
	loadRow    = "serve: 200 clients for a minute"

	// slice holds a few runs of docker exec, which take tens of milliseconds each.
	slice = 150 * time.Millisecond

	declared = "  nothing: {argv: [/probe, \"true\"], effect: read}\n"
)

// A rig is a server and a container.
type rig struct {
	site   *site.Site
	server *site.Server
	box    string
}

// Suite sets one client against `docker exec`, and then lets many loose.
func Suite(report *interleave.Report) error {
	return site.With(report, []string{commandRow, buildsRow, loadRow}, func(ctx context.Context, s *site.Site) error {
		r := &rig{site: s}
		config, err := s.Configure(declared + declaredBuild)
		if err != nil {
			return err
		}
		if r.box, err = s.Add(ctx, s.Docker.Run, "bench-serve", ""); err != nil {
			return err
		}
		if r.server, err = s.Serve(config); err != nil {
			return err
		}
		if err = report.Compare(r.command()); err == nil && report.Wants(buildsRow) {
			err = r.builds(ctx, report, config)
		}
		if err != nil || !report.Wants(loadRow) {
			return err
		}
		return r.server.Load(report, loadRow, r.client)
	})
}

func (r *rig) command() interleave.Comparison {
	served := interleave.Contender{Name: "capdock serve, over HTTP", Prepare: func(int) (interleave.Op, error) {
		call, err := r.client() // one token alone would meet the default rate
		return func(int) error { return call() }, err
	}}
	plain := interleave.Repeat("docker exec", func() error {
		_, err := r.site.Run("docker", "exec", r.box, "/probe", "true")
		return err
	})
	plain.Target = 5
	return interleave.Comparison{Name: commandRow, Slice: slice, Weight: 3, Contenders: []interleave.Contender{served, plain}}
}

// client returns a function that runs the command, with a new token that has a caveat.
func (r *rig) client() (call func() error, err error) {
	grant := capability.Grant{Containers: []string{r.box}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"nothing"}}
	token, err := r.site.Mint(grant, `container.state == "running"`)
	return site.Expect(`"structuredContent":{"status":"done"`, func() (string, error) {
		return r.server.Call(token, "exec_nothing", map[string]any{"container": r.box})
	}), err
}
