package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"handoff/internal/nn/cpu/kernel"
)

// A waiting thread spins, then offers its core to other processes between looks, and only then sleeps.
// Its patience outlasts the longest tasks, because waking a thread costs a few per cent of a run.
const (
	spinning = 50 * time.Microsecond
	patience = 5 * time.Millisecond
)

// phase is a set of independent tasks.
type phase struct {
	tasks int
	spare int // so many of the last tasks are short, and are left until the others are all claimed
	run   func(w *worker, task int)
}

// withSpare returns ph with the tasks of another phase as spare ones.
func (ph phase) withSpare(other phase) phase {
	return phase{tasks: ph.tasks + other.tasks, spare: ph.spare + other.tasks, run: func(w *worker, task int) {
		if task < ph.tasks {
			ph.run(w, task)
		} else {
			other.run(w, task-ph.tasks)
		}
	}}
}

// pool runs phases on the calling thread and on helpers. Threads claim tasks one by one, and the
// caller waits for tasks, never for threads, so a helper that gets no core holds nothing up.
type pool struct {
	limit     int
	newWorker func() *worker
	caller    *worker
	helpers   []*helper
	exited    sync.WaitGroup

	current    phase   // read only by a thread that holds one of its tasks
	unclaimed  [2]span // the ordinary tasks, and the spare ones
	unfinished atomic.Int64
	active     atomic.Int64 // how many of the helpers take part
	closed     atomic.Bool
	finished   sleeper
}

// span is the tasks that no thread has claimed. Half of the threads take from each end, so that from
// one phase to the next a thread tends to work on the same rows, which are still in its cache.
type span struct{ bounds atomic.Uint64 } // the first task in the low half, and one past the last in the high

func (s *span) reset(first, end int) { s.bounds.Store(uint64(end)<<32 | uint64(first)) }

func (s *span) empty() bool {
	bounds := s.bounds.Load()
	return uint32(bounds) == uint32(bounds>>32)
}

func (s *span) claim(fromEnd bool) (task int, ok bool) {
	for {
		bounds := s.bounds.Load()
		first, end := int(uint32(bounds)), int(bounds>>32)
		switch {
		case first == end:
			return 0, false
		case fromEnd && s.bounds.CompareAndSwap(bounds, bounds-1<<32):
			return end - 1, true
		case !fromEnd && s.bounds.CompareAndSwap(bounds, bounds+1):
			return first, true
		}
	}
}

type helper struct {
	index int
	sleeper
}

// sleeper lets one thread wait for a condition.
type sleeper struct {
	asleep atomic.Bool
	alarm  chan struct{}
}

// await returns once ready has been true.
func (s *sleeper) await(ready func() bool) {
	for start := time.Now(); !ready(); {
		switch waited := time.Since(start); {
		case waited < spinning:
			kernel.Pause()
		case waited < patience && yield():
		default:
			s.asleep.Store(true)
			if !ready() || !s.asleep.CompareAndSwap(true, false) {
				<-s.alarm
			}
			start = time.Now()
		}
	}
}

// wake must follow every change that may make the condition true.
func (s *sleeper) wake() {
	if s.asleep.Load() && s.asleep.CompareAndSwap(true, false) {
		s.alarm <- struct{}{}
	}
}

func newPool(limit int, newWorker func() *worker) *pool {
	p := &pool{limit: limit, newWorker: newWorker, caller: newWorker()}
	p.finished.alarm = make(chan struct{}, 1)
	return p
}

// resize follows GOMAXPROCS, which a runner changes as other jobs come and go. It returns the
// number of threads.
func (p *pool) resize() int {
	threads := runtime.GOMAXPROCS(0)
	if p.limit > 0 {
		threads = min(threads, p.limit)
	}
	for len(p.helpers) < threads-1 {
		h := &helper{index: len(p.helpers)}
		h.alarm = make(chan struct{}, 1)
		p.helpers = append(p.helpers, h)
		p.exited.Go(func() { p.help(h) })
	}
	p.active.Store(int64(threads - 1))
	return threads
}

func (p *pool) help(h *helper) {
	defer kernel.FlushDenormals().Restore()
	w := p.newWorker()
	needed := func() bool {
		idle := p.unclaimed[0].empty() && p.unclaimed[1].empty()
		return !idle && int64(h.index) < p.active.Load() || p.closed.Load()
	}
	for h.await(needed); !p.closed.Load(); h.await(needed) {
		p.work(w, h.index%2 == 0)
	}
}

func (p *pool) work(w *worker, fromEnd bool) {
	for i := range p.unclaimed {
		tasks := &p.unclaimed[i]
		for task, ok := tasks.claim(fromEnd); ok; task, ok = tasks.claim(fromEnd) {
			p.current.run(w, task)
			if p.unfinished.Add(-1) == 0 {
				p.finished.wake()
			}
		}
	}
}

// run returns when every task is done.
func (p *pool) run(ph phase) {
	helpers := min(int(p.active.Load()), ph.tasks-1)
	if helpers <= 0 {
		for task := range ph.tasks {
			ph.run(p.caller, task)
		}
		return
	}
	p.current = ph
	p.unfinished.Store(int64(ph.tasks))
	p.unclaimed[0].reset(0, ph.tasks-ph.spare)
	p.unclaimed[1].reset(ph.tasks-ph.spare, ph.tasks)
	for _, h := range p.helpers[:helpers] {
		h.wake()
	}
	p.work(p.caller, false)
	p.finished.await(func() bool { return p.unfinished.Load() == 0 })
}

func (p *pool) close() {
	p.closed.Store(true)
	for _, h := range p.helpers {
		h.wake()
	}
	p.exited.Wait()
}
