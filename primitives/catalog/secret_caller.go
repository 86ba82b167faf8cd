package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
)

// minCallerSecret keeps a variable from holding a word that means something to a program, such as 1 or debug.
const minCallerSecret = 12

var (
	plainSecret = regexp.MustCompile(anchored(stdinSecretPattern))

	// steeringVariable matches the variables that say where a program finds its settings, or where it connects.
	steeringVariable = regexp.MustCompile(`(?i)(^|_)(HOME|PROXY|OPTS|OPTIONS)$|PATH$`)
)

// unsigned stands for a caller's secret in the lint: text that nobody has signed or approved.
var unsigned = &param{Param: Param{Type: Name}}

// source checks where a secret comes from.
func (k *compiler) source(at place, name string, s Secret) {
	switch {
	case s.From == "" && s.Ref == "":
		k.Addf(at, "needs a reference for the resolver, as in db/root, or else from: caller")
	case s.From == "":
		return
	case s.From != Caller:
		k.Addf(at.Key("from"), "must be caller, not %s; leave it out for a secret that the resolver fetches", quote(string(s.From)))
	case s.Ref != "":
		k.Addf(at.Key("ref"), "cannot be combined with from: caller; keep one of them")
	case !k.inStdin[name] && (has(codeVariables, name) || codeVariable.MatchString(name) || steeringVariable.MatchString(name)):
		k.Addf(at, "is from the caller, and %s can decide what code runs; use another variable, or a slot in stdin", name)
	}
	if s.From == Caller {
		k.fromCaller = append(k.fromCaller, name)
	}
}

// secretsAreData lints an argv again, with the caller's secrets as input. An approval would not make it safe to
// run them, since it covers only their names.
func (k *compiler) secretsAreData(argv []template, r *recipe, stdin input) {
	if len(k.fromCaller) == 0 {
		return
	}
	env := slices.Clone(r.env)
	for _, name := range k.fromCaller {
		if k.inStdin[name] {
			stdin = anyInput
		} else {
			env = append(env, variable{name, template{{slot: true, param: unsigned}}})
		}
	}
	quiet := &compiler{Mistakes: new(strictyaml.Mistakes), entry: k.entry}
	found := quiet.lint(k.at, argv, env, stdin)
	if found.runsInput || found.suspect || found.holds(func(p *param) bool { return p.Type == Script }) {
		k.Addf(k.at.Key("secrets").Key(k.fromCaller[0]),
			"is from the caller, and this %s can run its input as code; move that code into a script in the image, or use a reference", k.kind)
	}
	for i := range r.secrets {
		r.secrets[i].inQuery = found.runsQueries
	}
}

// holdsUnsigned reports whether a variable holds a caller's secret.
func (l *linter) holdsUnsigned() bool {
	for _, value := range l.env {
		if value.whole() == unsigned {
			return true
		}
	}
	return false
}

// callerSecrets checks what a command does with its caller's secrets.
func (k *compiler) callerSecrets(c *command) {
	k.secretsAreData(c.argv, &c.recipe, inputOf(c.stdin, c.settings.StdinData))
	if len(k.fromCaller) > 0 && len(c.settings.Egress) > 0 {
		k.Addf(k.at.Key("secrets").Key(k.fromCaller[0]), "is from the caller, which cannot be combined with egress; use a reference, or split the command")
	}
	if c.verify == nil {
		return
	}
	for _, name := range c.verify.fromCaller {
		if !slices.Contains(k.fromCaller, name) {
			k.Addf(k.at.Key("verify"), "command %s takes its secret %s from here; declare it with from: caller", quote(c.verify.name), name)
		}
	}
}

// profileSecrets checks each command line that sees a profile's variables.
func (k *compiler) profileSecrets(p *profile) {
	args := p.args
	if len(args) > 0 && has("-c -ec -lc", args[0].head()) { // the entrypoint may be a shell
		args = slices.Concat([]template{{{text: "sh"}}}, args)
	}
	for _, argv := range [][]template{p.argv, args, p.health} {
		k.secretsAreData(argv, &p.recipe, noInput)
	}
}

// checkSecrets is a command's [bound.SecretsCheck]. Its verify command gets the secrets of the same names.
func (c *command) checkSecrets(given []bound.Given, all bool) error {
	err := c.checkGiven(c.entry, given, all)
	if err == nil && c.verify != nil {
		err = c.verify.checkValues(c.verify.entry, given, all)
	}
	return err
}

func (p *profile) checkSecrets(given []bound.Given, all bool) error {
	return p.checkGiven(p.entry, given, all)
}

func (r *recipe) checkGiven(e *entry, given []bound.Given, all bool) error {
	for i, g := range given {
		switch {
		case len(e.fromCaller) == 0:
			return e.refuseSecret(g.Name, "it takes no secret from its caller")
		case !slices.Contains(e.fromCaller, g.Name):
			return e.refuseSecret(g.Name, "it takes none of that name from its caller; "+strictyaml.Hint(g.Name, e.fromCaller))
		case indexOfGiven(given, g.Name) < i:
			return e.refuseSecret(g.Name, "it is given twice")
		}
	}
	return r.checkValues(e, given, all)
}

func (r *recipe) checkValues(e *entry, given []bound.Given, all bool) error {
	for _, s := range r.secrets {
		if s.fromCaller && (all || indexOfGiven(given, s.name) >= 0) {
			if _, err := s.take(given); err != nil {
				return e.refuseSecret(s.name, err.Error())
			}
		}
	}
	return nil
}

func (e *entry) refuseSecret(name, rule string) error {
	return &bound.ArgError{Kind: e.kind, Name: e.name, Param: name, Rule: rule, Secret: true}
}

func indexOfGiven(given []bound.Given, name string) int {
	return slices.IndexFunc(given, func(g bound.Given) bool { return g.Name == name })
}

// take returns the caller's value for s. Its error never shows it.
func (s secret) take(given []bound.Given) (string, error) {
	i := indexOfGiven(given, s.name)
	if i < 0 {
		return "", errors.New("it is required; pass it as a secret, apart from the arguments")
	}
	value := given[i].Value
	err := s.admit(value)
	if err != nil && len(bytes.TrimSpace(value)) < len(value) {
		err = fmt.Errorf("it begins or ends with a space or a line break, and %w", err)
	}
	return string(value), err
}

// admit says what is wrong with a value that nobody has signed.
func (s secret) admit(value []byte) error {
	switch err := s.fit(value); {
	case len(value) == 0:
		return errors.New("it is empty")
	case err != nil:
		return err
	case s.inStdin && !s.inQuery:
	case !plainSecret.Match(value):
		return errors.New("it may hold only letters, digits and _.+/=-, whatever its pattern")
	case s.inStdin:
	case len(value) < minCallerSecret:
		return fmt.Errorf("it stands in a variable, and so needs at least %d characters", minCallerSecret)
	case strings.IndexByte("/.-", value[0]) >= 0:
		return errors.New("it stands in a variable, and so must not begin with /, . or -, as a path or an option does")
	}
	return nil
}
