package catalog

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
)

// A matching compares what a Docker client gave with one entry. Its errors name keys, and never values.
type matching struct {
	entry   *entry
	keys    []string // of each step, as the client would name it
	steps   []step
	secrets map[string]string
}

func (m *matching) add(key string, s step) { m.keys, m.steps = append(m.keys, key), append(m.steps, s) }

func never(*solver, func()) {}

// setting compares a setting, unless the client left it out.
func (m *matching) setting(key string, declared setting[string], given string) {
	if given != "" {
		m.add(key, says(declared, given))
	}
}

// env compares variables. One that holds a resolved secret is refused whatever its value, or the answer would tell a
// right guess from a wrong one.
func (m *matching) env(r *recipe, given []string) {
	seen := map[string]bool{}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || !isSlotName(name) {
			m.add("a variable that is not NAME=VALUE", never)
			return
		}
		key := "the variable " + quote(name)
		variable := slices.IndexFunc(r.env, func(v variable) bool { return v.name == name })
		secret := slices.IndexFunc(r.secrets, func(s secret) bool { return s.name == name })
		switch {
		case seen[name]:
			m.add(key+", which is given twice", never)
		case variable >= 0:
			m.add(key, r.env[variable].value.renders(value))
		case secret < 0:
			m.add(key+", which it does not declare", never)
		case !r.secrets[secret].fromCaller || r.secrets[secret].inStdin:
			m.add(key+", which names a secret that the caller does not set there", never)
		default:
			if m.secrets == nil {
				m.secrets = map[string]string{}
			}
			m.secrets[name] = value
		}
		seen[name] = true
	}
	for _, s := range r.secrets {
		if s.fromCaller && !seen[s.name] {
			m.add("the secret "+quote(s.name)+", which it needs from the caller", never)
		}
	}
}

// result returns the one set of arguments that renders all that was given.
func (m *matching) result() (bound.Match, error) {
	found, whole := m.entry.solve(m.steps)
	switch {
	case len(found) > 1 || !whole:
		return bound.Match{}, bound.ErrAmbiguous
	case len(found) == 1:
		args, err := m.entry.arguments(found[0])
		return bound.Match{Args: args, Secrets: m.secrets}, err
	}
	// The first step that leaves no solution is the one to name.
	last := 0
	for ; last < len(m.steps)-1; last++ {
		if found, whole := m.entry.solve(m.steps[:last+1]); len(found) == 0 || !whole {
			break
		}
	}
	return bound.Match{}, fmt.Errorf("differs in %s", m.keys[last])
}

// arguments turns a solution into a caller's arguments. What it leaves open has its default.
func (e *entry) arguments(v values) (map[string]any, error) {
	args := map[string]any{}
	for i, p := range e.params {
		switch fallback, optional := p.fallback(); {
		case v[i] == nil && !optional:
			return nil, fmt.Errorf("needs a value for its parameter %s, and nothing that was given holds one", p.name)
		case v[i] == nil:
			v[i] = fallback
		case p.List:
			args[p.name] = v[i]
		default:
			args[p.name] = v[i][0]
		}
	}
	for _, p := range e.params {
		absolute, given := args[p.name].(string)
		if p.root == nil || !given {
			continue
		}
		root, err := p.root.bind(binding{e, v}.lend(p.root.entry))
		if err != nil {
			return nil, errors.New("refuses the values for the root of its parameter " + p.name)
		}
		relative := path.Clean(strings.TrimLeft(strings.TrimPrefix(absolute, root.Path), "/"))
		if path.Join(root.Path, relative) != absolute {
			return nil, fmt.Errorf("needs a clean absolute path under the root %s, for its parameter %s", p.root.name, p.name)
		}
		args[p.name] = relative
	}
	return args, nil
}

// match finds the arguments with which the command renders line.
func (c *command) match(line bound.Line) (bound.Match, error) {
	if len(line.Argv) == 0 || c.argv[0].constant() && c.argv[0].render(nil) != line.Argv[0] {
		return bound.Match{}, bound.ErrUnrelated
	}
	m := matching{entry: c.entry}
	m.add("its argv", rendersArgv(c.argv, line.Argv))
	m.setting("its user", c.user, line.User)
	m.setting("its directory", c.dir, line.Dir)
	m.env(&c.recipe, line.Env)
	return m.result()
}
