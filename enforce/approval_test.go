package enforce_test

import (
	"crypto/ed25519"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestOnlyATrustedApproversSignatureOverThisCallCounts(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		digest, err := k.toApprove(confirmed()).Digest()
		require.NoError(t, err)
		at := func(d time.Duration) string { return forge.Date(epoch.Add(d)) }
		kid := func(key ed25519.PrivateKey) string { return forge.JSON(forge.Thumbprint(forge.Public(key))) }
		good := forge.Link{
			Signer: alice,
			Header: forge.Object{{"alg", `"EdDSA"`}, {"typ", `"capdock-approval+jwt"`}, {"kid", kid(alice)}},
			Claims: forge.Object{{"jti", `"0123456789abcdef"`}, {"nbf", at(0)}, {"exp", at(time.Minute)}, {"call", forge.JSON(digest)}},
		}
		sign := func(l forge.Link) string { return forge.Sign(l.Signer, l.Header.String(), l.Claims.String()) }
		padded := func(n int) string {
			return forge.Sign(alice, good.Header.String(), good.Claims.String()+strings.Repeat(" ", n))
		}
		giving := func(approval string) enforce.Request {
			return with(confirmed(), func(r *enforce.Request) { r.Approvals = []enforce.Approval{enforce.Approval(approval)} })
		}
		longest := 0
		for len(padded(longest+1)) <= 1024 {
			longest++
		}
		otherCall := sign(good.Set("call", forge.JSON(otherID)))
		stranger, signed := forge.Key("stranger"), sign(good)[:strings.LastIndex(sign(good), ".")]

		for want, approvals := range map[string][]string{
			"is not signed by a trusted approver": {
				sign(good.SignedBy(stranger)), sign(good.SignedBy(bob)),
				sign(good.SignedBy(stranger).SetHeader("kid", kid(stranger))),
				sign(good.SignedBy(issuer).SetHeader("kid", kid(issuer))),
				sign(good.SetHeader("typ", `"capdock-link+jwt"`)), sign(good.SetHeader("alg", `"none"`)),
				signed + "." + forge.Base64(make([]byte, ed25519.SignatureSize)),
				signed + otherCall[strings.LastIndex(otherCall, "."):],
			},
			"is malformed": {
				"", signed + ".",
				sign(good.Set("more", "1")), sign(good.Without("jti")), sign(good.Without("exp")),
			},
			"is longer than 1024": {padded(longest + 1)},
			"is for another call": {otherCall, sign(good.Without("call"))},
			"lasts longer than":   {sign(good.Set("exp", at(enforce.MaxApprovalTTL+time.Millisecond)))},
			"expired at":          {sign(good.Set("nbf", at(-time.Minute)).Set("exp", at(0)))},
			"is not valid before": {sign(good.Set("nbf", at(30*time.Second+time.Millisecond)))},
		} {
			for _, approval := range approvals {
				denial := denied(t, enforce.CodeApproval, k.Authorize(t.Context(), k.token, giving(approval)), approval)
				assert.Contains(t, denial.Reason, "approval 1 "+want, approval)
			}
		}
		assert.Zero(t, k.store.called("Spend"))

		for _, approval := range []string{
			sign(good), padded(longest), sign(good.Set("exp", at(enforce.MaxApprovalTTL))), sign(good.Set("nbf", at(30*time.Second))),
		} {
			assert.NoError(t, k.Authorize(t.Context(), k.token, giving(approval)))
		}
	})
}

// The sample is frozen: a change that fails this test breaks approvals, and the programs that sign them.
func TestASampleApprovalKeepsOpening(t *testing.T) {
	var sample struct {
		At               time.Time
		Issuer, Approver ed25519.PublicKey
		Token            string
		Request          enforce.Request
		Shown            enforce.ApprovalRequest
		Approval         enforce.Approval
	}
	frozen, err := os.ReadFile("testdata/approval.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(frozen, &sample))
	e, err := enforce.New(enforce.Config{
		Keys: []ed25519.PublicKey{sample.Issuer}, Approvers: []ed25519.PublicKey{sample.Approver},
		Store: fakestore.New(), Now: func() time.Time { return sample.At },
	})
	require.NoError(t, err)
	token, r := parse(sample.Token), sample.Request
	r.Container.Hazards = []capability.Hazard{}
	r.Data = func() (string, error) { return sample.Shown.Data, nil }

	assert.Equal(t, &sample.Shown, denied(t, enforce.CodeApproval, e.Authorize(t.Context(), token, r)).Approval)
	r.Approvals = []enforce.Approval{sample.Approval}
	assert.NoError(t, e.Authorize(t.Context(), token, r))
}

func TestApproveSaysWhatItCannotSign(t *testing.T) {
	call := &enforce.ApprovalRequest{Node: "node-a"}
	for _, c := range []struct {
		key  ed25519.PrivateKey
		call *enforce.ApprovalRequest
		ttl  time.Duration
		want string
	}{
		{alice[:5], call, 0, "the signing key has 5 bytes"},
		{alice, nil, 0, "no request"},
		{alice, call, -time.Second, "lasts at most"},
		{alice, call, enforce.MaxApprovalTTL + 1, "lasts at most"},
		{alice, &enforce.ApprovalRequest{Node: "\xff"}, 0, "not UTF-8"},
	} {
		approval, err := enforce.Approve(c.key, c.call, epoch, c.ttl)
		require.ErrorContains(t, err, c.want)
		assert.Empty(t, approval)
	}
	_, err := enforce.Approve(alice, call, epoch, enforce.MaxApprovalTTL)
	assert.NoError(t, err)
}

func TestAnApprovalIsSpentByTheCallAndNotByADryRun(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := k.approvedBy(confirmed(), alice)
		require.NoError(t, k.Check(t.Context(), k.token, r))
		require.NoError(t, k.Authorize(t.Context(), k.token, r))
		assert.Contains(t, denied(t, enforce.CodeApproval, k.Authorize(t.Context(), k.token, r)).Reason, "used already")
		expect(t, enforce.CodeApproval, dryRun(t.Context(), k.Enforcer, k.token, byName(r), k.daemon.resolve))
	})
}

func TestNobodyIsAskedToApproveTheRemovalOfAContainerThatIsGone(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		free, r := k.token, byName(request(capability.Remove))
		k.token = narrowed(free, "approve", `{"effects":["destructive"]}`)
		require.NotNil(t, k.refused(enforce.CodeApproval, r).Approval)

		k.daemon.container = enforce.Container{Name: "bench-7", State: "gone"}
		denial := k.refused(enforce.CodeApproval, r)
		assert.Contains(t, denial.Reason, "only the container's volumes are left")
		assert.Nil(t, denial.Approval)
		assert.Zero(t, k.store.called(string(enforce.EventAllowed)))

		k.token = free
		k.start(r)
	})
}

func TestAQuorumCountsDifferentApproversWhoDoNotHoldTheToken(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(anyVerb(), "approve", `{"effects":["write"],"quorum":2}`)
		expect(t, enforce.CodeApproval, k.Authorize(t.Context(), k.token, k.approvedBy(stop(), alice)))
		expect(t, enforce.CodeApproval, k.Authorize(t.Context(), k.token, k.approvedBy(stop(), alice, alice)))
		expect(t, allowed, k.Authorize(t.Context(), k.token, k.approvedBy(stop(), alice, bob)))

		held := forge.Child(anyVerb().Encode(), epoch).BoundTo(forge.Public(alice)).String()
		k.token = parse(forge.Presentation(held, alice, "node-a", epoch).String())
		assert.ErrorContains(t, k.Authorize(t.Context(), k.token, k.approvedBy(confirmed(), alice)), "their own call")
		expect(t, allowed, k.Authorize(t.Context(), k.token, k.approvedBy(confirmed(), bob)))

		k.token = parse(forge.Presentation(held, alice, "node-a", epoch).Set("approve", `{"effects":["write"],"quorum":2}`).String())
		k.daemon.asked = 0
		assert.Contains(t, k.refused(enforce.CodeApproval, byName(stop())).Reason, "besides the token's holders")
		assert.Zero(t, k.daemon.asked)
	})
}

func TestACallThatCannotBeDescribedIsNeitherApprovedNorRecorded(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		for want, spoil := range map[string]func(*enforce.Request){
			"the data cannot be read": func(r *enforce.Request) { r.Data = func() (string, error) { return "", errDown } },
			"not UTF-8":               func(r *enforce.Request) { r.Data = func() (string, error) { return "\xff", nil } },
		} {
			for _, r := range []enforce.Request{byName(confirmed()), under("op", exec())} {
				assert.Contains(t, k.refused(enforce.CodeRequest, with(r, spoil)).Reason, want)
			}
		}
		k.daemon.container.Image = "\xff"
		assert.Contains(t, k.refused(enforce.CodeRequest, under("op", exec())).Reason, "cannot be recorded")
		withoutID := with(confirmed(), func(r *enforce.Request) { r.Container.ID = "" })
		assert.ErrorContains(t, k.Check(t.Context(), k.token, withoutID), "needs the container's ID")
		assert.Zero(t, k.store.called("Spend"))

		k.daemon.container = bench7()
		assert.True(t, k.attempt(under("op", exec()), enforce.Done))
	})
}

func TestAnApproverIsShownEveryPartOfTheCallQuoted(t *testing.T) {
	call := &enforce.ApprovalRequest{
		Token: "t", Subjects: []string{"", "job"}, Quorum: 2, Node: "node-a", ContainerID: "b7", ContainerName: "bench-7",
		Verb: capability.Exec, Effect: capability.Destructive, Command: "db.drop", Args: []enforce.Arg{arg("db", "a\nb")},
		Paths: []string{"p"}, Deletes: []string{"d"}, Force: true, Options: map[string]string{"grace": "1s"}, Data: "00",
		Entry: enforce.Entry{Digest: "11", Preview: []string{"\x1b[2J"}, Secrets: true, Egress: true},
	}
	assert.Equal(t, `exec (destructive) on node-a, needing 2 approval(s)
  container    "bench-7"
  id           "b7"
  command      "db.drop"
  argument     "db" in 2 lines:
           1 | a
           2 | b
  paths        "p"
  deletes      "d"
  option       "force" "true"
  option       "grace" "1s"
  does         "\x1b[2J"
  uses         "secrets"
  uses         "the network"
  entry        "11"
  data         "00"
  asked by     "" "job"
  token        "t"`, call.String())
}
