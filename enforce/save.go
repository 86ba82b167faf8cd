package enforce

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/internal/ledger"
)

const (
	// maxAppend is about the most output that one transaction stores, so that other calls' writes do not wait
	// long.
	maxAppend = 256 << 10

	// leasesToWait is how many leases long a call waits for an unavailable store to take its report. The
	// keeper goes on trying afterwards, but the process may be about to exit.
	leasesToWait = 3

	// reportPatience is how long the keeper tries to save a report. A store that fails for so long is taken to
	// be closed.
	reportPatience = 24 * time.Hour
)

// An unsavedReport is one that the store has not taken yet.
type unsavedReport struct {
	ledger.Report
	since time.Time
	saved chan error // buffered, since the call may have stopped waiting
}

// share has an attempt's output saved at every beat.
func (k *keeper) share(a *attempt, output ledger.Source) {
	k.mu.Lock()
	defer k.mu.Unlock()
	a.output = output
}

// finish saves an attempt's report. An outcome that is known must not be lost to a short outage, so
// it keeps trying: for a few leases, or for one more timeout if the caller has given up.
func (k *keeper) finish(ctx context.Context, a *attempt, report Report) error {
	unsaved := &unsavedReport{since: time.Now(), saved: make(chan error, 1), Report: ledger.Report{
		Outcome: string(report.Outcome), RetrySafe: report.RetrySafe, Error: report.Error, Result: report.Result, Free: report.NothingSent,
	}}
	over, err := k.saveReport(a, unsaved)
	if over {
		return err
	}
	k.mu.Lock()
	if newer := k.held[a.op.Key]; newer != nil && newer.op.Attempts > a.op.Attempts {
		k.mu.Unlock()
		return storeDenial(ErrOperationTaken)
	}
	a.unsaved = unsaved
	k.add(a)
	k.mu.Unlock()

	patience := leasesToWait * k.lease
	if a.background {
		patience = k.lease // a process that launches calls keeps running, and so does its keeper
	}
	waiting, giveUp := context.WithTimeout(context.Background(), patience)
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Until(unsaved.since.Add(storeTimeout)), giveUp) })()
	select {
	case err = <-unsaved.saved:
	case <-waiting.Done():
	}
	return err
}

// saveReport tries once, and says whether there is no point in trying again.
func (k *keeper) saveReport(a *attempt, report *unsavedReport) (over bool, err error) {
	var rest ledger.Update
	if output, _ := k.pending(a); output != nil {
		rest, _ = output()
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err = k.store.Finish(ctx, a.op.Executor, report.Report, rest)
	if over = err == nil || errors.Is(err, ErrOperationTaken) || time.Since(report.since) > reportPatience; over {
		k.release(a)
	}
	if err != nil {
		return over, storeDenial(err)
	}
	return over, nil
}

func (k *keeper) pending(a *attempt) (ledger.Source, *unsavedReport) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return a.output, a.unsaved
}

// save stores the reports that are waiting, and then the new output. If the store fails, the next beat
// tries again.
func (k *keeper) save(held []*attempt) {
	for _, a := range held {
		if _, report := k.pending(a); report != nil {
			over, err := k.saveReport(a, report)
			if !over {
				return
			}
			report.saved <- err
		}
	}
	for len(held) > 0 {
		held = k.saveOutput(held)
	}
}

// saveOutput makes one transaction, and returns the attempts that did not fit in it.
func (k *keeper) saveOutput(held []*attempt) (rest []*attempt) {
	updates, size := map[ledger.Executor]ledger.Update{}, 0
	var onSaved []func()
	for ; len(held) > 0 && size < maxAppend; held = held[1:] {
		if output, report := k.pending(held[0]); output != nil && report == nil {
			if update, saved := output(); len(update.Add) > 0 {
				updates[held[0].op.Executor], size, onSaved = update, size+update.Size(), append(onSaved, saved)
			}
		}
	}
	if len(updates) == 0 || ask(context.Background(), func(ctx context.Context) error { return k.store.Append(ctx, updates) }) != nil {
		return nil
	}
	for _, saved := range onSaved {
		saved()
	}
	return held
}
