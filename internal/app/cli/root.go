// Package cli is the capdock command. It reads flags and files, and prints: every check is the library's.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/peer"
	"github.com/capdock/capdock/internal/strictyaml"
)

// An app is one run of the command.
type app struct {
	stdin          *os.File
	stdout, stderr *output

	args       []string
	configPath string
	tokenFile  string
	json       bool

	// stdinUse says what the standard input is taken for, since it can hold only one thing.
	stdinUse string

	// acted says that a call which changes something has succeeded.
	acted bool
}

// Main runs the command that os.Args names, and returns its exit code.
func Main() int {
	ctx, stop := untilSignalled()
	defer stop()
	a := &app{args: os.Args[1:], stdin: os.Stdin, stdout: newOutput(os.Stdout), stderr: newOutput(os.Stderr)}
	return a.exit(a.run(ctx))
}

func (a *app) run(ctx context.Context) error {
	// This comes before parsing, whose errors quote what they cannot read.
	if i := slices.IndexFunc(a.args, looksSecret); i >= 0 {
		return fmt.Errorf("argument %d looks like a token or a private key, and other users can read a command line; "+
			"give a token through %s, --token-file or stdin, and a key as a file", i+1, tokenVariable)
	}
	root := a.root()
	root.SetArgs(a.args)
	return root.ExecuteContext(enforce.WithOrigin(ctx, enforce.Origin{Via: enforce.ViaCommand, Peer: peer.Self()}))
}

// mentions reports whether the command line has a word. Only the commands that it names get their flags,
// because setting up all of them would take a twentieth of a short call's time.
func (a *app) mentions(word string) bool { return slices.Contains(a.args, word) }

func looksSecret(arg string) bool {
	const token, pem, jwk = `eyJ[\w-]{16,}\.[\w-]{16,}\.[\w-]{16,}~`, `PRIVATE KEY-----\s*[\w+/]{32}`, `"d"\s*:\s*"[\w-]{43}"`
	const marks = `~ "` // each has one, and a path or an ID is spared compiling the pattern
	return strings.ContainsAny(arg, marks) && regexp.MustCompile(token+"|"+pem+"|"+jwk).MatchString(arg)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "capdock",
		Short: "Docker calls that check a signed, scoped token",
		Long: "capdock makes Docker calls that check a signed, scoped token.\n\n" +
			"Begin with `capdock init`. A token is read from " + tokenVariable + ", --token-file or stdin.\n\n" + exitCodeHelp,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Name() != "serve" { // which reloads instead
				cmd.SetContext(untilHangUp(cmd.Context()))
			}
			return refuseEmpty(cmd)
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout.file)
	root.SetErr(a.stderr.file)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return misuse(cmd, err.Error()) })
	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", "", "the config `file`; by default $"+config.PathVariable+", or "+config.DefaultName)
	flags.StringVar(&a.tokenFile, "token-file", "", "read the token from this `file`, or - for stdin; by default $"+tokenVariable)
	flags.BoolVar(&a.json, "json", false, "print JSON, for programs")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Setting up", a.initCommand(), a.learnCommand(), a.keygenCommand(), a.validateCommand(), a.auditCommand())
	group("Tokens", a.mintCommand(), a.attenuateCommand(), a.presentCommand(), a.checkCommand(), a.approveCommand(), a.revokeCommand())
	group("Calls", a.callCommands(false)...)
	group("Serving", a.serveCommand())
	return root
}

// refuseEmpty refuses a flag that was given nothing, as by an unset shell variable. To pass over it
// would select the default, such as the token in the environment, or a grant with one limit fewer.
func refuseEmpty(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.Contains(values, "") {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name)
		}
	})
	return err
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return cmp.Or(info.Main.Version, "(devel)") + " " + info.GoVersion
}

// parent returns a command that only holds others. Cobra would answer a wrong name with success.
func parent(name, summary string) *cobra.Command {
	return &cobra.Command{Use: name, Short: summary, Args: noSubcommand, RunE: func(cmd *cobra.Command, _ []string) error {
		return misuse(cmd, "name a subcommand: "+strings.Join(subcommands(cmd), ", "))
	}}
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return misuse(cmd, "unknown subcommand "+strictyaml.Quote(args[0])+": "+strictyaml.Hint(args[0], subcommands(cmd)))
}

func subcommands(cmd *cobra.Command) (names []string) {
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return names
}

// between allows from least to most arguments. A negative most allows any number.
func between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return misuse(cmd, "too few arguments")
		case most >= 0 && len(args) > most:
			return misuse(cmd, "too many arguments")
		}
		return nil
	}
}

func misuse(cmd *cobra.Command, problem string) error {
	return errors.New(problem + "\nusage: " + cmd.UseLine() + "\nsee `" + cmd.CommandPath() + " --help`")
}

func (a *app) loadConfig() (*config.Config, error) { return config.Load(config.Locate(a.configPath)) }

// withSystem runs use on all that a config describes.
func (a *app) withSystem(ctx context.Context, open func(context.Context) (*config.System, error), use func(*config.System) error) error {
	system, err := open(ctx)
	if err != nil {
		return failedAs("setup", err)
	}
	defer func() {
		// What a call did is settled by now, so this changes no exit code.
		if err := system.Close(); err != nil {
			a.notef("closing: %v", err)
		}
	}()
	return use(system)
}

// withStore is withSystem for a command that is of no use without a store.
func (a *app) withStore(ctx context.Context, use func(*config.System) error) error {
	c, err := config.LoadForStore(config.Locate(a.configPath))
	if err != nil {
		return err
	}
	if c.Store == (config.Store{}) {
		return fmt.Errorf("%s: this needs a store; add store: {sqlite: capdock.db}", c.Path)
	}
	return a.withSystem(ctx, c.OpenStore, use)
}
