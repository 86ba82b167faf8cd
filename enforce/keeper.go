package enforce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/ledger"
)

const (
	// minLease leaves a busy machine time for several renewals.
	minLease = 500 * time.Millisecond

	// maxBeat is the longest pause between two of the keeper's rounds, or beats. It bounds how stale the
	// stored output is, and how long a cancellation waits.
	maxBeat = 500 * time.Millisecond

	// maxRenewals keeps a query under every database's limit on parameters.
	maxRenewals = 500
)

// An attempt is one try at an operation, which this process is making.
type attempt struct {
	op         ledger.Operation
	inDoubt    bool // an earlier attempt may have happened
	background bool // no caller waits for its end

	// Once the keeper holds the attempt, its lock guards these.
	renewed time.Time               // on the monotonic clock, from before the store was asked
	stop    context.CancelCauseFunc // ends the work
	lapse   *time.Timer             // calls stop when the lease runs out
	output  ledger.Source
	unsaved *unsavedReport
}

// A keeper looks after all the operations that an enforcer holds: it renews their leases and saves
// their output and reports. Doing so together costs one transaction, however many there are. It runs
// on timers, and only while it holds something.
type keeper struct {
	store ledger.Store
	lease time.Duration

	mu               sync.Mutex
	held             map[ledger.Key]*attempt
	renewing, saving bool // whether each has its timer set
}

func newKeeper(store ledger.Store, lease time.Duration) *keeper {
	return &keeper{store: store, lease: lease, held: map[ledger.Key]*attempt{}}
}

// confirm makes sure that work starts with most of a lease. Waiting for the store or the audit log may
// have used it up, and another executor may have the operation by now.
func (k *keeper) confirm(ctx context.Context, a *attempt) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for time.Since(a.renewed) > k.lease/2 {
		a.renewed = time.Now()
		holds, err := k.store.Renew(ctx, []ledger.Executor{a.op.Executor}, k.lease)
		if err == nil && len(holds) == 0 {
			err = ErrOperationTaken
		}
		if err != nil {
			return retryableDenial(CodeStore, "the operation's lease could not be kept", err)
		}
	}
	return nil
}

// hold keeps an attempt's lease until its report is saved, and calls stop if its work must end.
func (k *keeper) hold(a *attempt, stop context.CancelCauseFunc) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Nobody can take over an operation that is not safe to repeat, so that one runs on without its lease.
	if a.stop = stop; a.op.RetrySafe {
		a.lapse = time.AfterFunc(time.Until(a.renewed.Add(k.lease)), func() {
			stop(fmt.Errorf("the store could not be reached for %v, so the operation may pass to another executor", k.lease))
		})
	}
	k.add(a)
}

// add starts looking after an attempt. Leases have a timer of their own, so that no amount of output can
// delay them. The caller holds k.mu.
func (k *keeper) add(a *attempt) {
	k.held[a.op.Key] = a
	k.keepDoing(k.renew, &k.renewing)
	k.keepDoing(k.save, &k.saving)
}

// keepDoing calls work at every beat, for as long as anything is held. The caller holds k.mu.
func (k *keeper) keepDoing(work func([]*attempt), set *bool) {
	if *set || len(k.held) == 0 {
		return
	}
	*set = true
	time.AfterFunc(min(k.lease/5, maxBeat), func() {
		k.mu.Lock()
		held := slices.Collect(maps.Values(k.held))
		k.mu.Unlock()
		work(held)
		k.mu.Lock()
		defer k.mu.Unlock()
		*set = false
		k.keepDoing(work, set)
	})
}

func (k *keeper) release(a *attempt) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if a.lapse != nil {
		a.lapse.Stop()
	}
	if k.held[a.op.Key] == a {
		delete(k.held, a.op.Key)
	}
}

// executorOf returns the executor under which this process holds an operation, if it does.
func (k *keeper) executorOf(key ledger.Key) ledger.Executor {
	k.mu.Lock()
	defer k.mu.Unlock()
	if a := k.held[key]; a != nil {
		return a.op.Executor
	}
	return ""
}

func (k *keeper) renew(held []*attempt) {
	for batch := range slices.Chunk(held, maxRenewals) {
		k.renewBatch(batch)
	}
}

// renewBatch stops the attempts that were cancelled or taken over, and renews the leases if one is due. If
// the store fails, the next beat tries again.
func (k *keeper) renewBatch(batch []*attempt) {
	asked, due := time.Now(), false
	executors := make([]ledger.Executor, len(batch))
	k.mu.Lock()
	for i, a := range batch {
		executors[i], due = a.op.Executor, due || asked.Sub(a.renewed) >= k.lease/5
	}
	k.mu.Unlock()
	holds, err := askFor(context.Background(), func(ctx context.Context) (ledger.Holds, error) {
		if due {
			return k.store.Renew(ctx, executors, k.lease)
		}
		return k.store.Held(ctx, executors)
	})
	if err != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, a := range batch {
		cancelled, holding := holds[a.op.Executor]
		if holding && due {
			if a.renewed = asked; a.lapse != nil && a.lapse.Stop() {
				a.lapse.Reset(time.Until(asked.Add(k.lease)))
			}
		}
		switch {
		case a.stop == nil:
		case !holding:
			a.stop(ErrOperationTaken)
		case cancelled:
			a.stop(ErrOperationCancelled)
		}
	}
}
