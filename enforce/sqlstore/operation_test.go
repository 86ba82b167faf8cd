package sqlstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

func done() enforce.Report { return enforce.Report{Outcome: enforce.Done, Result: []byte("result")} }

// recreated returns the request as it resolves once a new container has taken the name.
func recreated(request enforce.Request) enforce.Request {
	request.Container = container(request.Container.Name, "f")
	return request
}

func TestTheSameIDReturnsTheRecordAndSpendsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, other := mint(t, capability.Spec{Uses: 1}), newReplica(t, db)
		require.NoError(t, r.start(t, token, "op", r.approved(t, token, confirmed(), "ann")).Finish(done()))

		fresh := mint(t, capability.Spec{Uses: 1})
		for _, token := range []capability.Token{token, fresh} {
			op := other.replay(t, token, "op", recreated(confirmed()))
			assert.Equal(t, done(), op.Report)
			assert.Equal(t, stop().Container, op.Request.Container)
		}
		assert.Equal(t, []enforce.Event{enforce.EventAllowed, enforce.EventOutcome}, r.events)
		assert.Equal(t, []enforce.Event{enforce.EventReplayed, enforce.EventReplayed}, other.events)
		assert.NoError(t, r.Check(t.Context(), fresh, stop()))
	})
}

func TestTheSameIDWithOtherInputIsAConflict(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		require.NoError(t, r.start(t, token, "op", migrate()).Finish(done()))
		for _, change := range []func(*enforce.Request){
			func(r *enforce.Request) { *r = stop() },
			func(r *enforce.Request) { r.Node = "node-b" },
			func(r *enforce.Request) { r.Container.Name = "bench-8" },
			func(r *enforce.Request) { r.Args = site("erp") },
			func(r *enforce.Request) { r.Entry.Digest = "v2" },
			func(r *enforce.Request) { r.Data = func() (string, error) { return "digest", nil } },
		} {
			request := migrate()
			change(&request)
			_, err := r.begin(t.Context(), token, "op", request)
			denial(t, err, enforce.CodeConflict)
		}
		assert.Equal(t, 1, r.replay(t, token, "op", migrate()).Attempts)
	})
}

func TestIDsAreScopedToTheSubjectsAndToNoKey(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{Subject: "reaper"})
		foreign, err := capability.Mint(keyOf("other issuer"), capability.Spec{Subject: "reaper", TTL: time.Hour, Grants: grants("*")})
		require.NoError(t, err)
		for _, own := range []capability.Token{
			token, mint(t, capability.Spec{Subject: "agent"}), attenuate(t, token, capability.Spec{Subject: "step"}),
			attenuate(t, attenuate(t, token, capability.Spec{}), capability.Spec{Subject: "step"}),
			mint(t, capability.Spec{}), mint(t, capability.Spec{Grants: grants("bench-7")}), mint(t, capability.Spec{Caveats: []string{"!force"}}),
		} {
			_, err := r.Operation(t.Context(), own, node, "op")
			require.ErrorIs(t, err, enforce.ErrNoOperation)
			require.NoError(t, r.start(t, own, "op", stop()).Finish(done()))
		}
		r.replay(t, attenuate(t, token, capability.Spec{}), "op", stop())
		r.replay(t, foreign, "op", stop())
		r.replay(t, mint(t, capability.Spec{Uses: 5}), "op", stop())
		for _, wrong := range [][2]string{{"node-b", "op"}, {node, "op\x00"}} {
			_, err = r.Operation(t.Context(), token, wrong[0], wrong[1])
			assert.ErrorIs(t, err, enforce.ErrNoOperation)
		}
	})
}

func TestARepeatLeavesAloneAContainerThatCameAfterAnAbsentOne(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token, gone := mint(t, capability.Spec{Uses: 1}), stop()
		gone.Container.ID = ""
		_, err := r.begin(t.Context(), token, "op", gone)
		require.ErrorIs(t, err, enforce.ErrNoContainer)
		assert.Equal(t, enforce.Unchanged, r.record(t, token, "op").Outcome)
		assert.Equal(t, enforce.Unchanged, r.replay(t, token, "op", recreated(gone)).Outcome)

		// A command needs its container, so nothing is settled by its absence.
		command := migrate()
		command.Container.ID = ""
		_, err = r.begin(t.Context(), token, "command", command)
		require.ErrorIs(t, err, enforce.ErrNoContainer)
		r.start(t, token, "command", migrate())
	})
}

func TestOfManyExecutorsOneRunsAndTheRestGetItsRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, replicas := mint(t, capability.Spec{Uses: 1}), []*replica{r, newReplica(t, db)}
		var ran atomic.Int64
		together(16, func(i int) {
			p, err := replicas[i%2].begin(t.Context(), token, "op", migrate())
			if !assert.NoError(t, err) {
				return
			}
			if op := p.Recorded(); op != nil {
				assert.Equal(t, done(), op.Report)
			} else {
				ran.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
			assert.NoError(t, p.Finish(done()))
		})
		assert.EqualValues(t, 1, ran.Load())
	})
}

func TestAFailureIsTriedAgainOnlyIfThatIsSafe(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{Uses: 1})
		require.NoError(t, r.start(t, token, "op", migrate()).Finish(enforce.Report{Outcome: enforce.Failed, RetrySafe: true}))

		again := r.start(t, token, "op", migrate())
		assert.Equal(t, stop().Container, again.Container())
		assert.Zero(t, inner.Of(again).Operation().Report)
		final := enforce.Report{Outcome: enforce.Failed, Error: "exit code 1"}
		require.NoError(t, again.Finish(final))
		op := r.replay(t, token, "op", migrate())
		assert.Equal(t, final, op.Report)
		assert.Equal(t, 2, op.Attempts)
	})
}

func TestAMissingOutcomeIsUnknownAndOnlyTheFirstReportCounts(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		p := r.start(t, token, "op", migrate())
		require.NoError(t, p.Finish(enforce.Report{}))
		assert.ErrorContains(t, p.Finish(done()), "finished already")
		assert.Equal(t, enforce.Unknown, r.record(t, token, "op").Outcome)
	})
}

func TestAnotherProcessCanFollowAndCancelAnOperation(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		ctx, token, other := t.Context(), mint(t, capability.Spec{}), newReplica(t, db)
		p := r.start(t, token, "op", migrate())
		half := []ledger.Piece{{Data: []byte("half")}}
		inner.Of(p).Share(func() (ledger.Update, func()) { return ledger.Update{Add: half}, func() {} })
		require.Eventually(t, func() bool { return assert.ObjectsAreEqual(half, inner.Of(other.record(t, token, "op")).Output) }, patience, 20*time.Millisecond)
		_, err := other.AwaitOperation(briefly(t), token, node, "op")
		assert.True(t, denial(t, err, enforce.CodeCancelled).Retryable)
		require.NoError(t, p.Context().Err())

		require.NoError(t, other.CancelOperation(ctx, token, node, "op"))
		go func() {
			<-p.Context().Done()
			assert.NoError(t, p.Finish(enforce.Report{Outcome: enforce.Cancelled}))
		}()
		op, err := other.AwaitOperation(ctx, token, node, "op")
		require.NoError(t, err)
		assert.Equal(t, enforce.Cancelled, op.Outcome)
		assert.ErrorIs(t, ended(t, p), enforce.ErrOperationCancelled)
	})
}

func TestARecordNeedsATokenThatWouldAllowItsCall(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		ctx, token := t.Context(), mint(t, capability.Spec{})
		p := r.start(t, token, "op", migrate())
		labelled := grants("bench-*")
		labelled[0].Labels = map[string]string{"team": "blue"}
		for code, spec := range map[enforce.Code]capability.Spec{
			enforce.CodeContainer: {Grants: grants("web-*")},
			enforce.CodeLabel:     {Grants: labelled},
			enforce.CodeCaveat:    {Caveats: []string{`verb != "exec"`}},
			enforce.CodeApproval:  {Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}},
		} {
			narrow := attenuate(t, token, spec)
			_, err := r.Operation(ctx, narrow, node, "op")
			denial(t, err, code)
			assert.NotContains(t, err.Error(), "bench-7")
			denial(t, r.CancelOperation(ctx, narrow, node, "op"), code)
			_, err = r.begin(ctx, narrow, "op", migrate())
			denial(t, err, code)
			ops, err := r.Operations(ctx, narrow, enforce.OperationFilter{Node: node})
			require.NoError(t, err)
			assert.Empty(t, ops)
		}
		var cancelled bool
		require.NoError(t, db.Open(t).QueryRow(`SELECT cancelled FROM capdock_operations`).Scan(&cancelled))
		assert.False(t, cancelled)
		assert.NoError(t, p.Context().Err())
		assert.True(t, r.record(t, token, "op").Running)
	})
}

func TestListingPagesPastWhatTheTokenCannotSee(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token := mint(t, capability.Spec{})
		for i := range 110 {
			request := stop()
			if i%52 == 0 {
				request.Container.Name = "bench-seen"
			}
			require.NoError(t, r.start(t, token, fmt.Sprintf("%03d", i), request).Finish(done()))
		}
		narrow := attenuate(t, token, capability.Spec{Grants: grants("bench-seen")})
		for filter, want := range map[enforce.OperationFilter][]string{
			{Node: node}:                           {"000", "052", "104"},
			{Node: node, Limit: 2}:                 {"000", "052"},
			{Node: node, Limit: 2, After: "052"}:   {"104"},
			{Node: node, Outcome: enforce.Unknown}: nil,
		} {
			r.events = nil
			ops, err := r.Operations(t.Context(), narrow, filter)
			require.NoError(t, err)
			assert.Equal(t, want, ids(ops))
			assert.Equal(t, []enforce.Event{enforce.EventRead}, r.events)
		}
		_, err := r.Operations(t.Context(), narrow, enforce.OperationFilter{Node: node, Outcome: "unkown"}) //nolint:misspell // the typo is the test
		denial(t, err, enforce.CodeRequest)
	})
}

func TestAnOperationThatCouldNotBeAuditedRunsLater(t *testing.T) {
	onBoth(t, func(t *testing.T, db testdb.DB, r *replica) {
		token, other := mint(t, capability.Spec{Uses: 1}), newReplica(t, db)
		r.onAudit = func(enforce.Record) error { return errBroken }
		p, err := r.begin(t.Context(), token, "op", migrate())
		denial(t, err, enforce.CodeAudit)
		assert.Nil(t, p)
		assert.Equal(t, enforce.Failed, other.record(t, token, "op").Outcome)
		_, err = r.Operation(t.Context(), token, node, "op")
		denial(t, err, enforce.CodeAudit)

		assert.NoError(t, other.start(t, token, "op", migrate()).Finish(done()))
	})
}

func TestFactsThatCannotBeRecordedAreRefusedForGood(t *testing.T) {
	onBoth(t, func(t *testing.T, _ testdb.DB, r *replica) {
		token, request := mint(t, capability.Spec{Uses: 1}), stop()
		request.Container.Labels["note"] = "\xff"
		_, err := r.begin(t.Context(), token, "op", request)
		assert.False(t, denial(t, err, enforce.CodeRequest).Retryable)
		r.start(t, token, "op", stop())
	})
}
