package workers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/bits"
	"sync"
	"time"

	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

// mostRests bounds the doubling of a worker's rest.
const mostRests = 5

// health decides whether a worker can use the store. One that cannot takes no jobs, and says of
// those that it has that they are stuck. Whether they move is for a coordinator to decide: if the
// store is down for everybody, they are best left where they are.
type health struct {
	ledger  *ledger.Ledger
	monitor *outage.Monitor // of ledger
	timeout time.Duration
	log     *slog.Logger

	mu        sync.Mutex
	checking  time.Time // when the check that is under way began
	problem   string    // why the worker takes no jobs; empty if it does
	rests     int       // since a job last succeeded
	restUntil time.Time
	recovered chan struct{}      // closed when problem is cleared
	pause     context.CancelFunc // ends the context that whileWell gave out
	well      context.Context
}

func newHealth(l *ledger.Ledger, log *slog.Logger) *health {
	monitor := outage.NewMonitor("the store", log)
	h := &health{ledger: l.Patient(monitor), monitor: monitor, timeout: storage.Timeout(), log: log}
	h.well, h.pause = context.WithCancel(context.Background())
	return h
}

// watch checks the store until ctx ends. An idle worker only reads, as S3 charges more for writes.
func (h *health) watch(ctx context.Context) {
	for outage.Sleep(ctx, h.timeout/2) == nil {
		h.mu.Lock()
		h.checking = time.Now()
		h.mu.Unlock()
		err := h.ledger.CheckReads(ctx) // both fail only when ctx ends
		_, problem := h.assess()
		if err == nil && problem != "" {
			err = h.ledger.CheckWrites(ctx)
		}
		h.mu.Lock()
		h.checking = time.Time{}
		if err == nil && problem != "" && h.fault() == "" && time.Now().After(h.restUntil) {
			h.log.Info("the store works again; taking jobs")
			h.problem = ""
			h.well, h.pause = context.WithCancel(context.Background())
			close(h.recovered)
		}
		h.mu.Unlock()
	}
}

// fault says what keeps the worker from the store just now. A mount that hangs returns no error at all.
func (h *health) fault() string {
	err := h.monitor.Lasting(h.timeout)
	if waited := time.Since(h.checking); err == nil && !h.checking.IsZero() && waited > h.timeout*3/2 {
		err = cmp.Or(h.monitor.Problem(), fmt.Errorf("%s has not answered for %v", h.ledger.Location(), waited.Round(time.Second)))
	}
	if err == nil {
		return ""
	}
	return err.Error()
}

// assess returns what keeps the worker from the store just now, and why it takes no jobs.
func (h *health) assess() (fault, problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if fault = h.fault(); fault != "" {
		h.fallIll(fault)
		h.restUntil = time.Time{} // the checks see this fault, and so will see its end
	}
	return fault, h.problem
}

func (h *health) fallIll(problem string) {
	if h.problem == "" {
		h.log.Warn("this worker cannot use the store, and takes no jobs until it can", "error", problem)
		h.recovered = make(chan struct{})
		h.pause()
	}
	h.problem = problem
}

// rest is for a job that was stuck for a reason that the checks may not see, such as large files
// that stall. Only another job can tell whether that has passed, so the pause doubles each time.
func (h *health) rest(problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.problem == "" {
		h.restUntil = time.Now().Add(h.timeout << min(h.rests, mostRests))
		h.rests++
		h.fallIll(problem)
	}
}

func (h *health) noteSuccess() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rests = 0
}

// whileWell calls work whenever the worker is well, with a context that ends when it no longer is,
// until ctx ends or work fails.
func (h *health) whileWell(ctx context.Context, work func(context.Context) error) (err error) {
	for err == nil && ctx.Err() == nil {
		h.mu.Lock()
		well, recovered := h.well, h.recovered
		h.mu.Unlock()
		if well.Err() != nil {
			select {
			case <-ctx.Done():
			case <-recovered:
			}
			continue
		}
		working, stop := context.WithCancel(ctx)
		forget := context.AfterFunc(well, stop)
		err = work(working)
		forget()
		stop()
	}
	return err
}

// dropTask counts a task that an error kept from running, and logs ever fewer of those. A coordinator offers it again.
func (w *Worker) dropTask(step string, err error) {
	w.mu.Lock()
	w.info.Dropping = step + ": " + err.Error()
	w.info.Counters.Errors[step]++
	count := w.info.Counters.Errors[step]
	w.mu.Unlock()
	if bits.OnesCount(uint(count)) == 1 {
		w.config.Log.Warn("dropped a task", "step", step, "error", err, "so_far", count)
	}
}
