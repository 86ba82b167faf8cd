package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// stdinSecretPattern admits hex and base64, and nothing that ends a quoted string, a field or a line.
const stdinSecretPattern = `[A-Za-z0-9_.+/=-]+`

// A Process is what to run. Its environment and stdin may hold secrets, so only their methods
// give them out: fmt, slog and JSON do not show them.
type Process struct {
	Argv []string
	User string // empty for the container's own
	Dir  string // empty for the container's own

	// private is a function because fmt follows a pointer when it is given the wrong verb.
	private func() private
}

type private struct {
	env     []string
	stdin   string
	secrets []string
}

func (p Process) open() private {
	if p.private == nil {
		return private{}
	}
	return p.private()
}

// Env returns the environment as NAME=value, secrets included.
func (p Process) Env() []string { return slices.Clone(p.open().env) }

// Stdin returns the declared input, secrets included, or nil if there is none.
func (p Process) Stdin() []byte { return append([]byte(nil), p.open().stdin...) }

// Secrets returns the values to redact from output and errors.
func (p Process) Secrets() [][]byte {
	var secrets [][]byte
	for _, s := range p.open().secrets {
		secrets = append(secrets, []byte(s))
	}
	return secrets
}

// A recipe is the part of a command or profile that renders into a Process.
type recipe struct {
	argv      []template
	env       []variable
	stdin     template
	secrets   []secret
	user, dir setting[string]
}

type variable struct {
	name  string
	value template
}

type secret struct {
	name    string
	ref     template
	pattern *regexp.Regexp
	inStdin bool
}

func (k *compiler) recipe(argv []string, env map[string]string, stdin, user, dir string) recipe {
	r := recipe{
		argv:  k.argv(k.at.Key("argv"), argv),
		stdin: k.template(k.at.Key("stdin"), stdin, inStdin),
		user:  k.user(user),
		dir:   optional(k, k.at, "dir", dir, inSetting, absolutePath),
	}
	for _, name := range sortedKeys(env) {
		at := k.at.Key("env").Key(name)
		k.variableName(at, name)
		value := k.template(at, env[name], inVariable)
		k.notCodeVariable(at, name, value)
		r.env = append(r.env, variable{name, value})
	}
	for _, name := range sortedKeys(k.secrets) {
		at, s := k.at.Key("secrets").Key(name), k.secrets[name]
		k.variableName(at, name)
		if _, ok := env[name]; ok || k.param(name) != nil {
			k.Addf(at, "is also the name of a variable or parameter; rename one of them")
		}
		if s.Ref == "" {
			k.Addf(at, "needs a reference for the resolver, as in db/root")
		}
		if k.inStdin[name] {
			s.Pattern = cmp.Or(s.Pattern, stdinSecretPattern)
		}
		r.secrets = append(r.secrets, secret{name, k.template(at, s.Ref, inSetting), k.pattern(at.Key("pattern"), s.Pattern), k.inStdin[name]})
	}
	return r
}

func (k *compiler) variableName(at place, name string) {
	if !isSlotName(name) || strings.Contains(name, "-") {
		k.Addf(at, "a variable's name is letters, digits and _, not beginning with a digit")
	}
}

func (k *compiler) argv(at place, argv []string) []template {
	list := make([]template, len(argv))
	for i, arg := range argv {
		list[i] = k.template(at.Index(i), arg, inArgument)
		k.notAnOption(at.Index(i), list[i])
	}
	if len(argv) > 0 && (argv[0] == "" || !strings.HasPrefix(argv[0], "/") && strings.ContainsAny(argv[0], " \t\n")) {
		k.Addf(at.Index(0), "must be a program alone; separate its arguments with commas, as in [df, -k]")
	}
	return list
}

func renderArgv(argv []template, v values) []string {
	list := make([]string, 0, len(argv))
	for _, t := range argv {
		if p := t.whole(); p != nil && p.spread() {
			list = append(list, v[p.index]...)
		} else {
			list = append(list, t.render(v))
		}
	}
	return list
}

// A Resolver fetches the secret that a reference names.
type Resolver = func(ctx context.Context, ref string) ([]byte, error)

// render fetches the secrets, and adds all that may hold them to p.
func (r *recipe) render(ctx context.Context, resolve Resolver, b binding, p Process) (Process, error) {
	var hidden private
	for _, v := range r.env {
		hidden.env = append(hidden.env, v.name+"="+v.value.render(b.values))
	}
	for _, s := range r.secrets {
		ref := s.ref.render(b.values)
		value, err := s.fetch(ctx, resolve, ref)
		if err != nil {
			return Process{}, fmt.Errorf("%s %q: secret %s (reference %q): %w", b.entry.kind, b.entry.name, s.name, ref, err)
		}
		if hidden.secrets = append(hidden.secrets, value); !s.inStdin {
			hidden.env = append(hidden.env, s.name+"="+value)
		}
	}
	var stdin strings.Builder
	for _, part := range r.stdin {
		if part.slot && part.param == nil {
			stdin.WriteString(hidden.secrets[slices.IndexFunc(r.secrets, func(s secret) bool { return s.name == part.text })])
		} else {
			stdin.WriteString(part.render(b.values))
		}
	}
	hidden.stdin = stdin.String()
	p.Argv, p.private = renderArgv(r.argv, b.values), func() private { return hidden }
	return p, nil
}

func (s secret) fetch(ctx context.Context, resolve Resolver, ref string) (string, error) {
	if resolve == nil {
		return "", errors.New("no resolver of secrets is configured; set one")
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	value, err := resolve(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case len(value) == 0:
		return "", errors.New("it is empty; store a value for it")
	case len(value) > maxValueLength:
		return "", fmt.Errorf("it is larger than %d KiB; write it as a file instead", maxValueLength>>10)
	case bytes.IndexByte(value, 0) >= 0 || !utf8.Valid(value):
		// The engine would echo the first in an error, and alter the second so that redaction missed it.
		return "", errors.New("it holds a NUL or is not UTF-8; store it as hex or base64")
	case s.pattern != nil && !s.pattern.Match(value):
		return "", fmt.Errorf("it does not match %q; change the secret, or its pattern in the catalog", s.pattern)
	}
	return string(value), nil
}
