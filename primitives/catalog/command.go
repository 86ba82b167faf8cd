package catalog

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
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

type command struct {
	*entry
	recipe
	stage               stage
	namedUser           string // as the catalog spells it
	hasSecrets          bool
	effect              capability.Effect
	confirm, idempotent bool
	settings            bound.Settings
	verify              *command
}

// command compiles s. known names all of the catalog's commands.
func (k *compiler) command(s Command, known []string) *command {
	k.start(s.Description, s.Params, s.Secrets)
	c := &command{entry: k.entry, recipe: k.recipe(s.Argv, s.Env, s.Stdin, s.User, s.Dir), effect: s.Effect, idempotent: s.Idempotent}
	if len(s.Argv) == 0 {
		k.Addf(k.at.Key("argv"), "is required; list the program and its arguments, as in [df, -k]")
	}
	if !s.Effect.Valid() {
		k.Addf(k.at.Key("effect"), "must be read, write or destructive, not %s; say how much the command can change", quote(string(s.Effect)))
	}
	if c.confirm = s.Effect == capability.Destructive; s.Confirm != nil {
		c.confirm = *s.Confirm
	}
	found := k.lint(k.at.Key("argv"), c.argv, c.env, inputOf(c.stdin, s.StdinData))
	// A restore is routine, and the database's own users can confine it, so an operator who calls it
	// destructive may let it go unconfirmed.
	runsInput := found.runsInput || found.suspect || found.runsQueries && s.Effect != capability.Destructive
	for _, p := range k.params {
		if runsInput = runsInput || p.Type == Script; p.root != nil {
			k.lend(k.at.Key("params").Key(p.name), p.root.entry)
		}
	}
	if runsInput {
		c.effect, c.confirm = capability.Destructive, true
	}
	c.settings = k.settings(s)
	c.stage, c.namedUser, c.hasSecrets = stageOf(s), s.User, len(s.Secrets) > 0
	listerDigests := k.listers(c, known)
	verifyDigest := ""
	if c.verify = k.verify(s.Verify, known); c.verify != nil {
		verifyDigest = c.verify.digest
	}
	k.callerSecrets(c)
	s.Params = nil
	k.finish(append([]any{s, c.effect, c.confirm, verifyDigest}, listerDigests...)...)
	return c
}

func (k *compiler) settings(s Command) bound.Settings {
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
		{"keep_children", s.KeepChildren && len(s.Egress) > 0, "cannot be combined with egress, which ends with the call; split the command in two"},
		{"keep_children", s.KeepChildren && s.Effect == capability.Read, "leaves processes behind, which is a change; say effect: write"},
		{"keep_children", s.KeepChildren && s.Detach, "waits for a good exit, and detach does not; keep one of them"},
	} {
		if rule.broken {
			k.Addf(k.at.Key(rule.key), "%s", rule.text)
		}
	}
	if s.OKExit == nil {
		s.OKExit = []int{0}
	}
	image, files := k.pin(s.Pin)
	return bound.Settings{
		Timeout: cmp.Or(s.Timeout, defaultTimeout), OKExit: slices.Clone(s.OKExit),
		MaxOutput: int(cmp.Or(s.MaxOutput, defaultMaxOutput)), Output: bound.Output(s.Output),
		StdinData: s.StdinData, Detach: s.Detach, KeepChildren: s.KeepChildren, PinnedImage: image, PinnedFiles: files, Egress: k.egress(s.Egress),
	}
}

func (k *compiler) pin(s Pin) (image string, files map[string]string) {
	at := k.at.Key("pin")
	sum := func(at place, s string) string {
		if s = strings.TrimPrefix(strings.ToLower(s), "sha256:"); !names.IsID(s) {
			k.Addf(at, "must be a whole SHA-256 of 64 hex digits, as sha256sum or docker image inspect prints it")
		}
		return s
	}
	if s.Image != "" {
		image = "sha256:" + sum(at.Key("image"), s.Image)
	}
	if len(s.Files) > 0 {
		files = map[string]string{}
	}
	for _, file := range sortedKeys(s.Files) {
		at := at.Key("files").Key(file)
		if clean, err := absolutePath(file); err != nil || clean != file || !k.template(at, file, inFixed).constant() {
			k.Addf(at, "must be a clean absolute path, such as /work/package-lock.json")
		}
		files[file] = sum(at, s.Files[file])
	}
	return image, files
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
	case !v.runsAside():
		k.Addf(at, "%s must be a read command with no confirm, egress, stdin_data, detach or raw output", quote(name))
	default:
		k.lend(at, v.entry)
		return v
	}
	return nil
}

func (c *command) bind(args map[string]any) (*bound.Command, error) { return c.bindAs(aside{}, args) }

func (c *command) bindAs(as aside, args map[string]any) (*bound.Command, error) {
	b, err := c.bindArgs(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	process := bound.Process{User: cmp.Or(as.user, c.user.fill(&f)), Dir: c.dir.fill(&f)}
	if f.err != nil {
		return nil, f.err
	}
	command := &bound.Command{Settings: c.settings, Effect: c.effect}
	// Caveats and approvals see a path relative to its root, and the program sees it whole.
	passed := binding{c.entry, slices.Clone(b.values)}
	for _, p := range c.params {
		if p.root != nil {
			root, err := p.root.bind(b.lend(p.root.entry))
			if err != nil {
				return nil, err
			}
			relative := b.values[p.index][0]
			file := bound.Path{Param: p.name, Root: root, Relative: relative, Absolute: path.Join(root.Path, relative), Folder: p.Folder}
			command.Paths, passed.values[p.index] = append(command.Paths, file), []string{file.Absolute}
		}
	}
	if !as.checked {
		if command.Listings, err = b.bindListings(process.User); err != nil {
			return nil, err
		}
	}
	process.Argv = renderArgv(c.argv, passed.values)
	declares := enforce.Entry{Confirm: c.confirm, Idempotent: c.idempotent, Secrets: len(c.secrets) > 0, Egress: len(c.settings.Egress) > 0}
	if c.verify != nil {
		if command.Verify, err = c.verify.bindAs(aside{checked: true}, b.lend(c.verify.entry)); err != nil {
			return nil, err
		}
		declares.Secrets = declares.Secrets || command.Verify.Entry.Secrets
	}
	declares.Preview = c.previewCommand(passed.values, process, command)
	command.Call = b.call(declares)
	command.CheckSecrets = c.checkSecrets
	command.Render = func(ctx context.Context, resolve bound.Resolver, given ...bound.Given) (bound.Process, error) {
		return c.render(ctx, resolve, given, passed, process)
	}
	return command, nil
}
