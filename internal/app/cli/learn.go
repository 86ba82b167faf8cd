package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/learn"
	"github.com/capdock/capdock/internal/app/service"
)

// maxFindings is how many of one kind are printed for people.
const maxFindings = 40

func (a *app) learnCommand() *cobra.Command {
	var options learn.Options
	var socket, host string
	cmd := &cobra.Command{
		Use:   "learn --out FOLDER (-- PROGRAM [ARG]... | --socket PATH)",
		Short: "Watch a program's Docker calls, and draft the narrowest config that lets it work",
		Long: "Runs a program with DOCKER_HOST set to a private socket that passes everything on, and watches. Nothing is enforced.\n" +
			"At the end it writes FOLDER/capdock.yaml, or widens the one that is there. It exits with the program's code.",
		RunE: func(cmd *cobra.Command, argv []string) error {
			switch {
			case options.Dir == "":
				return misuse(cmd, "give --out, the folder for the draft")
			case (len(argv) == 0) == (socket == ""):
				return misuse(cmd, "give a program to run, or --socket for one that runs already, and not both")
			case len(argv) > 0:
				if _, err := exec.LookPath(argv[0]); err != nil {
					return err
				}
			}
			found, node, err := chooseEngine(host, "")
			if err != nil {
				return err
			}
			address, err := nodeAddress(found)
			if err != nil {
				return err
			}
			options.Head = fmt.Sprintf("nodes:\n  %q:\n    host: %s\n", node, address)
			options.Name, options.Environ = learn.NameOf(argv), os.Environ()
			return a.learn(cmd.Context(), options, socket, argv)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the rest is the program's
	flags.StringVar(&options.Dir, "out", "", "the `folder` of the draft")
	flags.StringVar(&socket, "socket", "", "listen at this `path` until Ctrl-C, for a program that runs already")
	flags.StringSliceVar(&options.KeepEnv, "keep-env", nil, "write the values of the variable of this `name`; may be repeated")
	flags.StringVar(&host, "host", "", "the engine's `address` for a new draft; by default $DOCKER_HOST, the docker context, or a local socket")
	return cmd
}

func (a *app) learn(ctx context.Context, options learn.Options, socket string, argv []string) error {
	if socket == "" {
		private, err := os.MkdirTemp("", "capdock-learn-")
		if err != nil {
			return failed(err)
		}
		defer os.RemoveAll(private)
		socket = filepath.Join(private, "docker.sock")
	}
	socket, err := filepath.Abs(socket)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(socket), 0o755)
	}
	if err != nil {
		return failed(err)
	}
	listener, err := service.Listen(ctx, config.Serve{Socket: socket})
	if err != nil {
		return failedAs("setup", err)
	}
	defer listener.Close()
	watcher, err := learn.Watch(listener, options)
	if err != nil {
		return err
	}
	a.notef("learning. Nothing is enforced: every call goes to %s, with your own access", watcher.Host)
	var ran error
	if len(argv) > 0 {
		ran = a.runProgram(argv, "unix://"+socket)
	} else {
		a.notef("point the program at DOCKER_HOST=unix://%s, and press Ctrl-C when it has done its work", socket)
		<-ctx.Done()
	}
	report, err := watcher.Finish()
	if report != nil {
		a.report(report, func() { a.printLearned(report) })
	}
	if err != nil {
		return failed(errors.Join(err, ran))
	}
	return ran
}

// printLearned writes to stderr, since stdout is the program's.
func (a *app) printLearned(r *learn.Report) {
	headings := map[learn.Kind]string{learn.Dangerous: "Dangerous", learn.NoEquivalent: "No equivalent, so it will be refused", learn.ToChange: "To change"}
	printed := map[learn.Kind]int{}
	for _, f := range r.Findings {
		if printed[f.Kind]++; printed[f.Kind] == 1 {
			a.stderr.printf("\n%s:\n", headings[f.Kind])
		}
		if printed[f.Kind] <= maxFindings {
			a.stderr.printf("  - %s\n", strings.ReplaceAll(safe(f.Text), "\n", "\n    "))
		} else if printed[f.Kind] == maxFindings+1 {
			a.stderr.printf("  and more, which --json lists\n")
		}
	}
	what := map[bool]string{true: "Wrote %s.", false: "Nothing new for %s."}[r.Changed]
	a.stderr.printf("\n"+what+" Review it, also for passwords that look like plain words, and then:\n  capdock serve --config %[1]s\n  DOCKER_HOST=unix://%s\n", cell(r.Draft), cell(r.Socket))
}
