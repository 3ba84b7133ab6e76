package cpu

import (
	"fmt"
	"slices"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

// lowering turns a plan's instructions into steps, one by one.
type lowering struct {
	*program
	readers [][]int              // by ID, with the end of the plan as the reader of an output
	updates map[lowered.ID][]int // the instructions that write each State
	at, end int                  // the instruction being lowered, and the number of them
	exprs   []*expr              // what each of the plan's values has become

	convs        []*conv
	statistics   map[*buffer]*buffer // of the buffers that are whole matrices
	coefficients map[normKey]*buffer
}

func lower(source *lowered.Plan) (*program, error) {
	p := rewrite(source)
	l := &lowering{
		program: &program{results: map[string]*buffer{}},
		readers: p.Readers(), updates: map[lowered.ID][]int{}, end: len(p.Instrs),
		statistics: map[*buffer]*buffer{}, coefficients: map[normKey]*buffer{},
	}
	for _, id := range p.Outputs {
		l.readers[id] = append(l.readers[id], l.end)
	}
	for at, instr := range p.Instrs {
		for _, id := range instr.Out {
			if id != lowered.None && p.Values[id].Storage == lowered.State {
				l.updates[id] = append(l.updates[id], at)
			}
		}
	}
	l.frozen = len(l.updates) == 0
	l.step("prepare", "")
	fed := l.step("prologue", "")
	for id, v := range p.Values {
		b, cols := l.add(v), 1
		if len(v.Shape) > 0 {
			cols = max(v.Shape[len(v.Shape)-1], 1)
		}
		if b.shared = len(l.readers[id]) > 1; v.Storage == lowered.Feed || v.Storage == lowered.Table {
			b.maker = fed
		}
		l.exprs = append(l.exprs, leaf(b, v.Len()/cols, cols))
	}
	for l.at = range p.Instrs {
		if err := l.instruction(p.Instrs[l.at]); err != nil {
			return nil, err
		}
	}
	for name, id := range p.Outputs {
		l.results[name] = l.exprs[id].whole()
	}
	for _, c := range l.convs {
		c.survey()
		c.takeActivation()
	}
	l.chainConvolutions()
	l.schedulePacking()
	l.overwriteSpentInputs()
	l.assign()
	return l.program, nil
}

func (l *lowering) instruction(instr lowered.Instr) error {
	if e := l.elementwise(instr); e != nil {
		l.define(instr.Out[0], e)
		return nil
	}
	in, out := instr.In, instr.Out
	switch op := instr.Op.(type) {
	case lowered.Conv:
		l.convolution(op.ConvShape, false, convOperands{src: in[0], weights: in[1], dst: out[0], partner: lowered.None})
	case lowered.ConvGradData:
		l.convolution(op.ConvShape, true, convOperands{src: in[0], weights: in[1], dst: out[0], partner: lowered.None})
	case lowered.ConvGradWeights:
		l.convolution(op.ConvShape, false, convOperands{src: in[1], dst: lowered.None, partner: in[0], gradient: out[0]})
	case convBackward:
		l.convolution(op.ConvShape, true, convOperands{src: in[0], weights: in[1], dst: out[0], partner: in[2], gradient: out[1]})
	case lowered.BatchStats:
		l.define(out[0], leaf(l.batchStats(l.view(in[0], op.C)), 2, op.C))
	case lowered.BatchNormGradParams:
		l.normGradParams(op.Norm, in, out)
	case lowered.Sum:
		l.sum(op, in, out[0])
	case lowered.MaxPool, lowered.MaxPoolGrad, lowered.AvgPool, lowered.AvgPoolGrad:
		l.pooling(instr)
	case lowered.Images:
		l.images(op, instr)
	case lowered.EmbeddingGrad:
		l.embeddingGrad(op, instr)
	case lowered.Dropout:
		l.dropout(op, instr)
	case lowered.Optimize:
		l.optimize(op, instr)
	case lowered.Accumulate:
		for i := range out {
			l.plain(lowered.Instr{Op: op, In: []lowered.ID{in[0], in[1+2*i], in[2+2*i]}, Out: out[i : i+1]})
		}
	case lowered.Unary, lowered.UnaryGrad, lowered.Binary, lowered.Select, lowered.Rank, lowered.LogSoftmax, lowered.LogSoftmaxGrad,
		lowered.Gather, lowered.Scatter, lowered.Embedding, lowered.RunningStats, lowered.Track:
		l.plain(instr)
	default:
		return fmt.Errorf("the CPU backend has no op %T", op)
	}
	return nil
}

func (l *lowering) add(v lowered.Value) *buffer {
	b := &buffer{id: lowered.ID(len(l.values)), maker: l.steps[0]}
	l.values, l.buffers = append(l.values, v), append(l.buffers, b)
	return b
}

// step appends a step that reads the given buffers.
func (l *lowering) step(op, shape string, reads ...*buffer) *step {
	s := &step{index: len(l.steps), timing: lowered.Timing{Op: op, Shape: shape}, uses: reads}
	l.steps = append(l.steps, s)
	return s
}

// writes notes that s writes b, and returns b.
func (s *step) writes(b *buffer) *buffer {
	b.maker, s.uses = s, append(s.uses, b)
	return b
}

// temporary returns a new buffer that s writes.
func (l *lowering) temporary(s *step, floats int) *buffer {
	return s.writes(l.add(lowered.Value{Shape: []int{floats}}))
}

// operands appends a step for an instruction whose operands all lie in memory. Those that are
// absent are empty buffers.
func (l *lowering) operands(instr lowered.Instr) (s *step, in, out []*buffer) {
	var reads []*buffer
	for _, id := range instr.In {
		b := &buffer{}
		if id != lowered.None {
			b = l.stored(id)
			reads = append(reads, b)
		}
		in = append(in, b)
	}
	s = l.step(instr.Op.Name(), "", reads...)
	for _, id := range instr.Out {
		b := &buffer{}
		if id != lowered.None {
			b = s.writes(l.buffers[id])
			s.timing.Shape = fmt.Sprint(l.values[id].Shape)
		}
		out = append(out, b)
	}
	return s, in, out
}

// plain leaves an instruction to the reference. These are the ops of a loss, on a number or two
// for each example and class.
func (l *lowering) plain(instr lowered.Instr) {
	s, in, out := l.operands(instr)
	inputs, outputs := make([]lowered.Data, len(in)), make([][]float32, len(out))
	s.first = func() error {
		for i, b := range in {
			inputs[i] = b.Data
		}
		for i, b := range out {
			outputs[i] = b.Floats
		}
		return reference.Eval(instr.Op, inputs, outputs)
	}
}

// latest returns the step after which all the buffers are ready.
func (l *lowering) latest(reads ...*buffer) *step {
	last := l.steps[0]
	for _, b := range reads {
		if b.maker.index > last.index {
			last = b.maker
		}
	}
	return last
}

// derive computes a few numbers from others as soon as those are ready, which lets the most be
// fused that depends on them.
func (l *lowering) derive(floats int, reads []*buffer, compute func(out []float32)) *buffer {
	host := l.latest(reads...)
	out := l.temporary(host, floats)
	host.uses = append(host.uses, reads...)
	host.after = append(host.after, func() { compute(out.Floats) })
	return out
}

// readyBefore reports whether all the buffers, other than except, are written before s starts.
func readyBefore(s *step, reads []*buffer, except *buffer) bool {
	return !slices.ContainsFunc(reads, func(b *buffer) bool { return b != except && b.maker.index >= s.index })
}
