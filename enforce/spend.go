package enforce

import (
	"context"
	"errors"
	"slices"

	"github.com/capdock/capdock/capability"
)

// counters returns what the call would spend: a use of each limited link, and its approvals.
func (d *decision) counters() (counters []Counter) {
	for i := range d.token.Links {
		if link := &d.token.Links[i]; link.Uses > 0 {
			// A holder can sign any expiry, but no link is of use after its parents'.
			end := capability.Contents{Links: d.token.Links[:i+1]}.Expires()
			counters = append(counters, Counter{string(link.ID), link.Uses, end})
		}
	}
	for _, a := range d.approvals {
		counters = append(counters, Counter{a.id, 1, a.expires})
	}
	return counters
}

// spend commits the call's counters together with its intent, if it has one.
func (d *decision) spend(ctx context.Context, in *intent) error {
	counters := d.counters()
	if len(counters) == 0 && in == nil {
		return nil
	}
	d.spent = true
	return d.spendError(ask(ctx, func(ctx context.Context) error {
		if in == nil {
			return d.e.store.Spend(ctx, counters, nil, Claim{})
		}
		return d.e.store.Spend(ctx, counters, &in.Operation, in.claim)
	}))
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
	spent, ok := errors.AsType[*SpentError](err)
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
