package enforce

import (
	"cmp"
	"context"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
)

const (
	// maxOperationsPage bounds one listing.
	maxOperationsPage = 1000

	// minOperationsFetch keeps a short listing from costing a query for each record that it leaves out.
	minOperationsFetch = 100
)

// An OperationFilter selects a page of operations.
type OperationFilter struct {
	Node    string
	Outcome Outcome // empty means any, and running ones too
	After   string  // the last ID of the page before
	Limit   int     // zero means 1,000, which is the most
}

// Operations lists the records on filter.Node whose calls the token would allow, in the order of
// their IDs. Filter by [Unknown] to find what a crash left undecided.
func (e *Enforcer) Operations(ctx context.Context, token capability.Token, filter OperationFilter) ([]Operation, error) {
	d := decision{e: e, request: &Request{Node: filter.Node}}
	if err := d.openOperations(ctx, token); err != nil {
		return nil, d.auditDecision(ctx, err)
	}
	visible, err := d.visibleOperations(ctx, filter)
	if err != nil {
		return nil, d.auditDecision(ctx, err)
	}
	if err := d.write(ctx, d.record(EventRead)); err != nil {
		return nil, d.nameCall(err)
	}
	return visible, nil
}

func (d *decision) visibleOperations(ctx context.Context, filter OperationFilter) (visible []Operation, err error) {
	if filter.Outcome != "" && !filter.Outcome.defined() {
		return nil, badRequest("the outcome is none of done, unchanged, failed, timed-out, cancelled and unknown")
	}
	want := filter.Limit
	if want <= 0 || want > maxOperationsPage {
		want = maxOperationsPage
	}
	for _, scope := range d.scopes() {
		found, err := d.visibleIn(ctx, want, ledger.Filter{
			Scope: scope, Node: filter.Node, Outcome: string(filter.Outcome), After: filter.After, Limit: max(want, minOperationsFetch),
		})
		if err != nil {
			return nil, err
		}
		visible = append(visible, found...)
	}
	// Of two records with one ID, the one that a look-up would find comes first, and stays.
	slices.SortStableFunc(visible, func(a, b Operation) int { return cmp.Compare(a.ID, b.ID) })
	visible = slices.CompactFunc(visible, func(a, b Operation) bool { return a.ID == b.ID })
	return visible[:min(len(visible), want)], nil
}

// visibleIn returns the first records of one scope that the token may see.
func (d *decision) visibleIn(ctx context.Context, want int, filter ledger.Filter) (visible []Operation, err error) {
	for {
		page, err := askFor(ctx, func(ctx context.Context) ([]ledger.Operation, error) { return d.e.store.Operations(ctx, filter) })
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(page) && len(visible) < want; i++ {
			op, err := readOperation(&page[i])
			if err != nil {
				return nil, err
			}
			if one := *d; one.judgeRecord(&op) == nil {
				visible = append(visible, op)
			}
		}
		if len(page) < filter.Limit || len(visible) == want {
			return visible, nil
		}
		filter.After = page[len(page)-1].ID
	}
}
