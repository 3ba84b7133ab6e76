// Package workers takes jobs from a store's queue and runs each in a child process.
//
// That process, the runner, is by default a second copy of the calling program, whose main must
// therefore begin with jobs.ServeIfRunner. A program that would rather not hold the training code
// names an installed handoff command in [Config].Runner. Jobs on a GPU always run in handoff-cuda.
//
// The queue and the runner's protocol are in internal/cluster.
package workers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"handoff/internal/cluster"
	"handoff/internal/cluster/dashboard"
	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
	"handoff/internal/version"
)

// bookkeepingTime is how long after its runners a draining worker may take to record what became of them.
const bookkeepingTime = 3 * time.Second

// Worker runs jobs on one machine.
type Worker struct {
	config  Config
	id      string
	cluster *cluster.Cluster
	ledger  *ledger.Ledger // waits out outages
	queue   *queue.Queue
	redis   *outage.Monitor
	health  *health
	runners *runners
	cores   *cores
	intakes []intake
	quit    context.CancelCauseFunc // makes Run drain

	mu       sync.Mutex
	info     queue.Worker // but for what is running
	attempts map[*attempt]bool
}

// New connects to the store and the queue, and starts each runner once to learn what it can run.
// The caller must Close the worker.
func New(ctx context.Context, config Config) (*Worker, error) {
	if err := runner.RefuseChild(); err != nil {
		return nil, err
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	c, err := cluster.Open(ctx, cluster.Options{Store: config.Store, Redis: config.Redis, Log: config.Log})
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	w := &Worker{
		config: config, cluster: c,
		id:       fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(rand.Text()[:4])),
		redis:    outage.NewMonitor("Redis", config.Log),
		runners:  &runners{},
		cores:    &cores{total: config.Threads},
		attempts: map[*attempt]bool{},
	}
	w.info = queue.Worker{
		ID: w.id, Release: version.String(), Started: time.Now().UTC(), Slots: config.Slots, GPUs: len(config.GPUs),
		Counters: queue.Counters{Outcomes: map[string]int{}, Errors: map[string]int{}},
	}
	if err = w.openIntakes(ctx); err == nil {
		w.queue, err = c.Serve(ctx)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	if config.Sweep == "" { // whoever submitted it has been told
		c.Warn(ctx)
	}
	w.health = newHealth(c.Ledger(), config.Log)
	w.ledger = w.health.ledger
	return w, nil
}

func (w *Worker) openIntakes(ctx context.Context) error {
	command, hello, err := w.runners.probeCPU(ctx, w.config)
	if err != nil {
		return err
	}
	w.info.Devices = []string{hello.DeviceName}
	cpu := device{name: "cpu", command: command, kinds: hello.Kinds}
	addCPU := func(slots int, classes ...job.Device) {
		own := cpu
		own.slots = slots
		var pools []queue.Pool
		for _, class := range classes {
			if class != job.Command || w.config.AllowCommands {
				pools = append(pools, queue.Pool{Device: class, Kinds: hello.Kinds, Slots: slots})
			}
		}
		w.addIntake(intake{allocator: newAllocator([]*device{&own})}, pools...)
	}
	if w.config.Slots > 0 {
		addCPU(w.config.Slots, job.Light, job.CPU, job.Command)
	}
	if len(w.config.GPUs) == 0 {
		return nil
	}
	// With a slot of their own, the jobs that feed the GPUs never wait for a model that trains on the CPU.
	addCPU(1, job.Light)
	return w.addGPUs(ctx, cpu)
}

func (w *Worker) addIntake(l intake, pools ...queue.Pool) {
	for i := range pools {
		pools[i].Sweep = w.config.Sweep
	}
	l.pools = pools
	w.intakes = append(w.intakes, l)
	w.info.Pools = append(w.info.Pools, pools...)
}

// Close ends the worker's idle runners and connections. Run must have returned.
func (w *Worker) Close() {
	w.runners.close()
	w.cluster.Close()
}

// ID returns the name under which a sweep's status, and 'handoff status', list the worker.
func (w *Worker) ID() string { return w.id }

// Metrics returns a handler that serves the worker's Prometheus metrics at /metrics. It checks no token.
func (w *Worker) Metrics() http.Handler { return dashboard.ForWorker(w.stats) }

// Ping checks that the store and the queue answer.
func (w *Worker) Ping(ctx context.Context) error {
	if _, problem := w.health.assess(); problem != "" {
		return errors.New(problem)
	}
	return w.cluster.Ping(ctx)
}

// Run takes jobs until ctx ends, and then drains: each running job saves a checkpoint and is
// handed back, at no cost to its budget of attempts. It also drains, and returns an error, if its
// runners no longer start. While it cannot use the store it takes no jobs, and lets a coordinator
// move those that it has. It is called once.
func (w *Worker) Run(ctx context.Context) error {
	ctx, w.quit = context.WithCancelCause(ctx)
	defer w.quit(nil)
	consumers, ctx := errgroup.WithContext(ctx)
	// life outlasts ctx, for the writes that a drain consists of.
	life, die := context.WithCancel(context.WithoutCancel(ctx))
	defer die()
	context.AfterFunc(ctx, func() {
		_ = outage.Sleep(life, w.config.DrainTimeout+bookkeepingTime)
		die()
	})
	w.config.Log.Info("taking jobs", "worker", w.id, "store", w.ledger.Location(), "slots", w.config.Slots,
		"devices", strings.Join(w.info.Devices, ", "))

	beating, stopBeating := context.WithCancel(life)
	var heart, attempts sync.WaitGroup
	heart.Go(func() { w.heartbeat(beating, ctx.Done()) })
	go w.health.watch(beating) // not waited for: a mount that hangs may never let it return
	var intake sync.RWMutex    // asynq may leave a handler running when it shuts down
	for _, l := range w.intakes {
		consume := func(open context.Context, pools []queue.Pool) error {
			return w.queue.Consume(open, pools, func(task queue.Task, err error) {
				intake.RLock()
				defer intake.RUnlock()
				if err != nil {
					w.dropTask("decode", err)
				} else {
					l.admit(open, task, func(s *slot) { attempts.Go(func() { w.attempt(life, ctx, task, s) }) })
				}
			})
		}
		consumers.Go(func() error {
			return w.health.whileWell(ctx, func(well context.Context) error { return l.whileUsable(well, consume) })
		})
	}
	err := consumers.Wait()
	intake.Lock()
	attempts.Wait()
	intake.Unlock()
	stopBeating()
	heart.Wait()
	w.leave(life)
	if cause := context.Cause(ctx); errors.Is(cause, errCannotRun) {
		return cause
	}
	return err
}
