package cpu

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// buffer is a value that lies in memory. Steps hold buffers from the start, and their data is set
// when the arena is placed or, for feeds and tables, at each run.
type buffer struct {
	lowered.Data
	id     lowered.ID // shared by a buffer that takes another's place
	maker  *step      // the last step so far that writes it, or else one of the program's first two
	shared bool       // it has several readers, so none may overwrite it
}

func (b *buffer) mat(stride int) mat { return mat{Data: b.Floats, Stride: stride} }

// step is a few phases, with the serial work before and after them.
type step struct {
	index  int
	timing lowered.Timing
	uses   []*buffer // every buffer that must be live during the step, once for each use
	sink   *sink     // if the step writes a matrix that later instructions can be fused onto
	first  func() error
	phases []phase
	after  []func()
}

func (s *step) usesOnce(b *buffer) bool {
	return !slices.Contains(s.uses[slices.Index(s.uses, b)+1:], b)
}

// program is a lowered plan. Its first step works on State and constants alone.
type program struct {
	// A frozen program changes no State, as in inference. So what its first step makes, such as packed
	// weights, stays in the arena for as long as nothing else runs and no State is written.
	frozen bool

	values  []lowered.Value
	buffers []*buffer // by ID
	steps   []*step
	results map[string]*buffer
	scratch int // floats for each worker
	arena   lowered.Arena

	given   []*buffer // feeds and tables
	outputs map[string][]float32
}

// lasting returns the buffers that must outlive a run.
func (p *program) lasting() []*buffer {
	all := slices.Collect(maps.Values(p.results))
	if p.frozen {
		all = append(all, p.steps[0].uses...)
	}
	return all
}

// overwriteSpentInputs lets each elementwise step write over an input that nothing reads later.
// That input is in the cache already, whereas a new buffer would be read only to be overwritten.
func (p *program) overwriteSpentInputs() {
	lastUse := map[*buffer]int{}
	for _, s := range p.steps {
		for _, b := range s.uses {
			lastUse[b] = s.index
		}
	}
	for _, b := range p.lasting() {
		lastUse[b] = len(p.steps)
	}
	for _, s := range p.steps {
		if s.sink == nil || !s.sink.scanned || s.sink.dst == nil {
			continue
		}
		for _, e := range leaves(nil, s.sink.value) {
			if b := e.whole(); b != nil && lastUse[b] == s.index && p.values[b.id].Storage == lowered.Temp && s.usesOnce(b) {
				s.sink.dst.id = b.id
				break
			}
		}
	}
}

// assign finds each temporary its place in the arena.
func (p *program) assign() {
	live := lowered.Plan{Values: p.values, Outputs: map[string]lowered.ID{}}
	for _, s := range p.steps {
		var instr lowered.Instr
		for _, b := range s.uses {
			instr.In = append(instr.In, b.id)
		}
		live.Instrs = append(live.Instrs, instr)
	}
	for _, b := range p.lasting() {
		live.Outputs[fmt.Sprint(b.id)] = b.id
	}
	// Buffers are often a power of two long. The skew keeps those that a kernel walks side by side
	// out of each other's cache sets.
	const skew = 21 * kernel.Panel
	size := func(id lowered.ID) int { return (p.values[id].Len() + skew) * floatBytes }
	p.arena = lowered.Assign(&live, size, kernel.Panel*floatBytes)
}

func (p *program) place(arena []float32, state map[string][]float32) {
	for _, b := range p.buffers {
		switch v := p.values[b.id]; v.Storage {
		case lowered.Temp:
			if offset := p.arena.Offsets[b.id]; offset >= 0 {
				b.Floats = arena[offset/floatBytes:][:v.Len():v.Len()]
			}
		case lowered.State:
			b.Floats = state[v.Name]
		case lowered.Const:
			b.Floats = v.Data
		case lowered.Feed, lowered.Table:
			p.given = append(p.given, b)
		}
	}
	p.outputs = map[string][]float32{}
	for name, b := range p.results {
		p.outputs[name] = b.Floats
	}
}

func (p *program) feed(feeds lowered.Feeds, tables map[string][]byte) {
	for _, b := range p.given {
		if v := &p.values[b.id]; v.Storage == lowered.Table {
			b.Bytes = tables[v.Name]
		} else {
			b.Data = feeds[v.Name]
		}
	}
}

// run leaves out the first step if its results are still in the arena.
func (p *program) run(threads *pool, prepared bool, profile func(lowered.Timing)) error {
	steps := p.steps
	if prepared {
		steps = steps[1:]
	}
	threads.resize()
	defer kernel.FlushDenormals().Restore()
	for _, s := range steps {
		start := time.Now()
		if s.first != nil {
			if err := s.first(); err != nil {
				return fmt.Errorf("%s: %w", s.timing.Op, err)
			}
		}
		for _, ph := range s.phases {
			threads.run(ph)
		}
		for _, job := range s.after {
			job()
		}
		if profile != nil {
			s.timing.Elapsed = time.Since(start)
			profile(s.timing)
		}
	}
	return nil
}
