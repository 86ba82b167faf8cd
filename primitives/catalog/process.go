package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/bound"
)

// stdinSecretPattern admits hex and base64, and nothing that ends a quoted string, a field or a line.
const stdinSecretPattern = `[A-Za-z0-9_.+/=-]+`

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
	expr    string
	pattern *regexp.Regexp // expr, compiled
	inStdin bool

	fromCaller bool
	inQuery    bool // the program is a database's client, which runs what is on stdin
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
		k.source(at, name, s)
		if k.inStdin[name] {
			s.Pattern = cmp.Or(s.Pattern, stdinSecretPattern)
		}
		ref := k.template(at, s.Ref, inSetting)
		ref.share()
		r.secrets = append(r.secrets, secret{
			name: name, ref: ref, expr: s.Pattern, pattern: k.pattern(at.Key("pattern"), s.Pattern), inStdin: k.inStdin[name], fromCaller: s.From == Caller,
		})
	}
	return r
}

func (k *compiler) variableName(at place, name string) {
	if !isSlotName(name) || strings.Contains(name, "-") {
		k.Addf(at, "a variable's name is letters, digits and _, not beginning with a digit")
	}
}

func (k *compiler) argv(at place, argv []string) []template {
	list := k.arguments(at, argv)
	if len(argv) > 0 {
		k.programAlone(at, argv[0])
	}
	return list
}

func (k *compiler) arguments(at place, words []string) []template {
	list := make([]template, len(words))
	for i, word := range words {
		list[i] = k.template(at.Index(i), word, inArgument)
		k.notAnOption(at.Index(i), list[i])
	}
	return list
}

func (k *compiler) programAlone(at place, first string) {
	if first == "" || !strings.HasPrefix(first, "/") && strings.ContainsAny(first, " \t\n") {
		k.Addf(at.Index(0), "must be a program alone; separate its arguments with commas, as in [df, -k]")
	}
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

func (r *recipe) renderStdin(v values, secret func(name string) string) string {
	var stdin strings.Builder
	for _, part := range r.stdin {
		if part.slot && part.param == nil {
			stdin.WriteString(secret(part.text))
		} else {
			stdin.WriteString(part.render(v))
		}
	}
	return stdin.String()
}

// render fetches the secrets, and adds all that may hold them to p.
func (r *recipe) render(ctx context.Context, resolve bound.Resolver, given []bound.Given, b binding, p bound.Process) (bound.Process, error) {
	var private bound.Private
	for _, v := range r.env {
		private.Env = append(private.Env, v.name+"="+v.value.render(b.values))
	}
	fetched := map[string]string{}
	for _, s := range r.secrets {
		value, err := s.value(ctx, resolve, given, b.values)
		if err != nil {
			return bound.Process{}, fmt.Errorf("%s %q: %w", b.entry.kind, b.entry.name, err)
		}
		if fetched[s.name] = value; s.fromCaller {
			private.Given = append(private.Given, []byte(value))
		} else {
			private.Secrets = append(private.Secrets, []byte(value))
		}
		if !s.inStdin {
			private.Env = append(private.Env, s.name+"="+value)
		}
	}
	private.Stdin = []byte(r.renderStdin(b.values, func(name string) string { return fetched[name] }))
	p.Private = func() bound.Private { return private }
	return p, nil
}

func (s secret) value(ctx context.Context, resolve bound.Resolver, given []bound.Given, v values) (value string, err error) {
	what := s.name
	if s.fromCaller {
		value, err = s.take(given)
	} else {
		ref := s.ref.render(v)
		what = fmt.Sprintf("%s (reference %q)", s.name, ref)
		value, err = s.fetch(ctx, resolve, ref)
	}
	if err != nil {
		return "", fmt.Errorf("secret %s: %w", what, err)
	}
	return value, nil
}

func (s secret) fetch(ctx context.Context, resolve bound.Resolver, ref string) (string, error) {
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
	}
	return string(value), s.fit(value)
}

// fit says what is wrong with a value, wherever it comes from.
func (s secret) fit(value []byte) error {
	switch {
	case len(value) > maxValueLength:
		return fmt.Errorf("it is larger than %d KiB; write it as a file instead", maxValueLength>>10)
	case bytes.IndexByte(value, 0) >= 0 || !utf8.Valid(value):
		// The engine would echo the first in an error, and alter the second so that redaction missed it.
		return errors.New("it holds a NUL or is not UTF-8; store it as hex or base64")
	case s.pattern != nil && !s.pattern.Match(value):
		return fmt.Errorf("it does not match %q; change the secret, or its pattern in the catalog", s.expr)
	}
	return nil
}
