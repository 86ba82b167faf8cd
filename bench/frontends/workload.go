package frontends

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

// The usual sizes.
const (
	commands   = 20
	containers = 10
	files      = 200
	fileSize   = 4 << 10
	outputSize = 16 << 10
)

const (
	// marker is a label of every container, the start of the file that is read, and in few other files.
	marker = "needle_marker"

	command = `  job.%[1]s:
    description: %[2]s
    argv: [/probe, echo, --site, "{site}", --lines, "{lines}", "--%[1]s={mode}"]
    effect: write
    params:
      site: {type: name, pattern: "[a-z]+[.]example[.]com"}
      lines: {type: int, min: 1, max: %[3]d, default: 1}
      mode: {type: choice, choices: [fast, %[1]s]}
`
	// The default rate would hold back a client that never pauses.
	rest = `  emit: {argv: [/probe, emit, "%d"], effect: read}
roots: {work: {path: /work}}
shim: capdock-shim
serve: {rate: 100000}
`
)

// A workload is a config, containers and files of one size, and the three ways to call them. Its words are
// random, and new in each run.
type workload struct {
	site   *site.Site
	scale  int
	config string
	token  site.Token

	running, stopped string

	system *config.System
	client *primitives.Client
	server *site.Server
}

func (w *workload) open(ctx context.Context) (err error) {
	prefix := realengine.UniqueName("bench-frontends")
	if err := w.declare(prefix); err != nil {
		return err
	}
	settings := func() string {
		return fmt.Sprintf(`{"Labels": {"team": "blue", %q: %q, %q: %q}, "HostConfig": {"Tmpfs": {"/work": ""}}}`, marker, word(), word(), sentence())
	}
	w.running, err = w.site.Add(ctx, w.site.Docker.Run, prefix, settings())
	for i := 1; i < containers*w.scale && err == nil; i++ {
		w.stopped, err = w.site.Add(ctx, w.site.Docker.Create, prefix, settings())
	}
	if err != nil {
		return err
	}
	if w.server, err = w.site.Serve(w.config); err != nil {
		return err
	}
	loaded, err := config.Load(w.config)
	if err != nil {
		return err
	}
	if w.system, err = loaded.Open(ctx); err != nil {
		return err
	}
	if w.client, err = w.system.Fleet.Client(ctx, w.token.Token, site.Node); err != nil {
		return err
	}
	_, err = w.client.ChangeFiles(ctx, w.running, "work", w.tree())
	return err
}

func (w *workload) close() error {
	if w.system == nil {
		return nil
	}
	return w.system.Close()
}

// declare writes the config, and mints a token for all that it declares.
func (w *workload) declare(prefix string) (err error) {
	var declared strings.Builder
	for i := range commands * w.scale {
		fmt.Fprintf(&declared, command, fmt.Sprint(word(), i), sentence(), 1+rand.N(1000))
	}
	fmt.Fprintf(&declared, rest, outputSize*w.scale)
	if w.config, err = w.site.Configure(declared.String()); err != nil {
		return err
	}
	w.token, err = w.site.Mint(capability.Grant{
		Containers: []string{prefix + "-*"}, Labels: map[string]string{"team": "blue"},
		Verbs:    []capability.Verb{capability.List, capability.Inspect, capability.Stop, capability.Exec, capability.FileRead, capability.FileWrite},
		Commands: []string{"emit", "job.*"}, Roots: []string{"work"}, Values: map[string][]string{"site": {word() + ".example.com"}},
	}, `!path.startsWith(".git/")`)
	return err
}

func (w *workload) tree() []primitives.Change {
	const perFolder, markedEvery = 20, 50
	tree := []primitives.Change{primitives.Write("notes", text(marker, fileSize*w.scale))}
	for i := range files * w.scale {
		first := word()
		if i%markedEvery == 0 {
			first = marker
		}
		tree = append(tree, primitives.Write(fmt.Sprintf("d%d/%s%d", i/perFolder, word(), i), text(first, rand.N(2*fileSize))))
	}
	return tree
}

func text(first string, size int) []byte {
	lines := []byte(first)
	for len(lines) < size {
		lines = fmt.Appendf(lines, "\t%s(%q) // %s\n", word(), word(), sentence())
	}
	return lines
}

func sentence() string { return strings.Join([]string{"The", word(), word(), "of", word()}, " ") }

func word() string {
	letters := make([]byte, 3+rand.N(8))
	for i := range letters {
		letters[i] = 'a' + rand.N[byte](26)
	}
	return string(letters)
}
