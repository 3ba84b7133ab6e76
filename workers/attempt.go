package workers

import (
	"context"
	"errors"
	"sync"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/workdir"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

const (
	// recheckEvery is how often a running job is looked up in the store, in case Redis failed to tell.
	recheckEvery = 30 * time.Second
	flushEvery   = 2 * time.Second
)

// Why a job is stopped, other than by a drain.
var (
	errRevoked  = errors.New("the attempt was given up while this worker was out of touch with Redis or the store")
	errUnwanted = errors.New("no sweep needs the job any more")
)

// errCannotRun is why a worker quits by itself.
var errCannotRun = errors.New("this worker can no longer run jobs")

// attempt is one task on its way through the worker.
type attempt struct {
	*Worker
	task    queue.Task
	slot    *slot
	started time.Time
	meter   meter
	log     jobLog
	folder  workdir.Dir // of a command
	stop    context.CancelCauseFunc
	recheck chan struct{}
	stuck   string // the last reason that a heartbeat gave for the job's being stuck; under Worker.mu

	ownerMu sync.Mutex
	owner   ledger.Control // the sweep and round for whose sake the job runs
}

// attempt runs a task unless it is a duplicate or no longer wanted. It may drop the task whenever
// Redis fails it: a coordinator offers it again. The job is stopped when drain ends, and all else when ctx does.
func (w *Worker) attempt(ctx, drain context.Context, task queue.Task, slot *slot) {
	defer slot.leave()
	wanted, stop := context.WithCancelCause(drain)
	defer stop(nil)
	a := &attempt{
		Worker: w, task: task, slot: slot, started: time.Now(), stop: stop, recheck: make(chan struct{}, 1),
		owner: ledger.Control{ID: task.Sweep, Round: task.Round},
	}
	a.meter.job = queue.RunningJob{
		AttemptID: task.AttemptID, Label: task.Label, Kind: task.Job.Kind, Worker: w.id, Device: slot.device.name, Started: a.started.UTC(),
	}
	if a.ownerStopped(ctx) && !a.findOwner(wanted) {
		return
	}
	// The claim comes first, so that an attempt with a record and no claim is a lost one.
	if claimed, err := w.queue.Claim(ctx, task.AttemptID, w.id, w.config.ClaimLife); !claimed {
		if err != nil && ctx.Err() == nil {
			w.dropTask("claim", err)
			_ = outage.Sleep(drain, w.config.ClaimLife) // with its slots always free, it would win every task from the workers that are well
		}
		return
	}
	w.list(a, true) // from here on it may get stuck
	holding, release := context.WithCancel(ctx)
	var holder sync.WaitGroup
	holder.Go(func() { a.holdClaim(holding) })

	owner := a.currentOwner()
	record := ledger.Attempt{Key: task.Key, Number: task.Attempt, Sweep: owner.ID, Round: owner.Round, Worker: w.id}
	if ours, err := w.ledger.Begin(wanted, record); ours {
		a.carryOut(ctx, wanted)
	} else if err != nil && drain.Err() == nil {
		w.dropTask("begin", err)
	}
	w.list(a, false)
	release()
	holder.Wait()
	_ = w.queue.Release(ctx, task.AttemptID) // it lapses otherwise
}

func (a *attempt) announce(ctx context.Context, kind queue.EventKind) {
	a.queue.Announce(ctx, queue.Event{Kind: kind, AttemptID: a.task.AttemptID})
}

// carryOut runs an attempt that is ours, and records how it ended.
func (a *attempt) carryOut(ctx, wanted context.Context) {
	a.announce(ctx, queue.Started)
	a.config.Log.Info("job started", "job", a.task.Label, "attempt", a.task.Attempt, "device", a.slot.device.name)

	monitoring, stopMonitoring := context.WithCancel(ctx)
	var monitored sync.WaitGroup
	monitored.Go(func() { a.monitor(monitoring) })
	result, hello := a.execute(ctx, wanted)
	stopMonitoring()
	monitored.Wait()

	if err := a.record(ctx, result, hello); err != nil {
		a.config.Log.Warn("could not record how a job ended; it will run again", "job", a.task.Label, "error", err)
	}
	a.count(a, result.End.Outcome)
	if result.End.Outcome == ledger.Done {
		a.health.noteSuccess()
	}
	took := time.Since(a.started).Round(time.Millisecond)
	switch end := result.End; end.Outcome {
	case ledger.Done, ledger.Returned:
		a.config.Log.Info("job "+string(end.Outcome), "job", a.task.Label, "took", took)
	case ledger.Failed: // whoever follows the sweep is told by its coordinator
		a.config.Log.Info("job failed", "job", a.task.Label, "error", end.Error)
	default:
		a.config.Log.Warn("attempt ended", "job", a.task.Label, "attempt", a.task.Attempt, "outcome", end.Outcome, "error", end.Error)
	}
}

func (a *attempt) record(ctx context.Context, result runner.Result, hello runner.Hello) error {
	if err := a.flushLog(ctx, true); err != nil {
		return err
	}
	a.publishCurve(ctx)
	if result.End.Outcome != ledger.Done {
		defer a.announce(ctx, queue.Ended)
		return a.ledger.Finish(ctx, a.task.Key, a.task.Attempt, result.End)
	}
	err := a.ledger.Commit(ctx, ledger.Manifest{
		Key: a.task.Key, Job: a.task.Job, Files: result.Files, Consumed: result.Consumed,
		Attempt: a.task.Attempt, Device: hello.DeviceName, Release: hello.Release, Worker: a.id,
		Started: a.started.UTC(), Finished: time.Now().UTC(),
	})
	if err != nil {
		return err
	}
	a.announce(ctx, queue.Ended) // the jobs that wait for this one need not wait for the tidying
	if err := a.ledger.Finish(ctx, a.task.Key, a.task.Attempt, result.End); err != nil || !result.Checkpoints {
		return err
	}
	return a.ledger.DropCheckpoints(ctx, a.task.Key)
}

// holdClaim renews the claim until ctx ends. It never waits for the store.
func (a *attempt) holdClaim(ctx context.Context) {
	for outage.Sleep(ctx, a.beatEvery()) == nil {
		state, err := a.queue.Renew(ctx, a.task.AttemptID, a.id, a.config.ClaimLife)
		switch {
		case err != nil: // the heartbeat reports the outage
			continue
		case state == queue.Revoked:
			a.giveUp()
			return
		case state == queue.Restored || a.ownerStopped(ctx):
			select {
			case a.recheck <- struct{}{}:
			default:
			}
		}
		a.publishCurve(ctx)
	}
}

// giveUp stops an attempt that a coordinator has closed. Recording that may have to wait for the store.
func (a *attempt) giveUp() {
	if stuck := a.meter.running().Stuck; stuck != "" {
		a.health.rest(stuck)
	}
	a.list(a, false)
	a.stop(errRevoked)
}

func (a *attempt) publishCurve(ctx context.Context) {
	if points := a.meter.newCurve(); points != nil {
		_ = a.queue.PutCurve(ctx, a.task.Key, points) // only a dashboard misses it
	}
}

// monitor writes the log to the store, and stops the job if the store says that it runs in vain.
func (a *attempt) monitor(ctx context.Context) {
	flush, recheck := time.NewTicker(flushEvery), time.NewTicker(recheckEvery)
	defer flush.Stop()
	defer recheck.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-flush.C:
			_ = a.flushLog(ctx, false) // it fails only when ctx ends
			continue
		case <-recheck.C:
		case <-a.recheck:
		}
		if closed, _ := a.ledger.IsFinished(ctx, a.task.Key, a.task.Attempt); closed {
			a.giveUp()
		} else if standing, _ := a.ledger.Standing(ctx, a.task.Key); standing.Done || !a.findOwner(ctx) {
			a.stop(errUnwanted)
		}
	}
}

func (a *attempt) flushLog(ctx context.Context, last bool) error {
	return a.log.flush(last, func(text []byte) error { return a.ledger.PutLog(ctx, a.task.Key, a.task.Attempt, text) })
}

func (a *attempt) currentOwner() ledger.Control {
	a.ownerMu.Lock()
	defer a.ownerMu.Unlock()
	return a.owner
}

func (a *attempt) ownerStopped(ctx context.Context) bool {
	owner := a.currentOwner()
	stopped, _ := a.queue.IsStopped(ctx, owner.ID, owner.Round)
	return stopped
}

// findOwner reports whether any active sweep may need the job.
func (a *attempt) findOwner(ctx context.Context) bool {
	owner, err := a.ledger.SweepNeeding(ctx, a.task.Key, a.currentOwner().ID)
	if owner == nil {
		return err != nil
	}
	a.ownerMu.Lock()
	defer a.ownerMu.Unlock()
	a.owner = *owner
	return true
}
