package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

const (
	// defaultTimeout lets an install or a test run finish, and ends a hang while somebody still waits.
	defaultTimeout = 5 * time.Minute
	// defaultMaxOutput is more than a person or a model reads.
	defaultMaxOutput = 1 << 20
	// maxMaxOutput bounds what one call holds in memory. More is a stream, for output: raw.
	maxMaxOutput = 256 << 20
)

// Settings say how to run a bound command, with defaults filled in.
type Settings struct {
	User, Dir  string // empty for the container's own
	Timeout    time.Duration
	OKExit     []int
	MaxOutput  int
	Output     Output
	StdinData  bool
	Detach     bool
	Idempotent bool
	Pin        Pin
}

type command struct {
	*entry
	recipe
	effect   capability.Effect
	confirm  bool
	settings Settings
	egress   []string
	verify   *command
}

// command compiles s. known names all of the catalog's commands.
func (k *compiler) command(s Command, known []string) *command {
	k.start(s.Description, s.Params, s.Secrets)
	c := &command{entry: k.entry, recipe: k.recipe(s.Argv, s.Env, s.Stdin, s.User, s.Dir), effect: s.Effect}
	if len(s.Argv) == 0 {
		k.Addf(k.at.Key("argv"), "is required; list the program and its arguments, as in [df, -k]")
	}
	if !s.Effect.Valid() {
		k.Addf(k.at.Key("effect"), "must be read, write or destructive, not %s; say how much the command can change", quote(string(s.Effect)))
	}
	if c.confirm = s.Effect == capability.Destructive; s.Confirm != nil {
		c.confirm = *s.Confirm
	}
	runsInput := k.lint(k.at.Key("argv"), c.argv, s.Stdin != "" || s.StdinData)
	for _, p := range k.params {
		if runsInput = runsInput || p.Type == Script; p.root != nil {
			k.lend(k.at.Key("params").Key(p.name), p.root.entry)
		}
	}
	if runsInput {
		c.effect, c.confirm = capability.Destructive, true
	}
	c.settings, c.egress = k.settings(s), k.egress(s.Egress)
	verifyDigest := ""
	if c.verify = k.verify(s.Verify, known); c.verify != nil {
		verifyDigest = c.verify.digest
	}
	s.Params = nil
	k.finish(s, c.effect, c.confirm, c.settings, verifyDigest)
	return c
}

func (k *compiler) settings(s Command) Settings {
	for _, rule := range []struct {
		key    string
		broken bool
		text   string
	}{
		{"timeout", s.Timeout != 0 && s.Timeout < time.Millisecond, "must be at least 1ms"},
		{"ok_exit", s.OKExit != nil && len(s.OKExit) == 0, "is empty, so nothing could succeed; list exit codes, or remove it"},
		{"ok_exit", slices.ContainsFunc(s.OKExit, func(code int) bool { return code < 0 || code > 255 }), "must hold exit codes from 0 to 255"},
		{"max_output", s.MaxOutput < 0 || s.MaxOutput > maxMaxOutput, "must be at most 256m; stream more with output: raw"},
		{"output", !slices.Contains([]Output{"", JSON, Lines, Raw}, s.Output), "must be json, lines or raw; leave it out for plain text"},
		{"stdin_data", s.StdinData && s.Stdin != "", "cannot be combined with stdin; keep one of them"},
		{"detach", s.Detach && (s.StdinData || s.Output != "" || len(s.Egress) > 0),
			"cannot be combined with stdin_data, output or egress, which end with the call; remove them"},
	} {
		if rule.broken {
			k.Addf(k.at.Key(rule.key), "%s", rule.text)
		}
	}
	if s.OKExit == nil {
		s.OKExit = []int{0}
	}
	return Settings{
		Timeout: cmp.Or(s.Timeout, defaultTimeout), OKExit: slices.Clone(s.OKExit),
		MaxOutput: int(cmp.Or(s.MaxOutput, defaultMaxOutput)), Output: s.Output,
		StdinData: s.StdinData, Detach: s.Detach, Idempotent: s.Idempotent, Pin: k.pin(s.Pin),
	}
}

func (k *compiler) pin(s Pin) (pin Pin) {
	at := k.at.Key("pin")
	sum := func(at place, s string) string {
		if s = strings.TrimPrefix(strings.ToLower(s), "sha256:"); !names.IsID(s) {
			k.Addf(at, "must be a whole SHA-256 of 64 hex digits, as sha256sum or docker image inspect prints it")
		}
		return s
	}
	if s.Image != "" {
		pin.Image = "sha256:" + sum(at.Key("image"), s.Image)
	}
	if len(s.Files) > 0 {
		pin.Files = map[string]string{}
	}
	for _, file := range sortedKeys(s.Files) {
		at := at.Key("files").Key(file)
		if clean, err := absolutePath(file); err != nil || clean != file || !k.template(at, file, inFixed).constant() {
			k.Addf(at, "must be a clean absolute path, such as /work/package-lock.json")
		}
		pin.Files[file] = sum(at, s.Files[file])
	}
	return pin
}

func (k *compiler) egress(list []string) (hosts []string) {
	for i, s := range list {
		host, portText, _ := net.SplitHostPort(strings.ToLower(s)) // a failure leaves no port
		port, err := strconv.ParseUint(portText, 10, 16)
		addr, errAddr := netip.ParseAddr(host)
		if errAddr == nil {
			host = addr.Unmap().String()
		}
		if err != nil || port == 0 || addr.Zone() != "" || errAddr != nil && !isHostname(strings.TrimPrefix(host, "*.")) {
			k.Addf(k.at.Key("egress").Index(i), "%s must be a fixed host and port, as in example.com:443 or *.example.com:443", quote(s))
		}
		hosts = append(hosts, net.JoinHostPort(host, strconv.FormatUint(port, 10)))
	}
	return hosts
}

func isHostname(s string) bool {
	return !slices.ContainsFunc(strings.Split(s, "."), func(label string) bool { return !names.Valid(label) })
}

func (k *compiler) verify(name string, known []string) *command {
	if name == "" {
		return nil
	}
	at, v := k.at.Key("verify"), k.catalog.commands[name]
	switch _, declared := slices.BinarySearch(known, name); {
	case !declared:
		k.Addf(at, "no command is named %s; %s", quote(name), strictyaml.Hint(name, known))
	case v == nil || v.verify != nil:
		k.Addf(at, "%s has a verify of its own; name a command that has none", quote(name))
	case v.effect != capability.Read || v.confirm || len(v.egress) > 0 || v.settings.StdinData || v.settings.Detach || v.settings.Output == Raw:
		k.Addf(at, "%s must be a read command with no confirm, egress, stdin_data, detach or raw output", quote(name))
	default:
		k.lend(at, v.entry)
		return v
	}
	return nil
}

// A BoundCommand is a command with checked arguments. It is immutable.
type BoundCommand struct {
	binding
	command   *command
	user, dir string
	paths     []PathArg
	verify    *BoundCommand
}

// A PathArg is an argument that names a file, which must be found before the command is rendered.
type PathArg struct {
	Param string
	Root  *BoundRoot
	Path  string // clean, and relative to Root
}

// BindCommand checks args against the named command, and copies them. A value is a string, an
// integer, a whole float64 or json.Number, a bool, a netip.Addr, or a slice of strings; ints and
// bools may come as text. The error is an [*UnknownError] or an [*ArgError].
func (c *Catalog) BindCommand(name string, args map[string]any) (*BoundCommand, error) {
	cmd := c.orEmpty().commands[name]
	if cmd == nil {
		return nil, &UnknownError{"command", name}
	}
	return cmd.bindCommand(args)
}

func (c *command) bindCommand(args map[string]any) (*BoundCommand, error) {
	b, err := c.bind(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	bound := &BoundCommand{binding: b, command: c, user: c.user.fill(&f), dir: c.dir.fill(&f)}
	if f.err != nil {
		return nil, f.err
	}
	for _, p := range c.params {
		if p.root != nil {
			r, err := p.root.bindRoot(b.lend(p.root.entry))
			if err != nil {
				return nil, err
			}
			bound.paths = append(bound.paths, PathArg{p.name, r, b.values[p.index][0]})
		}
	}
	if c.verify != nil {
		if bound.verify, err = c.verify.bindCommand(b.lend(c.verify.entry)); err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// Effect returns the declared effect, or destructive if the command runs its input as code.
func (b *BoundCommand) Effect() capability.Effect { return b.command.effect }

// Confirm reports whether each call needs an approval.
func (b *BoundCommand) Confirm() bool { return b.command.confirm }

// UsesSecrets reports whether the command or its verify fetches a secret.
func (b *BoundCommand) UsesSecrets() bool {
	return len(b.command.secrets) > 0 || b.verify != nil && b.verify.UsesSecrets()
}

// Egress returns what the command may connect to, each as host:port or *.suffix:port in lower case.
func (b *BoundCommand) Egress() []string { return slices.Clone(b.command.egress) }

// Paths returns the path arguments, sorted by parameter.
func (b *BoundCommand) Paths() []PathArg { return slices.Clone(b.paths) }

// Verify returns the command to run afterwards, bound to the arguments of the same names, or nil.
func (b *BoundCommand) Verify() *BoundCommand { return b.verify }

// Settings returns how to run the command.
func (b *BoundCommand) Settings() Settings {
	s := b.command.settings
	s.User, s.Dir, s.OKExit, s.Pin.Files = b.user, b.dir, slices.Clone(s.OKExit), maps.Clone(s.Pin.Files)
	return s
}

// Render fetches the secrets and fills the slots. Call it only once the call is allowed. paths
// holds, by parameter, the absolute path at which each of [BoundCommand.Paths] was found.
func (b *BoundCommand) Render(ctx context.Context, resolve Resolver, paths map[string]string) (Process, error) {
	found := binding{b.entry, slices.Clone(b.values)}
	for _, arg := range b.paths {
		resolved := paths[arg.Param]
		// The answer comes from inside the container, so it is not taken on trust.
		if want := path.Join(arg.Root.path, arg.Path); resolved != want {
			return Process{}, fmt.Errorf("command %q: argument %q must be found at %s, not at %s", b.entry.name, arg.Param, quote(want), quote(resolved))
		}
		found.values[b.entry.param(arg.Param).index] = []string{resolved}
	}
	return b.command.render(ctx, resolve, found, Process{User: b.user, Dir: b.dir})
}
