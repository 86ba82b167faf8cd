// Package command compares the capdock command with the docker command, each as a new process.
package command

import (
	"context"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/capability"
)

const (
	supervised = "capdock exec as a process, with the shim"
	plain      = "capdock exec as a process, without the shim"

	greeting = "hello from capdock"
	declared = "  greet: {argv: [/probe, echo, " + greeting + "], effect: read}\n"

	// weight allows for rounds that are slow, and for a ratio that is near its target.
	weight = 6
)

// Suite runs one small command through `capdock exec` and `docker exec`. Each of capdock's calls opens
// SQLite and flushes two audit records.
func Suite(report *interleave.Report) error {
	return site.With(report, []string{supervised, plain}, func(ctx context.Context, s *site.Site) error {
		box, err := s.Add(ctx, s.Docker.Run, "bench-command", "")
		if err != nil {
			return err
		}
		token, err := s.Mint(capability.Grant{Containers: []string{box}, Verbs: []capability.Verb{capability.Exec}, Commands: []string{"greet"}})
		if err != nil {
			return err
		}
		contender := func(name string, argv ...string) interleave.Contender {
			return interleave.Repeat(name, site.Expect(greeting, func() (string, error) { return s.Run(argv...) }))
		}
		theirs := contender("docker exec", "docker", "exec", box, "/probe", "echo", greeting)
		theirs.Target = 1
		for _, row := range []struct{ name, shim string }{{supervised, "capdock-shim"}, {plain, "none"}} {
			config, err := s.Configure(declared + "shim: " + row.shim + "\n")
			if err != nil {
				return err
			}
			ours := contender("capdock exec", "./capdock", "exec", box, "greet", "--config", config, "--token-file", token.File)
			if err := report.Compare(interleave.Comparison{Name: row.name, Weight: weight, Contenders: []interleave.Contender{ours, theirs}}); err != nil {
				return err
			}
		}
		return nil
	})
}
