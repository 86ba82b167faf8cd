package main

import (
	"context"
	"errors"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// Sweep removes the node's benches that are not on record, and returns their names.
//
// It checks neither age nor label. The token does: a young bench, another node's, and the database
// server are not even listed.
func (w *Worker) Sweep(ctx context.Context, token capability.Token, node string, onRecord []Bench) (removed []string, err error) {
	client, err := w.fleet.Client(ctx, token, node)
	if err != nil {
		return nil, err
	}
	containers, err := client.List(ctx)
	for _, c := range containers {
		if slices.ContainsFunc(onRecord, func(b Bench) bool { return b.ID == c.ID }) {
			continue
		}
		if _, failure := client.Remove(ctx, c.ID, primitives.Force(), primitives.Volumes()); failure != nil {
			err = errors.Join(err, failure) // one that is stuck must not shield the rest
			continue
		}
		removed = append(removed, c.Name)
	}
	return removed, err
}
