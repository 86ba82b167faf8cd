package enforce

import (
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
)

// A change to files can come upon paths that it could not name before it was allowed: what is below a
// folder, or where a link leads.

// AllowsFound reports whether the token allows a verb on such a path.
func (in permitInternals) AllowsFound(verb capability.Verb, path string) bool {
	return in.about(path).judgeFound(verb) == nil
}

// CheckFound is AllowsFound for a path that the call cannot do without, and audits a denial. The denial
// names the path only if the token may read the one that it was learned from.
func (in permitInternals) CheckFound(verb capability.Verb, path, learnedFrom string) error {
	d := in.about(path)
	err := d.judgeFound(verb)
	if err == nil {
		return nil
	}
	err = d.auditDecision(in.p.ctx, err)
	if denial, ok := errors.AsType[*Denial](err); ok && !in.AllowsFound(capability.FileRead, learnedFrom) {
		denial.Reason = "the token does not allow another path that the call would touch"
		if denial.Caveat != "" {
			denial.Reason = printable(fmt.Sprintf("link %d requires %#q of another path that the call would touch", denial.Link, denial.Caveat))
		}
	}
	return err
}

// about returns the permit's call as if it named only this path.
func (in permitInternals) about(path string) *decision {
	d, request := in.p.decision, *in.p.request
	request.Paths, request.Deletes, request.Reads = []string{path}, nil, nil
	d.request, d.token, d.at = &request, in.p.inForce(), d.e.now()
	return &d
}

func (d *decision) judgeFound(verb capability.Verb) error {
	if err := d.request.check(); err != nil {
		return err
	}
	return d.judgeAs(verb, d.request.Paths, fullyKnown)
}
