package enforce

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
)

// useCounters returns a counter for each link that limits its uses.
func (d *decision) useCounters() (counters []ledger.Counter) {
	for i := range d.token.Links {
		if link := &d.token.Links[i]; link.Uses > 0 {
			// A holder can sign any expiry, but no link is of use after its parents'.
			end := capability.Contents{Links: d.token.Links[:i+1]}.Expires()
			counters = append(counters, ledger.Counter{ID: string(link.ID), Limit: link.Uses, Expires: end})
		}
	}
	return counters
}

// counters returns what the call would spend: a use of each limited link, and its approvals.
func (d *decision) counters() []ledger.Counter {
	counters := d.useCounters()
	for _, a := range d.approvals {
		counters = append(counters, ledger.Counter{ID: a.id, Limit: 1, Expires: a.expires})
	}
	return counters
}

// pay spends the counters of a call that has no operation ID.
func (d *decision) pay(ctx context.Context) error {
	counters := d.counters()
	if len(counters) == 0 {
		return nil
	}
	return d.spend(ctx, d.e.store.Spend, counters, nil)
}

// A commit is the store's Spend or its Resume.
type commit func(context.Context, []ledger.Counter, *ledger.Operation, time.Duration) error

// spend commits counters together with an operation's record.
func (d *decision) spend(ctx context.Context, commit commit, counters []ledger.Counter, op *ledger.Operation) error {
	d.spent = true
	return d.spendError(ask(ctx, func(ctx context.Context) error { return commit(ctx, counters, op, d.e.keeper.lease) }))
}

func (d *decision) canSpend(ctx context.Context) error {
	counters := d.counters()
	if len(counters) == 0 {
		return nil
	}
	return d.spendError(ask(ctx, func(ctx context.Context) error { return d.e.store.CanSpend(ctx, counters) }))
}

// spendError says which link or approval is used up, if that is what err is about.
func (d *decision) spendError(err error) error {
	spent, ok := errors.AsType[*ledger.SpentError](err)
	if !ok {
		return err
	}
	if i := slices.IndexFunc(d.token.Links, func(l capability.Link) bool { return string(l.ID) == spent.ID }); i >= 0 {
		return linkDenial(CodeUsedUp, i, "has had its %d use(s); get a new token", d.token.Links[i].Uses)
	}
	request, err := d.approvalRequest()
	if err != nil {
		return err
	}
	return &Denial{Code: CodeApproval, Reason: "an approval has been used already; get a new one", Retryable: true, Approval: request}
}
