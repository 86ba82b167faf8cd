package learn

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
)

// nobody stands in the one grant of an empty draft, since an entry must have a grant.
const nobody = "nothing-learned-yet"

const emptyDraft = `# A draft by capdock learn. Decide each line that says "review", and check it with capdock validate.
# Another run into this folder widens it, and keeps your edits.

%s
gateway:
  %s:
    socket: run/docker.sock
    allow:
      - {containers: [` + nobody + `], verbs: [inspect]}
`

// A draft is a config as it is written, with its comments, and as it is understood.
type draft struct {
	path, original string
	document       *yaml.Node
	root           *yaml.Node
	sections       map[capability.Verb]*section
	catalog        *bound.Catalog
	node           primitives.Node

	// These are of the gateway's entry.
	name, socket   string
	entry, allow   *yaml.Node
	allowed        []capability.Grant // what allow held before this run
	disabledGrants []string
}

// openDraft reads the draft in a folder, and first writes an empty one if there is none.
func openDraft(options Options) (*draft, error) {
	path := filepath.Join(options.Dir, config.DefaultName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(options.Dir, 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, fmt.Appendf(nil, emptyDraft, options.Head, options.Name), 0o644); err != nil {
			return nil, err
		}
	}
	d, err := readDraft(path)
	if err != nil {
		return nil, fmt.Errorf("the draft cannot be widened; mend it, or learn into another folder:\n%w", err)
	}
	return d, nil
}

func readDraft(path string) (*draft, error) {
	c, err := config.LoadForStore(path)
	if err != nil {
		return nil, err
	}
	data, err := strictyaml.ReadFile(path)
	if err != nil {
		return nil, err
	}
	d := &draft{path: path, original: strings.ReplaceAll(string(data), "\r\n", "\n"), document: new(yaml.Node), catalog: bound.Of(c.Catalog)}
	if err := yaml.Unmarshal([]byte(d.original), d.document); err != nil {
		return nil, err
	}
	d.root = d.document.Content[0]
	for _, name := range slices.Sorted(maps.Keys(c.Gateways)) {
		if g := c.Gateways[name]; len(c.Gateways) == 1 || g.Socket.Path == filepath.Join(filepath.Dir(c.Path), "run", "docker.sock") {
			d.name, d.socket, d.allowed, d.node = name, g.Socket.Path, g.Allow, c.Nodes[g.Node]
		}
	}
	d.entry, d.allow = child(d.root, "gateway", d.name), child(d.root, "gateway", d.name, "allow")
	switch {
	case d.allow == nil:
		return nil, fmt.Errorf("%s: it needs one gateway entry, or one at run/docker.sock, with an allow of its own", path)
	case keyIndex(d.root, "catalog") >= 0:
		return nil, fmt.Errorf("%s: its catalog is in another file; move the entries into this one", path)
	}
	d.sections = map[capability.Verb]*section{}
	for _, s := range []*section{{key: "commands", verb: capability.Exec}, {key: "profiles", verb: capability.Create}, {key: "roots", verb: capability.FileRead}} {
		d.openSection(s)
	}
	return d, nil
}

// openSection finds a section, or adds it before the gateway's.
func (d *draft) openSection(s *section) {
	if keyIndex(d.root, s.key) < 0 {
		d.root.Content = slices.Insert(d.root.Content, keyIndex(d.root, "gateway"), text(s.key), mapping())
	}
	if s.node = d.root.Content[keyIndex(d.root, s.key)+1]; len(s.node.Content) == 0 {
		s.node.Kind, s.node.Tag, s.node.Value, s.node.Style = yaml.MappingNode, "", "", 0
	}
	for _, entry := range d.catalog.Entries(s.verb) {
		s.taken = append(s.taken, entry.Name)
	}
	d.sections[s.verb] = s
}

// write puts a history into the draft. That is read anew, since a person may have edited it meanwhile.
func write(h *history, options Options, engineSockets []string) (*Report, error) {
	opened, err := openDraft(options)
	if err != nil {
		h.reportf(ToChange, "What was seen is in a folder of its own, because %v", err)
		if options.Dir, err = os.MkdirTemp(options.Dir, "learned-"); err != nil {
			return nil, err
		}
		if opened, err = openDraft(options); err != nil {
			return nil, err
		}
	}
	d := &drafter{draft: opened, history: h, engineSockets: engineSockets, fitted: map[*call]fit{}}
	before, err := d.text()
	if err == nil {
		d.size = len(before)
		err = d.fill()
	}
	after, errAfter := d.text()
	switch err = errors.Join(err, errAfter); {
	case err != nil, after == before:
	case len(after) > strictyaml.MaxSize:
		err = fmt.Errorf("%s would be larger than %d MiB, so it was left as it is; shorten it, or learn into another folder", d.path, strictyaml.MaxSize>>20)
	default:
		err = replace(d.path, after)
	}
	if _, mistakes := config.Load(d.path); mistakes != nil {
		h.reportf(ToChange, "The draft does not load yet:\n%v", mistakes)
	}
	return &Report{Draft: d.path, Socket: d.socket, Changed: err == nil && after != before, Findings: h.findings()}, err
}

func (d *drafter) fill() error {
	targets := d.families()
	for _, t := range targets {
		if t.made {
			t.label(d.name)
		}
	}
	if err := errors.Join(d.addEntries(d.sections[capability.Exec]), d.addEntries(d.sections[capability.Create]), d.addRoots(targets), d.reload()); err != nil {
		return err
	}
	d.checkCalls()
	d.checkImages()
	err := d.addGrants(targets)
	if len(d.allow.Content) > 1 && slices.Equal(d.allowed[0].Containers, []string{nobody}) {
		d.allow.Content[1].HeadComment = d.allow.Content[0].HeadComment
		d.allow.Content = d.allow.Content[1:]
	}
	return err
}

// topKey finds each key at the top, with the comments above it.
var topKey = regexp.MustCompile(`(?m)^([^#\n].*\n)((?:#.*\n)*\w+:)`)

// text returns the draft as it is to be written.
func (d *draft) text() (string, error) {
	document := clone(d.document)
	root := document.Content[0]
	d.comment(child(root, "gateway", d.name, "allow").Content[0], "", d.disabledGrants)
	for _, verb := range []capability.Verb{capability.FileRead, capability.Create, capability.Exec} {
		s := d.sections[verb]
		at := keyIndex(root, s.key)
		if entries := root.Content[at+1].Content; len(entries) > 0 {
			d.comment(entries[0], "", s.disabled)
		} else if strings.Contains("\n"+d.original, "\n"+s.key+":") {
			root.Content[at+1] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
			d.comment(root.Content[at], "", s.disabled)
		} else {
			root.Content = slices.Delete(root.Content, at, at+2)
			d.comment(root.Content[at], s.key, s.disabled)
		}
	}
	written, err := encode(document)
	return topKey.ReplaceAllString(written, "$1\n$2"), err
}

// comment writes blocks of YAML as a comment above a node, under a key if one is given. It leaves out those that an earlier
// run has written.
func (d *draft) comment(above *yaml.Node, key string, blocks []string) {
	bare := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, "#", "")), " ") }
	earlier := bare(d.original)
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(block string) bool { return strings.Contains(earlier, bare(block)) })
	if len(blocks) == 0 {
		return
	}
	lines := strings.Join(blocks, "\n")
	if key != "" {
		lines = key + ":\n  " + strings.ReplaceAll(lines, "\n", "\n  ")
	}
	above.HeadComment = strings.TrimSpace(asComment(lines) + "\n" + above.HeadComment)
}

// replace swaps a file's content at once, so that a failure loses no edit. It keeps the file's mode, and a link to it.
func replace(path, content string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".learning-")
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err = errors.Join(err, file.Chmod(info.Mode()), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
