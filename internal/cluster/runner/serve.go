package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/workdir"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
	"handoff/internal/version"
)

// Config says what a runner can do.
type Config struct {
	// Handler runs the jobs. GOMAXPROCS is its share of the cores, and changes as the worker's
	// other slots fill and empty.
	Handler    job.Handler
	Kinds      map[string]int // name -> version
	Device     job.Device     // job.CPU or job.CUDA
	DeviceName string         // default: the processor's architecture
	Version    string         // default: this binary's
}

type server struct {
	Config
	worker  sender[Report]
	log     *slog.Logger
	monitor *outage.Monitor
	ledger  *ledger.Ledger // opened for the first job
	granted chan bool
}

// task is an assignment with the context that the worker's Stop ends.
type task struct {
	ctx context.Context
	Assignment
}

// serve runs the jobs that the parent worker sends, until ctx ends; a job that is running then
// saves a checkpoint and is handed back. If the worker dies, the process exits at once.
func serve(ctx context.Context, config Config) {
	const ordersFD, reportsFD = 3, 4
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(reportsFD)
	s := &server{Config: config, granted: make(chan bool, 1)}
	s.worker.to = os.NewFile(reportsFD, "reports")
	s.log = slog.New(slog.NewTextHandler(logWriter{&s.worker}, nil))
	s.monitor = outage.NewMonitor("the store", s.log)
	s.worker.send(Report{Hello: &Hello{
		Protocol:   protocol,
		Kinds:      config.Kinds,
		Device:     cmp.Or(config.Device, job.CPU),
		DeviceName: cmp.Or(config.DeviceName, runtime.GOARCH+" CPU"),
		Release:    cmp.Or(config.Version, version.String()),
	}})
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	tasks := make(chan task, 1)
	go s.obey(ctx, json.NewDecoder(os.NewFile(ordersFD, "orders")), tasks)
	for {
		select {
		case <-ctx.Done():
			return
		case t := <-tasks:
			result := s.run(t.ctx, t.Assignment)
			s.worker.send(Report{Result: &result})
			releaseMemory()
		}
	}
}

// gcPercent is low because a job's heap is mostly large arrays of numbers, which cost nothing to mark.
const gcPercent = 30

// obey carries out the worker's orders, and ends the process when there can be no more.
func (s *server) obey(ctx context.Context, orders *json.Decoder, tasks chan<- task) {
	stop := func() {}
	var folder workdir.Dir
	for {
		var o order
		if err := orders.Decode(&o); err != nil {
			folder.Clear() // a command must not outlive its worker
			stop()
			os.Exit(0)
		}
		switch {
		case o.Run != nil:
			stop()
			jobCtx, cancel := context.WithCancel(ctx)
			if stop = cancel; o.Run.Workplace != nil {
				folder = workdir.Dir(o.Run.Workplace.Dir)
			}
			tasks <- task{jobCtx, *o.Run}
		case o.Threads > 0:
			runtime.GOMAXPROCS(o.Threads)
		case o.Stop:
			stop()
		case o.Granted != nil:
			s.granted <- *o.Granted
		}
	}
}

// releaseMemory keeps an idle runner from holding on to what a large job used.
func releaseMemory() {
	const worthReleasing = 128 << 20
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.HeapSys-stats.HeapReleased > worthReleasing {
		debug.FreeOSMemory()
	}
}

func (s *server) run(ctx context.Context, a Assignment) Result {
	e := newEnv(s, a)
	defer e.startPulse()()
	err := s.handle(ctx, e)
	result := Result{Checkpoints: e.keepsCheckpoints.Load()}
	if e.inputs != nil {
		if keys, damage := e.inputs.Unusable(); damage != nil {
			result.End = ledger.End{Outcome: ledger.BadInput, Error: damage.Error(), Inputs: keys}
			return result
		}
	}
	switch {
	case err == nil:
		result.End.Outcome, result.Files, result.Consumed = ledger.Done, e.outputs.Files(), e.consumed
	case ctx.Err() != nil || e.refused.Load():
		result.End.Outcome = ledger.Returned
	case fault.IsFinal(err):
		result.End = ledger.End{Outcome: ledger.Failed, Error: err.Error()}
	default:
		result.End = ledger.End{Outcome: ledger.Crashed, Error: err.Error()}
	}
	return result
}

func (s *server) handle(ctx context.Context, e *env) (err error) {
	j := e.assignment.Job
	if known, ok := s.Kinds[j.Kind]; !ok || known != j.Version {
		return fmt.Errorf("this runner does not know %s jobs of version %d", j.Kind, j.Version)
	}
	if j.Key() != e.assignment.Key {
		return fault.Final(errors.New("the job's settings do not match its key: the sweep's record is damaged"))
	}
	if err := s.openLedger(ctx, e.assignment); err != nil {
		return err
	}
	e.outputs = s.ledger.Outputs()
	if e.inputs, err = s.ledger.AwaitInputs(ctx, j.Inputs, e.assignment.Generations); err != nil {
		return err
	}
	e.consumed = e.inputs.Consumed()
	return s.Handler(context.WithValue(ctx, envKey{}, e), j, e)
}

func (s *server) openLedger(ctx context.Context, a Assignment) error {
	if s.ledger != nil {
		return nil
	}
	return s.monitor.Retry(ctx, outage.Forever, fault.IsInput, func() error {
		l, err := ledger.Open(ctx, a.Store)
		if err == nil {
			s.ledger = l.Patient(s.monitor).WithCache(a.Cache)
		}
		return err
	})
}

// logWriter sends log lines in order with the other reports.
type logWriter struct{ worker *sender[Report] }

func (w logWriter) Write(line []byte) (int, error) {
	w.worker.send(Report{Log: string(line)})
	return len(line), nil
}
