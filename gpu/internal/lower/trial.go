package lower

import (
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

// Trial holds the launches that check other ways of solving a problem against our own kernel. Its
// values must not share memory, since its parts run in any order.
type Trial struct {
	*Program
	A, B       lowered.ID // the inputs
	Got, Again lowered.ID // for the caller to solve the problem into, twice
	// Largest is two floats, which comparisons raise from zero: the largest difference, and the
	// largest element of what was expected.
	Largest lowered.ID

	Fill         []lowered.Instr // sets the inputs to random numbers
	Solve        []lowered.Instr // runs our own kernel
	CompareOwn   []lowered.Instr // compares Got with our own kernel's result
	CompareAgain []lowered.Instr // compares Got with Again
}

// NewTrial returns the trial of a problem.
func NewTrial(p cudnn.Problem) Trial {
	l := start(&lowered.Plan{Name: p.String()}, Options{BF16: p.BF16})
	shapes := p.Operands()
	array := func(operand int) lowered.ID {
		return l.scratch(lowered.Len(shapes[operand]), l.elementOf(lowered.Activation))
	}
	t := Trial{Program: l.Program, A: array(0), B: array(1), Got: array(2), Again: array(2), Largest: l.scratch(2, kernel.Unsigned)}
	want := array(2)

	done := 0
	part := func() []lowered.Instr {
		instrs := l.Instrs[done:]
		done = len(l.Instrs)
		return instrs
	}
	sweep := func(name string, over lowered.ID, args ...any) {
		blocks := min(ceilDiv(l.Values[over].Len(), 16*kernel.Block), summingBlocks)
		l.launch(kernel.Module{File: "trial"}, name, [2]int{blocks, 1}, args...)
	}
	for _, id := range []lowered.ID{t.A, t.B} {
		sweep("fill_random", id, id, l.Values[id].Len(), uint64(rng.New(int64(id), "trial")))
	}
	t.Fill = part()
	l.tiled(p, t.A, t.B, want)
	t.Solve = part()
	sweep("compare", want, t.Got, want, l.Values[want].Len(), t.Largest)
	t.CompareOwn = part()
	sweep("compare", want, t.Got, t.Again, l.Values[want].Len(), t.Largest)
	t.CompareAgain = part()
	return t
}

// ArrayBytes returns the size of all the trial's values.
func (t Trial) ArrayBytes() int {
	total := 0
	for id := range t.Values {
		total += t.Bytes(lowered.ID(id))
	}
	return total
}

// WorkspaceLimit returns the most workspace that an engine may have. It lets one copy its operands,
// and keeps the greedy ones out of the arena.
func (t Trial) WorkspaceLimit() int { return 64<<20 + 2*(t.Bytes(t.A)+t.Bytes(t.B)+t.Bytes(t.Got)) }
