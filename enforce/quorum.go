package enforce

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/verbs"
)

// demand is a call's need for approval. Its zero value needs none.
type demand struct {
	quorum int
	link   int // counted from 1, if a link makes the demand
	why    string
}

// demand returns the strictest need that the catalog entry, an argument or a link has.
func (d *decision) demand() (need demand) {
	r := d.request
	switch {
	case r.Entry.Confirm:
		need = demand{quorum: 1, why: "the catalog demands an approval of this call"}
	case d.unsigned != "":
		need = demand{quorum: 1, why: "the token signs no value of " + plain(d.unsigned) + ", so the call needs an approval"}
	}
	for i := range d.token.Links {
		rule := d.token.Links[i].Approve
		if rule == nil || max(rule.Quorum, 1) <= need.quorum {
			continue
		}
		if covers(rule.Effects, r.effect()) || rule.Secrets && r.Entry.Secrets || rule.Egress && r.Entry.Egress {
			need = demand{max(rule.Quorum, 1), i + 1, fmt.Sprintf("link %d demands an approval of this call", i+1)}
		}
	}
	return need
}

// covers reports whether effect is one of those demanded, or graver than one. Whoever wants to be
// asked before a write wants to be asked before a deletion.
func covers(demanded []capability.Effect, effect capability.Effect) bool {
	mildestFirst := []capability.Effect{capability.Read, capability.Write, capability.Destructive}
	return slices.ContainsFunc(demanded, func(e capability.Effect) bool {
		return slices.Index(mildestFirst, e) <= slices.Index(mildestFirst, effect)
	})
}

// unmeetable refuses a demand that no approval could meet.
func (d *decision) unmeetable(need demand) error {
	if need.quorum == 0 {
		return nil
	}
	eligible := 0
	for approver := range d.e.approvers {
		if !d.heldBy(approver) {
			eligible++
		}
	}
	switch {
	case eligible < need.quorum:
		reason := fmt.Sprintf("%s, by %d approver(s), and the enforcer knows %d", need.why, need.quorum, eligible)
		if eligible < len(d.e.approvers) {
			reason += " besides the token's holders, who cannot approve their own call"
		}
		return &Denial{Code: CodeApproval, Link: need.link, Reason: reason}
	case d.e.store == nil:
		return needsStore("an approval")
	}
	return nil
}

// checkApprovals finds the quorum of approvals that the call needs, if it needs any.
func (d *decision) checkApprovals() error {
	need := d.demand()
	if err := d.unmeetable(need); err != nil || need.quorum == 0 {
		return err
	}
	// A name alone could pass to another container between the approval and the call.
	if r := d.request; r.Container.ID == "" && verbs.Of(r.Verb).Target == verbs.Existing {
		return &Denial{Code: CodeApproval, Link: need.link, Reason: need.why + ", and an approval needs the container's ID"}
	}
	request, err := d.approvalRequest()
	if err != nil {
		return err
	}
	call, err := request.Digest()
	if err != nil {
		return badRequest("%v", err)
	}
	var faults []string
	for i, approval := range d.request.Approvals {
		if err := d.count(approval, call); err != nil {
			faults = append(faults, fmt.Sprintf("approval %d %v", i+1, err))
		}
	}
	if len(d.approvals) >= need.quorum {
		return nil
	}
	reason := fmt.Sprintf("%s; it has %d of %d", need.why, len(d.approvals), need.quorum)
	return &Denial{Code: CodeApproval, Link: need.link, Retryable: true, Approval: request,
		Reason: strings.Join(append([]string{reason}, faults...), "; ")}
}

func (d *decision) count(approval Approval, call string) error {
	a, err := approval.open(d.e.approvers, call, d.at)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(d.approvals, func(b approved) bool { return b.approver == a.approver }):
		return errors.New("is by an approver who is already counted")
	case d.heldBy(a.approver):
		return errors.New("is by a holder of the token, who cannot approve their own call")
	}
	d.approvals = append(d.approvals, a)
	return nil
}

func (d *decision) heldBy(keyID string) bool {
	return slices.ContainsFunc(d.token.Links, func(l capability.Link) bool { return l.Holder == keyID })
}

func (d *decision) approvalRequest() (*ApprovalRequest, error) {
	call, err := d.describeCall()
	if err != nil {
		return nil, err
	}
	call.Token, call.Subjects, call.Quorum = d.token.ID(), d.token.Subjects(), d.demand().quorum
	call.ContainerID, call.ContainerName = d.request.Container.ID, d.request.Container.Name
	if d.request.Details != nil {
		call.Entry.Preview = append(call.Entry.Preview, d.request.Details()...)
	}
	return call, nil
}

// describeCall says what the request asks for. It leaves out the token and the container.
func (d *decision) describeCall() (*ApprovalRequest, error) {
	r := d.request
	if d.data == nil {
		var digest string
		if r.Data != nil {
			var err error
			if digest, err = r.Data(); err != nil {
				return nil, &Denial{Code: CodeRequest, Reason: "the data cannot be read: " + err.Error(), Cause: err}
			}
		}
		d.data = &digest
	}
	// A denial hands the description out, so it shares nothing with the request or the catalog.
	call := &ApprovalRequest{
		Node: r.Node, Verb: r.Verb, Effect: r.effect(), Command: r.Command, Profile: r.Profile, Root: r.Root,
		Args: slices.Clone(r.Args), Paths: slices.Clone(r.Paths), Deletes: slices.Clone(r.Deletes),
		Force: r.Force, Options: maps.Clone(r.Options), Entry: r.Entry, Data: *d.data,
	}
	call.Entry.Preview = slices.Clone(r.Entry.Preview)
	for i := range call.Args {
		call.Args[i].Values, call.Args[i].Shared = slices.Clone(r.Args[i].Values), false
	}
	return call, nil
}
