package lower

import (
	"slices"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

// halfRounding is the most that rounding to bfloat16 changes a number, as a share of it.
const halfRounding = 1.0 / 256

// Trial checks ways of solving a problem against our usual kernel. Its instructions draw random
// inputs, and solve the problem in float32. No values of a trial or its attempts may share memory.
type Trial struct {
	*Program
	Got   lowered.ID // an attempt's result
	Again lowered.ID // for the caller to keep a copy of Got in
	// Largest is two floats, which comparisons raise from zero: the largest difference, and the
	// largest element of what was expected.
	Largest lowered.ID

	problem    cudnn.Problem
	a, b, want lowered.ID
}

// NewTrial returns the trial of a problem.
func NewTrial(p cudnn.Problem) Trial {
	l := start(&lowered.Plan{Name: p.String()}, Options{BF16: p.BF16})
	shapes, activation := p.Operands(), l.elementOf(lowered.Activation)
	array := func(operand int, element string) lowered.ID { return l.scratch(lowered.Len(shapes[operand]), element) }
	result := activation
	if p.Direction == cudnn.GradWeights {
		result = kernel.Float
	}
	t := Trial{
		Program: l.Program, problem: p, a: array(0, activation), b: array(1, activation), want: array(2, kernel.Float),
		Got: array(2, result), Again: array(2, result), Largest: l.scratch(2, kernel.Unsigned),
	}
	for _, id := range []lowered.ID{t.a, t.b} {
		l.sweep("fill_random", id, id, l.Values[id].Len(), uint64(rng.New(int64(id), "trial")))
	}
	l.solve(p, Way{}, t.a, t.b, t.want)
	return t
}

func (l *lowering) sweep(name string, over lowered.ID, args ...any) {
	blocks := min(ceilDiv(l.Values[over].Len(), 16*kernel.Block), summingBlocks)
	l.launch(kernel.Module{File: "trial"}, name, [2]int{blocks, 1}, args...)
}

// Attempt is one way to solve a trial's problem. Its values are the trial's, and then its own.
type Attempt struct {
	*Program
	Solve []lowered.Instr // into Got
	// CompareOwn compares Got with our usual kernel's result. It forgives one rounding to bfloat16,
	// so that what is left shows an engine that rounds its partial sums too.
	CompareOwn   []lowered.Instr
	CompareAgain []lowered.Instr // compares Got with Again
}

// Attempt returns the launches that solve the problem in the given way, as a training step would.
func (t Trial) Attempt(w Way) Attempt {
	l := start(&lowered.Plan{Name: t.Name, Values: t.Values}, Options{BF16: t.problem.BF16})
	l.Elements = slices.Clone(t.Elements)
	l.solve(t.problem, w, t.a, t.b, t.Got)
	l.Elements[t.Again] = l.Elements[t.Got]
	var rounding float32
	if t.problem.BF16 && w.CuDNN {
		rounding = halfRounding
	}
	solving, n := len(l.Instrs), l.Values[t.Got].Len()
	l.sweep("compare", t.Got, t.Got, t.want, n, rounding, t.Largest)
	l.sweep("compare", t.Got, t.Got, t.Again, n, float32(0), t.Largest)
	return Attempt{l.Program, l.Instrs[:solving], l.Instrs[solving : solving+1], l.Instrs[solving+1:]}
}

// BytesFrom returns the size of the program's values from the given one on.
func (p *Program) BytesFrom(first int) int {
	total := 0
	for id := first; id < len(p.Values); id++ {
		total += p.Bytes(lowered.ID(id))
	}
	return total
}

// ScratchLimit returns the most memory that an attempt may have of its own. It lets an engine copy
// its operands, and keeps the greedy ones out of the arena.
func (t Trial) ScratchLimit() int { return 64<<20 + 2*(t.Bytes(t.a)+t.Bytes(t.b)+t.Bytes(t.Got)) }
