package enforce

import (
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/names"
)

// The options that caveats see.
const (
	volumesOption = "volumes" // of a remove that also deletes data
	signalOption  = "signal"  // of a kill
)

// checkCaveats runs a link's caveats, and those that read path once for each of the paths. A caveat
// that reads a fact which is not known refuses only if the other facts rule it out.
func (d *decision) checkCaveats(index int, run *caveat.Run, paths []string, unknown caveat.Fact) error {
	if len(paths) == 0 {
		paths = []string{""}
	}
	// The caller's own reference is known without the daemon.
	if run.Name != "" {
		unknown &^= caveat.Name
	}
	if run.ID != "" {
		unknown &^= caveat.ID
	}
	for _, text := range d.token.Links[index].Caveats {
		program, err := run.Compile(d.e.caveats, text)
		if err != nil {
			denial := linkDenial(CodeMalformed, index, "has the bad caveat %#.200q: %v", text, err)
			denial.Cause = capability.ErrMalformed
			return denial
		}
		if run.Args == nil && program.Reads(caveat.Args) {
			run.Args = argValues(d.request.Args)
		}
		for _, run.Path = range paths {
			if err := run.CheckKnown(program, unknown); err != nil {
				denial := caveatDenial(index, text, program, run.Path, err)
				denial.Retryable = program.Reads((caveat.Now | caveat.State) &^ unknown)
				return denial
			}
			if !program.Reads(caveat.Path) {
				break
			}
		}
	}
	return nil
}

// bindFacts binds all but the path and the arguments, which wait for a caveat that reads them.
func (d *decision) bindFacts(f *caveat.Facts, verb capability.Verb) {
	r, c := d.request, &d.request.Container
	f.Node, f.Verb, f.Effect, f.Now = r.Node, string(verb), string(r.effectOf(verb)), d.at
	f.Command, f.Profile, f.Force, f.Volumes = r.Command, r.Profile, r.Force, r.Options[volumesOption] == "true"
	f.ID, f.Name, f.Image, f.ImageID, f.ImageAliases = c.ID, c.Name, c.Image, c.ImageID, c.ImageAliases
	f.Labels, f.State, f.Created = c.Labels, c.State, c.Created
	if verb == capability.Kill {
		f.Signal = names.Signal(r.Options[signalOption])
	}
}

func caveatDenial(index int, text string, program *caveat.Program, path string, err error) *Denial {
	denial := linkDenial(CodeCaveat, index, "requires %#q", text)
	if path != "" && program.Reads(caveat.Path) {
		denial.Reason += fmt.Sprintf(" of the path %.200q", path)
	}
	if errors.Is(err, caveat.ErrTooCostly) {
		denial.Reason += ", which " + err.Error() + " on this call"
	}
	denial.Caveat = text
	return denial
}
