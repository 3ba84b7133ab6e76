package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

// pulseEvery is how often a busy job's progress is sent.
const pulseEvery = 200 * time.Millisecond

// env is the job.Env of one assignment. Every use of it is a sign of life.
type env struct {
	server     *server
	assignment Assignment
	inputs     *ledger.Inputs
	outputs    *ledger.Outputs
	consumed   map[string]string

	keepsCheckpoints atomic.Bool
	refused          atomic.Bool // a reservation

	mu        sync.Mutex
	progress  job.Progress
	active    bool
	transfers int // checkpoints and files on their way to or from the store
	saved     time.Time
}

type envKey struct{}

func newEnv(s *server, a Assignment) *env { return &env{server: s, assignment: a, saved: time.Now()} }

// startPulse sends pulses until the returned function is called.
func (e *env) startPulse() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var pulser sync.WaitGroup
	pulser.Go(func() {
		for outage.Sleep(ctx, pulseEvery) == nil {
			e.mu.Lock()
			pulse, alive := Pulse{Progress: e.progress}, e.active || e.transfers > 0
			e.active = false
			e.mu.Unlock()
			if err := e.server.monitor.Problem(); err != nil {
				pulse.Waiting, alive = "waiting for the store: "+err.Error(), true
			}
			if err := e.server.monitor.Lasting(storage.Timeout()); err != nil {
				pulse.Stuck = err.Error()
			}
			if alive {
				e.server.worker.send(Report{Pulse: &pulse})
			}
		}
	})
	return func() {
		cancel()
		pulser.Wait()
	}
}

// transfer counts the job as alive until the returned function is called: a slow store is no hang.
func (e *env) transfer() (done func()) {
	add := func(n int) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.transfers += n
		e.active = true
	}
	add(1)
	return func() { add(-1) }
}

func (e *env) Files(input string) []string { return e.inputs.Files(input) }

func (e *env) Read(ctx context.Context, input, name string) ([]byte, error) {
	defer e.transfer()()
	return e.inputs.Read(ctx, input, name)
}

func (e *env) Open(ctx context.Context, input, name string) (*os.File, error) {
	defer e.transfer()()
	return e.inputs.Open(ctx, input, name)
}

func (e *env) Write(ctx context.Context, name string, data []byte) error {
	defer e.transfer()()
	return e.outputs.Write(ctx, name, data)
}

// Stream counts each write as a sign of life, and the upload as a transfer. The time between writes
// is the job's own, and it may hang there.
func (e *env) Stream(ctx context.Context, name string, write func(io.Writer) error) error {
	uploaded := func() {}
	defer func() { uploaded() }()
	return e.outputs.Stream(ctx, name, func(w io.Writer) error {
		err := write(livelyWriter{w, e})
		uploaded = e.transfer()
		return err
	})
}

type livelyWriter struct {
	io.Writer
	env *env
}

func (w livelyWriter) Write(data []byte) (int, error) {
	defer w.env.transfer()()
	return w.Writer.Write(data)
}

func (e *env) Resume(ctx context.Context) ([]byte, error) {
	defer e.transfer()()
	e.keepsCheckpoints.Store(true)
	c, err := e.server.ledger.LoadCheckpoint(ctx, e.assignment.Key, e.consumed, e.Log())
	if c == nil {
		return nil, err
	}
	e.Log().Info("loaded a checkpoint", "step", c.Step, "of_attempt", c.Attempt)
	return c.State, nil
}

func (e *env) CheckpointDue() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.saved) >= e.assignment.CheckpointInterval
}

func (e *env) Checkpoint(ctx context.Context, step int, state []byte) error {
	defer e.transfer()()
	e.keepsCheckpoints.Store(true)
	c := ledger.Checkpoint{Attempt: e.assignment.Attempt, Step: step, Consumed: e.consumed, State: state}
	// The worker decides how long a job that was told to stop may take.
	if err := e.server.ledger.SaveCheckpoint(context.WithoutCancel(ctx), e.assignment.Key, c); err != nil {
		return fmt.Errorf("saving the checkpoint at step %d: %w", step, err)
	}
	e.Log().Info("saved a checkpoint", "step", step)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.saved = time.Now()
	return nil
}

func (e *env) Report(p job.Progress) {
	p.Loss, p.ImagesPerSecond = finite(p.Loss), finite(p.ImagesPerSecond)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.progress, e.active = p, true
}

// finite replaces what JSON cannot carry by zero.
func finite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}

func (e *env) Log() *slog.Logger { return e.server.log }

// Workplace implements job.Host.
func (e *env) Workplace() *job.Workplace {
	place := e.assignment.Workplace
	if place != nil {
		place.Output = logWriter{&e.server.worker}
	}
	return place
}

// Reserve tells the worker that the job in ctx needs bytes of a device that has total, in place of
// any earlier amount. Other jobs may then share the device. If they have already taken too much of
// it, Reserve returns an error, and a handler that returns it has its job handed back at no cost.
// Outside a runner it does nothing.
func Reserve(ctx context.Context, bytes, total int64) error {
	e, ok := ctx.Value(envKey{}).(*env)
	if !ok {
		return nil
	}
	e.server.worker.send(Report{Reserve: &Reservation{Bytes: bytes, Total: total}})
	if !<-e.server.granted { // the worker answers at once, or is dead and so are we
		e.refused.Store(true)
		return errors.New("the job does not fit beside the others on this device")
	}
	return nil
}
