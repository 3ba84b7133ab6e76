// Package cpu runs plans on this machine's cores, in float32.
//
// A plan is lowered to steps (lower.go). Elementwise instructions become expressions (expr.go),
// which are evaluated a few rows at a time by whichever step needs them: a convolution while it
// stages its input, or just after it has written a band of its output (sink.go). So most of them
// never cross memory. A step is split into tasks by its shape alone, and partial sums are added in
// the order of their tasks, so results do not depend on the number of threads.
package cpu

import (
	"errors"
	"fmt"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// Backend implements lowered.Backend. Its zero value uses every core that the process may.
type Backend struct {
	// Threads limits the number of threads, if positive. GOMAXPROCS, which follows a container's
	// quota, always limits it too, and is read again for each run.
	Threads int
	// Kernels is one of kernel.Supported, or empty for those of the function Kernels.
	Kernels kernel.Set
	// Profile, if set, is called after each step of a run.
	Profile func(lowered.Timing)
}

// Open implements lowered.Backend. No choice is made by timing, so nothing is pinned.
func (b Backend) Open(plans []*lowered.Plan, _ []byte) (lowered.Session, error) {
	set, err := b.kernels()
	if err != nil {
		return nil, err
	}
	states, err := lowered.States(plans...)
	if err != nil {
		return nil, err
	}
	s := &session{
		profile: b.Profile, programs: map[*lowered.Plan]*program{},
		state: map[string][]float32{}, tables: map[string][]byte{},
	}
	arena, scratch := 0, 0
	for _, p := range plans {
		compiled, err := lower(p)
		if err != nil {
			return nil, fmt.Errorf("plan %q: %w", p.Name, err)
		}
		s.programs[p] = compiled
		arena, scratch = max(arena, compiled.arena.Size/floatBytes), max(scratch, compiled.scratch)
	}
	total := arena
	for _, v := range states {
		total += padded(v.Len())
	}
	memory, release, err := allocate(total)
	if err != nil {
		return nil, fmt.Errorf("reserving %d MiB for the model and its activations: %w", total*floatBytes>>20, err)
	}
	s.release = release
	free := memory[arena:]
	for _, v := range states {
		s.state[v.Name], free = free[:v.Len():v.Len()], free[padded(v.Len()):]
	}
	for _, compiled := range s.programs {
		compiled.place(memory[:arena], s.state)
	}
	s.pool = newPool(b.Threads, func() *worker { return newWorker(set, scratch) })
	return s, nil
}

var errClosed = errors.New("the session is closed")

type session struct {
	profile  func(lowered.Timing)
	programs map[*lowered.Plan]*program
	state    map[string][]float32
	tables   map[string][]byte
	outputs  map[string][]float32 // of the latest run
	prepared *program             // the frozen one whose first step need not run again
	pool     *pool
	release  func() error // nil once closed
}

// transfer copies between data and one of the session's named arrays.
func (s *session) transfer(kind string, arrays map[string][]float32, name string, data []float32, write bool) error {
	array, found := arrays[name]
	switch {
	case s.release == nil:
		return errClosed
	case !found:
		return fmt.Errorf("the session has no %s named %q", kind, name)
	case len(array) != len(data):
		return fmt.Errorf("%s %q has %d elements, not %d", kind, name, len(array), len(data))
	case write:
		copy(array, data)
	default:
		copy(data, array)
	}
	return nil
}

func (s *session) Write(name string, data []float32) error {
	s.prepared = nil
	return s.transfer("state", s.state, name, data, true)
}

func (s *session) Read(name string, into []float32) error {
	return s.transfer("state", s.state, name, into, false)
}

func (s *session) Output(name string, into []float32) error {
	return s.transfer("output", s.outputs, name, into, false)
}

func (s *session) Bind(name string, rows []byte) error {
	s.tables[name] = rows
	return nil
}

func (s *session) Run(p *lowered.Plan, feeds lowered.Feeds) error {
	if s.release == nil {
		return errClosed
	}
	compiled := s.programs[p]
	if compiled == nil {
		return fmt.Errorf("plan %q was not given to Open", p.Name)
	}
	if err := p.CheckFeeds(feeds); err != nil {
		return err
	}
	prepared := s.prepared == compiled
	s.outputs, s.prepared = nil, nil
	compiled.feed(feeds, s.tables)
	if err := compiled.run(s.pool, prepared, s.profile); err != nil {
		return fmt.Errorf("plan %q: %w", p.Name, err)
	}
	if s.outputs = compiled.outputs; compiled.frozen {
		s.prepared = compiled
	}
	return nil
}

func (s *session) Sync() error    { return nil }
func (s *session) Pinned() []byte { return nil }

func (s *session) Close() error {
	release := s.release
	if release == nil {
		return nil
	}
	s.release = nil
	s.pool.close()
	return release()
}
