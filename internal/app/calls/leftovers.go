package calls

import (
	"fmt"

	"github.com/capdock/capdock/primitives"
)

// killedNote tells a person or a model that what a command started is gone, and how to keep it.
func killedNote(killed primitives.Leftovers) string {
	const advice = "to leave them running, the command has to declare keep_children, and succeed"
	if killed.Count == 0 {
		return ""
	}
	return fmt.Sprintf("processes that outlived the command were killed: %d, named %q; %s", killed.Count, killed.Programs, advice)
}
