package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
)

const nodeHelp = "the `node`; it may be left out if the config has one"

// callCommands makes a command of each call. A name such as file-read becomes `file read`.
func (a *app) callCommands(dryRun bool) (commands []*cobra.Command) {
	parents := map[string]*cobra.Command{
		"file": parent("file", "Read and change files under a declared root"),
		"op":   parent("op", "Look up calls that were made with --operation"),
	}
	for _, call := range slices.Concat(calls.All(), calls.Local()) {
		if dryRun && call.Verb == "" {
			continue
		}
		group, name, nested := strings.Cut(call.Name, "-")
		if !nested {
			commands = append(commands, a.callCommand(call.Name, call, dryRun))
			continue
		}
		if !parents[group].HasSubCommands() {
			commands = append(commands, parents[group])
		}
		parents[group].AddCommand(a.callCommand(name, call, dryRun))
	}
	return commands
}

func (a *app) callCommand(name string, call calls.Call, dryRun bool) *cobra.Command {
	c := &caller{app: a, call: call, dryRun: dryRun}
	cmd := &cobra.Command{Use: name, Short: call.Summary, Long: call.Summary + ".\n", RunE: c.run, ValidArgsFunction: c.completeArgs}
	if a.mentions(name) {
		c.register(cmd)
	}
	if call.Name == "inspect" && !dryRun {
		cmd.Use, cmd.Args, cmd.Short = "inspect [CONTAINER]", between(0, 1), "Describe a container, or with no argument the token"
		cmd.Long = "Describe a container. With no argument, show the token's chain and what it finally allows."
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.inspectToken(cmd.Context())
			}
			return c.run(cmd, args)
		}
	}
	return cmd
}

// register gives a command the call's arguments and flags.
func (c *caller) register(cmd *cobra.Command) {
	least, most := 0, 0
	for _, f := range c.call.Fields {
		if !f.Positional {
			addFlag(cmd, f)
			continue
		}
		word := strings.ToUpper(f.Name)
		switch most++; {
		case f.Type == calls.Arguments:
			word, most = "[NAME=VALUE...]", -1
		case f.Required:
			least++
		default:
			word = "[" + word + "]"
		}
		cmd.Use += " " + word
		cmd.Long += fmt.Sprintf("\n  %-16s %s", word, f.Help)
	}
	cmd.Args = between(least, most)

	f := cmd.Flags()
	f.StringVar(&c.node, "node", "", nodeHelp)
	f.DurationVar(&c.deadline, "deadline", 0, "give up after this long")
	if c.call.Verb != "" {
		f.StringArrayVar(&c.approvalFiles, "approval", nil, "a `file` that holds what capdock approve --request printed")
	}
	if c.call.Verb != "" && !c.dryRun {
		f.BoolVar(&c.await, "wait-approval", false, "if the call needs an approval, wait for it in the queue")
	}
	if c.call.Name == calls.OpOutput {
		f.BoolVarP(&c.follow, "follow", "f", false, "go on until the operation ends")
	}
}

func (a *app) checkCommand() *cobra.Command {
	c := &caller{app: a}
	cmd := &cobra.Command{
		Use: "check [CALL...]", Short: "Say whether a call would pass, and if not, why", Args: noSubcommand,
		Long: "Say whether a call would pass, and if not, why. It changes and spends nothing.\n" +
			"With no call, say whether the token is genuine, current, not revoked and good for something on the node.",
		Example: "  capdock check rm web-1 --force",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.connect(cmd.Context(), func(context.Context) error {
				a.reportf(calls.Reply{Status: calls.Allowed}, "the token is good on %s\n", c.node)
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&c.node, "node", "", nodeHelp)
	if a.mentions("check") {
		cmd.AddCommand(a.callCommands(true)...)
	}
	return cmd
}

// declared returns the catalog's entries that a verb selects among.
func declared(c *config.Config, verb capability.Verb) []bound.Entry {
	return bound.Of(c.Catalog).Entries(verb)
}

// completeArgs offers the catalog's names. It leaves containers out, since listing them would spend
// a token's uses.
func (c *caller) completeArgs(_ *cobra.Command, args []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
	if slices.IndexFunc(c.call.Fields, isEntry) == len(args) {
		if loaded, err := c.loadConfig(); err == nil {
			for _, entry := range declared(loaded, c.call.Verb) {
				offered = append(offered, cobra.CompletionWithDesc(entry.Name, cell(entry.Description)))
			}
		}
	}
	return offered, cobra.ShellCompDirectiveNoFileComp
}
