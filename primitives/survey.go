package primitives

import (
	"context"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/survey"
)

// A surveyor lets the capdock command describe a fleet's nodes to their operator. It takes no token,
// so it is no part of the API.
type surveyor = inner.Part[survey.Func]

func (f *Fleet) survey(ctx context.Context, node string) (survey.Report, error) {
	found, ok := f.gates[node]
	if !ok {
		return survey.Report{}, fmt.Errorf("the fleet has no node %.80q", node)
	}
	return found.Survey(ctx, f.catalog.Entries(capability.Create), f.shim)
}
