package enforce

import (
	"github.com/capdock/capdock/internal/caveat"
)

// stateGone is the state of a container of which only its name and its owned volumes are left.
const stateGone = "gone"

// checkLeftovers refuses to delete the volumes of a container that is gone, if that would need an approval
// or a caveat reads the container. A grant's labels need no check here: unknown labels match none.
func (d *decision) checkLeftovers() error {
	const why = "and only the container's volumes are left, so there is nothing to check; use a token that goes by its name alone"
	if need := d.demand(); need.quorum > 0 {
		return &Denial{Code: CodeApproval, Link: need.link, Reason: need.why + ", " + why}
	}
	run := caveat.NewRun()
	defer run.Close()
	for i := range d.token.Links {
		for _, text := range d.token.Links[i].Caveats {
			if program, err := run.Compile(d.e.caveats, text); err != nil || program.Reads(caveat.Container) {
				denial := linkDenial(CodeCaveat, i, "requires %#q, %s", text, why)
				denial.Caveat = text
				return denial
			}
		}
	}
	return nil
}
