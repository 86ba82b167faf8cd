package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/grants"
)

// tokenCommand finishes a command that makes a token with a key, and prints or saves it.
func (a *app) tokenCommand(cmd *cobra.Command, keyHelp string, makeToken func(keyFile string) (capability.Token, error)) *cobra.Command {
	keyFile := cmd.Flags().String("key", "", keyHelp)
	out := cmd.Flags().StringP("out", "o", "", "write the token to this new `file`, with mode 0600, in place of stdout")
	cmd.Args = between(0, 0)
	cmd.RunE = func(*cobra.Command, []string) error {
		token, err := makeToken(*keyFile)
		if err != nil {
			return err
		}
		contents, err := token.Contents()
		if err != nil {
			return err
		}
		made := struct {
			Token    string        `json:"token,omitzero"`
			ID       capability.ID `json:"id"`
			Expires  time.Time     `json:"expires"`
			Warnings []string      `json:"warnings,omitempty"`
		}{Token: token.Encode(), ID: token.ID(), Expires: contents.Expires()}
		if presented := contents.Links[len(contents.Links)-1].Node != ""; !presented {
			made.Warnings = a.review(contents)
		}
		for _, warning := range made.Warnings {
			a.notef("warning: %s", warning)
		}
		if *out == "" || *out == stdinName {
			a.reportf(made, "%s\n", made.Token)
			return nil
		}
		if err := createAll(newFile{*out, []byte(made.Token + "\n"), 0o600}); err != nil {
			return err
		}
		made.Token = ""
		a.reportf(made, "wrote %s, ID %s\n", cell(*out), made.ID)
		return nil
	}
	return cmd
}

func (a *app) mintCommand() *cobra.Command {
	var flags specFlags
	cmd := &cobra.Command{
		Use: "mint --key FILE --container NAME --verb VERB --ttl DURATION", Short: "Sign a new token",
		Long: "Sign a new token. Repeat a flag to list more.\n\n" +
			"--node may be left out if the config has one node. With --read-only, --verb may be left out to get every verb that reads.\n" +
			"For several grants, write them in a file and give --spec. It warns of what cannot work under the config, if there is one.",
		Example: "  capdock mint --key issuer.key --container 'web-*' --verb logs,exec --command hello --ttl 10m\n  capdock mint --key issuer.key --spec agent.yaml",
	}
	flags.register(cmd, a)
	return a.tokenCommand(cmd, "the `file` of the issuer's private key", func(keyFile string) (none capability.Token, err error) {
		spec, specErr := a.firstLink(cmd, &flags)
		key, keyErr := a.privateKey(cmd.Context(), keyFile)
		if err := errors.Join(keyErr, specErr); err != nil {
			return none, err
		}
		return capability.Mint(key, spec)
	})
}

func (a *app) firstLink(cmd *cobra.Command, flags *specFlags) (spec capability.Spec, err error) {
	if flags.file != "" {
		return flags.specWithFile(cmd, a, true)
	}
	grant, grantErr := a.firstGrant(flags)
	spec, specErr := flags.spec(cmd, a)
	if !cmd.Flags().Changed("ttl") {
		err = errors.New("--ttl is missing; say how long the token lasts, such as 10m")
	}
	spec.Grants = []capability.Grant{grant}
	return spec, errors.Join(grantErr, specErr, err)
}

// firstGrant builds a first link's grant. No flag defaults to everything; --node defaults to a config's only node.
func (a *app) firstGrant(flags *specFlags) (capability.Grant, error) {
	g, err := flags.grant()
	errs := []error{err}
	if g.Nodes == nil {
		node, err := a.defaultNode()
		g.Nodes, errs = []string{node}, append(errs, err)
	}
	if g.Containers == nil {
		errs = append(errs, errors.New("--container is missing; give a name, or a pattern such as 'web-*'"))
	}
	switch {
	case flags.verbs != nil:
	case !flags.readOnly:
		errs = append(errs, errors.New("--verb is missing; give one such as logs or exec, or --read-only"))
	default:
		for _, verb := range capability.Verbs() {
			_, list := grants.Entries(&g, verb)
			if mayRead(verb) && (list == nil || *list != nil) {
				g.Verbs = append(g.Verbs, verb)
			}
		}
	}
	for _, verb := range g.Verbs {
		if flag, list := grants.Entries(&g, verb); list != nil && *list == nil {
			errs = append(errs, fmt.Errorf("--verb %s needs --%s, with a name or a pattern", verb, flag))
		}
	}
	return g, errors.Join(errs...)
}

func (a *app) laterLink(cmd *cobra.Command, flags *specFlags) (capability.Spec, error) {
	if flags.file != "" {
		return flags.specWithFile(cmd, a, false)
	}
	spec, specErr := flags.spec(cmd, a)
	grant, grantErr := flags.grant()
	if flags.scoped() {
		spec.Grants = []capability.Grant{inheriting(grant)}
	}
	return spec, errors.Join(specErr, grantErr)
}

// inheriting completes a later link's grant. A list that is left out narrows nothing, since the links before it still hold.
func inheriting(g capability.Grant) capability.Grant {
	if g.Verbs == nil {
		g.Verbs = capability.Verbs()
	}
	lists := []*[]string{&g.Nodes, &g.Containers}
	for _, verb := range g.Verbs {
		_, list := grants.Entries(&g, verb)
		lists = append(lists, list)
	}
	for _, list := range lists {
		if list != nil && *list == nil {
			*list = []string{"*"}
		}
	}
	return g
}

func (a *app) attenuateCommand() *cobra.Command {
	var flags specFlags
	cmd := &cobra.Command{
		Use: "attenuate", Short: "Make a narrower copy of a token",
		Long:    "Make a narrower copy of a token, offline. What no flag narrows stays as it is, and nothing can be gained.",
		Example: "  capdock attenuate --read-only --container web-1 --ttl 1m",
	}
	flags.register(cmd, a)
	return a.tokenCommand(cmd, "the `file` of the holder's private key, if the token is bound to one", func(keyFile string) (none capability.Token, err error) {
		spec, err := a.laterLink(cmd, &flags)
		if err != nil {
			return none, err
		}
		b, err := a.token(cmd.Context())
		if err != nil {
			return none, err
		}
		if keyFile == "" {
			token, err := b.token.Attenuate(spec)
			if errors.Is(err, capability.ErrHolderBound) {
				err = errors.New("the token is bound to a holder; give the holder's private key with --key")
			}
			return token, err
		}
		key, err := a.privateKey(cmd.Context(), keyFile)
		if err != nil {
			return none, err
		}
		return b.token.Delegate(key, spec)
	})
}

func (a *app) presentCommand() *cobra.Command {
	var spec capability.Spec
	cmd := &cobra.Command{
		Use: "present --key FILE", Short: "Prove possession of a holder-bound token, for one node and one minute",
	}
	node := cmd.Flags().String("node", "", nodeHelp)
	once := cmd.Flags().Bool("once", false, "make it good for one call")
	cmd.Flags().DurationVar(&spec.TTL, "ttl", capability.MaxPresentationTTL, "how long it lasts, at most a minute")
	return a.tokenCommand(cmd, "the `file` of the holder's private key", func(keyFile string) (none capability.Token, err error) {
		key, err := a.privateKey(cmd.Context(), keyFile)
		if err != nil {
			return none, err
		}
		b, err := a.token(cmd.Context())
		if err == nil && *node == "" {
			*node, err = a.defaultNode()
		}
		if err != nil {
			return none, err
		}
		if *once {
			spec.Uses = 1
		}
		return b.token.Present(key, *node, spec)
	})
}
