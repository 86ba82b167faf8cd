package sqlstore_test

import (
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/testdb"
)

func site(name string) []enforce.Arg { return []enforce.Arg{{Name: "site", Values: []string{name}}} }

func confirmed() enforce.Request {
	r := migrate()
	r.Entry.Confirm, r.Args = true, site("crm")
	return r
}

// approved returns the request with approvals of what its denial asks for, which travels as JSON.
func (r *replica) approved(t *testing.T, token capability.Token, request enforce.Request, approvers ...string) enforce.Request {
	t.Helper()
	request.Approvals = nil
	d := denial(t, r.Check(t.Context(), token, request), enforce.CodeApproval)
	require.True(t, d.Retryable)
	sent, err := json.Marshal(d.Approval)
	require.NoError(t, err)
	var received enforce.ApprovalRequest
	require.NoError(t, json.Unmarshal(sent, &received))
	for _, name := range approvers {
		approval, err := enforce.Approve(keyOf(name), &received, time.Time{}, 0)
		require.NoError(t, err)
		request.Approvals = append(request.Approvals, approval)
	}
	return request
}

func TestAnApprovalCoversOneExactCall(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		request := r.approved(t, token, confirmed(), "ann")
		for name, change := range map[string]func(*enforce.Request){
			"another container":     func(r *enforce.Request) { r.Container = container("bench-8", "b") },
			"a recreated container": func(r *enforce.Request) { r.Container = container("bench-7", "b") },
			"another node":          func(r *enforce.Request) { r.Node = "node-b" },
			"another command":       func(r *enforce.Request) { r.Command = "site.drop" },
			"another argument":      func(r *enforce.Request) { r.Args = site("erp") },
			"a changed entry":       func(r *enforce.Request) { r.Entry.Digest = "v2" },
			"force":                 func(r *enforce.Request) { r.Force = true },
			"an option":             func(r *enforce.Request) { r.Options = map[string]string{"timeout": "1h"} },
			"data":                  func(r *enforce.Request) { r.Data = func() (string, error) { return "digest", nil } },
		} {
			other := request
			change(&other)
			assert.Contains(t, denial(t, r.Authorize(t.Context(), token, other), enforce.CodeApproval).Reason, "another call", name)
		}
		for _, other := range []capability.Token{mint(t, capability.Spec{}), attenuate(t, token, capability.Spec{})} {
			denial(t, r.Authorize(t.Context(), other, request), enforce.CodeApproval)
		}
		assert.NoError(t, r.Authorize(t.Context(), token, request))
	})
}

func TestAnApprovalWorksOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, replicas := mint(t, capability.Spec{Uses: 2}), []*replica{r, newReplica(t, db)}
		request := r.approved(t, token, confirmed(), "ann")
		require.NoError(t, r.Check(t.Context(), token, request))
		var allowed atomic.Int64
		together(16, func(i int) {
			if err := replicas[i%2].Authorize(t.Context(), token, request); err == nil {
				allowed.Add(1)
			} else {
				assert.ErrorContains(t, err, "used already")
			}
		})
		assert.EqualValues(t, 1, allowed.Load())

		request = r.approved(t, token, request, "ann")
		require.NoError(t, r.Authorize(t.Context(), token, request))
		denial(t, r.Authorize(t.Context(), token, request), enforce.CodeUsedUp)
	})
}

func TestAnApprovalMustBeCurrentAndTrusted(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		ctx, token := t.Context(), mint(t, capability.Spec{})
		assert.ErrorContains(t, r.Authorize(ctx, token, r.approved(t, token, confirmed(), "issuer")), "not signed by a trusted approver")

		asked := denial(t, r.Check(ctx, token, confirmed()), enforce.CodeApproval).Approval
		early, err := enforce.Approve(keyOf("ann"), asked, time.Now().Add(10*time.Minute), 0)
		require.NoError(t, err)
		_, err = enforce.Approve(keyOf("ann"), asked, time.Time{}, enforce.MaxApprovalTTL+1)
		require.ErrorContains(t, err, "at most")
		request := confirmed()
		for approval, reason := range map[enforce.Approval]string{early: "not valid before", "yes": "malformed"} {
			request.Approvals = []enforce.Approval{approval}
			assert.Contains(t, denial(t, r.Authorize(ctx, token, request), enforce.CodeApproval).Reason, reason)
		}

		request = r.approved(t, token, request, "ann")
		r.ahead.Store(int64(5 * time.Minute))
		assert.Contains(t, denial(t, r.Authorize(ctx, token, request), enforce.CodeApproval).Reason, "expired")
		r.ahead.Store(0)
		assert.NoError(t, r.Authorize(ctx, token, request))
	})
}

func TestAQuorumNeedsDifferentApprovers(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		quorum := func(n int) capability.Spec {
			return capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}, Quorum: n}}
		}
		ctx, token := t.Context(), attenuate(t, mint(t, quorum(2)), quorum(1))
		assert.ErrorContains(t, r.Authorize(ctx, token, r.approved(t, token, confirmed(), "ann")), "1 of 2")
		assert.ErrorContains(t, r.Authorize(ctx, token, r.approved(t, token, confirmed(), "ann", "ann")), "already counted")
		assert.NoError(t, r.Authorize(ctx, token, r.approved(t, token, confirmed(), "ann", "bob")))

		hopeless := denial(t, r.Authorize(ctx, mint(t, quorum(4)), stop()), enforce.CodeApproval)
		assert.False(t, hopeless.Retryable)
		assert.Nil(t, hopeless.Approval)
	})
}

func TestALinkDemandsApprovalOfWhatItNames(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		remove, deletes, undeclared, secrets, egress := stop(), stop(), migrate(), migrate(), migrate()
		remove.Verb, undeclared.Effect, secrets.Entry.Secrets, egress.Entry.Egress = capability.Remove, "", true, true
		deletes.Verb, deletes.Root, deletes.Paths, deletes.Deletes = capability.FileWrite, "work", []string{"a"}, []string{"b"}
		calls := map[string]enforce.Request{
			"plain": migrate(), "remove": remove, "deletes": deletes, "undeclared": undeclared, "secrets": secrets, "egress": egress,
		}
		for rule, want := range map[*capability.ApprovalRule][]string{
			{Effects: []capability.Effect{capability.Destructive}}: {"remove", "deletes", "undeclared"},
			{Effects: []capability.Effect{capability.Write}}:       {"plain", "remove", "deletes", "undeclared", "secrets", "egress"},
			{Secrets: true}: {"secrets"},
			{Egress: true}:  {"egress"},
		} {
			token := attenuate(t, mint(t, capability.Spec{}), capability.Spec{Approve: rule})
			var demanded []string
			for name, request := range calls {
				if err := r.Authorize(t.Context(), token, request); err != nil {
					demanded = append(demanded, name)
					assert.Equal(t, 2, denial(t, err, enforce.CodeApproval).Link)
					assert.NoError(t, r.Authorize(t.Context(), token, r.approved(t, token, request, "ann")))
				}
			}
			assert.ElementsMatch(t, want, demanded)
		}
	})
}

func TestAnApprovalSignsAValueUnlessALinkBoundsIt(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		ctx, silent, crm, erp := t.Context(), mint(t, capability.Spec{}), migrate(), migrate()
		crm.Args, erp.Args = site("crm"), site("erp")
		assert.NoError(t, r.Authorize(ctx, silent, r.approved(t, silent, erp, "ann")))

		bounded := capability.Spec{Grants: grants("bench-*")}
		bounded.Grants[0].Values = map[string][]string{"site": {"crm"}}
		signed, narrowed := mint(t, bounded), attenuate(t, silent, bounded)
		beside := mint(t, capability.Spec{Grants: append(grants("bench-*"), bounded.Grants...)})
		assert.NoError(t, r.Authorize(ctx, signed, crm))
		assert.NoError(t, r.Authorize(ctx, narrowed, r.approved(t, narrowed, crm, "ann")), "a child signs nothing")

		for _, token := range []capability.Token{signed, narrowed, beside} {
			asked := denial(t, r.Check(ctx, silent, erp), enforce.CodeApproval).Approval
			asked.Token = token.ID()
			approval, err := enforce.Approve(keyOf("ann"), asked, time.Time{}, 0)
			require.NoError(t, err)
			request := erp
			request.Approvals = []enforce.Approval{approval}
			denial(t, r.Authorize(ctx, token, request), enforce.CodeArgument)
		}
	})
}

func TestAnApprovalOutlivesAPresentationAndIsNeverTheHolders(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		present := func(token capability.Token) capability.Token {
			presented, err := token.Present(keyOf("ann"), node, capability.Spec{Uses: 1})
			require.NoError(t, err)
			return presented
		}
		ctx, token := t.Context(), mint(t, capability.Spec{Holder: public("ann")[0]})
		delegated, err := token.Delegate(keyOf("ann"), capability.Spec{})
		require.NoError(t, err)
		for _, own := range []capability.Token{present(token), delegated} {
			assert.ErrorContains(t, r.Authorize(ctx, own, r.approved(t, own, confirmed(), "ann")), "cannot approve their own call")
		}
		assert.NoError(t, r.Authorize(ctx, present(token), r.approved(t, present(token), confirmed(), "bob")))

		everyone := attenuate(t, delegated, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}, Quorum: 3}})
		assert.False(t, denial(t, r.Authorize(ctx, everyone, stop()), enforce.CodeApproval).Retryable)
	})
}

func TestAnApprovalIsNotOfferedForANameAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token, request := mint(t, capability.Spec{}), confirmed()
		request.Container.ID = ""
		assert.Nil(t, denial(t, r.Authorize(t.Context(), token, request), enforce.CodeApproval).Approval)

		// A container that is yet to be created has only a name.
		request.Verb, request.Command, request.Profile = capability.Create, "", "sandbox"
		assert.NoError(t, r.Authorize(t.Context(), token, r.approved(t, token, request, "ann")))
	})
}

func TestAnEmptyPreviewSurvivesTheTripToTheApprover(t *testing.T) {
	r, token, request := newReplica(t, testdb.SQLite(t)), mint(t, capability.Spec{}), migrate()
	request.Args, request.Entry = site("crm"), enforce.Entry{Preview: []string{}}
	assert.NoError(t, r.Authorize(t.Context(), token, r.approved(t, token, request, "ann")))
}

func TestTheApproverReadsTheWholeCallAsText(t *testing.T) {
	r, token, request := newReplica(t, testdb.SQLite(t)), mint(t, capability.Spec{Subject: "agent"}), confirmed()
	request.Args, request.Force, request.Options = site("crm\n  does \x1b[2J\u202e"), true, map[string]string{"timeout": "1h"}
	request.Entry.Preview, request.Entry.Secrets, request.Entry.Egress = []string{"bench migrate"}, true, true
	request.Data = func() (string, error) { return "digest", nil }

	asked := denial(t, r.Check(t.Context(), token, request), enforce.CodeApproval).Approval
	assert.Equal(t, `exec (write) on node-a, needing 1 approval(s)
  container    "bench-7"
  id           "`+request.Container.ID+`"
  command      "site.migrate"
  argument     "site" in 2 lines:
           1 | crm
           2 : "  does \x1b[2J\u202e"
  option       "force" "true"
  option       "timeout" "1h"
  does         "bench migrate"
  uses         "secrets"
  uses         "the network"
  entry        "v1"
  data         "digest"
  asked by     "agent"
  token        "`+string(token.ID())+`"`, asked.String())

	asked.Entry.Preview[0], asked.Args[0].Values[0] = "changed", "changed"
	assert.NotContains(t, []string{request.Entry.Preview[0], request.Args[0].Values[0]}, "changed")
}
