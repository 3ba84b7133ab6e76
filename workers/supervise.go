package workers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

const (
	// hangChecks is how many checks in a row must find a job silent. Counting checks, not time,
	// spares a job whose whole machine was asleep.
	hangChecks = 10
	// abortTime is how long a hung runner may take to print its goroutines.
	abortTime = 2 * time.Second
)

func ended(outcome ledger.Outcome, format string, args ...any) runner.Result {
	return runner.Result{End: ledger.End{Outcome: outcome, Error: fmt.Sprintf(format, args...)}}
}

// execute runs the job in a runner, and stops it when wanted ends.
func (a *attempt) execute(ctx, wanted context.Context) (runner.Result, runner.Hello) {
	// A worker that was given up for dead may have finished the job after all.
	if standing, _ := a.ledger.Standing(wanted, a.task.Key); standing.Done {
		return ended(ledger.Returned, "another attempt has finished the job"), runner.Hello{}
	}
	assignment := runner.Assignment{
		Store: a.ledger.Location(), Cache: ledger.Cache{Dir: a.config.CacheDir, Bytes: a.config.CacheBytes},
		Key: a.task.Key, Attempt: a.task.Attempt, Job: a.task.Job, CheckpointInterval: a.config.CheckpointInterval,
		Generations: a.task.Generations,
	}
	release, err := a.lendWorkplace(&assignment)
	if err != nil {
		return ended(ledger.Crashed, "%v", err), runner.Hello{}
	}
	defer release()
	p, err := a.runners.get(wanted, a.slot.device)
	switch {
	case err != nil && wanted.Err() != nil:
		return a.interrupted(wanted), runner.Hello{}
	case err != nil:
		// The machine is at fault, not the job. Left running, it would fail a whole sweep in minutes.
		if !a.slot.giveWay() {
			a.quit(fmt.Errorf("%w on %s: %w", errCannotRun, a.slot.device.name, err))
		}
		return ended(ledger.Returned, "%v", err), runner.Hello{}
	}
	spare := context.AfterFunc(ctx, p.Kill)
	leave := a.cores.join(p)
	p.Run(assignment)
	result, unharmed := a.supervise(wanted, p)
	leave()
	// Whatever a training job or a failure leaves behind ends with its process.
	if spare() && unharmed && result.End.Outcome == ledger.Done && a.task.Job.Device == job.Light {
		a.runners.keep(p)
		return result, p.Hello
	}
	p.Kill()
	for report := range p.Reports {
		a.log.add(report.Log)
	}
	return result, p.Hello
}

// interrupted is the result of a job that was told to stop, and did not report one itself.
func (a *attempt) interrupted(wanted context.Context) runner.Result {
	a.mu.Lock()
	stuck := a.stuck
	a.mu.Unlock()
	switch {
	case !errors.Is(context.Cause(wanted), errRevoked):
		return runner.Result{End: ledger.End{Outcome: ledger.Returned}}
	case stuck != "": // it may still be able to write, and so record this before the coordinator does
		return runner.Result{End: ledger.TakenBack(a.id, stuck, a.task.Generations)}
	}
	return ended(ledger.Lost, "%v", errRevoked)
}

// supervise follows a runner until it reports a result or dies. It also says whether the runner was left alone.
func (a *attempt) supervise(wanted context.Context, p *runner.Process) (_ runner.Result, unharmed bool) {
	checks := time.NewTicker(a.config.HangTimeout / hangChecks)
	defer checks.Stop()
	var deadline <-chan time.Time
	var crash string
	silent, stop := 0, wanted.Done()
	for {
		select {
		case report, alive := <-p.Reports:
			switch {
			case report.Result != nil && (silent < hangChecks || report.Result.End.Outcome == ledger.Done):
				return *report.Result, deadline == nil
			case alive && report.Result == nil:
				crash = firstCrashLine(crash, report.Log)
				if a.take(report, p) && silent < hangChecks {
					silent = 0
				}
			case silent >= hangChecks:
				return ended(ledger.Crashed, "the job hung: it showed no sign of life for %v", a.config.HangTimeout), false
			case wanted.Err() != nil:
				return a.interrupted(wanted), false
			default:
				return ended(ledger.Crashed, "%s", describeDeath(p.Exit(), crash)), false
			}
		case <-checks.C:
			if silent++; silent == hangChecks {
				// Python, like the runner, then prints where it stands.
				if !a.folder.Signal(syscall.SIGABRT) {
					p.Abort()
				}
				deadline = time.After(abortTime)
			}
		case <-stop:
			stop, deadline = nil, time.After(a.config.DrainTimeout)
			if errors.Is(context.Cause(wanted), errRevoked) {
				p.Kill() // another attempt has taken over
			} else {
				p.Stop()
			}
		case <-deadline:
			p.Kill()
		}
	}
}

// take acts on a report, and says whether it was a sign of progress.
func (a *attempt) take(report runner.Report, p *runner.Process) bool {
	a.log.add(report.Log)
	if report.Reserve != nil {
		p.Grant(a.slot.reserve(*report.Reserve))
	}
	if report.Pulse != nil {
		a.meter.add(*report.Pulse, time.Now())
	}
	return report.Pulse != nil
}

// firstCrashLine finds the line with which Go's runtime begins a crash, unless one has been found.
func firstCrashLine(found, output string) string {
	for line := range strings.Lines(output) {
		if found == "" && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")) {
			found = line
		} else if found != "" && !strings.HasSuffix(found, "\n") { // the runtime prints a line in pieces
			found += line
		}
	}
	return found
}

func describeDeath(exit error, crash string) string {
	switch {
	case crash != "":
		return "the runner crashed: " + strings.TrimSpace(crash)
	case exit.Error() == "signal: killed":
		return "the runner was killed, perhaps for using too much memory"
	}
	return fmt.Sprintf("the runner died (%v)", exit)
}
