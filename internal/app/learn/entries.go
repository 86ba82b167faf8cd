package learn

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/strictyaml"
)

// maxDraft is the size at which a draft takes no more entries. The rest of what a config may hold is left for the grants.
const maxDraft = strictyaml.MaxSize * 3 / 4

// A drafter writes a history into a draft.
type drafter struct {
	*draft
	*history
	engineSockets []string
	fitted        map[*call]fit // the entry that each call selects
	size          int           // about that of the draft with the entries added so far, in bytes
}

// addEntries gives each of a section's calls an entry, unless it has one.
func (d *drafter) addEntries(s *section) error {
	var boxes []*box
	entries := d.catalog.Entries(s.verb)
	for _, c := range d.calls {
		if c.Verb != s.verb {
			continue
		}
		entry := d.constant(c)
		if found, _ := c.fits(d.catalog, entries); len(found) == 0 && (c.hasWithheld() || !s.widen(c, entry)) {
			boxes = append(boxes, newBox(entry, c))
		}
	}
	d.adviseOnCode(s, boxes)
	earlier := &section{node: clone(s.node)}
	for _, group := range groupBy(boxes, func(b *box) string { return shapeOf(leavesOf(b.entry)) }) {
		loosely := len(earlier.overlapping(joinBoxes(group).node(false))) == 0
		few := generalize(group, loosely, s.usable)
		for _, b := range few {
			if err := d.addEntry(s, b, b.node(loosely && len(few) == 1)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *drafter) constant(c *call) *yaml.Node {
	if c.Verb == capability.Exec {
		return commandNode(c)
	}
	pulled := false
	for image, was := range d.images {
		pulled = pulled || was && sameImage(image, c.Image)
	}
	return profileNode(c, pulled, hazard.Names(c.hazards(d.engineSockets)))
}

func (d *drafter) addEntry(s *section, b *box, entry *yaml.Node) error {
	written, err := encode(entry)
	if err != nil {
		return err
	}
	if d.size+len(written) > maxDraft {
		d.reportFull(fmt.Sprintf("%d MiB in the draft", maxDraft>>20))
		return nil
	}
	d.size += len(written)
	first := b.calls[0]
	wanted := commandName(words(entry))
	if first.Verb == capability.Create {
		wanted = profileName(first.Image, words(entry))
	}
	name := s.name(wanted)
	compiled, err := s.compile(entry)
	hazards := first.hazards(d.engineSockets)
	switch {
	case first.hasWithheld():
		d.reportf(Dangerous, "It seems to pass a password in %s, where Docker shows it to all who can inspect. See %s in the draft.\n"+
			"Pass it in a variable with PASSWORD in its name, and learn again. Until then, that call is only a comment.", first.brief(), name)
		return s.disable(name, entry, "What looks like a password is withheld. If it is none, write it in; otherwise pass it as a secret.")
	case err != nil:
		d.reportf(NoEquivalent, "%s: %v", first.brief(), err)
		return s.disable(name, entry, "This does not load: "+strings.Join(strings.Fields(err.Error()), " "))
	case len(hazards) > 0:
		var warnings []string
		for _, f := range hazards {
			warnings = append(warnings, fmt.Sprintf("Hazard %s. %s", f.Hazard, warning(f)))
		}
		for _, c := range b.calls {
			d.fitted[c] = fit{entry: name}
		}
		return s.disable(name, entry, warnings...)
	}
	if compiled.Confirm {
		d.reportf(Dangerous, "It sends %s input, which that can run as code. So each call of %s will need an approval.\n"+
			"Put the code in the image, and send only data.", first.brief(), name)
	}
	remarks := b.remarks()
	if value := b.generated(); value != "" {
		remarks = append(remarks, "review: "+quote(value)+" looks generated, and a new one will be denied")
		d.reportf(ToChange, "In %s, %s looks generated. A catalog cannot allow text that it has not seen, so the next run will be denied.\n"+
			"Have the program use a fixed word there, or a number, for an int parameter. For a file that exists, use a path parameter.", name, quote(value))
	}
	s.add(name, entry, remarks...)
	return nil
}

// remarks returns what a person must decide of a box as a whole.
func (b *box) remarks() (lines []string) {
	unkept, combinations := set[string]{}, 1
	for _, c := range b.calls {
		maps.Copy(unkept, c.unkept)
	}
	for _, values := range b.values {
		combinations = min(combinations*len(values), len(b.calls)+1)
	}
	for _, name := range quoteAll(unkept) {
		lines = append(lines, unkeptRemark(name))
	}
	if combinations > len(b.calls) {
		lines = append(lines, "review: this allows combinations of values that were not seen")
	}
	return lines
}

// generatedText matches an ID, or a time to the second.
var generatedText = regexp.MustCompile(`(^|[^0-9A-Za-z])([0-9a-f]{8,}|\d\d:\d\d:\d\d)($|[^0-9A-Za-z])`)

// generated returns a value of the box that the program is unlikely to use again, or "".
func (b *box) generated() string {
	for i, l := range leavesOf(b.entry) {
		_, _, isNumber := numberRange(b.values[i])
		if l.path[0] != "image" && !isNumber && generatedText.MatchString(l.value) && strings.ContainsAny(l.value, "0123456789") {
			return l.value
		}
	}
	return ""
}

func unkeptRemark(quotedName string) string {
	return "review: the program also sets " + quotedName + ", and is denied until env has it"
}

func quoteAll(texts set[string]) (quoted []string) {
	for _, text := range slices.Sorted(maps.Keys(texts)) {
		quoted = append(quoted, quote(text))
	}
	return quoted
}

// checkCalls finds the entry that the gateway will select for each call, and reports the calls that it will deny.
func (d *drafter) checkCalls() {
	entries := map[capability.Verb][]bound.Entry{capability.Exec: d.catalog.Entries(capability.Exec), capability.Create: d.catalog.Entries(capability.Create)}
	unkept := set[string]{}
	for _, c := range d.calls {
		found, miss := c.fits(d.catalog, entries[c.Verb])
		_, commented := d.fitted[c]
		switch {
		case len(found) > 1:
			d.reportf(ToChange, "The gateway will deny %s, which fits both %s and %s, since it leaves out what sets them apart.\n"+
				"Have the program give that setting each time, or keep only one of the two.", c.brief(), found[0].entry, found[1].entry)
			fallthrough
		case len(found) == 1:
			d.fitted[c] = found[0]
		case miss != nil && !commented && !c.hasWithheld():
			d.reportf(NoEquivalent, "%s: %v", c.brief(), miss)
		}
		for name := range c.unkept {
			if len(found) == 0 || child(d.sections[c.Verb].node, found[0].entry, "env", name) == nil {
				unkept[name] = true
			}
		}
	}
	if len(unkept) > 0 {
		d.reportf(ToChange, "It sets variables whose values were not written, so those calls will be denied.\n"+
			"If they hold no secret, learn again with: %s", keepFlags(unkept))
	}
}

func keepFlags(variables set[string]) string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if notInSlug.ReplaceAllString(strings.ToLower(name), "_") != strings.ToLower(name) {
			name = "'" + strings.ReplaceAll(quote(name), "'", "") + "'" // no catalog takes such a name, and no shell must run it
		}
		flags = append(flags, "--keep-env "+name)
	}
	return strings.Join(flags, " ")
}

// checkImages reports the images that the gateway will not show or pull. It shows those of listed containers too.
func (d *drafter) checkImages() {
	profiles := d.catalog.Entries(capability.Create)
	for image, pulled := range d.images {
		switch {
		case slices.ContainsFunc(profiles, func(p bound.Entry) bool { return p.HasImage(image) && (p.Pulls || !pulled) }):
		case pulled:
			d.reportf(NoEquivalent, "the pull of %s: only a profile with that image and `pull: missing` can fetch it", quote(image))
		default:
			d.watched[capability.List] = true
			if imageName(image) != "container" {
				d.reportf(ToChange, "It inspects the image %s. The gateway knows only the images of profiles, and of containers that it lists.", quote(image))
			}
		}
	}
}

// reload checks the catalog as it now stands.
func (d *drafter) reload() (err error) {
	sections := mapping()
	for i := 0; i < len(d.root.Content); i += 2 { // in the file's order, which anchors depend on
		if slices.Contains([]string{"commands", "profiles", "roots"}, d.root.Content[i].Value) {
			sections.Content = append(sections.Content, d.root.Content[i:i+2]...)
		}
	}
	if d.catalog, err = parseCatalog(sections); err != nil {
		return errors.Join(errors.New("the draft's catalog would not load"), err)
	}
	return nil
}
